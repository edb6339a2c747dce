"""Runs one build so that it really builds, and takes stock of what it made.

Make and its kin skip whatever looks newer than its sources. They know nothing of changed flags, or of a header that
the makefile does not list, and would hand over another variant's program. So during a build, all that earlier builds
made is given a date in 1970. Nothing is deleted, and a file that is not made anew gets its date back.
The module `leftovers` deals with files that a build would read whatever their date.
"""

import logging
import os
import re
import secrets
import shutil
import struct
import subprocess
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from perflab.errors import LabError
from perflab.files import digest
from perflab.launch.child.uses import EXISTENCE, FILE, STATUS
from perflab.launch.runner import Runner
from perflab.launch.trace import Trace
from perflab.prepare.dependencies import Inspector, Setting, why_unobserved
from perflab.prepare.leftovers import SETTINGS, Leftover, Leftovers
from perflab.prepare.places import BUILD, is_inside, is_own
from perflab.prepare.receipts import EXE, Receipt, has_receipt
from perflab.prepare.states import ABSENT
from perflab.store.launch import Launch
from perflab.study import template
from perflab.study.names import describe

_COMPILER = re.compile(
    r"(\w+-){0,3}(gcc|g\+\+|cc|c\+\+|gfortran|clang(\+\+)?|flang(-new)?|ic[cx]|icp[cx]|ifort|ifx|nv(c|c\+\+|cc|fortran)|hipcc"
    r"|CC|ftn|rustc|javac)(-[\d.]+)?"
)
_MAKES = {"make", "gmake", "ninja"}
_READ_ONCE = re.compile(r"CC|CXX|FC|CUDACXX|(C|CXX|F|CUDA|LD)FLAGS")  # by CMake, when it makes its cache
_MOST_ATTEMPTS = 12  # each one uncovers one more level of a recursive make
log = logging.getLogger("perflab")


class BuildFailed(Exception):
    """The message is the reason why the build's points fail."""


class Builder:
    def __init__(
        self,
        folder: Path,
        inspector: Inspector,
        runner: Runner,
        receipts: list[Receipt],
        leftovers: Leftovers,
    ) -> None:
        """Each new receipt is put in front of `receipts`."""
        self._folder, self._inspector, self._runner, self._receipts = folder, inspector, runner, receipts
        self._places, self._has_warned = inspector.places, False
        self._leftovers = leftovers

    def build(self, recipe: str, setting: Setting, continued: Receipt | None) -> Receipt:
        """`continued` is an earlier build whose products are known to be right, and may be used again."""
        plan = setting.invocation.plan
        for failed in (path for path in self._folder.glob(f"{recipe}-*") if not has_receipt(path)):
            shutil.rmtree(failed)
        (folder := self._folder / f"{recipe}-{secrets.token_hex(3)}").mkdir(parents=True)
        setting = replace(setting, invocation=replace(setting.invocation, exe=str(folder / EXE)))
        log.info(f"{plan.study}: building for {describe(setting.invocation.point.labels)}")
        if continued:
            trace, tried = self._attempt(setting, [], is_fresh=False), continued.tried
        else:
            trace, tried = self._build_afresh(setting)
        if "exe" in template.placeholders(plan.method.build or "") and not any(folder.glob(f"{EXE}*")):
            raise BuildFailed("the build failed: it did not write {exe}")
        receipt = replace(self._receipt(folder, trace, setting, continued), tried=tried)
        if not continued:
            self._require_work(receipt, setting)
        receipt.write(self._folder)
        self._receipts.insert(0, receipt)
        return receipt

    def _build_afresh(self, setting: Setting) -> tuple[Trace, list[str]]:
        """Builds until an attempt relies on nothing older. Returns its trace, and the text files that were tried.

        What someone built by hand is known only after an attempt, as files of which it looked at the date.
        """
        made = [name for r in self._receipts for name in (*r.dated, *r.products)]
        tried = {name for r in self._receipts for name in r.tried}
        texts: list[str] = []
        for _ in range(_MOST_ATTEMPTS):
            inherited = len(self._leftovers.inherited)
            try:
                trace = self._attempt(setting, [*texts, *made])
            except BuildFailed:
                if len(self._leftovers.inherited) == inherited:
                    raise
            else:
                binaries = [name for name in self._dated(trace, setting) if name not in made]
                new_texts = self._maybe_generated(trace, setting, {*tried, *texts, *made, *binaries})
                if not binaries and not new_texts and len(self._leftovers.inherited) == inherited:
                    return trace, texts
                made += [*binaries, *self._products(trace, setting)]
                texts = [name for name in (*texts, *new_texts) if name not in made]
                texts.sort(key=lambda name: _date(self._places.path(name)))
            shutil.rmtree(setting.build)
            os.mkdir(setting.build)
        raise _refusal(setting, "it keeps using files of earlier builds; have it clean up first")

    def _attempt(self, setting: Setting, outdated: Sequence[str], is_fresh: bool = True) -> Trace:
        invocation, before = setting.invocation, self._leftovers.unedited()
        words = invocation.words(invocation.plan.method.build or "")
        created = {name for name, file in before.items() if file.is_created and is_fresh}
        foreign = {
            name: file for name, file in before.items() if is_fresh and file.variant != _variant(setting)
        }
        changed = self._leftovers.changed(foreign)
        with (
            self._leftovers.set_aside(before if is_fresh else {}, Path(setting.build, "aside")) as aside,
            _outdated([self._places.path(name) for name in dict.fromkeys(outdated)]),
        ):
            outcome, trace = self._runner.run(invocation, words)
        self._inspector.forget()
        Path(setting.build, "output.log").write_text(outcome.output)
        inputs = {path for kind, path in trace.inputs if kind == FILE} - trace.created
        read = self._names([*inputs, *trace.consumed, *trace.extended], setting)
        sought = {path for kind, path in trace.inputs if kind in (STATUS, EXISTENCE)} - trace.seen_in_passing
        found = foreign.keys() & self._names([*sought], setting)
        inherited = (created | changed) & {*read, *found} - self._leftovers.inherited
        self._note(trace, setting, before, inherited)
        if outcome.status != "ok":
            if inherited:  # these may be the cause, and the next attempt does without them
                raise BuildFailed
            raise _failure(invocation.plan.study, outcome, aside)
        for name in filter(None, map(self._places.name, sorted(trace.edited))):
            raise LabError(f"{name} changed while it was being built; run again to build it as it is now")
        for name in read:
            if is_fresh and name not in created and os.path.basename(name) in SETTINGS:
                _require_own_settings(name, before.get(name), setting)
        return trace

    def _note(self, trace: Trace, setting: Setting, before: dict[str, Leftover], inherited: set[str]) -> None:
        """Tells the leftovers what an attempt wrote."""
        folders, created = self._folders(trace, setting), {n for n, file in before.items() if file.is_created}
        # A build that changes the user's files may create their only backup, or files that git expects to stay.
        uses_git = any("/.git/" in path for path in trace.consumed)
        edits_sources = uses_git or any(
            name not in created for name in self._names([*trace.consumed], setting)
        )
        files = {}
        # CMake does not write its cache if that holds the options already, but they are this variant's all the same.
        has_options = re.search(r"\bcmake\b[^;&|]*\s-D", " ".join(setting.words))
        caches = [p for kind, p in trace.inputs if has_options and kind == FILE and p.endswith(SETTINGS)]
        for path in filter(os.path.isfile, (*trace.written, *caches)):
            name = self._places.name(path, setting.build) or BUILD
            is_in_new_folder = any(is_inside(name, folder) for folder in folders)
            if is_in_new_folder or self._names([path], setting):
                was_absent = is_in_new_folder or trace.originals.get(path, b"") is None
                is_settings = os.path.basename(name) in SETTINGS
                is_new = (was_absent or (path in trace.created and path not in trace.originals)) and (
                    not edits_sources or is_settings
                )
                content = self._inspector.content(path)
                origin = before[name].origin if name in before else content
                if uses_git:
                    original = ""
                elif name in before:
                    original = before[name].original
                else:
                    original = (
                        ABSENT if was_absent else self._keep_original(trace.originals.get(path), setting)
                    )
                files[name] = Leftover(
                    content, _variant(setting), is_new or name in created, origin, original
                )
        self._leftovers.note(files, folders, inherited)

    def _keep_original(self, text: bytes | None, setting: Setting) -> str:
        """A file that holds a secret is not copied into the results."""
        scrub = self._runner.output(setting.invocation).scrub
        if text is None or scrub(os.fsdecode(text)) != os.fsdecode(text):
            return ""
        return self._leftovers.keep_original(text)

    def _names(
        self, paths: Sequence[str], setting: Setting, is_wanted: Callable[[str], bool] = os.path.isfile
    ) -> list[str]:
        """Returns the names of the files that belong to the project, unlike git's and the caches in a home."""
        home = os.path.expanduser("~")
        hidden = re.compile(
            rf"({re.escape(home)}|{re.escape(os.path.realpath(home))})/\.[^/]+|.*?/\.c?cache(?=/|$)"
        )
        return [
            name
            for path in filter(is_wanted, paths)
            if (name := self._places.name(path, setting.build))
            and not name.startswith(BUILD)
            and "/.git/" not in f"/{name}/"
            and (
                is_own(name) or not (cache := hidden.match(path)) or is_inside(self._places.folder, cache[0])
            )
        ]

    def _folders(self, trace: Trace, setting: Setting) -> list[str]:
        return self._names(
            [*trace.written], setting, lambda path: os.path.isdir(path) and not os.path.islink(path)
        )

    def _maybe_generated(self, trace: Trace, setting: Setting, known: set[str]) -> list[str]:
        """Returns further files that make took for up to date and the build then read, unless git tracks them."""
        if _MAKES.isdisjoint(map(os.path.basename, trace.executed)):
            return []
        paths = [path for path in sorted(trace.dated) if (FILE, path) in trace.inputs]
        names = [name for name in self._names(paths, setting) if name not in known and name[0] != "/"]
        tracked = _tracked(self._places.folder) if names else set()
        return [name for name in names if name not in tracked]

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
        kept = [str(folder / name) for name in own]
        # Beside a program in {exe} only libraries count, and not the programs with which CMake tries the compiler.
        has_program = "program" in map(_kind, kept)
        programs = [n for n in products if kinds[n] == "program" and (not has_program or ".so" in n)]
        places = {
            *self._places.folders,
            str(folder),
            *(os.path.dirname(paths[n]) for n in products if n[0] != "/"),
        }
        runnable = [
            path for name, path in paths.items() if kinds[name] == "program" or _start(path)[:2] == b"#!"
        ]
        created = {name for name, file in self._leftovers.unedited().items() if file.is_created}
        rewritten = {
            *self._names([*trace.consumed], setting),
            *(continued.rewritten if continued else ()),
        } - created
        return Receipt(
            name=folder.name,
            number=1 + max((receipt.number for receipt in self._receipts), default=0),
            dependencies=dependencies,
            products=products,
            needed=[
                name for name in products if kinds[name] != "object" and products[name] not in own.values()
            ],
            dated=self._dated(trace, setting),
            program=digest(sorted({*own.values(), *(products[n] for n in programs)}))
            if own or programs
            else "",
            compilers=_compilers(trace) or (continued.compilers if continued else []),
            folders=self._folders(trace, setting),
            rewritten={name: self._leftovers.origin(name) for name in sorted(rewritten)},
            is_anchored=any(_holds_any(path, places) for path in (*kept, *runnable)),
        )

    def _require_work(self, receipt: Receipt, setting: Setting) -> None:
        """Refuses a build that keeps an earlier program because it is there, without a look at its sources."""
        kept = {self._inspector.content(str(path)) for path in Path(setting.build).glob(f"{EXE}*")}
        states = receipt.dependencies.states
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
                    raise _refusal(
                        setting,
                        f"it kept the {name} of an earlier build; have it remove that first, or write to {{exe}}",
                    )


def _refusal(setting: Setting, reason: str) -> LabError:
    plan, labels = setting.invocation.plan, setting.invocation.point.labels
    return LabError(f"{plan.config}: studies.{plan.study}.build: for {describe(labels)} {reason}")


def _variant(setting: Setting) -> str:
    return digest([setting.words, setting.invocation.study_variables])


def _require_own_settings(name: str, leftover: Leftover | None, setting: Setting) -> None:
    """Refuses a build whose flags are overruled by a cache that is the user's, and so cannot be set aside."""
    way_out = "remove that file, or build in another folder"
    if leftover and leftover.variant != _variant(setting):
        raise _refusal(setting, f"it read the settings that another build left in {name}; {way_out}")
    for variable in filter(_READ_ONCE.fullmatch, setting.invocation.plan.method.env):
        raise _refusal(
            setting, f"the settings in {name}, which you made or edited, overrule {variable}; {way_out}"
        )


def _tracked(folder: str) -> set[str]:
    """Returns the files that git tracks in the repository around a folder, relative to that folder."""
    with suppress(OSError):
        listed = subprocess.run(["git", "ls-files", "-z", ":/"], cwd=folder, capture_output=True).stdout
        return {*os.fsdecode(listed).split("\0")}
    return set()


def _date(path: str) -> int:
    return os.stat(path).st_mtime_ns if os.path.exists(path) else 0


def _holds_any(path: str, texts: set[str]) -> bool:
    """Of a 64-bit ELF file only the sections that are loaded count, since debugging information always names paths."""
    with suppress(OSError, struct.error):
        pieces = [data := Path(path).read_bytes()]
        if data.startswith(b"\x7fELF\x02\x01"):
            start, size, count = struct.unpack_from("<Q10xHH", data, 0x28)
            sections = (struct.unpack_from("<8xQ8xQQ", data, start + size * n) for n in range(count))
            pieces = [data[at : at + length] for flags, at, length in sections if flags & 2] or pieces
        return any(os.fsencode(text) in piece for text in texts for piece in pieces)
    return False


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


def _failure(study: str, outcome: Launch, aside: Sequence[str]) -> BuildFailed:
    log.info(
        f"{study}: the build failed: {outcome.reason}\n{textwrap.indent(outcome.output, '  | ')}".strip()
    )
    first_error = next((line for line in outcome.output.splitlines() if "error" in line.lower()), "")
    note = f" (it ran without {', '.join(aside[:3])}, which an earlier build left)" * bool(aside)
    return BuildFailed(
        f"the build failed: {outcome.reason}{': ' * bool(first_error)}{first_error:.200}{note}"
    )
