"""Keeps a run from replacing a file that the user has put into the results folder."""

import os
from collections.abc import Iterable
from pathlib import Path

from perflab.errors import LabError
from perflab.store.layout import Results

_LOOKED_AT = 1 << 20  # bytes at each end of a file
# Text that every version of perflab has written into each kind of file.
_IN_THE_RESULTS = {
    "report.html": b"<title>perflab: ",
    "machine.json": b'"perflab": ',
    "calibration.json": b'"bandwidth": ',
}
_IN_A_STUDY = {
    "plan.json": b'"fingerprint": ',
    "prepared.json": b'"setups": ',
    "measured.json": b'"needs_cores": ',
    "summary.csv": b"metric,unit,status,reason",
    "summary.parquet": b"outlier_launches",
    "samples.parquet": b"launch_foreign_load",
}


def _has(path: Path, text: bytes) -> bool:
    with path.open("rb") as stream:
        start = stream.read(_LOOKED_AT)
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - _LOOKED_AT))
        return text in start or text in stream.read()


def require_own_files(results: Results, studies: Iterable[str]) -> None:
    """Logs and figures bear no mark, so they are ours if the folder round them is."""
    folders = [
        (results.root, _IN_THE_RESULTS, "logs/**/*.log"),
        *((results.root / s, _IN_A_STUDY, "figures/*") for s in studies),
    ]
    for folder, marks, unmarked in folders:
        present = [name for name in marks if (folder / name).exists()]
        foreign = [folder / name for name in present if not _has(folder / name, marks[name])]
        if not present and not (folder / ".lock").exists() and not results.store(folder.name).exists():
            foreign += folder.glob(unmarked)
        if foreign:
            raise LabError(
                f"{foreign[0]} was not written by perflab, and a run could replace it; "
                "move it, or name another folder under `results:`"
            )
