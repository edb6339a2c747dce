"""Writes the files that a recorder would, for an imagined program on any number of cores."""

import json
import marshal
import struct

import numpy as np

from perflab.profiling import recorder, records, rings
from perflab.profiling.reduction import Recording

START = 10**12  # nanoseconds
RUNTIME, MPI, ASLEEP = "libgomp.so.1", "libmpi.so.12", "asleep"
_PID, _ROOM = 1000, 1 << 20
_WORDS = 8 + len(rings.REGISTERS) + rings.STACK // 8


def _mapping(start, size, path):
    name = path.encode().ljust(32, b"\0")
    return (
        struct.pack("IHHIIqqq", records.MMAP, 0, 96, _PID, _PID, start, size, 0)
        + name
        + struct.pack("3q", 0, 0, 0)
    )


def _spans(seconds, cores):
    share, length = recorder.kept_share(seconds, cores), recorder.SPAN
    numbers = np.arange(START // length, (START + round(seconds * 1e9)) // length)
    return [(int(n * length), int((n + 1) * length)) for n in numbers if recorder.is_kept(n, share)]


def record(folder, cores, seconds, phases, seed=0):
    """Each core goes through the same cycle again and again.

    `phases(core)` returns that core's pairs of a function or a state and its milliseconds.
    """
    folder.mkdir(parents=True)
    random, spans = np.random.default_rng(seed), _spans(seconds, cores)
    functions = sorted({name for core in range(cores) for name, _ in phases(core)} - {RUNTIME, MPI, ASLEEP})
    addresses = {name: (place + 1) * _ROOM for place, name in enumerate([RUNTIME, MPI, *functions])} | {
        ASLEEP: 0
    }
    (folder / f"generated-{_PID}").write_text(json.dumps([(addresses[name], name, "") for name in functions]))
    maps = [_mapping(addresses[name], _ROOM, f"/nowhere/{name}") for name in (RUNTIME, MPI)]
    maps.append(_mapping(3 * _ROOM, _ROOM * len(functions), "//anon"))
    for core in range(cores):
        names, lengths = zip(*(phase for phase in phases(core) if phase[1]), strict=True)
        ends, period = np.cumsum(lengths) * 1e6, recorder.period_of(core)
        phase = int(random.integers(period))
        # The sampling clock stands still while the core sleeps.
        edges, awake = (
            np.append(0, ends),
            np.cumsum([0, *(1e6 * ms * (n != ASLEEP) for n, ms in zip(names, lengths, strict=True))]),
        )
        cycles, rest = np.divmod(np.array(spans) - START, ends[-1])
        on_core = (cycles * awake[-1] + np.interp(rest, edges, awake)).astype(np.int64)
        cycles, rest = np.divmod(
            np.concatenate([np.arange(a + (phase - a) % period, b, period) for a, b in on_core]), awake[-1]
        )
        places = np.searchsorted(awake, rest, "right") - 1
        times = START + cycles * ends[-1] + edges[places] + rest - awake[places]
        counters = np.array([addresses[name] for name in names])[places]
        words = np.zeros((len(counters), _WORDS), np.int64)
        words[:, 0], words[:, 2] = records.SAMPLE | 8 * _WORDS << 48, _PID | (_PID + core) << 32
        words[:, 1], words[:, 3], words[:, 5] = counters, times, 2
        switches, bounds = [np.zeros((0, 4), np.int64)], np.ravel(spans)
        for name, end, length in zip(names, ends, lengths, strict=True):
            for moment, flags in [(end - length * 1e6 + 2, records.SWITCHED_OUT), (end, 0)] * (
                name == ASLEEP
            ):
                cycles = np.concatenate(
                    [np.arange((a - START) // ends[-1], (b - START) / ends[-1]) for a, b in spans]
                )
                switches.append(rows := np.zeros((len(cycles := np.unique(cycles)), 4), np.int64))
                rows[:, 0], rows[:, 2] = (
                    records.SWITCH | flags << 32 | 32 << 48,
                    START + cycles * ends[-1] + moment,
                )
        switches = (every := np.concatenate(switches))[np.searchsorted(bounds, every[:, 2], "right") % 2 == 1]
        (folder / f"samples-{core}").write_bytes(words.tobytes() + switches.tobytes())
        (folder / f"maps-{core}").write_bytes(b"".join(maps) * (core == 0))
    joined = [(START, START + round(seconds * 1e9))] if recorder.kept_share(seconds, cores) == 1 else spans
    periods = {core: recorder.period_of(core) for core in range(cores)}
    (folder / "notes").write_bytes(marshal.dumps(tuple(recorder.Notes("", periods, {}, joined, [], False))))
    return Recording([folder], START / 1e9, START / 1e9 + seconds)


def shares(profile):
    """Returns a profile's shares by cause and function."""
    return {
        (cause, name): x / profile.total
        for cause, some in profile.seconds.items()
        for name, x in some.items()
    }
