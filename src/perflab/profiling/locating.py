"""Tells which function each sample is charged to, and whether its thread was working or waiting."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from perflab.profiling import names
from perflab.profiling.images import Frame, Image, image_at
from perflab.profiling.names import Role
from perflab.profiling.records import Integers, Mapping, Processes, Stacks

NOWHERE, KERNEL, UNKNOWN = range(3)  # the first three pieces of code
_DEEPEST = 12  # frames
_GENERATED = "[generated code]"


class Code(NamedTuple):
    """A function as the linker sees it, or a whole library."""

    name: str
    role: Role = Role.WORK
    image: Image | None = None
    address: int = 0  # in the image; 0 for a whole library


def groups(keys: Integers) -> Iterator[tuple[int, Integers]]:
    """Yields each distinct key with the places at which it stands."""
    order = np.argsort(keys, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else ():
        yield int(keys[places[0]]), places


class Codes:
    """Numbers the code that the samples of one launch fall into."""

    def __init__(self) -> None:
        self.all = [Code(""), Code("[kernel]"), Code("[unknown]")]
        self._numbers: dict[object, int] = {}

    def number(self, key: object, code: Code) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self.all)
            self.all.append(code)
        return self._numbers[key]

    def in_file(self, path: str, image: Image | None, function: int) -> int:
        if (path, function) in self._numbers:
            return self._numbers[path, function]
        symbol, address = image.symbol(function) if image and function >= 0 else ("", 0)
        role = names.role_of(path, symbol)
        if image and symbol and role == Role.WORK and not (image.is_stripped or names.is_interpreter(path)):
            return self.number((path, function), Code(_name_in(image, function), role, image, address))
        whole = self.number((path, role.name), Code(names.library_name(path), role, image))
        return self._numbers.setdefault((path, function), whole)

    def source_lines(self, numbers: list[int]) -> dict[int, str]:
        lines = dict.fromkeys(numbers, "")
        for image in {self.all[number].image for number in numbers}:
            own = [n for n in numbers if self.all[n].image is image and self.all[n].address]
            if image and own:
                lines |= zip(own, image.source_lines([self.all[n].address for n in own]), strict=True)
        return lines


def _name_in(image: Image, function: int) -> str:
    symbol, address = image.symbol(function)
    for _ in range(_DEEPEST):
        if not names.ANONYMOUS_REGION.match(symbol) or not len(users := image.users_of(address)):
            break
        # If the function has also been inlined into its callers, its own copy is the nearest before the region.
        symbol, address = image.symbol(max(users[users < function], default=users[0]))
    return names.function_name(symbol, image.is_fortran)


class Locator:
    """Finds the code behind the addresses of one node's processes."""

    def __init__(self, codes: Codes, processes: Processes, folders: list[Path]) -> None:
        self._codes, self._processes = codes, processes
        self._generated: dict[
            int, list[tuple[int, str, str]]
        ] = {}  # the address, function and part, by process
        for path in (path for folder in folders for path in folder.glob("generated-*")):
            with suppress(ValueError):  # the process was killed as it wrote
                self._generated[int(path.name.partition("-")[2])] = json.loads(path.read_bytes())
        self._frames: dict[tuple[Image, int], Frame] = {}

    def charge(self, stacks: Stacks) -> tuple[Integers, Integers]:
        """Returns each sample's role and code. The code of a waiting thread is the one that waits, if that is known."""
        code, address = self._resolve(stacks.pid, stacks.time, stacks.counter)
        role = self._roles(code)
        charged = np.where(role <= Role.HELPER, code, NOWHERE)
        rows = np.flatnonzero(role != Role.WORK)
        code, address, link = code[rows], address[rows], stacks.link[rows]
        top, frame_pointer = stacks.stack_pointer[rows], stacks.frame_pointer[rows]
        for _ in range(_DEEPEST):
            if not len(rows):
                break
            is_known, uses_frame_pointer, size, return_place, pointer_place = self._frames_at(code, address)
            top = np.where(uses_frame_pointer, frame_pointer, top) + size
            caller = np.where(return_place, _stack_word(stacks, rows, top + return_place), link) * is_known
            frame_pointer = np.where(
                pointer_place, _stack_word(stacks, rows, top + pointer_place), frame_pointer
            )
            code, address = self._resolve(stacks.pid[rows], stacks.time[rows], caller - 1)
            callers_role = self._roles(code)
            role[rows] = np.maximum(role[rows], callers_role)
            is_found = (callers_role == Role.WORK) & (code != UNKNOWN)
            charged[rows[is_found]] = code[is_found]
            on = callers_role != Role.WORK
            rows, code, address, top, frame_pointer = (
                x[on] for x in (rows, code, address, top, frame_pointer)
            )
            link = np.zeros_like(rows)
        role[(role == Role.HELPER) | (role == Role.CLOCK)] = Role.WORK
        return role, np.where((role == Role.WORK) & (charged == NOWHERE), UNKNOWN, charged)

    def _roles(self, codes: Integers) -> Integers:
        return np.array([code.role for code in self._codes.all], np.int64)[codes]

    def _resolve(self, pids: Integers, times: Integers, counters: Integers) -> tuple[Integers, Integers]:
        """Returns the code at each program counter, and its address in its image. The latest mapping counts."""
        codes, addresses = np.full(len(pids), UNKNOWN), np.zeros(len(pids), np.int64)
        for pid, own in groups(pids):
            own = own[np.argsort(counters[own])]
            mappings = self._processes.mappings(pid)
            bounds = np.searchsorted(counters[own], [(m.start, m.end) for m in mappings]).tolist()
            for mapping, (low, high) in zip(mappings, bounds, strict=True):
                if low < high and len(rows := own[low:high][times[own[low:high]] >= mapping.time]):
                    codes[rows], addresses[rows] = self._in_mapping(pid, mapping, counters[rows])
        return codes, addresses

    def _in_mapping(self, pid: int, mapping: Mapping, counters: Integers) -> tuple[Integers, Integers]:
        codes = self._codes
        if mapping.path.startswith("//anon"):
            known = next(
                (self._generated[p] for p, _ in self._processes.lineage(pid) if p in self._generated), []
            )
            inside = [(0, _GENERATED, ""), *(row for row in known if mapping.start <= row[0] < mapping.end)]
            found, inverse = np.unique(
                np.searchsorted([r[0] for r in inside], counters, "right") - 1, False, True
            )
            rows = (inside[place] for place in found)
            numbers = [codes.number((name, part), Code(name)) for _, name, part in rows]
            return np.array(numbers)[inverse], counters
        image = image_at(mapping.path)
        addresses = (
            counters - mapping.start + mapping.offset + (image.address_shift(mapping.offset) if image else 0)
        )
        found, inverse = np.unique(image.functions_at(addresses) if image else 0 * addresses - 1, False, True)
        return np.array([codes.in_file(mapping.path, image, number) for number in found.tolist()])[
            inverse
        ], addresses

    def _frames_at(self, codes: Integers, addresses: Integers) -> Integers:
        """Returns the fields of the Frame at each address, as rows."""
        frames = np.zeros((len(codes), len(Frame._fields)), np.int64)
        for code, rows in groups(codes):
            if image := self._codes.all[code].image:
                distinct, inverse = np.unique(addresses[rows], False, True)
                for address in (
                    address for address in distinct.tolist() if (image, address) not in self._frames
                ):
                    self._frames[image, address] = image.frame_at(address)
                frames[rows] = np.array([self._frames[image, address] for address in distinct.tolist()])[
                    inverse
                ]
        return frames.T


def _stack_word(stacks: Stacks, rows: Integers, addresses: Integers) -> Integers:
    """Returns the word at an address of each row's stack, or 0 if the sample does not reach that far."""
    places = (addresses - stacks.stack_pointer[rows]) // 8
    is_inside = (places >= 0) & (places < stacks.length[rows])
    words: Integers = stacks.words[stacks.first[rows] + places * is_inside] * is_inside
    return words
