"""Turns addresses into source lines, with llvm-symbolizer or addr2line."""

import linecache
import os
import re
import subprocess
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from perflab.races.findings import Site
from perflab.races.native.binaries import is_instrumented
from perflab.races.native.records import Address
from perflab.races.native.shim import FORTRAN, source_language

_PLACE = re.compile(r"(.+?):(\d+)(?::(\d+))?(?: \(discriminator \d+\))?")


class Frame(NamedTuple):
    site: Site
    column: int  # from 1, or 0 if it is not known


class Symbols:
    """The source lines of one build's programs."""

    def __init__(self, symbolizer: str, original: Callable[[str], str]) -> None:
        """`original` gives the user's own file for one that was compiled in a private copy."""
        self._symbolizer, self.original = symbolizer, original
        self._frames: dict[Address, list[Frame]] = {}
        self._instrumented: dict[str, bool] = {}

    def is_instrumented(self, module: str) -> bool:
        if module not in self._instrumented:
            self._instrumented[module] = os.path.isfile(module) and is_instrumented(module)
        return self._instrumented[module]

    def site(self, file: str, line: int) -> Site:
        """Reads the file now, since it may be a generated one that goes with the private copy."""
        name = self.original(os.path.normpath(file))
        if name not in linecache.cache:
            with suppress(OSError), open(file, errors="replace") as stream:
                linecache.cache[name] = (0, None, stream.readlines(), name)
        return Site(name, line)

    def load(self, addresses: Iterable[Address]) -> None:
        """Looks many addresses up at once, which takes no longer than one."""
        offsets: dict[str, set[int]] = {}
        for address in addresses:
            if address not in self._frames and self.is_instrumented(address.module):
                offsets.setdefault(address.module, set()).add(address.offset)
        for module, wanted in offsets.items():
            said = subprocess.run(
                [self._symbolizer, "-a", "-i", "-e", module],
                input="".join(f"{offset:#x}\n" for offset in wanted),
                capture_output=True,
                text=True,
                errors="surrogateescape",
                env=os.environ | {"DEBUGINFOD_URLS": ""},
            ).stdout
            frames: list[Frame] = []
            for line in said.splitlines():
                if re.fullmatch("0x[0-9a-f]+", line):
                    frames = self._frames[Address(module, int(line, 16))] = []
                elif (place := _PLACE.fullmatch(line)) and int(place[2]) and os.path.isfile(place[1]):
                    # The columns of gfortran do not point at the access.
                    column = 0 if source_language(place[1]) == FORTRAN else int(place[3] or 0)
                    frames.append(Frame(self.site(place[1], int(place[2])), column))

    def frames(self, stack: Iterable[Address]) -> list[Frame]:
        """Returns the lines of the instrumented code in a stack, with inlined calls, innermost first."""
        self.load(stack := [*stack])
        return [frame for address in stack for frame in self._frames.get(address, ())]
