"""Brings the calls of `multiprocessing` workers into the reports of the process that started them.

A worker finds its parent's inbox by its name among that process's open files, which works for every start method
and puts nothing into the environment. To the parent, each thread of a worker is one more thread.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from perflab.hardware.attributes import entries, read
from perflab.timers import nodes, recorder
from perflab.timers.nodes import Node, Settings, Thread

if TYPE_CHECKING:
    from perflab.timers.mailbox import Memory, Ring

_INBOX = "perflab-timers-{}"


def _find_inbox(pid: int) -> str | None:
    for descriptor in entries(f"/proc/{pid}/fd"):
        with suppress(OSError):
            if (
                os.readlink(path := f"/proc/{pid}/fd/{descriptor}")
                == f"/memfd:{_INBOX.format(pid)} (deleted)"
            ):
                return path
    return None


def _create_inbox() -> int:
    """Returns -1 if the system cannot. A Python that was built for an old C library lacks `os.memfd_create`."""
    create, close_on_exec = getattr(ctypes.CDLL(None), "memfd_create", None), 1
    return int(create(_INBOX.format(os.getpid()).encode(), close_on_exec)) if create else -1


def _status(pid: int) -> list[str]:
    """The fields of a process's stat file from the third on. Empty if there is no such process."""
    return read(f"/proc/{pid}/stat").rpartition(") ")[2].split()


def _starter(pid: int) -> int:
    """The process that started this worker, which a fork server stands in for in the process tree."""
    parent = int(_status(pid)[1])
    above, command = int(_status(parent)[1]), read(f"/proc/{parent}/cmdline")
    is_server = "multiprocessing.forkserver" in command and command != read(f"/proc/{above}/cmdline")
    return above if is_server else parent


def _open_inboxes(just_forked: bool = False) -> list[int]:
    """Opens the inbox of a worker's parent and, if that is a worker too, those of its ancestors."""
    process: Any = sys.modules["multiprocessing.process"]
    # A process that has just been forked still has its parent's identity, which is one level shorter.
    ancestors, depth = [os.getpid()], max(1, len(process.current_process()._identity) + just_forked)
    with suppress(IndexError):  # an ancestor has ended
        while len(ancestors) <= depth:
            ancestors.append(_starter(ancestors[-1]))
    if files := [os.open(path, os.O_RDWR) for path in map(_find_inbox, ancestors[1:]) if path]:
        return files
    raise OSError("it had not imported perflab.timers when it started this worker")


def _complain(error: OSError) -> None:
    sys.stderr.write(f"perflab: the timers of process {os.getpid()} cannot reach its parent: {error}\n")


def _new_slot(file: int, length: int, content: dict[str, Any], replacing: int | None = None) -> "Memory":
    from perflab.timers import mailbox

    offset = mailbox.new_slot(file, {"pid": os.getpid(), "length": length, **content})
    return mailbox.Memory(file, offset, length, replacing)


def share_compiled_log(address: int, length: int, description: list[Any], just_forked: bool = False) -> None:
    """In a worker, puts empty memory that its parent reads in the place of a log of compiled regions."""
    if just_forked or is_worker() or _is_starting():
        try:
            files = _open_inboxes(just_forked)
            _new_slot(files[-1], length, {"compiled": description}, address)
            for file in files:
                os.close(file)
        except OSError as error:
            _complain(error)


def is_worker() -> bool:
    process = sys.modules.get("multiprocessing.process")
    return bool(process and process.parent_process())


def _is_starting() -> bool:
    """Whether this is a spawned worker that is still importing the main module."""
    process = sys.modules.get("multiprocessing.process")
    return bool(process and getattr(process.current_process(), "_inheriting", False))


class _Outbox:
    """A worker's side."""

    def __init__(self) -> None:
        self._files = _open_inboxes()
        self._rings: dict[Node, list[Ring]] = {}
        self._counted: dict[Node, tuple[dict[str, float], dict[str, float]]] = {}

    def publish(self, node: Node, start: float, end: float) -> None:
        gained = self._gained(node) if node.counted else node.counted
        if node not in self._rings:
            self._rings[node] = self._open(node)
        for ring in self._rings[node]:
            ring.put(start, end, gained)

    def _gained(self, node: Node) -> dict[str, float]:
        """What a node's counters have gained since its last call. `reset` gives it a new dictionary."""
        source, before = self._counted.get(node, ({}, {}))
        self._counted[node] = node.counted, dict(node.counted)
        return {k: v - before.get(k, 0.0) * (source is node.counted) for k, v in node.counted.items()}

    def _open(self, node: Node) -> list["Ring"]:
        from perflab.timers import mailbox

        root, *path = node.lineage()[::-1]
        capacity, counters = min(Settings.memory_limit // 16, mailbox.MAX_CAPACITY), list(node.counted)
        description = {
            "thread": [id(root), nodes.this_thread().name],
            "path": [(step.timer.nests, step.timer.name) for step in path if step.timer],
            "ring": [capacity, counters],
        }
        slots = (_new_slot(file, mailbox.ring_length(capacity), description) for file in self._files)
        try:
            return [mailbox.Ring(memory, capacity, counters) for memory in slots]
        except OSError as error:  # a limit on memory or on file sizes, which must not stop the program
            _complain(error)
            return []


def _first_call(node: Node, start: float, end: float) -> None:
    """Finds out whether this process is a worker, which is not known until it runs its target."""
    if _is_starting():
        return  # a spawned worker imports the main module again, and the parent has timed that already
    if not is_worker():
        Settings.publish = None
        return
    try:
        outbox = _Outbox()
        outbox.publish(node, start, end)
        Settings.publish = outbox.publish
    except OSError as error:
        Settings.publish = None
        _complain(error)


class _Worker:
    """What the parent knows of one worker process."""

    def __init__(self) -> None:
        self.alive = True
        self.threads: dict[int, Thread] = {}
        self.slots: list[tuple[Memory, Callable[[], None]]] = []  # each with what takes its new calls

    def is_alive(self) -> bool:
        """Says what held before the last calls were taken, so that a worker is never dropped with calls left."""
        return self.alive


class _Inbox:
    """A parent's side."""

    def __init__(self) -> None:
        path = _find_inbox(os.getpid())
        self.file = int(os.path.basename(path)) if path else _create_inbox()
        self._next = 0  # the offset of the first slot that has not been seen
        self._workers: dict[int, _Worker] = {}

    def drain(self) -> None:
        if "multiprocessing" not in sys.modules or self.file < 0:
            return
        from perflab.timers import mailbox

        for pid, worker in self._workers.items():
            worker.alive = _status(pid)[:1] not in ([], ["Z"])
        for offset, description in mailbox.descriptions(self.file, self._next).items():
            self._next = offset + mailbox.SLOT
            if description:
                worker = self._workers.setdefault(description["pid"], _Worker())
                memory, worker.alive = mailbox.Memory(self.file, offset, description["length"]), True
                worker.slots.append((memory, _reader(worker, memory, description)))
        for pid, worker in list(self._workers.items()):
            for _, take in worker.slots:
                take()
            if not worker.alive:
                for memory, _ in self._workers.pop(pid).slots:
                    memory.release()


def _reader(worker: _Worker, memory: "Memory", description: dict[str, Any]) -> Callable[[], None]:
    from perflab.timers.mailbox import Ring

    prefix = f"process {description['pid']}: "
    if "compiled" in description:  # by name, as only a program that uses Numba may load it
        log = import_module("perflab.timers.compiled").Log(
            memory.bytes, prefix, worker, *description["compiled"]
        )
        drain: Callable[[], None] = log.drain
        return drain
    key, name = description["thread"]
    if key not in worker.threads:
        worker.threads[key] = Thread(prefix + name, worker)
    node = worker.threads[key].root
    for nests, timer in description["path"]:
        node = node.child(recorder.region(timer) if nests else recorder.section(timer))
    return partial(Ring(memory, *description["ring"]).take, node)


after_worker_fork: list[Callable[[], None]] = []


def connect() -> None:
    """Opens this process's inbox, and that of every process that is forked from it."""
    inbox, Settings.publish = _Inbox(), _first_call

    def after_fork() -> None:
        nonlocal inbox
        inherited, inbox = inbox, _Inbox()
        with suppress(OSError):
            if _INBOX.format("") in os.readlink(f"/proc/self/fd/{inherited.file}"):
                os.close(inherited.file)
        Settings.publish = None
        forker = sys._getframe().f_back
        if forker and forker.f_globals.get("__name__", "").startswith("multiprocessing."):
            recorder.start_afresh()
            Settings.publish = _first_call
            for hook in after_worker_fork:
                hook()

    nodes.drains.append(lambda: inbox.drain())
    os.register_at_fork(after_in_child=after_fork)
