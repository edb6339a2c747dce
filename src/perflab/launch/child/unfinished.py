"""Notices a call that returns before its work is done, since its time would be that of starting the work."""

import functools
import inspect
import io
import itertools
import os
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from perflab.launch.child import processes

_LOOKED_AT = 100  # items of a returned container
_WINDING_DOWN = 0.002  # seconds that a thread or a process may take to end once its work is done


def _items(result: object) -> list[Any]:
    """Returns the result, and the first things in it if it is a tuple, a list or a dict."""
    items = [result]
    for item in items:
        if isinstance(item, tuple | list | dict):
            inside = item.values() if isinstance(item, dict) else item
            items += itertools.islice(inside, max(0, _LOOKED_AT - len(items)))
    return items


def require_done(result: object) -> None:
    if inspect.isroutine(result) or isinstance(result, functools.partial):
        raise TypeError(
            "the call returned a function, which never ran; return perflab.Case(function) to time it"
        )
    for item in _items(result):
        kind = type(item).__name__
        is_iterator = isinstance(item, Iterator | AsyncIterator) and not isinstance(item, io.IOBase)
        is_query = kind == "LazyFrame" or hasattr(type(item), "__dask_graph__")
        if inspect.isgenerator(item) and inspect.getgeneratorstate(item) == inspect.GEN_CLOSED:
            continue
        if is_iterator or is_query or inspect.iscoroutine(item):
            raise TypeError(
                f"the call returned a lazy {kind}, whose work never ran; consume it in the function"
            )
        if _is_running(item):
            raise TypeError(f"the call returned a {kind} that was still running; wait for it in the function")


def _is_running(item: Any) -> bool:
    match type(item).__module__.partition(".")[0], item:
        case "concurrent" | "asyncio" | "_asyncio", object(done=done):
            return not done()
        case "multiprocessing", object(ready=ready):
            return not ready()
        case "subprocess", object(poll=poll):
            return poll() is None
    return inspect.isawaitable(item)


def awaiting(run: Callable[[], Any]) -> Callable[[], object]:
    """Returns a call that runs the coroutine of `run` to its end. All calls share one event loop."""
    import asyncio

    asyncio.set_event_loop(loop := asyncio.new_event_loop())

    async def whole() -> object:
        result = await run()
        if len(asyncio.all_tasks()) > 1:
            raise RuntimeError("the call left a task running in the background; await it in the function")
        return result

    return lambda: loop.run_until_complete(whole())


def waiting_for_devices(run: Callable[[], object], result: object) -> Callable[[], object]:
    """JAX, and PyTorch on a GPU, return as soon as the work is queued. The timed call then has to wait for it."""
    jax, cuda = sys.modules.get("jax"), sys.modules.get("torch.cuda")
    waits: list[Callable[[object], object]] = []
    if jax and any(isinstance(item, jax.Array) for item in _items(result)):
        waits.append(jax.block_until_ready)
    if cuda and cuda.is_initialized():
        waits.append(lambda _: cuda.synchronize())

    def run_and_wait() -> object:
        result = run()
        for wait in waits:
            wait(result)
        return result

    for wait in waits:
        wait(result)
    return run_and_wait if waits else run


class Background:
    """Counts the calls that leave a new thread or process running. A pool does that once or twice, and work that
    nobody waits for does it every time.
    """

    def __init__(self) -> None:
        self._known, self._calls, self._always = self._running(), 0, True

    @staticmethod
    def _running() -> set[object]:
        return {*threading.enumerate(), *filter(processes.is_alive, processes.children(os.getpid()))}

    def before_call(self) -> None:
        if self._always:
            self._known = self._running()

    def after_call(self) -> None:
        if self._always and self._running() - self._known:
            time.sleep(_WINDING_DOWN)
        self._always, self._calls = self._always and bool(self._running() - self._known), self._calls + 1

    def require_none(self) -> None:
        if self._always and self._calls > 1:
            raise RuntimeError(
                "every call leaves a new thread or process running in the background; wait for it in the function"
            )
