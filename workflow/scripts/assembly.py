"""Writes the machine code of the hot loops of a kernel's variant."""

from pathlib import Path

from perflab.workflow.job import run_job
from perflab.kernels.assembly import write_assembly


def assembly(kernel: str, variant: str, listing: Path) -> None:
    write_assembly(kernel, variant, listing)


run_job(assembly)
