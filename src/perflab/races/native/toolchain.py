"""Finds the compilers and Archer, and writes the shims that stand in for a build's own compilers."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from perflab.errors import LabError
from perflab.races.native.shim import CXX, FORTRAN, C, Settings

INSTALL = "on Debian and Ubuntu, install clang, libomp-dev and libclang-rt-dev"
_NAMES = {C: "gcc cc clang", CXX: "g++ c++ clang++", FORTRAN: "gfortran f95"}
_VARIABLES = {C: "CC", CXX: "CXX", FORTRAN: "FC"}
_START_SHIM = (
    "import sys; sys.path.append(sys.argv.pop(1)); from perflab.races.native.shim import main; main()"
)


def language_of(compiler: str) -> str | None:
    """Returns the language of a compiler with a name such as g++, gcc-12 or x86_64-linux-gnu-gfortran."""
    match = re.fullmatch(rf"(?:{os.uname().machine}-[\w-]+-)?([a-z+]+|f95)(?:-[\d.]+)?", compiler)
    return next((language for language, names in _NAMES.items() if match and match[1] in names.split()), None)


@dataclass(frozen=True)
class Toolchain:
    """The tools of one check. All that it makes is kept in `folder`."""

    folder: Path
    settings: Settings
    symbolizer: str

    @staticmethod
    def install(folder: Path) -> "Toolchain":
        """Compiles the observer and writes the shims. Raises an error that names any tool that is missing."""
        clang = _find("clang")
        if not clang:
            raise LabError(f"races in C, C++ and Fortran need clang, which is not on PATH; {INSTALL}")
        beside = os.path.dirname(os.path.realpath(clang))
        symbolizer = (
            shutil.which("llvm-symbolizer", path=beside) or _find("llvm-symbolizer") or _find("addr2line")
        )
        if not symbolizer:
            raise LabError("source lines need llvm-symbolizer or addr2line, and neither is on PATH")
        settings = Settings(
            clang=clang,
            gfortran=_find("gfortran") or "",
            archer=_archer(clang),
            observer=str(folder / "observer.o"),
            folder=str(folder),
        )
        _compile_observer(settings)
        toolchain = Toolchain(folder, settings, symbolizer)
        toolchain._write_shims()
        return toolchain

    def shim(self, language: str) -> str:
        return str(self.folder / "bin" / _NAMES[language].split()[0])

    def variables(self, given: Mapping[str, str], is_optimized: bool) -> dict[str, str]:
        """Returns an environment in which make, CMake and MPI's wrappers all arrive at the shims."""
        variables = {
            **given,
            "PATH": f"{self.folder / 'bin'}:{given.get('PATH', os.defpath)}",
            "TMPDIR": str(self.folder / "tmp"),
            "CCACHE_DISABLE": "1",
            "PERFLAB_RACES_LEVEL": "-O1" if is_optimized else "-O0",
            "PERFLAB_RACES_JOURNAL": os.devnull,  # for the programs that a build runs
        }
        for language, name in _VARIABLES.items():
            variables[f"MPICH_{name}"] = variables[f"OMPI_{name}"] = self.shim(language)
            compiler, *flags = given.get(name, "").split() or [""]
            if language_of(os.path.basename(compiler)):
                variables[name] = " ".join([self.shim(language), *flags])
        return variables

    def _write_shims(self) -> None:
        for name in ("bin", "tmp"):
            (self.folder / name).mkdir()
        (settings := self.folder / "settings.json").write_text(json.dumps(asdict(self.settings)))
        names = {name for names in _NAMES.values() for name in names.split()} | _programs().keys()
        start = [sys.executable, "-I", "-S", "-c", _START_SHIM, str(Path(__file__).parents[3]), str(settings)]
        for name in names:
            if language := language_of(name):
                (shim := self.folder / "bin" / name).write_text(
                    f'#!/bin/sh\nexec {shlex.join([*start, language])} "$@"\n'
                )
                shim.chmod(0o755)


def _programs() -> dict[str, str]:
    """Returns the path of each program on PATH, by its name."""
    folders = [folder for folder in reversed(os.get_exec_path()) if os.access(folder, os.R_OK | os.X_OK)]
    return {
        name: os.path.abspath(os.path.join(folder, name))
        for folder in filter(os.path.isdir, folders)
        for name in os.listdir(folder)
    }


def _find(name: str) -> str | None:
    """Returns the program of this name, or else the newest one with a name such as clang-19."""
    if path := shutil.which(name):
        return os.path.abspath(path)
    numbered = {
        int(match[1]): path
        for other, path in _programs().items()
        if (match := re.fullmatch(rf"{name}-(\d+)", other))
    }
    return numbered[max(numbered)] if numbered else None


def _archer(clang: str) -> str:
    """Returns the path of Archer's library, or empty text. Programs without OpenMP do not need it."""
    said = subprocess.run([clang, "-print-file-name=libarcher.so"], capture_output=True, text=True).stdout
    libraries = Path(clang).resolve().parent.parent / "lib"
    paths = [Path(said.strip()), libraries / "libarcher.so", *libraries.glob("*/libarcher.so")]
    return next((str(path.resolve()) for path in paths if path.is_absolute() and path.is_file()), "")


def _compile_observer(settings: Settings) -> None:
    words = [settings.clang, "-c", "-O2", "-fPIC", "-fno-builtin", "-ftls-model=initial-exec"]
    words += [f"-DARCHER={json.dumps(settings.archer)}"] * bool(settings.archer)
    source = Path(__file__).with_name("observer.c")
    done = subprocess.run([*words, source, "-o", settings.observer], capture_output=True, text=True)
    if done.returncode:
        error = next((line for line in done.stderr.splitlines() if "error" in line), done.stderr)
        raise LabError(f"{settings.clang} cannot compile the checker's observer: {error}; {INSTALL}")
