"""Looks at the shared libraries of this process, and changes what the loader answers about their functions."""

import ctypes as c
import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_libc = c.CDLL(None)
_libc.memmem.restype = c.c_void_p
_libc.memmem.argtypes = c.c_void_p, c.c_size_t, c.c_char_p, c.c_size_t
_SYMBOL_ENTRY = 1  # RTLD_DL_SYMENT
_LOADED, _WRITABLE = 1, 2  # PT_LOAD and PF_W
_PROTECTIONS = {"r": mmap.PROT_READ, "w": mmap.PROT_WRITE, "x": mmap.PROT_EXEC}


class _Segment(c.Structure):
    """This is Elf64_Phdr."""

    _fields_ = (
        *((name, c.c_uint32) for name in ("kind", "flags")),
        *((name, c.c_uint64) for name in ("offset", "address", "physical", "stored", "size", "alignment")),
    )


class _Library(c.Structure):
    """This is the start of dl_phdr_info."""

    _fields_ = ("base", c.c_size_t), ("name", c.c_char_p), ("segments", c.c_void_p), ("count", c.c_uint16)


class _Symbol(c.Structure):
    """This is the start of Elf64_Sym."""

    _fields_ = ("name_and_kind", c.c_uint64), ("value", c.c_uint64)


def loaded(path: str) -> c.CDLL | None:
    """Returns the library if something in this process has loaded it already."""
    with suppress(OSError):
        return c.CDLL(path, os.RTLD_LAZY | os.RTLD_NOLOAD)
    return None


def address_of(function: Any) -> int:
    return c.cast(function, c.c_void_p).value or 0


def _libraries() -> list[tuple[str, list[range]]]:
    """Returns the path of each loaded library, and the addresses of its variables."""
    found = []

    def note(library: Any, *_: object) -> int:
        base, segments = library[0].base, (_Segment * library[0].count).from_address(library[0].segments)
        writable = (part for part in segments if part.kind == _LOADED and part.flags & _WRITABLE)
        places = [range(base + part.address, base + part.address + part.size) for part in writable]
        found.append((os.fsdecode(library[0].name or b""), places))
        return 0

    # The interpreter's lock stays held, or a thread that imports a module could wait for the loader's, and we for it.
    visitor = c.PYFUNCTYPE(c.c_int, c.POINTER(_Library), c.c_size_t, c.c_void_p)(note)
    c.PyDLL(None).dl_iterate_phdr(visitor, None)
    return found


def exporting(name: str) -> Iterator[c.CDLL]:
    """Yields one library for each distinct function of this name, however privately it was loaded."""
    seen = set()
    for path, _ in _libraries():
        library = loaded(path)
        if library and hasattr(library, name) and (address := address_of(library[name])) not in seen:
            seen.add(address)
            yield library


class Redirection:
    """Until it is undone, whoever asks the loader for a library's function is given another one."""

    def __init__(self, library: c.CDLL, name: str, replacement: Any) -> None:
        """Nothing changes if the library lacks the function, or if the C library is not glibc."""
        self._symbol, self._shift = c.POINTER(_Symbol)(), 0
        if not hasattr(library, name) or not hasattr(_libc, "dladdr1") or c.sizeof(c.c_void_p) != 8:
            return
        original, details = library[name], (c.c_void_p * 4)()  # Dl_info, whose third field is the name
        _libc.dladdr1(original, details, c.byref(self._symbol), _SYMBOL_ENTRY)
        if self._symbol and c.c_char_p(details[2]).value == name.encode():
            self._move(address_of(replacement) - address_of(original))

    def undo(self) -> None:
        if self._shift:
            self._move(-self._shift)

    def _move(self, distance: int) -> None:
        """The table of symbols is read-only, and this process's private copy of it is changed."""
        address = c.addressof(self._symbol[0]) + _Symbol.value.offset
        page, protection = c.c_void_p(address - address % mmap.PAGESIZE), _protection_at(address)
        if _libc.mprotect(page, c.c_size_t(mmap.PAGESIZE), protection | mmap.PROT_WRITE) == 0:
            self._symbol[0].value += distance
            self._shift += distance
            _libc.mprotect(page, c.c_size_t(mmap.PAGESIZE), protection)


def _protection_at(address: int) -> int:
    with open("/proc/self/maps", errors="replace") as maps:
        for span, permissions, *_ in map(str.split, maps):
            start, end = (int(number, 16) for number in span.split("-"))
            if start <= address < end:
                return sum(_PROTECTIONS.get(letter, 0) for letter in permissions)
    raise ValueError(f"nothing is mapped at {address:#x}")


def replace_pointers(old: Any, new: Any) -> None:
    """Makes every variable of a library that points to one function point to another."""
    wanted = bytes(c.c_void_p(address_of(old)))
    for _, segments in _libraries():
        for segment in segments:
            place = segment.start
            while place := _libc.memmem(place, segment.stop - place, wanted, len(wanted)):
                if _protection_at(place) & mmap.PROT_WRITE:
                    c.c_void_p.from_address(place).value = address_of(new)
                place += len(wanted)
