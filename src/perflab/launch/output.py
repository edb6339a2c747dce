"""A launch's output. It is only set aside while the launch runs, and searched once the clock has stopped."""

import codecs
import os
import re
import signal
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from perflab.environment import Scrubber

MAX_OUTPUT = 8 << 30  # bytes that are kept for searching
MAX_KEPT = 1 << 20  # bytes at its end that go into the store
_IN_MEMORY = 64 << 20  # bytes, after which the rest goes to a file
_WINDOWS = 2 << 10, 32 << 10, 512 << 10  # bytes at the end that are tried first, since results come last
_BATCH = 4 << 20  # bytes that are searched at a time
_OVERLAP = 256 << 10  # bytes that two batches share, and so the longest match that is sure to be found
_PATIENCE = 20.0  # seconds for one batch; a regex that takes longer is backtracking without end
_TAIL_LINES, _TAIL_LENGTH = 12, 1500
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ESCAPES = re.compile(rf"{_COLOURS.pattern}|[\x00-\x08\x0b-\x1f\x7f]")


class Output:
    def __init__(self, scrub: Scrubber, folder: Path | None = None, is_shown: bool = False) -> None:
        """Without a folder to overflow into, only the end of the output is kept."""
        self.scrub, self._folder, self._is_shown = scrub, folder, is_shown
        self.size = 0
        self._start: list[bytes] = []
        self._overflow: IO[bytes] | None = None
        self._end: deque[bytes] = deque()
        self._end_size = 0

    def feed(self, data: bytes) -> None:
        if self._is_shown:
            sys.stdout.buffer.write(data)
            sys.stdout.flush()
        self._end.append(data)
        self._end_size += len(data)
        while self._end_size - len(self._end[0]) >= MAX_KEPT:
            self._end_size -= len(self._end.popleft())
        if self._folder and self.size < _IN_MEMORY:
            self._start.append(data)
        elif self._folder and self.size < MAX_OUTPUT:
            self._overflow = self._overflow or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            self._overflow.write(data)
        self.size += len(data)

    def feed_file(self, path: Path, start: int = 0) -> None:
        with path.open("rb") as stream:
            stream.seek(start)
            while data := stream.read(_BATCH):
                self.feed(data)

    def end(self, size: int) -> str:
        """Returns the last bytes as text, without secrets."""
        return self.scrub(b"".join(self._end)[-size:].decode(errors="replace"))

    def close(self) -> None:
        if self._overflow:
            self._overflow.close()

    def _read(self, start: int, end: int) -> bytes:
        self._start = [memory := b"".join(self._start)]
        if not self._overflow or end <= len(memory):
            return memory[start:end]
        self._overflow.flush()
        first = max(0, start - len(memory))
        return memory[start:] + os.pread(self._overflow.fileno(), end - len(memory) - first, first)

    def texts(self) -> Iterator[str]:
        """Yields the whole output, piece by piece."""
        pieces = (self._read(start, start + _BATCH) for start in range(0, self.size, _BATCH))
        return codecs.iterdecode(pieces, "utf-8-sig", errors="replace")

    def last_match(self, regex: str, seconds: float) -> re.Match[str] | None:
        """Searches from the end. Raises TimeoutError after so many seconds."""
        pattern, deadline = re.compile(regex, re.MULTILINE), time.monotonic() + seconds

        def last_between(start: int, end: int) -> re.Match[str] | None:
            """Returns the last match that starts in these bytes. The text round them is there to be looked at."""
            places = max(0, start - 200), start, end, end + _OVERLAP
            before, text, after = (
                _as_shown(self._read(*places[k : k + 2]).decode("utf-8-sig", "replace")) for k in range(3)
            )
            last, limit = None, len(before) + len(text)
            with _time_limit(min(_PATIENCE, deadline - time.monotonic())):
                for match in pattern.finditer(before + text + after, len(before)):
                    if after and match.start() >= limit:
                        break
                    last = match
            return last

        for window in (size for size in _WINDOWS if size < self.size):
            match = last_between(self.size - window, self.size)
            # A match that touches the window's first line, or spans lines, may be another in the whole text.
            if match and "\n" in match.string[match.pos : match.start()] and "\n" not in match[0]:
                return match
        for end in range(self.size, -1, -_BATCH):
            match = last_between(start := max(0, end - _BATCH - _OVERLAP), end)
            if not start or (match and match.start() > match.pos):
                return match
        return None

    def tail(self) -> str:
        text = self.end(_OVERLAP // 8)
        return _ESCAPES.sub("", "\n".join(text.rstrip()[-_TAIL_LENGTH:].splitlines()[-_TAIL_LINES:]))


def _as_shown(text: str) -> str:
    """Takes out a terminal's codes, which hold digits, and gives each state of a progress line a line of its own."""
    return _COLOURS.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Only a signal interrupts a regex, and only the main thread gets one. This timer leaves alarms alone."""

    def interrupt(*_: object) -> None:
        raise TimeoutError

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, max(seconds, 0.01))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
