"""Where a point's ranks run, or why they cannot."""

from typing import Any, NamedTuple

from perflab.binding.planner import place, place_with_gpus
from perflab.binding.request import BindError
from perflab.hardware.machine import Machine
from perflab.study.schema import Method


class Seats(NamedTuple):
    cpus: list[list[int]]
    gpus: list[str]
    obstacle: str = ""


class Placer:
    def __init__(self, record: dict[str, Any], method: Method) -> None:
        self.machine, self._record = Machine.from_json(record["hardware"]), record
        self._on_slurm, self._own_launcher = "slurm" in record.get("request", {}), bool(method.launcher)
        self._known: dict[tuple[object, ...], Seats] = {}

    def seats(self, ranks: int, threads: int, nodes: int, policy: str, on_gpu: bool, has_type: bool) -> Seats:
        if has_type and not self._on_slurm:
            return Seats([], [], "a node_type needs --profile slurm")
        if nodes > self._record.get("nodes", 1) and not (self._on_slurm or self._own_launcher):
            return Seats([], [], f"needs {nodes} nodes: use --profile slurm, or a batch job that has them")
        if (request := (ranks // nodes, threads, policy, on_gpu)) not in self._known:
            self._known[request] = self._on_one_node(*request)
        seats = self._known[request]
        return seats if nodes == 1 else Seats(seats.cpus * nodes, seats.gpus * nodes, seats.obstacle)

    def _on_one_node(self, ranks: int, threads: int, policy: str, on_gpu: bool) -> Seats:
        """Where there is no GPU, the workload is left to say so."""
        record = self._record
        if on_gpu and record["gpus"]:
            visible = (("CUDA_VISIBLE_DEVICES", record["visible_gpus"]),) if "visible_gpus" in record else ()
            try:
                placements = place_with_gpus(self.machine, ranks, threads, visible)
            except BindError:
                return Seats(
                    [],
                    [],
                    f"needs {ranks} GPUs with {threads} cores near each; the machine has {record['gpus']}",
                )
            cpus = [self.machine.cpus if policy == "none" else [*placement.cpus] for placement in placements]
            return Seats(cpus, [placement.gpu.token for placement in placements if placement.gpu])
        if cpus := place(self.machine, ranks, threads, policy):
            return Seats(cpus, [])
        has = f"{record['cores']} cores and {record['cpus']} hardware threads"
        return Seats([], [], f"needs {ranks * threads} cores; the machine has {has}")
