"""Where a point's ranks run, or why they cannot."""

from typing import Any, NamedTuple

from perflab.binding import planner
from perflab.binding.request import BindError
from perflab.hardware.machine import Machine
from perflab.study.schema import Method


class PointPlacement(NamedTuple):
    """The CPUs and the GPU of each of a point's ranks, or else the reason why it has none."""

    cpus: list[list[int]]
    gpus: list[str]
    obstacle: str = ""
    oversubscribed: bool = False


class Placer:
    def __init__(self, record: dict[str, Any], method: Method) -> None:
        self.machine, self._record = Machine.from_json(record["hardware"]), record
        self._on_slurm, self._own_launcher = "slurm" in record.get("request", {}), bool(method.launcher)
        self._may_oversubscribe = method.oversubscribe
        self._known: dict[tuple[object, ...], PointPlacement] = {}

    def place(
        self, ranks: int, threads: int, nodes: int, policy: str, on_gpu: bool, has_type: bool
    ) -> PointPlacement:
        if has_type and not self._on_slurm:
            return PointPlacement([], [], "a node_type needs --profile slurm")
        if nodes > self._record.get("nodes", 1) and not (self._on_slurm or self._own_launcher):
            return PointPlacement(
                [], [], f"needs {nodes} nodes: use --profile slurm, or a batch job that has them"
            )
        if (request := (ranks // nodes, threads, policy, on_gpu)) not in self._known:
            self._known[request] = self._on_one_node(*request)
        found = self._known[request]
        return found if nodes == 1 else found._replace(cpus=found.cpus * nodes, gpus=found.gpus * nodes)

    def _on_one_node(self, ranks: int, threads: int, policy: str, on_gpu: bool) -> PointPlacement:
        """Where there is no GPU, the workload is left to say so."""
        record = self._record
        if on_gpu and record["gpus"]:
            visible = (("CUDA_VISIBLE_DEVICES", record["visible_gpus"]),) if "visible_gpus" in record else ()
            try:
                placements = planner.place_with_gpus(self.machine, ranks, threads, visible)
            except BindError:
                return PointPlacement(
                    [],
                    [],
                    f"needs {ranks} GPUs with {threads} cores near each; the machine has {record['gpus']}",
                )
            cpus = [self.machine.cpus if policy == "none" else [*placement.cpus] for placement in placements]
            return PointPlacement(cpus, [placement.gpu.token for placement in placements if placement.gpu])
        if cpus := planner.place(self.machine, ranks, threads, policy):
            return PointPlacement(cpus, [])
        if self._may_oversubscribe:
            return PointPlacement([self.machine.cpus] * ranks, [], oversubscribed=True)
        has = f"{record['cores']} cores and {record['cpus']} hardware threads"
        return PointPlacement([], [], f"needs {ranks * threads} cores; the machine has {has}")
