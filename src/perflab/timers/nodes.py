"""The trees that timers record into. Each thread has one of its own, so recording takes no lock."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from types import CodeType
from typing import TYPE_CHECKING, Any, Protocol

from perflab.timers.calls import Calls, unpack

if TYPE_CHECKING:
    from typing import Self

    from perflab.timers.counters import Counters

_BATCH = 256  # calls that gather in a list, which is quick to append to, before they are packed
local = threading.local()


class NestingError(RuntimeError):
    """A region or a section was closed or opened out of order."""


class Settings:
    enabled = True
    memory_limit = 16 << 20
    counters: Counters | None = None
    tools: tuple[Any, ...] = ()
    publish: Callable[[Node, float, float], None] | None = None  # hands a worker's call to its parent


class Timer:
    __slots__ = "name", "totals_only"
    nests = False

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'a timer needs a name, as in region("solve"), not {name!r}')
        if not (0 < len(name) <= 500 and name.isprintable() and name == name.strip() and name[0] != "|"):
            rule = "one line of up to 500 characters, with no space at its ends and no | first"
            raise ValueError(f"{name!r} cannot stand in a report: a timer's name is {rule}")
        self.name, self.totals_only = name, False

    def keep_totals_only(self) -> Self:
        """From now on only its count and its total are kept, in constant memory."""
        self.totals_only = True
        return self


class Node:
    """A timer at one place in one thread's tree."""

    __slots__ = (
        *("calls", "children", "code", "counted", "excess", "log", "opening"),
        *("parent", "room", "running", "since", "timer"),
    )

    def __init__(self, timer: Timer | None, parent: Node | None) -> None:
        self.timer, self.parent = timer, parent
        self.children: dict[Timer, Node] = {}
        self.log: list[float] = []  # starts and ends; of odd length while a call on the stack is open
        self.room = 1  # how many more calls may end before `attend` is due
        self.calls = Calls()
        self.counted: dict[str, float] = {}
        self.opening: Any = None  # what the tools and counters said when the open call began
        self.code: CodeType | None = None  # the last function to enter it that cannot be suspended
        # For calls that overlap: how many run, since when, and the seconds that they have counted twice.
        self.running, self.since, self.excess = 0, 0.0, 0.0

    def child(self, timer: Timer) -> Node:
        return self.children.get(timer) or self.children.setdefault(timer, Node(timer, self))

    def lineage(self) -> list[Node]:
        """This node and its ancestors, up to the root."""
        nodes = [self]
        while parent := nodes[-1].parent:
            nodes.append(parent)
        return nodes

    def attend(self, start: float, end: float) -> None:
        """Does what is due after a call has been logged: it publishes the call and packs a full log."""
        self.room = _BATCH
        if Settings.publish:
            self.room = 1
            Settings.publish(self, start, end)
        if len(self.log) >= 2 * _BATCH:
            log, self.log = self.log, self.log[len(self.log) & -2 :]
            del log[len(log) & -2 :]
            self.store(log)

    def store(self, stamps: list[float] | bytes) -> None:
        self.calls.add(stamps, Settings.memory_limit, bool(self.timer and self.timer.totals_only))

    def count_running(self, change: int, time: float) -> None:
        self.excess += max(0, self.running - 1) * (time - self.since)
        self.running, self.since = self.running + change, time

    def finished(self) -> list[float]:
        """The stamps of the calls that have not been packed."""
        log = self.log[:]
        return log[: len(log) & -2]

    def kept(self) -> list[float]:
        """The stamps of all calls that have not gone into a histogram or into the totals."""
        return unpack(self.calls.stamps) + self.finished()


class Owner(Protocol):
    def is_alive(self) -> bool: ...


class Thread:
    """The tree of one thread, and where in it the thread is now."""

    __slots__ = "base", "name", "node", "overlapping", "owner", "root"

    def __init__(self, name: str, owner: Owner | None) -> None:
        self.name, self.owner = name, owner
        self.node = self.base = self.root = Node(None, None)
        # While any of these calls is open, `base` is the top of the stack and `node` is `DETOUR`.
        self.overlapping: set[Any] = set()
        threads.append(self)


DETOUR = Node(None, None)  # has no timer and no child, so that every region leaves its fast path
threads: list[Thread] = []
drains: list[Callable[[], None]] = []  # each moves calls that were recorded elsewhere into `threads`


def this_thread() -> Thread:
    if not hasattr(local, "thread"):
        local.thread = Thread(threading.current_thread().name, threading.current_thread())
    thread: Thread = local.thread
    return thread


def walk() -> Iterator[tuple[Thread, tuple[str, ...], Node]]:
    """Every node with its path, parents first."""
    for drain in drains:  # a drain may add others, which then run too
        drain()
    for thread in list(threads):
        pending: list[tuple[tuple[str, ...], Node]] = [((), thread.root)]
        while pending:
            path, node = pending.pop()
            if path:
                yield thread, path, node
            pending += reversed(
                [((*path, timer.name), child) for timer, child in list(node.children.items())]
            )


def forget(walked: list[tuple[Thread, tuple[str, ...], Node]]) -> None:
    """Drops the finished calls of these nodes, and the trees of the threads that have ended."""
    busy = set()
    for thread, _, node in walked:
        del node.log[: len(node.log) & -2]
        node.calls, node.counted, node.excess = Calls(), {}, 0.0
        if node.log or node.running:
            busy.add(thread)
    for thread in list(threads):
        if thread.owner and not thread.owner.is_alive() and thread not in busy:
            threads.remove(thread)


def reset() -> None:
    """Forgets all finished calls. Open ones go on."""
    forget(list(walk()))
