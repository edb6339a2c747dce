"""Keeps a run from replacing a file that the user has put into the results folder."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from perflab.errors import LabError
from perflab.store.layout import Results
from perflab.study.names import KINDS

REQUEST_MARK = "perflab rewrites this file when there is work to do."
_LOOKED_AT = 1 << 20  # bytes at each end of a file
# Text that every version of perflab has written into each kind of file.
_IN_THE_RESULTS = {
    "report.html": b"<title>perflab: ",
    "machine.json": b'"perflab": ',
    "calibration.json": b'"bandwidth": ',
}
_IN_A_STUDY = {
    "plan.json": b'"fingerprint": ',
    "request.txt": REQUEST_MARK.encode(),
    "prepared.json": b'"points": ',
    "reduced.json": b'"distant": ',
    "measured.json": b'"needs_cores": ',
    "summary.csv": b"metric,unit,status,reason",
    "provenance.csv": b"compilers,variables,repositories",
    "losses.csv": b"share_low,share_high",
    "functions.csv": b"cache_misses_per_1000_instructions",
    "summary.parquet": b"outlier_launches",
    "samples.parquet": b"launch_foreign_load",
}


def _has(path: Path, text: bytes) -> bool:
    with path.open("rb") as stream:
        start = stream.read(_LOOKED_AT)
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - _LOOKED_AT))
        return text in start or text in stream.read()


def require_own_files(results: Results, studies: Collection[str]) -> None:
    """Logs and figures bear no mark, so they are ours if the folder round them is."""
    logs = [
        *map(results.log, ("detect", "calibrate", "report")),
        *(results.log(f"{study}/plan").parent for study in studies),
    ]
    _require_marks(results.root, _IN_THE_RESULTS, [] if (results.root / ".lock").exists() else logs)
    for study in studies:
        figures = [results.figure(study, kind, ending) for kind in KINDS for ending in ("png", "svg")]
        _require_marks(results.root / study, _IN_A_STUDY, [] if results.store(study).exists() else figures)


def _require_marks(folder: Path, marks: Mapping[str, bytes], unmarked: list[Path]) -> None:
    present = [name for name in marks if (folder / name).exists()]
    foreign = [folder / name for name in present if not _has(folder / name, marks[name])]
    if foreign := foreign or [path for path in unmarked if not present and path.exists()]:
        raise LabError(
            f"{foreign[0]} was not written by perflab, and a run could replace it; "
            "move it, or name another folder under `results:`"
        )
