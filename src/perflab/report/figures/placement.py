"""Draws sockets, NUMA nodes, cores, GPUs and NICs, coloured by the rank that has them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from perflab.analysis.tables import StudyTable
from perflab.binding.planner import Placement
from perflab.hardware.machine import NO_NODE, Core, Machine, Site, format_list
from perflab.report.figures.arrangement import Options
from perflab.report.figures.canvas import COLOURS, NothingToShow

_RANK_COLOURS = (*COLOURS[:6], "#8C6D31", "#7F7F7F")
_IDLE = "#EEEEEE"
_INCHES = 0.3  # of one core's square
_DEVICE_WIDTH = 4  # in cores
Device = tuple[str, list[int]]  # its label and its ranks
Domain = tuple[int, int]  # a socket and a NUMA node


def _colour(rank: int | None) -> str:
    return _IDLE if rank is None else _RANK_COLOURS[rank % len(_RANK_COLOURS)]


def figure(table: StudyTable, options: Options) -> Figure:
    if not table.placements:
        raise NothingToShow("No point is pinned.")
    plans = {
        title: [Placement(tuple(cpus), (), None, None) for cpus in ranks]
        for title, ranks in table.placements.items()
    }
    return placement_figure(Machine.from_json(table.machines[0]["hardware"]), plans)


def placement_figure(machine: Machine, plans: Mapping[str, Sequence[Placement]]) -> Figure:
    """Returns a figure with one drawing of the machine for each plan, by the plan's title."""
    domains: dict[Domain, list[Core]] = {}
    for core in machine.cores:
        domains.setdefault((core.socket, core.node), []).append(core)
    largest = max(map(len, domains.values()))
    columns = max(2 * _DEVICE_WIDTH, math.ceil(largest / math.ceil(largest / 18)))
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1))
    bottom, across = 0.3, min(len(machine.sockets), 2 if columns > 9 else 4)
    for title, placements in plans.items():
        axes.text(0.5, bottom + 0.7, title, fontweight="bold", va="center")
        bottom += 1.4
        devices = _devices(machine, list(domains), placements)
        owners = {cpu: rank for rank, placement in enumerate(placements) for cpu in placement.cpus}
        for first in range(0, len(machine.sockets), across):
            ends = []
            for place, socket in enumerate(machine.sockets[first : first + across]):
                left, end = 0.5 + place * (columns + 1.6), bottom + 1
                for domain in sorted(domain for domain in domains if domain[0] == socket):
                    end = _node(
                        axes, (left + 0.3, end), columns, domain[1], domains[domain], devices[domain], owners
                    )
                axes.add_patch(
                    Rectangle((left, bottom), columns + 1.2, end - bottom, fill=False, edgecolor="0.2")
                )
                axes.text(left + 0.3, bottom + 0.55, f"socket {socket}", va="center")
                ends.append(end)
            bottom = max(ends) + 0.4
    ranks = max(map(len, plans.values()))
    keys = [
        Patch(color=_colour(rank), label=f"rank {rank}") for rank in range(min(ranks, len(_RANK_COLOURS)))
    ]
    note = "squares are cores, with their first CPU" + "; colours repeat" * (ranks > len(keys))
    width = max(22, 0.6 + across * (columns + 1.6))
    look = {"fontsize": 7, "title_fontsize": 7, "columnspacing": 0.8, "handlelength": 1, "ncols": 9}
    axes.legend(handles=[*keys, Patch(color=_IDLE, label="idle")], loc="lower center", title=note, **look)
    axes.set(xlim=(0, width), ylim=(bottom + 1.6, 0))
    axes.set_axis_off()
    figure.set_size_inches(_INCHES * width, _INCHES * (bottom + 1.6))
    return figure


def _devices(
    machine: Machine, domains: list[Domain], placements: Sequence[Placement]
) -> dict[Domain, list[Device]]:
    """Returns the GPUs and NICs that lie nearest to each domain."""
    devices: dict[Domain, list[Device]] = {domain: [] for domain in domains}

    def add(site: Site, label: str, ranks: list[int]) -> None:
        home = max(domains, key=lambda domain: (domain[1] in site.nodes, domain[0] in site.sockets))
        devices[home].append((label + (f": rank {format_list(ranks)}" if ranks else ""), ranks))

    for gpu in machine.gpus:
        users = [rank for rank, p in enumerate(placements) if p.gpu and p.gpu.site == gpu.site]
        add(gpu.site, "hidden GPU" if gpu.number is None else f"GPU {gpu.number}", users)
    for nic in machine.nics:
        users = [rank for rank, p in enumerate(placements) if p.nic == nic]
        add(nic.site, nic.name + " (down)" * (not nic.active), users)
    return devices


def _node(
    axes: Any,
    corner: tuple[float, float],
    columns: int,
    node: int,
    cores: list[Core],
    devices: list[Device],
    owners: dict[int, int],
) -> float:
    """Draws a NUMA node with its cores and devices, and returns the y at which the next one starts."""
    left, top = corner
    name = "no NUMA node" if node == NO_NODE else f"NUMA node {node}"
    axes.text(left + 0.3, top + 0.45, name, fontsize=7, va="center")
    boxes = []

    def box(x: float, y: float, width: float, ranks: Sequence[int | None], label: str, across: bool) -> None:
        """Draws a box with a stripe for each of a core's hardware threads, or of a device's ranks."""
        for k, rank in enumerate(ranks):
            part = 1 / len(ranks)
            place = (x + k * part * width, y) if across else (x, y + 0.88 * k * part)
            size = (part * width, 0.88) if across else (width, 0.88 * part)
            alpha = 1 if rank is None else 0.65
            boxes.append(Rectangle(place, *size, facecolor=_colour(rank), alpha=alpha, linewidth=0))
        axes.text(x + width / 2, y + 0.46, label, fontsize=6, ha="center", va="center")

    for k, core in enumerate(cores):
        label = f"{core.cpus[0]}{'e' * core.efficient}"
        x, y = left + 0.35 + k % columns, top + 0.85 + k // columns
        box(x, y, 0.88, [*map(owners.get, core.cpus)], label, across=False)
    y, per_row = top + 0.95 + math.ceil(len(cores) / columns), columns // _DEVICE_WIDTH
    for k, (label, ranks) in enumerate(devices):
        x = left + 0.35 + k % per_row * _DEVICE_WIDTH
        box(x, y + k // per_row, _DEVICE_WIDTH - 0.12, [*ranks] or [None], label, across=True)
    end = y + math.ceil(len(devices) / per_row) + 0.1
    axes.add_collection(PatchCollection(boxes, match_original=True))
    axes.add_patch(Rectangle(corner, columns + 0.6, end - top, fill=False, edgecolor="0.6", linewidth=0.7))
    return end + 0.3
