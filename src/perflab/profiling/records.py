"""Reads the records that the kernel wrote into a recorder's rings. perf_event_open(2) describes them."""

import os
import struct
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perflab.profiling.rings import REGISTERS, STACK

Integers = NDArray[np.int64]
MMAP, EXIT, FORK, SAMPLE, SWITCH = 1, 4, 7, 9, 14
SWITCHED_OUT, PREEMPTED = 1 << 13, 1 << 14
_CHUNK = 16 << 20  # bytes that are in memory at one time
_LOW = 0xFFFFFFFF


class Stacks(NamedTuple):
    """Where some threads were at some moments. The stack of each starts at `words[first]`, and has `length` words."""

    time: Integers
    pid: Integers
    thread: Integers
    counter: Integers  # the program counter
    stack_pointer: Integers
    frame_pointer: Integers
    link: Integers  # the link register, on Arm
    words: Integers
    first: Integers
    length: Integers


class Chunk(NamedTuple):
    """A part of a file of samples."""

    samples: Stacks
    event: Integers  # the id of the event that took each sample
    switch_time: Integers
    switch_flags: Integers


class Mapping(NamedTuple):
    """Code that a process mapped."""

    time: int
    start: int
    end: int
    offset: int  # in the file
    path: str


def _starts(data: bytes) -> tuple[Integers, int]:
    """Returns the word at which each whole record starts, and the byte after the last."""
    sizes, starts, place, end = memoryview(data).cast("H")[3::4], array("q"), 0, len(data) // 8
    while place < end:
        starts.append(place)
        place += sizes[place] >> 3 or end
    if place > end:
        place = starts.pop()
    return np.frombuffer(starts, np.int64), 8 * place


def read_samples(path: Path) -> Iterator[Chunk]:
    with path.open("rb") as stream:
        rest = b""
        while more := stream.read(_CHUNK):
            starts, end = _starts(data := rest + more)
            words, rest = np.frombuffer(data, np.int64), data[end:]
            kinds = words[starts] & _LOW
            at, switches = starts[kinds == SAMPLE], starts[kinds == SWITCH]
            at = at[words[at + 5] != 0]  # a sample of a process that is ending has no registers
            first = at + 7 + len(REGISTERS)
            stacks = Stacks(
                time=words[at + 3],
                pid=words[at + 2] & _LOW,
                thread=words[at + 2] >> 32,
                counter=words[at + 1],
                stack_pointer=words[first - 2],
                frame_pointer=words[at + 6],
                link=words[at + 7],
                words=words,
                first=first,
                length=words[first + STACK // 8] // 8,
            )
            yield Chunk(stacks, words[at + 4], words[switches + 2], words[switches] >> 32 & 0xFFFF)


def stacks_of_sleepers(sleepers: list[tuple[int, int, int, int, int, bytes]]) -> Stacks:
    time, pid, thread, counter, top = np.array([row[:5] for row in sleepers], np.int64).reshape(-1, 5).T
    words = np.frombuffer(b"".join(row[5].ljust(STACK, b"\0") for row in sleepers), np.int64)
    unknown, first = np.zeros_like(time), np.arange(len(time)) * (STACK // 8)
    return Stacks(time, pid, thread, counter, top, unknown, unknown, words, first, unknown + STACK // 8)


class Processes:
    """What the processes of one node mapped, who forked them, and when their threads ended."""

    def __init__(self) -> None:
        self._mappings: dict[int, list[Mapping]] = {}
        self._forks: dict[int, tuple[int, int]] = {}  # the parent and the time, by process
        self.exits: dict[int, list[int]] = {}  # their times, by CPU
        self.starts: dict[int, list[int]] = {}  # the times at which a thread was seen to run, by CPU

    def read(self, path: Path, cpu: int) -> None:
        data = path.read_bytes()
        for place in (8 * _starts(data)[0]).tolist():
            kind, _, size, pid, parent = struct.unpack_from("IHHII", data, place)
            (time,) = struct.unpack_from("q", data, place + size - 16)
            if kind == MMAP:
                start, length, offset = struct.unpack_from("qqq", data, place + 16)
                name = os.fsdecode(data[place + 40 : place + size].partition(b"\0")[0])
                self._mappings.setdefault(pid, []).append(Mapping(time, start, start + length, offset, name))
                self.starts.setdefault(cpu, []).append(time)
            elif kind == FORK and pid != parent:
                self._forks[pid] = parent, time
            elif kind == EXIT:
                self.exits.setdefault(cpu, []).append(time)

    def lineage(self, pid: int) -> Iterator[tuple[int, float]]:
        """Yields a process and its ancestors, each with the time until which what it mapped was passed on."""
        until = float("inf")
        yield pid, until
        while pid in self._forks and self._forks[pid][1] < until:
            pid, until = self._forks[pid]
            yield pid, until

    def mappings(self, pid: int) -> list[Mapping]:
        """Returns all that a process mapped or inherited, in the order of time."""
        lineage = self.lineage(pid)
        return sorted(m for owner, until in lineage for m in self._mappings.get(owner, ()) if m.time < until)
