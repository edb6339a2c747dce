"""Mends what Snakemake prints under the default profile's `quiet`."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from perflab.errors import LabError, one_line

# Said for every job, or by the Slurm plugin about what the lab leaves out on purpose.
_CHATTER = (
    *("Select jobs to execute", "Execute ", "No job memory information", "No wall time information"),
    *("No SLURM account given", "No account was given", "Unable to guess SLURM account"),
)


@contextmanager
def errors_end_the_run() -> Iterator[None]:
    """Prints an error as one line, where Snakemake would wrap it in a traceback."""
    try:
        yield
    except (LabError, OSError) as error:
        sys.stdout.flush()
        print(one_line(error), file=sys.stderr, flush=True)
        os._exit(1)


def tidy_log(workflow: Any) -> None:
    def keep(record: Any) -> bool:
        # `quiet` hides a job's failure too. A local step has said why, but a cluster's only in its log.
        if getattr(record, "event", None) == "job_error" and workflow.non_local_exec:
            logs = [*map(Path, record.log)]
            lines = [
                line
                for log in logs[:1]
                if log.is_file()
                for line in log.read_text(errors="replace").splitlines()
            ]
            why = [line for line in lines if line.startswith("error: ")] or [record.rule_msg or ""]
            print(
                f"{record.rule_name} failed: {why[-1]}\n  see {' and '.join(map(str, logs))}", file=sys.stderr
            )
        return not str(record.msg).startswith(_CHATTER)

    if workflow.output_settings.quiet and workflow.is_main_process:
        logging.getLogger("snakemake.logging").addFilter(keep)
