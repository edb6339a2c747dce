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
from perflab.files import digest
from perflab.hardware.record import detect, machine_class
from perflab.store.layout import suffix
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


def _traits(record: dict[str, Any]) -> dict[str, str]:
    traits = machine_class(record) | {"cores": record["hardware"]["cores"], "GPUs": record.get("gpu_details")}
    return {name: digest(value) for name, value in traits.items()}


def _differences(wanted: dict[str, str]) -> str:
    """Of this node."""
    own = _traits(record := detect())
    names = [name for name in wanted if wanted[name] != own.get(name)]
    return f"{record['host']} differs in {', '.join(names)}" if names else ""


def require_same_nodes(record: dict[str, Any], nodes: int = 1) -> None:
    """A job may land on other nodes than the one that was recorded, and planned for."""
    if "slurm" not in record.get("request", {}):
        return
    answers = [_differences(_traits(record))]
    if nodes > 1:
        step = [
            "srun",
            "--overlap",
            f"--nodes={nodes}",
            f"--ntasks={nodes}",
            "--ntasks-per-node=1",
            "--cpu-bind=none",
        ]
        words = [*step, sys.executable, "-P", "-m", __name__, json.dumps(_traits(record))]
        if (
            len(answers := subprocess.run(words, stdout=subprocess.PIPE, text=True).stdout.splitlines())
            != nodes
        ):
            raise LabError(f"srun reached {len(answers)} of the job's {nodes} nodes")
    if any(answers):
        raise LabError(
            f"the job's nodes are not like {record['host']}, which was recorded: {max(answers)}. "
            "If the partition has several kinds of node, set slurm.constraint; "
            "if the nodes have changed, run with `--forcerun detect`"
        )


if __name__ == "__main__":
    sys.stdout.write(_differences(json.loads(sys.argv[1])) + "\n")
