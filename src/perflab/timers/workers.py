"""Brings the calls of `multiprocessing` workers into the reports of the process that started them.

A worker finds its parent's inbox by its name among that process's open files, which works for every start method
and puts nothing into the environment. To the parent, each thread of a worker is one more thread.
"""

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from perflab.hardware.attributes import entries, read
from perflab.timers import nodes, recorder
from perflab.timers.nodes import Node, Settings, Thread

if TYPE_CHECKING:
    from perflab.timers.mailbox import Ring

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


def _status(pid: int) -> list[str]:
    """The fields of a process's stat file from the third on. Empty if there is no such process."""
    return read(f"/proc/{pid}/stat").rpartition(") ")[2].split()


def _starter(pid: int) -> int:
    """The process that started this worker, which a fork server stands in for in the process tree."""
    parent = int(_status(pid)[1])
    above, command = int(_status(parent)[1]), read(f"/proc/{parent}/cmdline")
    is_server = "multiprocessing.forkserver" in command and command != read(f"/proc/{above}/cmdline")
    return above if is_server else parent


class _Outbox:
    """A worker's side. A worker that another worker started writes to each of its ancestors."""

    def __init__(self, parent: int, depth: int) -> None:
        ancestors = [parent]
        with suppress(IndexError):  # an ancestor has ended
            while len(ancestors) < depth:
                ancestors.append(_starter(ancestors[-1]))
        self._files = [os.open(path, os.O_RDWR) for path in map(_find_inbox, ancestors) if path]
        if not self._files:
            raise OSError(f"process {parent} had not imported perflab.timers when it started this worker")
        self._rings: dict[Node, list[Ring]] = {}
        self._counted: dict[Node, tuple[dict[str, float], dict[str, float]]] = {}

    def publish(self, node: Node, start: float, end: float) -> None:
        gained = self._gained(node) if node.counted else node.counted
        for ring in self._rings.get(node) or self._open(node):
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
            "pid": os.getpid(),
            "thread": [id(root), nodes.this_thread().name],
            "path": [(step.timer.nests, step.timer.name) for step in path if step.timer],
            "ring": [capacity, counters],
        }
        slots = ((file, mailbox.new_slot(file, description)) for file in self._files)
        self._rings[node] = [mailbox.Ring(*slot, capacity, counters) for slot in slots]
        return self._rings[node]


def _first_call(node: Node, start: float, end: float) -> None:
    """Finds out whether this process is a worker, which is not known until it runs its target."""
    process: Any = sys.modules.get("multiprocessing.process")
    if process and getattr(process.current_process(), "_inheriting", False):
        return  # a spawned worker imports the main module again, and the parent has timed that already
    if not process or not process.parent_process():
        Settings.publish = None
        return
    try:
        outbox = _Outbox(process.parent_process().pid, len(process.current_process()._identity))
        outbox.publish(node, start, end)
        Settings.publish = outbox.publish
    except OSError as error:
        Settings.publish = None
        print(
            f"perflab: the timers of process {os.getpid()} cannot reach its parent: {error}", file=sys.stderr
        )


class _Worker:
    """What the parent knows of one worker process."""

    def __init__(self) -> None:
        self.alive = True
        self.threads: dict[int, Thread] = {}
        self.rings: list[tuple[Ring, Node]] = []

    def is_alive(self) -> bool:
        """Says what held before the last calls were taken, so that a worker is never dropped with calls left."""
        return self.alive


class _Inbox:
    """A parent's side."""

    def __init__(self) -> None:
        path = _find_inbox(os.getpid())
        self.file = int(os.path.basename(path)) if path else os.memfd_create(_INBOX.format(os.getpid()))
        self._next = 0  # the offset of the first slot that has not been seen
        self._workers: dict[int, _Worker] = {}

    def drain(self) -> None:
        if "multiprocessing" not in sys.modules:
            return
        from perflab.timers import mailbox

        for pid, worker in self._workers.items():
            worker.alive = _status(pid)[:1] not in ([], ["Z"])
        for offset, description in mailbox.descriptions(self.file, self._next).items():
            self._next = offset + mailbox.SLOT
            if description:
                self._adopt(mailbox.Ring(self.file, offset, *description["ring"]), description)
        for pid, worker in list(self._workers.items()):
            for ring, node in worker.rings:
                ring.take(node)
                if not worker.alive:
                    ring.memory.release()
            if not worker.alive:
                del self._workers[pid]

    def _adopt(self, ring: "Ring", description: dict[str, Any]) -> None:
        pid, (key, name) = description["pid"], description["thread"]
        worker = self._workers.setdefault(pid, _Worker())
        worker.alive = True
        if key not in worker.threads:
            worker.threads[key] = Thread(f"process {pid}: {name}", worker)
        node = worker.threads[key].root
        for nests, timer in description["path"]:
            node = node.child(recorder.region(timer) if nests else recorder.section(timer))
        worker.rings.append((ring, node))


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

    nodes.drains.append(lambda: inbox.drain())
    os.register_at_fork(after_in_child=after_fork)
