"""`perflab bind --ranks`: a node's plan as a table, as JSON or as a figure."""

import json
from pathlib import Path
from typing import Any

from perflab.binding.exports import exports, wanted_memory
from perflab.binding.launchers import Rank
from perflab.binding.planner import NodePlan, Placement
from perflab.binding.request import BAD_INPUT, BindError
from perflab.hardware.machine import Machine, format_list


def _record(env: dict[str, str], rank: Rank, placement: Placement) -> dict[str, Any]:
    return {
        "rank": rank.rank,
        "gpu": placement.gpu.token if placement.gpu else None,
        "cores": placement.cpus,
        "membind": wanted_memory(env, placement) or None,
        "nic": placement.nic.name if placement.nic else None,
        "exports": exports(env, rank, placement),
    }


def print_rank(env: dict[str, str], rank: Rank, placement: Placement) -> None:
    print(json.dumps(_record(env, rank, placement)))


def print_plan(machine: Machine, plan: NodePlan, env: dict[str, str], options: dict[str, str]) -> None:
    size = len(plan.placements)
    records = [_record(env, Rank(k, size, k, size), placement) for k, placement in enumerate(plan.placements)]
    if "--figure" in options:
        _draw(machine, plan, Path(options["--figure"]))
    if "--json" in options:
        print(json.dumps({"ranks": records, "warnings": plan.warnings}, indent=2))
        return
    from perflab.report.printing import print_rows

    print_rows(
        [
            {
                "rank": str(record["rank"]),
                "GPU": record["gpu"] or "",
                "cores": format_list(record["cores"]),
                "membind": format_list(record["membind"] or ()) or "<off>",
                "NIC": record["nic"] or "",
            }
            for record in records
        ]
    )


def _draw(machine: Machine, plan: NodePlan, path: Path) -> None:
    from perflab.report.figures.canvas import canvas
    from perflab.report.figures.placement import placement_figure

    if path.suffix not in (".png", ".svg", ".pdf"):
        raise BindError(BAD_INPUT, f"--figure {path}: the name must end in .png, .svg or .pdf")
    title = f"{len(plan.placements)} ranks{' on ' * bool(machine.model)}{machine.model}"
    try:
        with canvas([path]) as save:
            save(placement_figure(machine, {title: plan.placements}))
    except OSError as error:
        raise BindError(BAD_INPUT, f"--figure {path}: {error.strerror}") from None
