"""Finds the parent and the start of a region that may be suspended, in a coroutine or in a generator.

A thread's stack cannot tell such calls apart, so each is an object of its own. A task finds its innermost call
in a context variable, which the tasks that it creates inherit. A generator has no context, so its calls are
kept by its frame, and are parents only while that frame runs.
"""

import opcode
import sys
from contextvars import ContextVar
from dataclasses import dataclass
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import FrameType
from typing import Any

from perflab.timers.nodes import DETOUR, Node, Thread, Timer

YIELDS = CO_GENERATOR | CO_ASYNC_GENERATOR
SUSPENDS = YIELDS | CO_COROUTINE
_PROTOCOL = {"__enter__", "__exit__", "__aenter__", "__aexit__"}
_RESUME, _AFTER_AWAIT = opcode.opmap.get("RESUME"), 3  # Python 3.10, which a study may name, lacks it


@dataclass(slots=True, eq=False)
class Call:
    """An open call of a section, or of a region that is not on its thread's stack."""

    node: Node
    thread: Thread
    task: int = 0  # the id of a section's task; the task itself would keep an abandoned generator alive
    generator: FrameType | None = None  # the frame whose `with` statement holds it open
    outer: "Call | None" = None  # the innermost call of its context when it began
    under: "Call | None" = None  # the innermost call of the generators that were running then
    previous: "Call | None" = None  # the context's last call, which may be of a suspended generator
    opening: Any = None
    start: float = 0.0
    closed: bool = False


_innermost: ContextVar[Call | None] = ContextVar("perflab_innermost_call", default=None)
_held: dict[FrameType, list[Call]] = {}


def current_task() -> Any:
    asyncio = sys.modules.get("asyncio.tasks")
    loop = asyncio and sys.modules["asyncio.events"]._get_running_loop()
    return asyncio.current_task(loop) if asyncio and loop else None


def holder(caller: FrameType) -> FrameType | None:
    """The coroutine or generator that keeps a timer open, if any, given the frame that opens or closes it.

    For a `with` statement the two are the same. A context manager that wraps the timer may be handed on, so
    the holder is then the nearest coroutine or generator above it.
    """
    if not _is_wrapper(caller):
        return caller if caller.f_code.co_flags & SUSPENDS else None
    frame: FrameType | None = caller
    while frame and (not frame.f_code.co_flags & SUSPENDS or _is_wrapper(frame)):
        frame = frame.f_back
    return frame


def _is_wrapper(frame: FrameType) -> bool:
    if frame.f_code.co_name in _PROTOCOL or frame.f_globals.get("__name__") == "contextlib":
        return True
    driver = frame.f_back if frame.f_code.co_flags & YIELDS else None  # as under @contextmanager
    return bool(driver and driver.f_code.co_name in _PROTOCOL)


def _awaits(frame: FrameType) -> bool:
    """Whether a generator is suspended at an `await`. The next RESUME instruction says what it resumes from."""
    code, at = frame.f_code.co_code, frame.f_lasti
    at += 2 * (code[at] != _RESUME)
    return at < len(code) and code[at] == _RESUME and code[at + 1] & 3 == _AFTER_AWAIT


def _of_context(thread: Thread) -> Call | None:
    """An asynchronous generator's call counts here only for the tasks that it awaits."""
    call = _innermost.get()
    while call and (
        call.closed or call.thread is not thread or (call.generator and not _awaits(call.generator))
    ):
        call = call.previous
    return call


def _of_generators(frame: FrameType | None) -> Call | None:
    while _held and frame:
        if calls := _held.get(frame):
            return calls[-1]
        frame = frame.f_back
    return None


def _inner_of(outer: Call | None, under: Call | None) -> Call | None:
    return outer if outer and (not under or outer.under is under) else under


def begin(timer: Timer, thread: Thread, caller: FrameType, frame: FrameType | None) -> Call:
    """Opens a call. `frame` is the holder of `caller`."""
    if thread.node is not DETOUR:
        thread.base, thread.node = thread.node, DETOUR
    outer, under, flags = _of_context(thread), _of_generators(caller), frame.f_code.co_flags if frame else 0
    parent = _inner_of(outer, under)
    call = Call((parent.node if parent else thread.base).child(timer), thread, outer=outer, under=under)
    thread.overlapping.add(call)
    if frame and flags & YIELDS:
        call.generator = frame
        _held.setdefault(frame, []).append(call)
    if not flags & CO_GENERATOR:
        call.previous = _innermost.get()
        while call.previous and call.previous.closed:
            call.previous = call.previous.previous
        _innermost.set(call)
    return call


def innermost(timer: Timer, thread: Thread, caller: FrameType) -> Call | None:
    """The call that this frame may close, or None if that is the top of the thread's stack."""
    frame = holder(caller)
    if calls := frame and _held.get(frame):
        return calls[-1]
    call = _of_context(thread)
    if call or (thread.base if thread.node is DETOUR else thread.node).timer is timer:
        return call
    # A callback may close what another task or a generator has opened, if it is clear which call it means.
    others = [other for other in thread.overlapping if other.node.timer is timer]
    return others[0] if len(others) == 1 else None


def end(call: Call) -> Node:
    """Closes a call, and returns the node to record it in."""
    call.closed = True
    call.thread.overlapping.discard(call)
    if call.generator:
        _held[call.generator].remove(call)
        if not _held[call.generator]:
            del _held[call.generator]
    if _innermost.get() is call:
        _innermost.set(call.previous)
    call.generator = None
    # Only the outermost call of a name adds to its total, so a task that outlives that call takes its place.
    node, ancestor = call.node, call.node.parent
    while ancestor:
        if ancestor.timer is node.timer:
            if _is_open(ancestor, call):
                break
            node = ancestor
        ancestor = ancestor.parent
    return node


def _is_open(ancestor: Node, call: Call | None) -> bool:
    """Whether the call of this ancestor in which `call` began still runs."""
    while call and call.node is not ancestor:
        call = _inner_of(call.outer, call.under)
    return not call.closed if call else len(ancestor.log) % 2 == 1


def return_to_stack(thread: Thread) -> None:
    """Puts a thread back on the fast path once none of its calls overlaps."""
    if thread.node is DETOUR and not thread.overlapping:
        thread.node = thread.base


def drop_generators() -> None:
    _held.clear()
