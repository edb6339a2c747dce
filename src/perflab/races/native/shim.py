"""Stands in for gcc, g++, gfortran and their kin, and builds what they were asked for with ThreadSanitizer.

C and C++ go to clang. Fortran is compiled by gfortran, and linked by clang against LLVM's OpenMP runtime, because
Archer cannot follow libgomp. A shim also leaves notes on what the sanitizer will not be able to see.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass

from perflab.races.native import directives, notes
from perflab.races.native.binaries import is_instrumented

C, CXX, FORTRAN = "c", "c++", "fortran"
_SUFFIXES = {
    **dict.fromkeys((".c", ".i"), C),
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".C", ".ii"), CXX),
    **{f".{f}{end}": FORTRAN for f in "fF" for end in ("", "90", "95", "03", "08")},
    **dict.fromkeys((".for", ".FOR", ".ftn", ".fpp"), FORTRAN),
}
# These flags would hide accesses, remove source lines, or bring in another runtime.
_DROPPED = re.compile(
    r"-O\w*|-g(\d|gdb\d?|dwarf.*|split-dwarf)?|-s|-Wl,(-s|-S|--strip-\w+|--no-undefined|-z,defs)|-Werror.*"
    r"|-pedantic-errors|-static(-pie)?|-f(no-)?(lto|sanitize|profile-).*|-f(debug|file)-prefix-map=.*|-pg"
    r"|-foffload.*|-fopenmp-targets=.*|--offload-arch=.*|-lgomp|.*/libgomp\.(so[.\d]*|a)"
)
_TAKES_A_VALUE = re.compile(
    r"-[oIJLlDUx]|-M[FTQ]|-include|-imacros|-isystem|-iquote|-idirafter|-Xlinker|-Xpreprocessor|--param"
)
_AS_LENIENT_AS_GCC = [
    "-Qunused-arguments",
    "-Wno-unknown-warning-option",
    "-Wno-error=c++11-narrowing",
    "-Wno-error=register",
    "-Wno-error=implicit-function-declaration",
    "-Wno-error=implicit-int",
    "-Wno-error=int-conversion",
]
# The observer delays threads in these functions of the OpenMP runtime.
_DELAYED = (
    *(f"__kmpc_dispatch_next_{size}" for size in ("4", "4u", "8", "8u")),
    "GOMP_sections_next",
    "GOMP_loop_nonmonotonic_dynamic_next",
    "GOMP_loop_nonmonotonic_guided_next",
    "GOMP_loop_maybe_nonmonotonic_runtime_next",
)
# The observer reports the reads of these functions of libgfortran.
_PRINTING = tuple(f"_gfortran_transfer_{kind}_write" for kind in ("integer", "real", "logical"))
_UNKNOWN = re.compile(r"error: (?:unknown argument:?|unsupported option) '([^']+)'")
_FOR_THE_LINKER = re.compile(r"-[lLo].*|-Wl,.*|-Xlinker|-shared|-rdynamic|-pthread|-(no-)?pie|-fopenmp|-v")


@dataclass(frozen=True)
class Settings:
    """What every shim needs to know. The path of a tool that is missing is empty."""

    clang: str
    gfortran: str
    archer: str
    observer: str
    folder: str  # nothing is written outside it


class Refusal(Exception):
    """The command cannot be carried out. The message becomes the check's error."""


def source_language(path: str) -> str | None:
    return _SUFFIXES.get(os.path.splitext(path)[1])


def options_of(words: list[str]) -> list[list[str]]:
    """Groups a compiler's words, so that a flag such as -o stays with its value."""
    options, rest = [], iter(words)
    for word in rest:
        if word.startswith("@") and os.path.isfile(word[1:]):
            with open(word[1:]) as stream:
                options += options_of(shlex.split(stream.read()))
        else:
            options.append([word, next(rest, "")] if _TAKES_A_VALUE.fullmatch(word) else [word])
    return options


class Command:
    """One call of a compiler."""

    def __init__(self, settings: Settings, language: str, words: list[str]) -> None:
        self._settings, self._language = settings, language
        options = [
            ["-fopenmp"] if option[0].startswith("-fopenmp=") else option
            for option in options_of(words)
            if not _DROPPED.fullmatch(option[0])
        ]
        self._options, self._heads = options, [option[0] for option in options]
        self._inputs = [word for word in self._heads if word == "-" or not word.startswith("-")]
        self._sources = [word for word in self._inputs if source_language(word)]
        level = os.environ.get("PERFLAB_RACES_LEVEL", "-O0")
        self._instrumenting = ["-fsanitize=thread", "-g", "-gdwarf-4", "-fno-omit-frame-pointer", level]

    def run(self) -> int:
        """Returns the exit status."""
        words = [word for option in self._options for word in option]
        if not self._inputs or not {"-E", "-M", "-MM", "-fsyntax-only"}.isdisjoint(self._heads):
            return _call([*self._compiler(self._language), *words])
        if "-fopenmp" in self._heads and not self._settings.archer:
            raise Refusal(
                f"OpenMP needs Archer, and {self._settings.clang} has no libarcher.so; "
                "on Debian and Ubuntu, install libomp-dev"
            )
        self._require_private_output()
        for source in self._sources:
            self._scan(source)
        if not {"-c", "-S"}.isdisjoint(self._heads):
            is_fortran = FORTRAN in map(source_language, self._sources)
            language = FORTRAN if is_fortran else CXX if self._language == CXX else C
            return _call([*self._compiler(language), *words, *self._instrumenting])
        with tempfile.TemporaryDirectory(dir=self._settings.folder) as folder:
            return self._link(folder)

    def _compiler(self, language: str) -> list[str]:
        if language != FORTRAN:
            words = [self._settings.clang, *["--driver-mode=g++"] * (language == CXX), *_AS_LENIENT_AS_GCC]
            # Before version 16, clang takes an older C++ than g++ does. A later -std overrules this one.
            is_cxx = {*map(source_language, self._sources)} == {CXX}
            return [*words, *["-std=gnu++17"] * is_cxx]
        if not self._settings.gfortran:
            raise Refusal("races in Fortran need gfortran, which is not on PATH")
        return [self._settings.gfortran]

    def _values(self, flag: str) -> list[str]:
        return ["".join(option)[len(flag) :] for option in self._options if option[0].startswith(flag)]

    def _flags(self) -> list[str]:
        """Returns the flags that say how to compile, without the inputs and the outputs."""
        return [
            word
            for option in self._options
            if option[0] not in (*self._inputs, "-c", "-S")
            and not option[0].startswith(("-o", "-M", "-Wp,-M"))
            for word in option
        ]

    def _require_private_output(self) -> None:
        output = os.path.realpath([*self._values("-o"), "a.out"][0])
        if output != os.devnull and not output.startswith(f"{self._settings.folder}/"):
            raise Refusal(
                f"the build would write instrumented code to {output}, outside the private copy; "
                "have it write to {exe}, or to a path that is relative to the config"
            )

    def _scan(self, source: str) -> None:
        """Notes the constructs of a source file that matter to the check. A file that does not compile has none."""
        language = source_language(source)
        if language == FORTRAN and os.path.splitext(source)[1].islower() and "-cpp" not in self._heads:
            lines = directives.lines_of_file(source)
        else:
            compiler = self._compiler(FORTRAN if language == FORTRAN else CXX if self._language == CXX else C)
            lines = directives.lines_of_preprocessed(
                _retrying([*compiler, *self._flags(), "-E", source]).stdout
            )
        for note in directives.notable(lines, language == FORTRAN):
            notes.add(self._settings.folder, note)

    def _link(self, folder: str) -> int:
        settings = self._settings
        objects: dict[str, str] = {}
        for source in (source for source in self._sources if source_language(source) == FORTRAN):
            objects[source] = os.path.join(folder, f"{len(objects)}.o")
            compiling = [*self._compiler(FORTRAN), *self._flags(), *self._instrumenting]
            if status := _call([*compiling, "-c", source, "-o", objects[source]]):
                return status
        self._note_uninstrumented()
        options = self._options
        if self._language == FORTRAN and len(objects) == len(self._sources):
            options = [o for o in options if o[0] in self._inputs or _FOR_THE_LINKER.fullmatch(o[0])]
        words = [objects.get(word, word) for option in options for word in option]
        words += [*self._instrumenting, "-Wl,--wrap=__tsan_func_entry"]
        if "-shared" not in self._heads and "-r" not in self._heads:
            words += [
                "-x",
                "none",
                settings.observer,
                "-ldl",
                "-Wl,--export-dynamic-symbol=__wrap___tsan_func_entry",
            ]
            words += ["-Wl,--export-dynamic-symbol=ompt_start_tool"]
            words += [f"-Wl,--wrap={name}" for name in (*_PRINTING, *_DELAYED * bool(settings.archer))]
        if settings.archer:
            runtime = os.path.dirname(settings.archer)
            words += [f"-L{runtime}", f"-Wl,-rpath,{runtime}"]
            words += ["-Wl,--push-state,--as-needed", "-lomp", "-latomic", "-Wl,--pop-state"]
        if self._language == FORTRAN or objects or "-lgfortran" in self._heads:
            library = _retrying([*self._compiler(FORTRAN), "-print-file-name=libgfortran.so"]).stdout.strip()
            words += [f"-L{os.path.dirname(library) or '.'}", "-lgfortran", "-lm"]
        return _call([*self._compiler(CXX if self._language == CXX else C), *words])

    def _note_uninstrumented(self) -> None:
        """Notes the objects and archives that go into a program as they were, such as those of an earlier build."""
        archives = [
            f"{folder}/lib{name}.a"
            for name in self._values("-l")
            for folder in self._values("-L")
            if not os.path.exists(f"{folder}/lib{name}.so")
        ]
        for path in (*self._inputs, *archives):
            if path.endswith((".o", ".a", ".obj")) and os.path.isfile(path) and not is_instrumented(path):
                notes.add(self._settings.folder, notes.Note(notes.UNINSTRUMENTED, os.path.realpath(path)))


def _retrying(words: list[str]) -> subprocess.CompletedProcess[str]:
    """Runs a compiler, and runs it again without the flags of gcc's that clang says it does not know."""
    while True:
        done = subprocess.run(words, capture_output=True, text=True, errors="replace")
        unknown = {*_UNKNOWN.findall(done.stderr)}.intersection(words)
        if not done.returncode or not unknown:
            return done
        words = [word for word in words if word not in unknown]


def _call(words: list[str]) -> int:
    done = _retrying(words)
    sys.stdout.write(done.stdout)
    sys.stderr.write(done.stderr)
    if done.returncode and re.search(r"(cannot find|cannot open|no such file).*clang_rt\.tsan", done.stderr):
        raise Refusal(
            f"{words[0]} has no ThreadSanitizer runtime; on Debian and Ubuntu, install libclang-rt-dev"
        )
    return done.returncode


def main() -> None:
    """The arguments are the file of settings, the language, and the compiler's own."""
    with open(sys.argv[1]) as stream:
        settings = Settings(**json.load(stream))
    # The real compilers must not find the shims when they look for their own parts.
    os.environ["PATH"] = ":".join(p for p in os.get_exec_path() if p != f"{settings.folder}/bin")
    try:
        sys.exit(Command(settings, sys.argv[2], sys.argv[3:]).run())
    except Refusal as refusal:
        notes.add(settings.folder, notes.Note(notes.REFUSAL, text=str(refusal)))
        sys.exit(f"error: {refusal}")
