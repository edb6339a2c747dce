"""Checks compiled functions that Python's threads call at the same time.

The calls are run one after another, as the iterations of one loop. The loop lasts until the program has waited
for every thread and future that it started. Locks and queues are not followed, so a conflict between two calls
is reported as unchecked, not as a race.
"""

import concurrent.futures
import itertools
import multiprocessing.process
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from numba.np.ufunc.gufunc import GUFunc

from perflab.races.findings import Site
from perflab.races.loop import Iteration, Loop

_EXECUTOR, _FUTURE = concurrent.futures.ThreadPoolExecutor, concurrent.futures.Future
_PROCESS = multiprocessing.process.BaseProcess
# The work of an executor's threads is known by its futures, and a progress bar's thread does none.
_BYSTANDERS = "concurrent.futures", "tqdm"


class Threads:
    def __init__(self, interpreter: Any) -> None:
        self._interpreter, self._owner = interpreter, threading.current_thread()
        self._lock, self._local = threading.RLock(), threading.local()
        self._pending: dict[Any, Any] = {}  # the threads and futures not waited for, each with its executor
        self._numbers = itertools.count(1)
        self._loop: Loop | None = None
        self._tasks: set[int] = set()
        self._nogil: Site | None = None  # the first function in the loop that released the GIL

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Surrounds each call of compiled code."""
        with self._lock:
            is_owner = threading.current_thread() is self._owner
            if self._interpreter.frames or (is_owner and not self._pending):
                yield
                return
            # The calls of one future take turns. A bare thread may be a pool's, and its next call anybody's.
            task = 0 if is_owner else getattr(self._local, "task", None) or next(self._numbers)
            if not is_owner and not hasattr(self._local, "task"):
                self._pending.setdefault(threading.current_thread())
            self._loop = self._loop or Loop(Site("", 0), 1, {})
            self._tasks.add(task)
            with self._interpreter.within(self._loop, Iteration(task, task, task)):
                yield

    def releases_gil(self, function: Any) -> None:
        """Calls that hold the GIL take turns, so a conflict counts only once this has been called."""
        if self._loop and not self._nogil:
            self._nogil = Site.of(function.__code__)

    @contextmanager
    def watching(self) -> Iterator[None]:
        submit = _EXECUTOR.submit

        def submitting(executor: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
            def work() -> Any:
                self._local.task = next(self._numbers)
                return function(*arguments, **keywords)

            future = submit(executor, work)
            self._pending[future] = executor
            return future

        def shut_down(executor: Any, wait: bool = True, **_: Any) -> None:
            self._waited_for(
                *(future for future, owner in [*self._pending.items()] if wait and owner is executor)
            )

        def started(thread: Any) -> None:
            if threading.current_thread() is self._owner and not _is_bystander(thread):
                self._pending[thread] = None

        def forked(_: Any) -> None:
            self._interpreter.escaped("what another process runs cannot be followed")

        def broadcast(*_: Any) -> None:
            if threading.current_thread() is not self._owner and not self._interpreter.frames:
                self._interpreter.escaped("a gufunc releases the GIL, and cannot be followed in a thread")

        with ExitStack() as patches:
            for owner, name, replacement in [
                (_EXECUTOR, "submit", submitting),
                (_EXECUTOR, "shutdown", _then(_EXECUTOR.shutdown, shut_down)),
                (_FUTURE, "result", _then(_FUTURE.result, lambda future, *_, **__: self._waited_for(future))),
                (threading.Thread, "start", _first(started, threading.Thread.start)),
                (threading.Thread, "join", _then(threading.Thread.join, self._joined)),
                (_PROCESS, "start", _first(forked, _PROCESS.start)),
                (GUFunc, "__call__", _first(broadcast, GUFunc.__call__)),
            ]:
                patches.enter_context(mock.patch.object(owner, name, replacement))
            try:
                yield
            finally:
                if any(map(_is_at_work, [*self._pending])):
                    self._interpreter.escaped("it returned while a thread was still at work")
                self._waited_for(*self._pending)

    def _joined(self, thread: Any, *_: Any, **__: Any) -> None:
        if not thread.is_alive():
            self._waited_for(thread)

    def _waited_for(self, *finished: Any) -> None:
        if threading.current_thread() is not self._owner:
            return
        with self._lock:
            for each in finished:
                self._pending.pop(each, None)
            if self._pending:
                return
            if self._loop and self._nogil and len(self._tasks) > 1:
                findings = self._interpreter.findings
                findings.add_loop(self._nogil, len(self._tasks))
                for race in self._loop.races():
                    findings.add_unchecked(
                        race.one.site,
                        f"one thread {race.one.verb} {race.one.element} and another {race.other.verb} it; "
                        "that is a race unless a lock or a queue orders them, which cannot be followed",
                    )
            self._loop, self._nogil, self._tasks = None, None, set()


def _is_bystander(thread: Any) -> bool:
    return str(getattr(thread._target or thread, "__module__", "")).startswith(_BYSTANDERS)


def _is_at_work(pending: Any) -> bool:
    if isinstance(pending, _FUTURE):
        return not pending.done()
    return bool(pending.is_alive() and not pending.daemon)  # a pool's idle threads are daemons


def _first(hook: Callable[..., None], method: Callable[..., Any]) -> Callable[..., Any]:
    def patched(*arguments: Any, **keywords: Any) -> Any:
        hook(*arguments)
        return method(*arguments, **keywords)

    return patched


def _then(method: Callable[..., Any], hook: Callable[..., None]) -> Callable[..., Any]:
    def patched(*arguments: Any, **keywords: Any) -> Any:
        result = method(*arguments, **keywords)
        hook(*arguments, **keywords)
        return result

    return patched
