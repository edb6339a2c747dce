"""waLBerla's rules for the size and length of a lattice-Boltzmann benchmark, as functions for expressions."""

import math
from collections.abc import Mapping
from typing import Any

_WALBERLA_CELL = 2 * 19 * 8  # bytes
_MOST_GIGABYTES = 1e5  # a larger size is in bytes


def side_length_to_fill_memory(
    point: Mapping[str, Any], share: float, memory: float | None = None, bytes_per_cell: float | None = None
) -> int:
    """Returns the edge of the largest cube that takes no more than this share of the memory.

    By default the memory is what one of the point's ranks has, and a cell takes what the point's layout needs.
    If `memory` is given, a cell takes what it does in waLBerla.
    """
    if not 0 < share <= 1:
        raise ValueError(f"the share of the memory must be above 0 and at most 1, not {share}")
    if memory is None:
        machine, ranks = point["machine"], -(-point.get("ranks", 1) // point.get("nodes", 1))
        on_gpu = point.get("device") == "cuda" and machine.get("gpu_memory")
        memory = machine["gpu_memory"] if on_gpu else machine["memory"] / ranks
        bytes_per_cell = bytes_per_cell or _bytes_per_cell(point)
    elif memory < _MOST_GIGABYTES:
        memory *= 1e9
    cells = share * memory / (bytes_per_cell or _WALBERLA_CELL)
    side = round(math.cbrt(cells))
    return side if side**3 <= cells else side - 1


def _bytes_per_cell(point: Mapping[str, Any]) -> int:
    streaming = point.get("streaming", "pull" if point.get("variant") in ("baseline", "lbmpy-pull") else "aa")
    size = {"float32": 4, "float16": 2}.get(point.get("precision", ""), 8)
    return (27 if point.get("stencil") == "D3Q27" else 19) * size * (2 if streaming == "pull" else 1)


def _count(cells: Any) -> float:
    if len(edges := cells if isinstance(cells, list | tuple) else [cells] * 3) != 3 or not min(edges) > 0:
        raise ValueError(f"cells must be one positive number or three, not {cells}")
    return float(math.prod(edges))


def calculate_time_steps(point: Mapping[str, Any], seconds: float, expected_mlups: float, cells: Any) -> int:
    """Returns the number of steps that take so many seconds at the expected rate."""
    return max(1, int(seconds * expected_mlups * 1e6 / _count(cells)))


def scaled_time_steps(point: Mapping[str, Any], cells: Any, steps: float = 1000) -> int:
    """Returns the number of steps that is as much work as `steps` on 128³ cells."""
    return max(1, int(128**3 / _count(cells) * steps))
