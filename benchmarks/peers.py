"""Prints the kernels' tables of docs/performance.md from the results of config/peers.yaml."""

import statistics
import sys

import perflab


def table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, cells))} |")
    print()


def against_fastest(cell, metric):
    """The tuned row, the row of the peer that comes closest, and how many times faster the tuned one is."""
    peers = cell[(cell.variant != "tuned") & (cell.metric == metric)]
    if peers["ratio"].isna().any():
        sys.exit(f"a peer has no figure:\n{peers[['variant', 'status', 'reason']]}")
    peer = peers.loc[peers["ratio"].idxmax()]  # a ratio is the peer's rate over ours
    interval = f"[{1 / peer.ratio_high:.2f}, {1 / peer.ratio_low:.2f}]"
    return peer, 1 / peer.ratio, f"{1 / peer.ratio:.2f} {interval}"


def histogram(results):
    summary = perflab.load(results, "histogram-peers")
    if summary["median"].isna().any():
        sys.exit(f"points without a figure:\n{summary[summary['median'].isna()]}")
    for threads, part in summary.groupby("threads"):
        rows, gains = [], {}
        for (data, fraction), cell in part.groupby(["data", "node_fraction"], sort=False):
            peer, gain, text = against_fastest(cell, "updates_per_second")
            times = cell[cell.metric == "wall_time"].set_index(["variant", "root_index"])["median"] * 1e3
            theirs, bare = times[peer.variant, "true"], times.get(("tuned", "false"))
            without = f"{bare:.3g} ({theirs / bare:.2f}x)" if bare else ""
            ours = f"{times['tuned', 'true']:.3g}"
            rows.append([data, f"{100 * fraction:g}%", ours, f"{theirs:.3g} {peer.variant}", text, without])
            if fraction >= 0.01:
                gains.setdefault(
                    "Fashion-MNIST" if data == "fashion-mnist" else "the three shapes", []
                ).append(gain)
        means = (f"{statistics.geometric_mean(values):.2f}x on {name}" for name, values in gains.items())
        print(f"{threads} thread(s), geometric means down to 1%: {', '.join(means)}\n")
        table(
            ["Data", "Rows", "Tuned, ms", "Fastest peer, ms", "Times faster", "Without the index, ms"], rows
        )


def times(results, study):
    summary = perflab.load(results, study)
    return summary[summary.metric == "wall_time"]


def replay(results):
    rows, summary = [], times(results, "histogram-replay")
    for row in summary.sort_values("threads", kind="stable").itertuples():
        way = row.variant + ", batches of 8" * (row.batch > 1) + ", subtraction" * (row.subtraction == "true")
        gain = f"{1 / row.ratio:.2f} [{1 / row.ratio_high:.2f}, {1 / row.ratio_low:.2f}]"
        rows.append([row.threads, way, f"{row.median:.3g}", gain * (row.variant == "tuned")])
    table(["Threads", "Variant", "Seconds", "Times faster"], rows)
    small = times(results, "histogram-small-nodes").query("threads == 2")
    print(
        "Two threads over one:",
        *(f"{r.data} {r.node_fraction} {r.speedup:.2f};" for r in small.itertuples()),
        "\n",
    )


def stencil(results):
    summary, rows, gains = perflab.load(results, "stencil-peers"), [], {}
    axes = ["case", "stencil", "collision", "cells", "precision"]
    for (case, stencil, collision, cells, precision), both in summary.groupby(axes, sort=False):
        rows.append(
            [f"{stencil} {collision.upper()}" + ", cavity" * (case == "cavity"), f"{cells}³", precision]
        )
        for threads, cell in both.groupby("threads"):
            rates = cell[cell.metric == "mlups"]
            if rates["median"].isna().any() or len(rates) < 3:
                sys.exit(f"a point has no figure:\n{cell[['variant', 'status', 'reason']]}")
            ours, peers = rates[rates.variant == "tuned"]["median"].item(), rates[rates.variant != "tuned"]
            gain = ours / peers["median"].max()
            rows[-1] += [
                f"{ours:.0f} : {peers['median'].max():.0f}",
                f"{gain:.2f} ({ours / peers['max'].max():.2f})",
            ]
            if rows[-1][0] == "D3Q19 SRT" and cells >= 128:
                gains.setdefault(threads, []).append(gain)
    print(
        "D3Q19 SRT from 128³:",
        {threads: round(statistics.geometric_mean(g), 2) for threads, g in gains.items()},
        "\n",
    )
    table(["Model", "Box", "Precision", "One thread", "Times faster", "Two threads", "Times faster"], rows)
    ranks = perflab.load(results, "stencil-ranks").query("metric == 'mlups'")
    print(ranks[["ranks", "threads", "median", "ratio", "ratio_low", "ratio_high"]])


if __name__ == "__main__":
    for part in [globals()[name] for name in sys.argv[2:]] or (histogram, replay, stencil):
        part(sys.argv[1] if len(sys.argv) > 1 else "results")
