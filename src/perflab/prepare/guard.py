"""Stops a study whose inputs change while it is measured, before a launch is stored under the wrong key."""

import os
import re

from perflab.errors import LabError
from perflab.files import stamp
from perflab.launch.child.uses import FILE, LISTING
from perflab.launch.trace import Trace
from perflab.prepare.dependencies import Inspector, Setting
from perflab.prepare.markers import Markers, is_cache, series
from perflab.prepare.places import is_inside
from perflab.prepare.prepare import Prepared, PreparedPoint
from perflab.store.context import Context
from perflab.study.names import describe


class Guard:
    def __init__(self, inspector: Inspector) -> None:
        self._inspector, self._markers = inspector, Markers(inspector.places.cache)
        self._files: dict[tuple[str, str], list[tuple[str, str, str]]] = {}  # by group and build
        self._verified: dict[tuple[str, str], list[int] | None] = {}  # the stamp at which a path had a state
        self._numbered: set[str] = set()  # the series of each output, and of its older copies

    def require_unchanged(self, context: Context, build: str) -> None:
        assert context.dependencies
        for group in context.dependencies.groups:
            if (group, build) not in self._files:
                self._files[group, build] = [*self._inspector.files(context.dependencies, group, build)]
            for name, path, state in self._files[group, build]:
                if self._verified.get((path, state), False) != (now := stamp(path)):
                    if self._inspector.content(path) != state:
                        raise _edited(name)
                    self._verified[path, state] = now

    def further_outputs(self, context: Context) -> list[str]:
        """Returns the outputs that timed launches added to a listed folder, under names with a new time or number."""
        assert context.dependencies
        inspector, found = self._inspector, []
        for group in context.dependencies.groups.values():
            for key in (key for key in group if key.startswith(f"{LISTING} ")):
                folder = inspector.places.path(name := key.split(" ", 1)[1])
                known = {path for path in self._numbered if os.path.dirname(path) == folder}
                if known and os.path.isdir(folder) and not group[key].startswith("/"):
                    entries = {*os.listdir(folder)} - {*group[key].splitlines()}
                    found += [
                        os.path.normpath(f"{name}/{e}") for e in entries if series(f"{folder}/{e}") in known
                    ]
        found = sorted({*found} - inspector.outputs)
        inspector.outputs.update(found)
        return found

    def require_untouched_inputs(self, trace: Trace, setting: Setting) -> None:
        """A launch that reads a file and then changes it leaves other data for the next one.

        Programs also keep logs, counters and caches that way. Those pass, unless the study itself names them.
        """
        places = self._inspector.places
        for edited in filter(None, map(places.name, sorted(trace.edited))):
            raise _edited(edited)
        named = f"{setting.words} {setting.invocation.values} {setting.invocation.plan.method.sources}"
        for path, only_appends in sorted(trace.consumed.items()):
            if not (name := places.name(path, setting.build)):
                continue
            is_named = re.search(rf"(?<![\w.-]){re.escape(os.path.basename(path))}(?![\w.-])", named)
            is_hidden = re.search(r"(^|/)\.[^./]", name)
            is_record = only_appends or is_hidden or _is_counter(path) or _is_rotated_log(path, trace)
            if is_named or path in trace.executed or not is_record:
                deed = "reads {} and then changes" if os.path.lexists(path) else "finds {} and then removes"
                raise LabError(
                    f"the workload {deed.format(name)} it, so each launch would measure other data; "
                    "restore the file in a `before` hook, or give each launch its own copy with `files`"
                )

    def require_no_markers(self, trace: Trace, setting: Setting) -> None:
        """A launch that finds what an earlier one made, and does not make it again, has less to do than that had."""
        places, point = self._inspector.places, setting.invocation.point.id
        # An argument of the command that it makes and then reads is an input that it generates.
        arguments = {places.path(word.rpartition("=")[2]) for word in setting.words[1:]}
        generated = {path for path in arguments - trace.executed if (FILE, path) in trace.own_inputs}
        names = {path: places.name(path) for path in trace.own_created - generated}
        left = [path for path, name in names.items() if name and not is_cache(name, os.path.isdir(path))]
        self._numbered |= {series(path) + end for path in trace.written for end in ("", ".#")}
        self._markers.note(left, trace, point)
        for path in self._markers.found(trace, point):
            if not any(is_inside(source, path) for source in self._inspector.sources(setting)):
                raise LabError(
                    f"the workload finds {places.name(path)}, which an earlier launch made, and does not make it "
                    "again, so that work would not be measured; remove it in a `before` hook, give each launch a "
                    "new folder with `files`, or list it under `sources` if it is meant as an input"
                )

    def require_own_build(self, trace: Trace, point: PreparedPoint, prepared: Prepared) -> None:
        """A launch that uses a file which only another variant's build wrote would measure that variant."""
        if not point.receipt:
            return
        places, setting = self._inspector.places, point.setting
        used = (
            {path for _, path in trace.inputs} - trace.seen_in_passing - {*self._inspector.sources(setting)}
        )
        names = {places.name(path, setting.build) or "" for path in used if os.path.isfile(path)}
        for name in sorted(names & prepared.products.keys() - point.receipt.products.keys()):
            plan, other = prepared.plan, prepared.products[name]
            raise LabError(
                f"{plan.config}: studies.{plan.study}.build: for {describe(point.invocation.point.labels)} the "
                f"workload uses {name}, which only the build for {describe(other.labels)} wrote; put the axis into "
                "its name, or list it under `sources` if all variants are meant to share it"
            )


def _is_counter(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as stream:
        return bool(re.fullmatch(rb"\d{0,20}\n?", stream.read(32)))


def _is_rotated_log(path: str, trace: Trace) -> bool:
    """Tells whether the launch read a log only to keep a copy of it, and then began a new one."""
    copies = (other for other in trace.written if other != path and other.startswith(path))
    return path.endswith(".log") and os.path.isfile(path) and any(map(os.path.isfile, copies))


def _edited(name: str) -> LabError:
    return LabError(f"{name} changed while it was being measured; run again to measure it as it is now")
