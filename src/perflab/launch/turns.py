"""Labs on one machine take turns: a timed step has it alone, and other steps share it."""

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

LOCK = "/tmp/perflab.lock"  # not under TMPDIR, which differs between the users and jobs of one machine
INSIDE_A_TURN = "PERFLAB_TURN"  # set for launches, so that a lab can measure a lab
_held: list[int] = []


def wait_for(lock: int, kind: int, message: str) -> bool:
    """Takes the lock, and tells whether it had to wait."""
    try:
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        logging.getLogger("perflab").info(message)
        fcntl.flock(lock, kind)
        return True
    return False


@contextmanager
def turn(alone: bool) -> Iterator[None]:
    if os.environ.get(INSIDE_A_TURN) or _held:
        yield
        return
    with suppress(FileExistsError):  # Linux refuses O_CREAT on another user's file in /tmp
        created = os.open(LOCK, os.O_CREAT | os.O_EXCL)
        os.fchmod(created, 0o444)
        os.close(created)
    _held.append(os.open(LOCK, os.O_RDONLY))
    try:
        wait_for(
            _held[-1], fcntl.LOCK_EX if alone else fcntl.LOCK_SH, "waiting for another lab on this machine"
        )
        yield
    finally:
        os.close(_held.pop())


def descriptor() -> int:
    """Returns a new descriptor of the lock, for a helper that keeps the turn while it cleans up."""
    return os.dup(_held[-1]) if _held else os.open(os.devnull, os.O_RDONLY)
