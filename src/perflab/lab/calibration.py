"""The machine's memory bandwidth by thread count, which kernels are held against."""

from pathlib import Path
from typing import Any

from perflab import stats
from perflab.files import read_if_there, read_json, write_json
from perflab.kernels.declarations import bandwidth_kernel
from perflab.plan.plan import Plan
from perflab.sampling.records import Records
from perflab.store.layout import Results
from perflab.study.config import CALIBRATION, Definition
from perflab.study.schema import Method, Study

NAME = CALIBRATION


def is_needed(method: Method) -> bool:
    return bool(method.declaration and method.declaration.roofline)


def study(results: Results) -> Definition:
    sampling = {"min_launches": 3, "max_launches": 3, "launch_time": "100ms"}
    content = {"kernel": bandwidth_kernel().name, "grid": {"threads": "auto"}, "sampling": sampling}
    return Definition(NAME, results.calibration(), Study.model_validate(content))


def write(records: Records, path: Path, cores: int) -> None:
    metric = str(bandwidth_kernel().bandwidth_metric)
    series = {str(item.point.threads): item.series(metric) for item in records.evidence().values()}
    bandwidth = {threads: stats.median([*values.values()]) for threads, values in series.items() if values}
    write_json(
        path,
        {"unit": "B/s", "bandwidth": bandwidth, "cores": cores, "machine": records.plan.machine},
        indent=2,
    )


def read(plan: Plan, results: Results) -> dict[str, dict[int, float]]:
    """Returns the bytes per second by thread count, for each of the plan's node types that has been calibrated."""
    return {
        part: {int(threads): rate for threads, rate in calibration["bandwidth"].items()}
        for calibration in map(read_json, results.calibrations())
        for part, machine in (plan.parts or {"": plan.machine}).items()
        if calibration["machine"] == machine
    }


def reason_to_repeat(results: Results, site: str, machine: dict[str, Any], cores: int) -> str:
    calibration = read_if_there(results.calibration(site))
    if not machine or calibration.get("machine") != machine:
        return "this machine has not been calibrated"
    return (
        "there are more cores than last time" if calibration["cores"] < min(cores, machine["cores"]) else ""
    )
