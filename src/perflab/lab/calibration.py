"""The machine's memory bandwidth by thread count. It is a study like any other, and lives in the store."""

from perflab import stats
from perflab.kernels.declarations import bandwidth_kernel
from perflab.sampling.records import Records
from perflab.store.layout import Results
from perflab.study.config import CALIBRATION, Definition
from perflab.study.schema import Study


def calibration_study(results: Results) -> Definition:
    sampling = {"min_launches": 3, "max_launches": 3, "launch_time": "100ms"}
    study = Study.model_validate(
        {"kernel": bandwidth_kernel().name, "grid": {"threads": "auto"}, "sampling": sampling}
    )
    return Definition(CALIBRATION, results.calibration(), study)


def bandwidths(records: Records) -> dict[str, float]:
    """Bytes per second, by thread count."""
    metric = str(bandwidth_kernel().bandwidth_metric)
    series = {str(evidence.point.threads): evidence.series(metric) for evidence in records.weigh()}
    return {threads: stats.median(list(values.values())) for threads, values in series.items() if values}
