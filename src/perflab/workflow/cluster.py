"""What jobs ask of Slurm, and whether they got it."""

import json
import math
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from typing import Any

from perflab.errors import LabError
from perflab.hardware.record import detect, machine_class
from perflab.measure.layout import suffix
from perflab.study.schema import Slurm


@dataclass(frozen=True)
class Allocation:
    """Whole nodes."""

    settings: Slurm
    nodes: int = 1

    def of_type(self, node_type: str) -> "Allocation":
        constraint = "&".join(filter(None, (self.settings.constraint, node_type)))
        return replace(self, settings=self.settings.model_copy(update={"constraint": constraint or None}))

    @property
    def hardware(self) -> dict[str, str]:
        """What decides the kind of node."""
        return self.settings.model_dump(include={"partition", "constraint", "gpus"}, exclude_none=True)

    @property
    def site(self) -> str:
        return suffix(
            " ".join(f"{value} gpus" if name == "gpus" else value for name, value in self.hardware.items())
        )

    def resources(self) -> dict[str, Any]:
        """As Snakemake's Slurm plugin names them."""
        settings = self.settings
        return {
            "slurm_partition": settings.partition,
            "slurm_account": settings.account,
            "qos": settings.qos,
            "constraint": settings.constraint,
            "gres": settings.gpus and f"gpu:{settings.gpus}",
            "runtime": settings.time and math.ceil(settings.time / 60),
            "nodes": self.nodes,
            "tasks": None if settings.gpus else self.nodes,
            "slurm_extra": "--exclusive",
            "cpus_per_task": -1,  # any count would confine the job to that many
            "mpi": "",  # its presence keeps the plugin from putting the step under an srun of one task
        }

    def require_possible(self, whose: str) -> None:
        """Slurm lets a job wait for ever if it exceeds a partition's limits, unless it is only asked."""
        if not shutil.which("sbatch"):
            raise LabError("there is no sbatch here; --profile slurm needs a login node of a Slurm cluster")
        options = {"partition": "slurm_partition", "account": "slurm_account", "time": "runtime"}
        options |= {name: name for name in ("qos", "constraint", "gres", "nodes")}
        words = [
            f"--{option}={value}" for option, name in options.items() if (value := self.resources()[name])
        ]
        answer = subprocess.run(
            ["sbatch", "--test-only", "--exclusive", *words, "--wrap=true"], capture_output=True, text=True
        )
        if answer.returncode:
            raise LabError(
                f"{whose}: Slurm cannot run a job with {shlex.join(words)}: {answer.stderr.strip()}"
            )


def require_same_nodes(record: dict[str, Any], nodes: int = 1) -> None:
    """A job may land on other nodes than the one that was recorded, and planned for."""
    if "slurm" not in record.get("request", {}):
        return
    found = [detect()]
    if nodes > 1:
        step = [
            "srun",
            "--overlap",
            f"--nodes={nodes}",
            f"--ntasks={nodes}",
            "--ntasks-per-node=1",
            "--cpu-bind=none",
        ]
        lines = subprocess.run(
            [*step, sys.executable, "-P", "-m", "perflab.hardware"], stdout=subprocess.PIPE, text=True
        ).stdout
        if len(found := [*map(json.loads, lines.splitlines())]) != nodes:
            raise LabError(f"srun reached {len(found)} of the job's {nodes} nodes")
    for node in found:
        wanted, given = (
            machine_class(r) | {"cores": r["hardware"]["cores"], "GPUs": r.get("gpu_details")}
            for r in (record, node)
        )
        if different := [name for name in wanted if wanted[name] != given.get(name)]:
            raise LabError(
                f"the job got {node['host']}, which differs from {record['host']} in {', '.join(different)}. "
                "If the partition has several kinds of node, set slurm.constraint; "
                "if the nodes have changed, run with `--forcerun detect`"
            )
