"""Which Python runs a step: the lab's own, or under --sdm conda that of the rule's environment."""

import shlex
import sys
from pathlib import Path

import perflab
from perflab.files import digest, replacing
from perflab.study.config import Definition

_LINKS = Path(".snakemake/perflab")


def environment_of(definition: Definition, folder: Path) -> Path:
    """That for CUDA holds that for MPI, which holds the one for measuring."""
    study = definition.study
    if study.conda:
        return definition.folder / study.conda
    return folder / (
        "cuda.yaml" if "cuda" in study.given("device") else "mpi.yaml" if study.needs_mpi else "measure.yaml"
    )


def python_command(in_conda: bool) -> str:
    """For a shell. With exec, a step is Snakemake's own child, and can tell when Snakemake is killed."""
    if not in_conda:
        return f"exec {shlex.quote(sys.executable)} -P"
    # The folder that the package lies in would also bring the outer environment's NumPy and Numba.
    package = Path(perflab.__file__).parent
    link = _LINKS.absolute() / f"path-{digest(str(package))}" / "perflab"
    if not link.is_symlink():
        with replacing(link) as scratch:
            scratch.symlink_to(package)
    # By its full name, so that an environment without Python is an error and not the outer one.
    return f'PYTHONNOUSERSITE=1 PYTHONPATH={shlex.quote(str(link.parent))} exec "$CONDA_PREFIX/bin/python" -P'
