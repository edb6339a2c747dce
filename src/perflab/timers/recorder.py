"""Regions and sections.

A region in a plain function goes on its thread's stack, which is the fast path. One that may be suspended
goes through `overlap`, and so does every region of the thread while such a call is open.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from sys import _getframe
from time import perf_counter as now
from types import FrameType, MethodType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from perflab.timers import overlap
from perflab.timers.decorating import timed
from perflab.timers.nodes import (
    DETOUR,
    NestingError,
    Node,
    Settings,
    Thread,
    Timer,
    local,
    this_thread,
    threads,
)
from perflab.timers.overlap import SUSPENDS, YIELDS, Call

if TYPE_CHECKING:  # a study's `python` may be too old for it
    from typing import Self

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
# The methods of a tool that hear of a call's start and end. Only calls that cannot overlap are its regions.
_PUSH_POP, _START_STOP = ("push_region", "pop_region"), ("start_section", "stop_section")
_METHODS = "__enter__", "__exit__"


def _nothing(*_: object) -> None:
    """Stands for both methods of a region while the timers are off."""


def _announce(name: str, verbs: tuple[str, str], task: Any = None) -> Any:
    """Tells the tools of a call and reads the counters. Returns what `_conclude` needs, if anything."""
    tools, counters = Settings.tools, Settings.counters
    if not tools and not counters:
        return None
    for tool in tools:
        getattr(tool, verbs[0])(name)
    return name, verbs[1], tools, counters, counters and counters.read(task)


def _conclude(node: Node, opening: Any, start: float, end: float) -> None:
    """Follows the logging of a call. Only the tools that saw it begin are told that it ends."""
    name, verb, tools, counters, before = opening or ("", "", (), None, None)
    if counters:
        counters.add_since(before, node.counted)
    node.attend(start, end)
    for tool in reversed(tools):
        if tool in Settings.tools:
            getattr(tool, verb)(name)


def _start_call(call: Call, name: str, verbs: tuple[str, str], task: Any) -> None:
    call.opening = _announce(name, verbs, task)
    call.start = now()
    call.node.count_running(1, call.start)


def _record_call(call: Call, node: Node, end: float) -> None:
    call.node.count_running(-1, end)
    node.log[:0] = call.start, end  # at the front, as the end of the log may hold the start of an open call
    _conclude(node, call.opening, call.start, end)


class _SoleUser:
    """The only thread that has entered a region, which is quicker to read than a thread-local variable."""

    __slots__ = "thread", "threads"

    def __init__(self) -> None:
        self.thread: Thread | None = None
        self.threads = 0

    def note(self, thread: Thread) -> None:
        if self.thread is not thread:
            self.threads += 1
            self.thread = thread if self.threads == 1 else None


class _RegionClass(type):
    """ExitStack calls the methods of a region's class, perhaps for a coroutine, so it gets the careful ones."""

    def __getattribute__(cls, name: str) -> Any:
        if name in _METHODS:
            return getattr(Region, name) if Settings.enabled else _nothing
        return super().__getattribute__(name)


class Region(Timer):
    """A context manager and a decorator. Regions nest strictly within each thread, task and generator."""

    __slots__ = "__dict__", "_methods", "_user"
    nests = True
    _user: _SoleUser
    _methods: list[Any]  # what a decorated plain function calls to enter and to leave

    def __new__(cls, name: str) -> Self:
        """Each region has a class of its own, in which `_adapt` can put methods that need no binding."""
        own_class: Any = _RegionClass(cls.__name__, (cls,), {"__slots__": ()})
        region: Self = object.__new__(own_class)
        region._user, region._methods = _SoleUser(), []
        region._adapt()
        return region

    def __enter__(self) -> None:
        self._enter(_getframe(1))

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._leave(now(), _getframe(1))

    def _enter(self, caller: FrameType) -> None:
        thread, frame, task = this_thread(), overlap.holder(caller), overlap.current_task()
        self._user.note(thread)
        overlap.return_to_stack(thread)
        if frame or task or thread.node is DETOUR:
            call = overlap.begin(self, thread, caller, frame)
            _start_call(call, self.name, _START_STOP if frame else _PUSH_POP, task)
        else:
            node = thread.node.child(self)
            node.opening, thread.node = _announce(self.name, _PUSH_POP), node
            node.log.append(now())

    def _leave(self, end: float, caller: FrameType) -> None:
        thread = this_thread()
        call = overlap.innermost(self, thread, caller)
        node = call.node if call else thread.base if thread.node is DETOUR else thread.node
        if node.timer is not self or not node.parent:
            state = f"region {node.timer.name!r} is the innermost" if node.timer else "no region is open"
            raise NestingError(f"cannot close region {self.name!r}: {state} here; only sections may overlap")
        if call:
            _record_call(call, overlap.end(call), end)
        else:
            thread.base, thread.node = node.parent, DETOUR
            opening, node.opening = node.opening, None
            node.log.append(end)
            _conclude(node, opening, node.log[-2], end)
        overlap.return_to_stack(thread)

    def _adapt(self) -> None:
        """Chooses the cheapest pair of methods that the settings allow."""
        user = self._user

        # These are all that a region costs in a plain function, so they call no other Python code.
        def enter() -> None:
            try:
                thread = local.thread
                node = thread.node.children[self]
            except (AttributeError, KeyError):
                self._enter(_getframe(1))
                return
            if _getframe(1).f_code is not node.code:
                code = _getframe(1).f_code
                if code.co_flags & SUSPENDS:
                    self._enter(_getframe(1))
                    return
                node.code = code
            thread.node = node
            node.log.append(now())

        def enter_decorated() -> None:
            """The decorator knows that its function cannot be suspended, and need not look at the frame."""
            try:
                thread = local.thread
                node = thread.node = thread.node.children[self]
            except (AttributeError, KeyError):
                self._enter(_getframe(1))
            else:
                node.log.append(now())

        def leave(kind: object, error: object, traceback: object) -> None:
            end = now()
            thread: Any = user.thread
            if thread is None:
                try:
                    thread = local.thread
                except AttributeError:
                    thread = this_thread()
            node = thread.node
            if node.timer is not self:
                self._leave(end, _getframe(1))
                return
            thread.node = node.parent
            node.log.append(end)
            if node.room > 1:
                node.room -= 1
            else:
                node.attend(node.log[-2], end)

        careful: tuple[Any, Any] = MethodType(Region.__enter__, self), MethodType(Region.__exit__, self)
        if not Settings.enabled:
            careful = _nothing, _nothing
        is_plain = Settings.enabled and not Settings.counters and not Settings.tools
        self._methods[:] = (enter_decorated, leave) if is_plain else careful
        methods: tuple[Any, Any] = (enter, leave) if is_plain else careful
        for name, for_with, by_name in zip(_METHODS, methods, careful, strict=True):
            # `with` looks in the class. A wrapper that calls the method by name finds the instance's.
            setattr(type(self), name, staticmethod(for_with))
            setattr(self, name, by_name)

    def __call__(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        wrapper: Callable[Arguments, Result] = timed(self, self._methods, function)
        return wrapper


class Section(Timer):
    """Starts and stops anywhere, and may overlap other timers.

    Each thread, task and generator runs it once at a time.
    """

    __slots__ = ("_running",)

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._running: dict[object, Call] = {}  # by the generator, task or thread that started it

    @staticmethod
    def _runner(caller: FrameType, task: Any, thread: Thread) -> object:
        frame = overlap.holder(caller)
        return frame if frame and (not task or frame.f_code.co_flags & YIELDS) else task or thread

    def start(self) -> Self:
        thread, task = this_thread(), overlap.current_task()
        runner = self._runner(_getframe(1), task, thread)
        if runner in self._running:
            raise NestingError(f"section {self.name!r} is already running in this thread or task")
        call = self._running[runner] = Call(
            thread.root.child(self), thread, id(task), closed=not Settings.enabled
        )
        if not call.closed:
            _start_call(call, self.name, _START_STOP, task)
        return self

    def stop(self) -> None:
        """Another task or thread may stop it, if it is clear which call is meant."""
        self._stop(now(), _getframe(1))

    def _stop(self, end: float, caller: FrameType) -> None:
        thread, task = this_thread(), overlap.current_task()
        runner = self._runner(caller, task, thread)
        if runner not in self._running:
            running = self._running.copy()
            here = [key for key, call in running.items() if call.thread is thread]
            meant = [key for key in here if running[key].task == id(task)] or here or list(running)
            if len(meant) != 1:
                raise NestingError(f"section {self.name!r} is not running{' here' * bool(meant)}")
            runner = meant[0]
        if not (call := self._running.pop(runner)).closed:
            _record_call(call, call.node, end)

    __enter__ = start

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._stop(now(), _getframe(1))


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
_sections = _Registry(Section)
section: Callable[[str], Section] = _sections.__getitem__


def start_afresh() -> None:
    """Drops every call, open or finished, that a forked worker has inherited."""
    vars(local).clear()
    threads.clear()
    for known in _sections.values():
        known._running.clear()
    overlap.drop_generators()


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
