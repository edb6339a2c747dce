"""Says how far a study is, and how long the rest will take."""

import logging
import shutil
import sys
import time

_INTERVAL = 10.0  # seconds between lines where they cannot overwrite each other
_BAR = 12  # characters
log = logging.getLogger("perflab")


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class Progress:
    def __init__(self, study: str, budget: float) -> None:
        self._study, self._budget, self._start = study, budget, time.monotonic()
        self._live = sys.stderr.isatty() and log.level <= logging.INFO
        self._shown = self._start - _INTERVAL + 1
        self._cost: dict[str, float] = {}  # the seconds of each point's last launch
        self.launches = self.profiles = self._round = self._open = 0
        self._left = self._unknown = self._certain = 0.0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def begin_round(self, wanted: dict[str, int], certain: int) -> None:
        """`wanted` are the launches that each point may still need; `certain` of them all ignore the budget."""
        self._round, self._open, self._wanted = self._round + 1, len(wanted), wanted
        self._certain = certain / max(1, sum(wanted.values()))
        self._left = sum(count * self._cost.get(point, 0) for point, count in wanted.items())
        self._unknown = sum(count for point, count in wanted.items() if point not in self._cost)

    def discount(self, seconds: float) -> None:
        """Keeps an untimed launch, in which a kernel may compile and make its data, from using up the budget."""
        self._start += seconds

    def profiled(self, seconds: float) -> None:
        """A profile takes nothing from the budget, so that asking for one does not change the timings."""
        self.profiles += 1
        self.discount(seconds)

    def launched(self, point: str, seconds: float) -> None:
        self.launches += 1
        if point not in self._cost:
            self._unknown -= self._wanted[point]
            self._left += self._wanted[point] * seconds
        self._left -= self._cost.get(point, seconds)
        self._cost[point] = seconds
        if time.monotonic() - self._shown < (0.2 if self._live else _INTERVAL):
            return
        self._shown = time.monotonic()
        left = max(0.0, self._left) + self._unknown * self.elapsed / self.launches
        left = max(self._certain * left, min(left, self._budget - self.elapsed))
        counts = f"round {self._round}, {self._open} points open, {self.launches} launches made"
        line = f"{self._study}: {counts}, about {duration(left)} left"
        if self._live:
            done = round(_BAR * self.elapsed / (self.elapsed + left))
            line = f"{'━' * done:─<{_BAR}} {line}"[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line}\x1b[K\r", end="", file=sys.stderr, flush=True)
        else:
            log.info(line)

    def say(self, message: str) -> None:
        if self._live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        log.info(f"{self._study}: {message}")
