"""Times the histogram against XGBoost, LightGBM and scikit-learn on tables that are drawn from a new seed.

Each contender lives in a pinned process of its own, and they take turns. With `--keep FOLDER`, the tables and their
times stay there, and a further run with the same seed does only what is missing. So a run can be made in pieces.
"""

import argparse
import json
import os
import secrets
import statistics
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from contenders import OURS, PEERS, Contender, markdown, our_names, thread_counts

from perflab.case import Case
from perflab.kernels.histogram import HistogramBuilder, peers
from perflab.kernels.histogram.reference import Reference, places, require_sums
from perflab.kernels.histogram.table import MISSING
from perflab.kernels.memory import zeros
from perflab.kernels.threads import pin_team, start_numba_team

KINDS = "dense", "skewed", "sparse", "grouped"
FRACTIONS = 1, 0.1, 0.01, 0.001
ROUNDS = 5
TURN = 0.04  # seconds for which a contender repeats a node in each round, though at least three times


@dataclass(frozen=True)
class Drawn:
    description: str
    bins: np.ndarray
    gradients: np.ndarray
    nodes: list  # the rows of each fraction, each among those of the one before


def draw(seed, number):
    """Returns a table of the kind whose turn it is, with everything else about it left to chance."""
    random, kind = np.random.default_rng([seed, number]), KINDS[number % len(KINDS)]

    def between(low, high):
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    features = round(between(16, 800) if kind in ("dense", "skewed") else between(100, 1000))
    rows = round(between(30e6, 100e6) / features)
    few = random.random(features) < random.uniform(0, 0.5)
    widths = np.where(few, np.exp(random.uniform(np.log(2), np.log(MISSING), features)), MISSING).astype(int)
    share = random.uniform(0.2, 0.95) if kind == "skewed" else between(0.03, 0.5)
    groups = np.sort(random.integers(0, random.integers(10, 60), features))
    columns, visitors = np.empty((features, rows), np.uint8), None
    for feature, width in enumerate(widths):
        if kind == "skewed":  # One bin holds about `share` of the rows, and the others thin out.
            values = random.random(rows, np.float32) ** np.float32(random.uniform(1, 3)) * width
            usual = random.random(rows, np.float32) < random.beta(8 * share, 8 * (1 - share))
            columns[feature] = np.where(
                usual, random.integers(width) * (feature % 2), values.clip(0, width - 1)
            )
        else:
            columns[feature] = random.integers(0, width, rows, np.uint8)
        if kind == "sparse" or (
            kind == "grouped" and (not feature or groups[feature] != groups[feature - 1])
        ):
            chance = random.beta(share, 1 - share) if kind == "grouped" else share * random.uniform(0.5, 1.5)
            visitors = random.random(rows, np.float32) < max(chance, 0.002)
        if visitors is not None:
            columns[feature] |= ~visitors * np.uint8(MISSING)
    columns[0] = random.integers(0, MISSING, rows, np.uint8)  # XGBoost is steered by the first feature.
    detail = {"dense": "", "skewed": f", {share:.0%} in one bin"}.get(
        kind, f", {np.mean(columns != MISSING):.0%} present"
    )
    order = random.permutation(rows).astype(np.uint32)
    return Drawn(
        f"{kind}, {rows:,} × {features}{detail}",
        np.ascontiguousarray(columns.T),
        np.stack([random.normal(size=rows), random.uniform(0.05, 0.25, rows)], axis=1).astype(np.float32),
        [np.sort(order[: round(fraction * rows)]) for fraction in FRACTIONS],
    )


def cases(name, threads, folder):
    """Returns a contender's case for each node. A smaller node is timed straight after a root."""
    bins, stored = np.load(folder / "bins.npy"), np.load(folder / "nodes.npz")
    gradients, offsets = zeros((len(bins), 2), np.float32), stored["offsets"]
    gradients[:] = stored["gradients"]
    nodes, expected = [stored[f"arr_{k}"] for k in range(len(FRACTIONS))], stored["expected"]
    if name == "xgboost":
        return peers.xgboost_cases(bins, gradients, nodes, threads)
    if name in OURS:
        pin_team(partial(start_numba_team, threads))
        indexed, plain = (HistogramBuilder(bins, threads=threads, root_index=x) for x in (True, False))
        sums = zeros((int(indexed.offsets[-1]), 2), np.float64)
        calls = [partial(indexed.build, gradients, rows, sums) for rows in (None, *nodes[1:])]
        calls.append(partial(plain.build, gradients, None, sums))

        def check(result, offsets, wanted):
            require_sums(result[places(offsets, indexed.offsets)], wanted)
    else:
        dataset = partial(peers.lightgbm_dataset, None, threads, folder.name)
        by_column = name == "lightgbm-col"
        step = (
            peers.Sklearn(bins, threads) if name == "sklearn" else peers.LightGBM(dataset, threads, by_column)
        )
        step.use(gradients)
        calls, check = [step.call(rows) for rows in nodes], step.check
    return [
        Case(call, calls[0] if k else None, lambda result, k=k: check(result, offsets, expected[k]))
        for k, call in zip([*range(len(nodes)), 0], calls, strict=False)
    ]


def start(name, threads, folder):
    """Checks a contender's answers, and returns what takes its turn."""
    own = cases(name, threads, folder)
    for case in own:
        if case.check(case.run()) is False:
            raise AssertionError(f"{name} built another node than the one that was asked for")
    return lambda: [median_seconds(case) for case in own]


def median_seconds(case):
    clock, samples, end = case.clock or time.perf_counter, [], time.perf_counter() + TURN
    # XGBoost has its own clock, which gives the mean of three trees.
    while len(samples) < (1 if case.clock else 3) or time.perf_counter() < end:
        if case.reset:
            case.reset()
        before = clock()
        case.run()
        samples.append(clock() - before)
    return statistics.median(samples)


def store(seed, number, parent):
    """Writes what the contenders read: a table, its nodes, their sums, and LightGBM's form of the table."""
    folder = parent / f"{seed}-{number}"
    os.environ["PERFLAB_CACHE"] = str(folder)
    if not (folder / "description.txt").exists():
        drawn = draw(seed, number)
        reference = Reference(drawn.bins)
        expected = [reference.sums(drawn.gradients, rows) for rows in drawn.nodes]
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / "bins.npy", drawn.bins)
        arrays = {"gradients": drawn.gradients, "offsets": reference.offsets, "expected": expected}
        np.savez(folder / "nodes.npz", *drawn.nodes, **arrays)
        peers.lightgbm_dataset(partial(peers.raw_values, drawn.bins), max(thread_counts()), folder.name)
        (folder / "description.txt").write_text(drawn.description)
    return folder


def measure(folder, threads):
    """Returns seconds by contender, round and node. A peer that is far behind at every node stops after a round."""
    team = {name: Contender(start, name, threads, folder) for name in (*our_names(), *PEERS)}
    for contender in team.values():
        contender.wait()
    seconds = {name: [contender.turn()] for name, contender in team.items()}
    best = np.min([seconds[name] for name in PEERS], axis=0)
    seconds = {name: own for name, own in seconds.items() if name in OURS or (own < 2 * best).any()}
    for _ in range(ROUNDS - 1):
        for name in np.random.default_rng().permutation([*seconds]):
            seconds[name].append(team[name].turn())
    for contender in team.values():
        contender.close()
    return seconds


def gains(record, ours):
    """Returns the fastest peer at each node, and the median over the rounds of its time over ours."""
    seconds, found = {name: np.array(times) for name, times in record["seconds"].items()}, []
    for column, node in enumerate([*range(len(FRACTIONS)), 0]):
        peer = min(PEERS.keys() & seconds, key=lambda name: np.median(seconds[name][:, node]))
        found.append((peer, float(np.median(seconds[peer][:, node] / seconds[ours][:, column]))))
    return found


def report(records):
    names, summary = [name for name in OURS if name in records[0]["seconds"]], []
    for threads in sorted({record["threads"] for record in records}):
        own, rows = [record for record in records if record["threads"] == threads], []
        for record in own:
            cells = [
                " / ".join(f"{gain:.2f}" for _, gain in cell) + f" {PEERS[cell[0][0]]}"
                for cell in zip(*(gains(record, name) for name in names), strict=True)
            ]
            rows.append(
                [record["table"], *cells, f"{1e3 * np.median(record['seconds'][names[0]], 0)[0]:.3g}"]
            )
        print(f"{threads} thread(s), times faster than the fastest peer, as {' / '.join(names)}:\n")
        markdown(["Table", "Root", "10%", "1%", "0.1%", "Root without the index", "Our root, ms"], rows)
        for name in names:
            ratios = np.array([[gain for _, gain in gains(record, name)] for record in own])
            means = [statistics.geometric_mean(ratios[:, nodes].ravel()) for nodes in ([0, 1, 2], [4, 1, 2])]
            figures = means[0], ratios[:, :3].min(), ratios[:, 3].min(), means[1]
            summary.append([name, threads, *(f"{figure:.2f}" for figure in figures)])
    header = ["Geometric mean, root to 1%", "Lowest of these", "Lowest at 0.1%", "Mean without the index"]
    markdown(["Compiled for", "Threads", *header], summary)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9), help="repeats an earlier draw")
    parser.add_argument(
        "--tables", type=int, nargs="+", default=range(8), help="the tables' numbers (0 to 7)"
    )
    parser.add_argument(
        "--threads", type=int, nargs="*", default=thread_counts(), help="none only draws the tables"
    )
    parser.add_argument("--keep", type=Path, help="a folder for the tables and their times")
    options, records = parser.parse_args(), []
    print(f"Seed {options.seed}\n", flush=True)
    for number in options.tables:
        with tempfile.TemporaryDirectory() as scratch:
            folder = store(options.seed, number, options.keep or Path(scratch))
            description = (folder / "description.txt").read_text()
            for threads in options.threads:
                if not (path := folder / f"threads-{threads}.json").exists():
                    path.write_text(json.dumps(measure(folder, threads)))
                records.append(
                    {"table": description, "threads": threads, "seconds": json.loads(path.read_text())}
                )
    if records:
        report(records)


if __name__ == "__main__":
    main()
