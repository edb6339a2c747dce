"""Which MPI is at hand. Under a launcher that it cannot talk to, each rank silently runs as a world of its own."""

import functools
import os
import subprocess
from collections.abc import Collection

OPEN_MPI, MPICH = "Open MPI", "MPICH"
_LIBRARIES = {"libmpi.so.40": OPEN_MPI, "libmpi.so.12": MPICH, "libmpich.so.12": MPICH}
_SLURM_PLUGINS = {OPEN_MPI: "--mpi=pmix", MPICH: "--mpi=pmi2"}


@functools.cache
def family_of_launcher(mpiexec: str | None) -> str | None:
    if mpiexec is None:
        return None
    version = subprocess.run([mpiexec, "--version"], capture_output=True, text=True, errors="replace").stdout
    return OPEN_MPI if "open" in version.partition("\n")[0].lower() else MPICH


def family_of_program(libraries: Collection[str]) -> str | None:
    return next((family for name, family in _LIBRARIES.items() if name in libraries), None)


def default_launcher(ranks: int, nodes: int, mpiexec: str | None) -> list[str]:
    """srun on a node of a Slurm job, with the plug-in for the MPI that `mpiexec` belongs to."""
    if not (node := os.environ.get("SLURMD_NODENAME")):
        return ["mpiexec", "-n", str(ranks)]
    family = None if "SLURM_MPI_TYPE" in os.environ else family_of_launcher(mpiexec)
    step = ["--overlap", f"--nodes={nodes}", f"--nodelist={node}", f"--ntasks={ranks}", "--cpu-bind=none"]
    step += [f"--ntasks-per-node={ranks // nodes}", "--distribution=block"] * (nodes > 1)
    return ["srun", *step, *([_SLURM_PLUGINS[family]] if family else [])]
