"""The engine. Snakemake's rules, the commands and the tests all go through these five functions."""

from perflab.lab.engine import measure, plan, prepare, reduce, run

__all__ = ["measure", "plan", "prepare", "reduce", "run"]
