"""Writes the machine code of the hot loops of a kernel's variant."""

from pathlib import Path

from perflab.kernels.assembly import write_assembly
from perflab.workflow.job import run_job


def assembly(kernel: str, variant: str, listing: Path) -> None:
    write_assembly(kernel, variant, listing)


run_job(assembly)
