"""Regions and sections. Each thread records into a tree of its own, so the usual path takes no lock."""

import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter as now
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

from perflab.timers.calls import Calls, unpack

if TYPE_CHECKING:
    from perflab.timers.counters import Counters

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_LOG_LENGTH = 512  # timestamps that gather in a list, which is quick to append to, before they are packed
_local = threading.local()


class NestingError(RuntimeError):
    """A region or a section was closed or opened out of order."""


class Settings:
    enabled = True
    memory_limit = 16 << 20
    counters: "Counters | None" = None
    tools: tuple[Any, ...] = ()


class Node:
    """A timer at one place in one thread's tree."""

    __slots__ = "calls", "children", "counted", "log", "opening", "parent", "timer"

    def __init__(self, timer: "Timer | None", parent: "Node | None") -> None:
        self.timer, self.parent = timer, parent
        self.children: dict[Timer, Node] = {}
        self.log: list[float] = []  # starts and ends; of odd length while a call is open
        self.calls = Calls()
        self.counted: dict[str, float] = {}
        self.opening: Any = None  # what the tools and counters said when the open call began

    def child(self, timer: "Timer") -> "Node":
        return self.children.get(timer) or self.children.setdefault(timer, Node(timer, self))

    def store(self, stamps: list[float] | bytes) -> None:
        self.calls.add(stamps, Settings.memory_limit, bool(self.timer and self.timer.totals_only))

    def pack(self) -> None:
        """Only for its own thread, between calls."""
        log, self.log = self.log, []
        self.store(log)

    def finished(self) -> list[float]:
        """The stamps of the calls that have not been packed."""
        log = self.log[:]
        return log[: len(log) & -2]

    def kept(self) -> list[float]:
        """The stamps of all calls that have not gone into a histogram or into the totals."""
        return unpack(self.calls.stamps) + self.finished()


class Thread:
    __slots__ = "name", "node", "owner", "root"

    def __init__(self, name: str, owner: threading.Thread | None) -> None:
        self.name, self.owner = name, owner
        self.node = self.root = Node(None, None)
        threads.append(self)


threads: list[Thread] = []
drains: list[Callable[[], None]] = []  # each moves calls that were recorded elsewhere into `threads`


def this_thread() -> Thread:
    if not hasattr(_local, "thread"):
        _local.thread = Thread(threading.current_thread().name, threading.current_thread())
    thread: Thread = _local.thread
    return thread


class Timer:
    __slots__ = "name", "totals_only"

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


def _open(node: Node, tell: Callable[[Any], object]) -> None:
    tools, counters = Settings.tools, Settings.counters
    for tool in tools:
        tell(tool)
    node.opening = tools, counters, counters and counters.read()
    node.log.append(now())


def _close(node: Node, end: float, tell: Callable[[Any], object]) -> None:
    """Only the tools that saw the call begin are told that it ends."""
    (tools, counters, before), node.opening = node.opening or ((), None, None), None
    node.log.append(end)
    if counters:
        counters.add_since(before, node.counted)
    if len(node.log) >= _LOG_LENGTH:
        node.pack()
    for tool in reversed(tools):
        if tool in Settings.tools:
            tell(tool)


class Region(Timer):
    """A context manager and a decorator. On each thread, regions nest strictly."""

    __slots__ = ()

    def __new__(cls, name: str) -> Self:
        """Each region has a class of its own, in which `_adapt` can put methods that need no binding."""
        region: Self = object.__new__(type(cls.__name__, (cls,), {"__slots__": ()}))
        region._adapt()
        return region

    def __enter__(self) -> None:
        thread = this_thread()
        node = thread.node.child(self)
        _open(node, lambda tool: tool.push_region(self.name))
        thread.node = node

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        end, thread = now(), this_thread()
        node = thread.node
        if node.timer is not self or not node.parent:
            raise self._out_of_order(node)
        thread.node = node.parent
        _close(node, end, lambda tool: tool.pop_region(self.name))

    def _adapt(self) -> None:
        """Chooses the cheapest pair of methods that the settings allow."""

        # The two above without tools and counters. They are all that a region costs, so they call nothing.
        # Their spare argument is for ExitStack, which passes the region itself.
        def enter(_: object = None) -> None:
            try:
                thread = _local.thread
                node = thread.node = thread.node.children[self]
            except (AttributeError, KeyError):
                thread = this_thread()
                node = thread.node = thread.node.child(self)
            node.log.append(now())

        def leave(kind: object, error: object, traceback: object, _: object = None) -> None:
            end = now()
            try:
                thread = _local.thread
            except AttributeError:
                thread = this_thread()
            node = thread.node
            if node.timer is not self:
                raise self._out_of_order(node)
            thread.node = node.parent
            log = node.log
            log.append(end)
            if len(log) >= _LOG_LENGTH:
                node.pack()

        methods: tuple[Any, Any] = staticmethod(enter), staticmethod(leave)
        if not Settings.enabled:
            methods = staticmethod(lambda *_: None), staticmethod(lambda *_: None)
        elif Settings.counters or Settings.tools:
            methods = Region.__enter__, Region.__exit__
        for name, method in zip(("__enter__", "__exit__"), methods, strict=True):
            setattr(type(self), name, method)

    def _out_of_order(self, innermost: Node) -> NestingError:
        state = (
            f"region {innermost.timer.name!r} is the innermost" if innermost.timer else "no region is open"
        )
        return NestingError(
            f"cannot close region {self.name!r}: {state} on this thread; only sections may overlap"
        )

    def __call__(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        deferred = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction
        if any(test(function) for test in deferred):
            raise TypeError(f"calling {function.__name__} does not run its body; time that with a section")

        @functools.wraps(function)
        def timed(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            with self:
                return function(*args, **kwargs)

        return timed


class Section(Timer):
    """Starts and stops anywhere, and may overlap other timers. A thread runs it once at a time."""

    __slots__ = ("_running",)

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._running: dict[Thread, Node | None] = {}  # None if it was started while timers were off

    def start(self) -> Self:
        thread = this_thread()
        if thread in self._running:
            raise NestingError(f"section {self.name!r} is already running on this thread")
        node = thread.root.child(self) if Settings.enabled else None
        if node:
            _open(node, lambda tool: tool.start_section(self.name))
        self._running[thread] = node
        return self

    def stop(self) -> None:
        """Another thread may stop it, if it runs on only one."""
        end, thread, running = now(), this_thread(), list(self._running)
        if thread not in running and len(running) != 1:
            raise NestingError(f"section {self.name!r} is not running{' on this thread' * bool(running)}")
        if node := self._running.pop(thread if thread in running else running[0]):
            _close(node, end, lambda tool: tool.stop_section(self.name))

    __enter__ = start

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.stop()


on_first_use: list[Callable[[], None]] = []


def _begin() -> None:
    while on_first_use:
        on_first_use.pop()()


Kind = TypeVar("Kind", bound=Timer)


class _Registry(dict[str, Kind]):
    def __init__(self, kind: type[Kind]) -> None:
        self._kind = kind

    def __missing__(self, name: str) -> Kind:
        _begin()
        return self.setdefault(name, self._kind(name))


# Look-ups in C: a Python function here would add a fifth to the cost of a region.
_regions = _Registry(Region)
region: Callable[[str], Region] = _regions.__getitem__
section: Callable[[str], Section] = _Registry(Section).__getitem__


def configure(
    enabled: bool | None = None, memory_limit: int | None = None, counters: Sequence[str] | None = None
) -> None:
    """Changes what is given. `memory_limit` is in bytes, for one timer on one thread; a call takes 16."""
    _begin()
    if memory_limit is not None:
        if memory_limit < 0:
            raise ValueError(f"memory_limit must not be negative, as {memory_limit} is")
        Settings.memory_limit = memory_limit
    if counters:
        from perflab.timers.counters import Counters

        Settings.counters = Counters(counters)
    elif counters is not None:
        Settings.counters = None
    if enabled is not None:
        Settings.enabled = enabled
    # A `with` statement has already looked up its `__exit__`, so open regions end as they began.
    for known in list(_regions.values()):
        known._adapt()


def walk() -> Iterator[tuple[Thread, tuple[str, ...], Node]]:
    """Every node with its path, parents first."""
    for drain in list(drains):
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


def reset() -> None:
    """Forgets all finished calls. Open ones go on."""
    for _, _, node in walk():
        del node.log[: len(node.log) & -2]
        node.calls, node.counted = Calls(), {}
    for thread in list(threads):
        if (
            thread.owner
            and not thread.owner.is_alive()
            and not any(n.log for n in thread.root.children.values())
        ):
            threads.remove(thread)
