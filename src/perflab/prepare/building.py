"""Runs one build so that it really builds, and takes stock of what it made.

Make and its kin skip whatever looks newer than its sources. They know nothing of changed flags, or of a header that
the makefile does not list, and would hand over another variant's program. So during a build, all that earlier builds
made is given a date in 1970. Nothing is deleted, and a file that is not made anew gets its date back.
"""

import logging
import os
import re
import secrets
import shutil
import subprocess
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from perflab.errors import LabError
from perflab.files import digest
from perflab.launch.child.uses import FILE, STATUS
from perflab.launch.runner import Runner
from perflab.launch.trace import Trace
from perflab.prepare.dependencies import Inspector, Setting, why_unobserved
from perflab.prepare.places import BUILD, is_own
from perflab.prepare.receipts import EXE, Receipt, has_receipt
from perflab.store.launch import Launch
from perflab.study import template
from perflab.study.names import describe

_COMPILER = re.compile(
    r"(\w+-){0,3}(gcc|g\+\+|cc|c\+\+|gfortran|clang(\+\+)?|flang(-new)?|ic[cx]|icp[cx]|ifort|ifx|nv(c|c\+\+|cc|fortran)|hipcc"
    r"|CC|ftn|rustc|javac)(-[\d.]+)?"
)
log = logging.getLogger("perflab")


class BuildFailed(Exception):
    """The message is the reason why the build's points fail."""


class Builder:
    def __init__(self, folder: Path, inspector: Inspector, runner: Runner, receipts: list[Receipt]) -> None:
        """Each new receipt is put in front of `receipts`."""
        self._folder, self._inspector, self._runner, self._receipts = folder, inspector, runner, receipts
        self._places, self._has_warned = inspector.places, False

    def build(self, recipe: str, setting: Setting, continued: Receipt | None) -> Receipt:
        """`continued` is an earlier build whose products are known to be right, and may be used again."""
        plan = setting.invocation.plan
        for failed in (path for path in self._folder.glob(f"{recipe}-*") if not has_receipt(path)):
            shutil.rmtree(failed)
        (folder := self._folder / f"{recipe}-{secrets.token_hex(3)}").mkdir(parents=True)
        setting = replace(setting, invocation=replace(setting.invocation, exe=str(folder / EXE)))
        log.info(f"{plan.study}: building for {describe(setting.invocation.point.labels)}")
        made = [] if continued else [name for r in self._receipts for name in (*r.dated, *r.products)]
        trace = self._attempt(setting, made)
        # What someone built by hand is known only now, as binary files of which the build looked at the date alone.
        if not continued and {*self._dated(trace, setting)} - {*made}:
            shutil.rmtree(folder)
            folder.mkdir()
            trace = self._attempt(
                setting, [*made, *self._dated(trace, setting), *self._products(trace, setting)]
            )
        if "exe" in template.placeholders(plan.method.build or "") and not any(folder.glob(f"{EXE}*")):
            raise BuildFailed("the build failed: it did not write {exe}")
        receipt = self._receipt(folder, trace, setting, continued)
        if not continued:
            self._require_work(receipt, setting)
        receipt.write(self._folder)
        self._receipts.insert(0, receipt)
        return receipt

    def _attempt(self, setting: Setting, outdated: Sequence[str]) -> Trace:
        invocation = setting.invocation
        words = invocation.words(invocation.plan.method.build or "")
        with _outdated([self._places.path(name) for name in dict.fromkeys(outdated)]):
            outcome, trace = self._runner.run(invocation, words)
        self._inspector.forget()
        Path(setting.build, "output.log").write_text(outcome.output)
        if outcome.status != "ok":
            raise _failure(invocation.plan.study, outcome)
        for name in filter(None, map(self._places.name, sorted(trace.edited))):
            raise LabError(f"{name} changed while it was being built; run again to build it as it is now")
        return trace

    def _names(self, paths: Sequence[str], setting: Setting) -> list[str]:
        """Returns the names of the files that belong to the project, unlike git's and the caches in a home."""
        names = (self._places.name(path, setting.build) for path in paths if os.path.isfile(path))
        return [
            name
            for name in names
            if name
            and not name.startswith(BUILD)
            and not re.search(r"(^|/)\.git/" if is_own(name) else r"/\.[^./]", name)
        ]

    def _products(self, trace: Trace, setting: Setting) -> list[str]:
        return self._names([*trace.written], setting)

    def _dated(self, trace: Trace, setting: Setting) -> list[str]:
        tools = {*setting.search_path} - {self._places.folder}
        paths = [p for p in sorted(trace.dated - trace.executed) if os.path.dirname(p) not in tools]
        return self._names([path for path in paths if b"\0" in _start(path)], setting)

    def _receipt(self, folder: Path, trace: Trace, setting: Setting, continued: Receipt | None) -> Receipt:
        inspector, plan = self._inspector, setting.invocation.plan
        names = [*(continued.products if continued else ()), *self._products(trace, setting)]
        paths = {name: self._places.path(name) for name in names}
        products = {name: inspector.content(path) for name, path in paths.items()}
        own = {p.name: inspector.content(str(p)) for p in sorted(folder.glob(f"{EXE}*"))}
        inputs = {(kind, path) for kind, path in trace.inputs if self._places.name(path) not in products}
        dependencies = inspector.record(
            replace(trace, inputs=inputs), setting, continued.dependencies.states if continued else None
        )
        if reason := why_unobserved(trace, bool(plan.method.sources)):
            if not self._has_warned:
                log.info(f"{plan.study}: {reason}, so every run builds again")
            dependencies, self._has_warned = replace(dependencies, unobserved_in=folder.name), True
        kinds = {name: _kind(path) for name, path in paths.items()}
        programs = [content for name, content in products.items() if kinds[name] == "program"]
        return Receipt(
            name=folder.name,
            number=1 + max((receipt.number for receipt in self._receipts), default=0),
            dependencies=dependencies,
            products=products,
            needed=[
                name for name in products if kinds[name] != "object" and products[name] not in own.values()
            ],
            dated=self._dated(trace, setting),
            program=digest(sorted({*own.values(), *programs})) if own or programs else "",
            compilers=_compilers(trace) or (continued.compilers if continued else []),
        )

    def _require_work(self, receipt: Receipt, setting: Setting) -> None:
        """Refuses a build that keeps an earlier program because it is there, without a look at its sources."""
        kept = {self._inspector.content(str(path)) for path in Path(setting.build).glob(f"{EXE}*")}
        states, plan = receipt.dependencies.states, setting.invocation.plan
        for other in self._receipts:
            sources = {
                key
                for key in other.dependencies.states
                if key.startswith(FILE) and is_own(key.split(" ", 1)[1])
            }
            for name, content in other.products.items():
                is_handed_over = content in kept if kept else not receipt.products and name in other.needed
                if (
                    is_handed_over
                    and name not in receipt.products
                    and {f"{FILE} {name}", f"{STATUS} {name}"} & states.keys()
                    and any(
                        key not in states and key.replace(FILE, STATUS, 1) not in states for key in sources
                    )
                ):
                    raise LabError(
                        f"{plan.config}: studies.{plan.study}.build: for {describe(setting.invocation.point.labels)} "
                        f"it kept the {name} of an earlier build; have it remove that first, or write to {{exe}}"
                    )


@contextmanager
def _outdated(paths: Sequence[str]) -> Iterator[None]:
    """A file that was written later gets an earlier date, so that it is older than all that it was made from."""
    dates = {}
    for age, path in enumerate(paths):
        with suppress(OSError):  # it is gone, or another user's
            status, date = os.stat(path), (10_000_000 - age) * 10**9
            os.utime(path, ns=(status.st_atime_ns, date))
            dates[path] = status, os.stat(path).st_mtime_ns
    try:
        yield
    finally:
        for path, (status, date) in dates.items():
            with suppress(OSError):
                if os.stat(path).st_mtime_ns == date:
                    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _start(path: str) -> bytes:
    with suppress(OSError), open(path, "rb") as stream:
        return stream.read(1024)
    return b""


def _kind(path: str) -> str:
    """Tells objects and archives, which no launch needs, from programs and libraries, and from all else."""
    start = _start(path)
    if start.startswith((b"!<arch>", b"!<thin>", b"BC\xc0\xde")) or (
        start[:4] == b"\x7fELF" and start[16:17] == b"\1"
    ):
        return "object"
    return "program" if start[:4] == b"\x7fELF" else "other"


def _compilers(trace: Trace) -> list[str]:
    """Returns what each compiler that the build ran says of its version."""
    versions = set()
    for path in (path for path in trace.executed if _COMPILER.fullmatch(os.path.basename(path))):
        with suppress(OSError, subprocess.SubprocessError):
            said = subprocess.run(
                [path, "--version"], capture_output=True, text=True, errors="replace", timeout=20
            )
            versions.update(
                [line.strip() for line in said.stdout.splitlines() if re.search(r"\d\.\d", line)][:1]
            )
    return sorted(versions)


def _failure(study: str, outcome: Launch) -> BuildFailed:
    log.info(
        f"{study}: the build failed: {outcome.reason}\n{textwrap.indent(outcome.output, '  | ')}".strip()
    )
    first_error = next((line for line in outcome.output.splitlines() if "error" in line.lower()), "")
    return BuildFailed(f"the build failed: {outcome.reason}{': ' * bool(first_error)}{first_error:.200}")
