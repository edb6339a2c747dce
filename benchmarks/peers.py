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
        rows, gains = [], []
        for (data, fraction), cell in part.groupby(["data", "node_fraction"], sort=False):
            peer, gain, text = against_fastest(cell, "updates_per_second")
            times = cell[cell.metric == "wall_time"].set_index(["variant", "root_index"])["median"] * 1e3
            theirs, bare = times[peer.variant, "true"], times.get(("tuned", "false"))
            without = f"{bare:.3g} ({theirs / bare:.2f}x)" if bare else ""
            ours = f"{times['tuned', 'true']:.3g}"
            rows.append([data, f"{fraction:.0%}", ours, f"{theirs:.3g} {peer.variant}", text, without])
            gains.append(gain)
        print(f"{threads} thread(s): geometric mean {statistics.geometric_mean(gains):.2f}x\n")
        table(
            ["Data", "Rows", "Tuned, ms", "Fastest peer, ms", "Times faster", "Without the index, ms"], rows
        )


def stencil(results):
    summary, rows = perflab.load(results, "stencil-peers"), []
    for (cells, precision, threads), cell in summary.groupby(["cells", "precision", "threads"], sort=False):
        peer, _, text = against_fastest(cell, "mlups")
        ours = cell[(cell.variant == "tuned") & (cell.metric == "mlups")].set_index("steps")["median"]
        theirs = f"{peer['median']:.0f} {peer.variant.removeprefix('lbmpy-')}"
        rows.append([f"{cells}³", precision, threads, f"{ours[48]:.0f}", theirs, text, f"{ours[1]:.0f}"])
    table(
        ["Box", "Precision", "Threads", "Tuned", "lbmpy's best", "Times faster", "Tuned, 1 step a call"], rows
    )


if __name__ == "__main__":
    folder = sys.argv[1] if len(sys.argv) > 1 else "results"
    histogram(folder)
    stencil(folder)
