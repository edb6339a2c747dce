"""Moves slots between the fields of ranks, through buffers or by MPI's datatypes."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import prange

from perflab.kernels.jit import borrowing, concurrent
from perflab.kernels.memory import Array, zeros
from perflab.kernels.stencil.block import Box
from perflab.kernels.stencil.setup import Setup
from perflab.kernels.threads import run_on
from perflab.timers import region


class Piece(NamedTuple):
    box: Box
    slot: int
    frame: Box  # the cells, these among them, whose slot the message holds from `position` on
    position: int


@dataclass(frozen=True)
class Message:
    peer: int
    tag: int
    size: int
    runs: Array  # [run]: its start in the field, its start in the message, and its length
    pieces: Sequence[Piece] = ()  # the same as boxes, for a device that copies such


def as_runs(places: Array, positions: Array | None = None, length: int = 1) -> Array:
    """Joins pieces of this length that follow each other both in the field and in the message."""
    positions = np.arange(len(places)) * length if positions is None else positions
    firsts = np.flatnonzero(
        np.r_[True, (np.diff(places) != length) | (np.diff(positions) != length)][: len(places)]
    )
    return np.stack([places[firsts], positions[firsts], np.diff(firsts, append=len(places)) * length], axis=1)


@borrowing
def _copy_some(field: Array, runs: Array, buffer: Array, packing: bool) -> None:
    source, target = (field, buffer) if packing else (buffer, field)
    for run in range(len(runs)):
        origin, destination = np.uint64(runs[run, 1 - packing]), np.uint64(runs[run, 0 + packing])
        for i in range(np.uint64(runs[run, 2])):
            target[destination + i] = source[origin + i]


@concurrent
def _copy(field: Array, runs: Array, buffer: Array, packing: bool, team: int) -> None:
    if team == 1:
        _copy_some(field, runs, buffer, packing)
    else:
        for k in prange(team):
            member = numba.int64(k)
            _copy_some(
                field, runs[len(runs) * member // team : len(runs) * (member + 1) // team], buffer, packing
            )


class Exchange:
    """All messages share one buffer. One to the rank itself is unpacked from where it was packed."""

    def __init__(
        self,
        setup: Setup,
        sends: list[Message],
        receives: list[Message],
        direct: bool = False,
    ) -> None:
        """With `direct` there is no buffer: MPI itself gathers and scatters."""
        self._setup, self._requests = setup, list[Any]()
        self._typed = [[(m, self._datatype(m)) for m in messages if direct] for messages in (sends, receives)]
        if direct:
            sends, receives = [], []
        remote = [m for m in receives if m.peer != setup.block.rank]
        starts = np.cumsum([0, *(m.size for m in sends + remote)]).tolist()
        self.size, self.sent = starts[-1], starts[len(sends)]
        self.outgoing = list(zip(sends, starts, strict=False))
        self.incoming = list(zip(remote, starts[len(sends) :], strict=False))
        own = {m.tag: start for m, start in self.outgoing}
        self.incoming += [(m, own[m.tag]) for m in receives if m.peer == setup.block.rank]
        self.runs = [
            np.concatenate(
                [np.empty((0, 3), np.int64), *(m.runs + np.array([0, start, 0]) for m, start in placed)]
            )
            for placed in (self.outgoing, self.incoming)
        ]
        self.wire = self._allocate()

    def start(self, field: Any, team: int) -> None:
        with self.timed("pack"):
            self._pack(field, team)
            self._post(field)

    def finish(self, field: Any, team: int) -> None:
        with self.timed("wait"):
            if self._requests:
                self._requests[0].Waitall(self._requests)
        with self.timed("unpack"):
            self._unpack(field, team)

    def timed(self, name: str) -> Any:
        return region(name)

    def _allocate(self) -> Any:
        """What MPI reads and writes."""
        return zeros((self.size,), self._setup.precision)

    def _pack(self, field: Any, team: int) -> None:
        if len(self.runs[0]):
            run_on(self._setup.threads, _copy, field, self.runs[0], self.wire, True, team)

    def _unpack(self, field: Any, team: int) -> None:
        if len(self.runs[1]):
            run_on(self._setup.threads, _copy, field, self.runs[1], self.wire, False, team)

    def _post(self, field: Any) -> None:
        comm, self._requests = self._setup.comm, []
        if not comm:
            return
        from mpi4py import MPI

        for post, placed, typed in (
            (comm.Irecv, self.incoming, self._typed[1]),
            (comm.Isend, self.outgoing, self._typed[0]),
        ):
            self._requests += [post([field, 1, datatype], m.peer, m.tag) for m, datatype in typed]
            self._requests += [
                post([self.wire[start : start + m.size], MPI.BYTE], m.peer, m.tag)
                for m, start in placed
                if m.peer != comm.rank
            ]

    def _datatype(self, message: Message) -> Any:
        from mpi4py import MPI

        element = MPI.DOUBLE if self._setup.precision == "float64" else MPI.FLOAT
        datatype = element.Create_hindexed(
            message.runs[:, 2].tolist(), (message.runs[:, 0] * element.size).tolist()
        )
        weakref.finalize(self, datatype.free)
        return datatype.Commit()
