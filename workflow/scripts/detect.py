"""Records the hardware, its tuning and the software versions."""

import logging
from pathlib import Path
from typing import Any

from perflab.workflow.job import run_job
from perflab.files import write_json
from perflab.hardware import record


def detect(request: dict[str, Any], machine: Path) -> None:
    found = record.detect() | ({"request": request} if request else {})
    write_json(machine, found, indent=2)
    for line in (f"{found['model']}, {found['cores']} usable cores", *record.advice(found)):
        logging.getLogger("perflab").info(f"machine: {line}")


run_job(detect)
