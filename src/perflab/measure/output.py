"""A launch's output, searched as it passes and never held whole."""

from __future__ import annotations

import codecs
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from perflab.timers.reading.scanner import Scanner

_BATCH = 4 << 20  # characters that are searched at a time
_OVERLAP = 64 << 10  # and kept for the next search, so the longest match that is sure to be found
_TAIL_LINES, _TAIL_LENGTH = 12, 1500
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


class Output:
    def __init__(self, patterns: Mapping[str, str], scanner: Scanner | None = None) -> None:
        self.scanner = scanner
        self._patterns = {name: re.compile(pattern, re.MULTILINE) for name, pattern in patterns.items()}
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._pieces: list[str] = []
        self._length = self._start = 0
        self.found: dict[str, str] = {}  # each pattern's last match

    def feed(self, data: bytes) -> None:
        self._pieces.append(
            self._decoder.decode(data if self._patterns or self.scanner else data[-_OVERLAP:])
        )
        if self.scanner:
            self.scanner.feed(self._pieces[-1])
        self._length += len(self._pieces[-1])
        if self._length > _BATCH:
            text = "".join(self._pieces)
            # A match that starts in the overlap may be cut off; the next search sees it whole.
            self._search(text, len(text) - _OVERLAP)
            self._pieces, self._length, self._start = [text[-_OVERLAP - 1 :]], _OVERLAP, 1

    def finish(self) -> None:
        self._search("".join(self._pieces), self._length + 1)

    def _search(self, text: str, before: int) -> None:
        for name, pattern in self._patterns.items():
            last = None
            for match in pattern.finditer(text, self._start):
                if match.start() >= before:
                    break
                last = match
            if last:
                self.found[name] = (last[min(1, pattern.groups)] or "").strip()

    def tail(self) -> str:
        text = "".join(self._pieces).rstrip()[-_TAIL_LENGTH:]
        return _ESCAPES.sub("", "\n".join(text.splitlines()[-_TAIL_LINES:]))
