"""A program or a library on disk: its functions, their source lines, and how to find their callers."""

import bisect
import ctypes
import functools
import io
import os
import re
import shutil
import subprocess
from typing import Any, NamedTuple

import numpy as np
from elftools.common.exceptions import DWARFError, ELFError
from elftools.dwarf.callframe import CallFrameInfo
from elftools.dwarf.structs import DWARFStructs
from elftools.elf.elffile import ELFFile

from perflab.files import stamp
from perflab.profiling.records import Integers

VDSO = "[vdso]"  # the code that the kernel maps into every process
_SYMBOL = np.dtype(
    [("name", "u4"), ("info", "u1"), ("other", "u1"), ("section", "u2"), ("start", "i8"), ("size", "i8")]
)
_FUNCTION, _AT_SYSINFO_EHDR = 2, 33
# DWARF's numbers for the frame pointer and the stack pointer.
_POINTERS = {"x64": (6, 7), "AArch64": (29, 31)}
_INDEX_FORM = b"\x01\x1b\x03\x3b"  # how linkers write .eh_frame_hdr: a sorted table of 32-bit offsets


class Frame(NamedTuple):
    """How to find the caller at one instruction. Places count from the frame's end: a pointer plus `size`."""

    is_known: bool = False
    uses_frame_pointer: bool = False
    size: int = 0
    return_place: int = 0  # 0 if the return address is still in the link register
    frame_pointer_place: int = 0  # 0 if the caller's frame pointer is still in its register


class Image:
    def __init__(self, path: str) -> None:
        self.path = path
        self._elf: Any = ELFFile(io.BytesIO(_vdso()) if path == VDSO else open(path, "rb"))  # noqa: SIM115
        if self._elf.elfclass != 64:
            raise ELFError("only 64-bit code is read")
        self._loads = [segment.header for segment in self._elf.iter_segments("PT_LOAD")]
        self._sections = {section.name: section for section in self._elf.iter_sections()}
        self.is_stripped = ".symtab" not in self._sections
        table = self._sections.get(".dynsym" if self.is_stripped else ".symtab")
        self._strings: bytes = table.stringtable.data() if table else b""
        symbols = np.frombuffer(table.data() if table else b"", _SYMBOL)
        symbols = symbols[
            (symbols["info"] & 15 == _FUNCTION) & (symbols["section"] > 0) & (symbols["size"] > 0)
        ]
        self._symbols = symbols[np.argsort(symbols["start"], kind="stable")]
        self._tables: dict[int, tuple[list[int], list[Any], int, int]] = {}

    def __del__(self) -> None:
        if elf := getattr(self, "_elf", None):
            elf.stream.close()

    @functools.cached_property
    def is_fortran(self) -> bool:
        return bool(
            re.search(rb"\0(_gfortran_|_FortranA|for_write_seq|MAIN_)|\.[fF](9[05]|0[38])?\0", self._strings)
        )

    def address_shift(self, offset: int) -> int:
        """Returns what to add to the offsets in the file of code that is mapped from `offset`, to get its addresses."""
        code = (load for load in self._loads if load.p_flags & 1 and offset < load.p_offset + load.p_filesz)
        return next((load.p_vaddr - load.p_offset for load in code), 0)

    def functions_at(self, addresses: Integers) -> Integers:
        """Returns the number of the function at each address, or -1."""
        if not len(self._symbols):
            return np.full(len(addresses), -1)
        found = np.searchsorted(self._symbols["start"], addresses, "right") - 1
        return np.where(addresses < self._symbols["start"][found] + self._symbols["size"][found], found, -1)

    def symbol(self, number: int) -> tuple[str, int]:
        """Returns a function's name as the linker knows it, and its address."""
        begin, address = int(self._symbols[number]["name"]), int(self._symbols[number]["start"])
        return os.fsdecode(self._strings[begin : self._strings.index(b"\0", begin)]), address

    @functools.cached_property
    def _references(self) -> tuple[Integers, Integers]:
        """The places and the targets of the x86 instructions that load an address: `lea`, and `mov` of a constant."""
        text = self._sections.get(".text")
        if not text or self._elf.get_machine_arch() != "x64":
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        code = np.frombuffer(text.data() + bytes(8), np.uint8)
        numbers: Any = np.ndarray(len(code) - 4, "<i4", code, strides=(1,))
        relative = np.flatnonzero((code[:-8] == 0x8D) & (code[1:-7] & 0xC7 == 5))
        absolute = np.flatnonzero(code[:-8] & 0xF8 == 0xB8)
        targets = [text["sh_addr"] + relative + 6 + numbers[relative + 2], numbers[absolute + 1]]
        return text["sh_addr"] + np.concatenate([relative, absolute]), np.concatenate(targets)

    def users_of(self, address: int) -> Integers:
        """Returns the numbers of the functions that load this address, as one that starts a parallel region does."""
        places, targets = self._references
        users = self.functions_at(places[targets == address])
        return np.unique(users[users >= 0])

    def source_lines(self, addresses: list[int]) -> list[str]:
        """Returns `file:line` for each address, or empty text. It needs debug information, and binutils."""
        if ".debug_line" not in self._sections or not shutil.which("addr2line"):
            return [""] * len(addresses)
        words = ["addr2line", "--basenames", "--addresses", "--inlines", "-e", self.path]
        found = subprocess.run(
            words, input="\n".join(map(hex, addresses)), capture_output=True, text=True, errors="replace"
        )
        # Each address is followed by the places that were inlined there, of which the last is the function's own.
        answers = (
            re.findall(r"(?m)^(.+:[1-9]\d*)", block) for block in re.split(r"(?m)^0x\w+$", found.stdout)[1:]
        )
        return [*(places[-1] if places else "" for places in answers), *[""] * len(addresses)][
            : len(addresses)
        ]

    @functools.cached_property
    def _frame_index(self) -> tuple[Integers, Integers, Any]:
        """The address of each function that can be unwound, the offset of its entry, and the entries' reader."""
        index, entries = self._sections.get(".eh_frame_hdr"), self._sections.get(".eh_frame")
        if not index or not entries or not (data := index.data()).startswith(_INDEX_FORM):
            return np.zeros(0, np.int64), np.zeros(0, np.int64), None
        table = np.frombuffer(data, "<i4", offset=12).astype(np.int64) + index["sh_addr"]
        structures = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
        reader = CallFrameInfo(
            io.BytesIO(entries.data()), entries["sh_size"], entries["sh_addr"], structures, True
        )
        return table[::2], table[1::2] - entries["sh_addr"], reader

    def frame_at(self, address: int) -> Frame:
        starts, offsets, reader = self._frame_index
        if (number := int(np.searchsorted(starts, address, "right")) - 1) < 0:
            return Frame()
        if number not in self._tables:
            try:
                entry = reader._parse_entry_at(int(offsets[number]))  # the public way parses a whole library
                rows, end = entry.get_decoded().table, entry["initial_location"] + entry["address_range"]
                self._tables[number] = (
                    [row["pc"] for row in rows],
                    rows,
                    end,
                    entry.cie["return_address_register"],
                )
            except (DWARFError, ELFError, AssertionError, ValueError):  # an instruction that it does not know
                self._tables[number] = [], [], 0, 0
        places, rows, end, return_register = self._tables[number]
        if address >= end or not rows:
            return Frame()
        row, pointers = rows[bisect.bisect(places, address) - 1], _POINTERS[self._elf.get_machine_arch()]
        returning, saved = row.get(return_register), row.get(pointers[0])
        if row["cfa"].reg not in pointers or (returning and returning.type != "OFFSET"):
            return Frame()
        kept = [rule.arg if rule and rule.type == "OFFSET" else 0 for rule in (returning, saved)]
        return Frame(True, row["cfa"].reg == pointers[0], row["cfa"].offset, *kept)


def _vdso() -> bytes:
    """Returns this process's copy, which ends with its section headers."""
    getauxval = ctypes.CDLL(None).getauxval
    getauxval.restype = ctypes.c_ulong
    if not (start := getauxval(ctypes.c_ulong(_AT_SYSINFO_EHDR))):
        return b""
    header = ctypes.string_at(start, 64)
    sections, count = int.from_bytes(header[40:48], "little"), int.from_bytes(header[60:62], "little")
    return ctypes.string_at(start, sections + 64 * count)


@functools.lru_cache(maxsize=128)
def _image(path: str, _: object) -> Image | None:
    try:
        return Image(path)
    except (OSError, ELFError):
        return None


def image_at(path: str) -> Image | None:
    """Returns None if the file is gone, or is no program."""
    return _image(path, repr(stamp(path)))
