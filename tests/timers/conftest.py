import pytest

from perflab import timers
from perflab.timers import nodes, recorder, workers


@pytest.fixture(autouse=True)
def fresh_timers():
    timers.reset()
    yield
    timers.configure(enabled=True, memory_limit=16 << 20, counters=[])
    del nodes.drains[1:]  # those of compiled regions
    workers.after_worker_fork.clear()
    timers.reset()


@pytest.fixture
def clock(monkeypatch):
    """Nanoseconds that pass only when a test spends them."""

    class Clock:
        now = 0

        def spend(self, name, *durations):
            for duration in durations:
                with timers.region(name):
                    self.now += int(duration)

    made = Clock()
    monkeypatch.setattr(recorder, "now", lambda: made.now / 1e9)
    return made
