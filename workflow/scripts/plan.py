"""Lists a study's points and pins them."""

from pathlib import Path
from typing import Any

from perflab.workflow.job import run_job
from perflab import lab
from perflab.files import read_json
from perflab.store.layout import read_configs


def plan(config: Path, study: str, machines: list[Path], types: dict[str, Any], plan: Path) -> None:
    """`types` gives the place of each node type among the machines."""
    records = {name: read_json(machines[place]) for name, place in types.items()}
    lab.plan(read_configs([config], plan.parent)[1][study], records).write(plan)


run_job(plan)
