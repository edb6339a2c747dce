"""Which Python runs a step: the lab's own, or under --sdm conda that of the rule's environment."""

import shlex
import sys
from pathlib import Path

import perflab
from perflab.files import digest, replacing
from perflab.study.config import Definition

_LINKS = Path(".snakemake/perflab")


def environment_of(definition: Definition, folder: Path) -> Path:
    """Returns the file of a study's environment. Each includes the one before it: measure, mpi, cuda."""
    study = definition.study
    if study.conda:
        return definition.folder / study.conda
    return folder / (
        "cuda.yaml" if "cuda" in study.given("device") else "mpi.yaml" if study.needs_mpi else "measure.yaml"
    )


def python_command(in_conda: bool) -> str:
    """Returns the start of a shell command. With exec, a job is Snakemake's child, and can tell when that is killed."""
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
