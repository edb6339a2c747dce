"""Two results folders, point by point and metric by metric."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from perflab import stats
from perflab.analysis.tables import Row, StudyTable, read_rows, read_table
from perflab.errors import LabError
from perflab.store.layout import Results
from perflab.study.names import describe

Series = dict[int, float]  # launch medians, by round
PointKey = frozenset[tuple[str, str]]
# What an operating system adds to these, or rounds off, differs by this much from one hour to the next.
_RESOLUTION = {"cpu_time": 2e-3, "max_rss": 1e6}


@dataclass(frozen=True)
class Change:
    study: str
    labels: dict[str, str]
    metric: str
    unit: str
    old: float | None = None
    new: float | None = None
    ratio: stats.Ratio | None = None
    verdict: str = "inconclusive"
    note: str = ""
    better: str | None = "lower"
    tolerance: float = 0.0

    @property
    def point(self) -> str:
        return describe(self.labels)


def point_key(labels: dict[str, str]) -> PointKey:
    return frozenset((axis, label) for axis, label in labels.items() if label)


def shared_studies(old: Results, new: Results) -> list[str]:
    for results in (old, new):
        if not results.studies():
            raise LabError(f"{results.root} is not a results folder: it has no study with a summary.parquet")
    if not (shared := [study for study in new.studies() if study in old.studies()]):
        raise LabError(f"no study is in both: {', '.join(old.studies())} against {', '.join(new.studies())}")
    return shared


def _series(results: Results, table: StudyTable) -> dict[tuple[PointKey, str], Series]:
    launches: dict[tuple[PointKey, str], dict[int, list[float]]] = {}
    for row in read_rows(results.samples(table.name), table.axes):
        if row["launch_used"]:
            rounds = launches.setdefault((point_key(table.labels(row)), row["metric"]), {})
            rounds.setdefault(row["launch_round"], []).append(row["sample_value"])
    return {
        key: {n: stats.median(values) for n, values in rounds.items()} for key, rounds in launches.items()
    }


def without_figures(study: str, labels: dict[str, str], old: Row | None, new: Row | None) -> Change:
    """For a point that one side lacks or could not measure. Turning bad is a regression."""
    was, now = (row["status"] if row else "absent" for row in (old, new))
    broke = bool(old and new and old["median"] is not None and now != "skipped")
    reason = next((row["reason"] for row in (new, old) if row and row["median"] is None), "")
    note = f"was {was}, is {now}{': ' * bool(reason)}{reason}"
    before, after = (row["median"] if row else None for row in (old, new))
    return Change(
        study,
        labels,
        "wall_time",
        "s",
        before,
        after,
        verdict="worse" if broke else "inconclusive",
        note=note,
    )


def stored_changes(old: Results, new: Results, study: str, drift: float) -> Iterator[Change]:
    before, after = read_table(old, study), read_table(new, study)
    rows = [{(point_key(table.labels(r)), r["metric"]): r for r in table.rows} for table in (before, after)]
    series = _series(old, before), _series(new, after)
    for key in rows[1] | rows[0]:
        was, now, metric = rows[0].get(key), rows[1].get(key), key[1]
        labels = after.labels(now) if now else before.labels(rows[0][key])
        if not (was and now and was["launches"] and now["launches"]):
            if metric == "wall_time":
                yield without_figures(study, labels, was, now)
            continue
        change = Change(study, labels, metric, now["unit"], was["median"], now["median"])
        if was["unit"] != now["unit"]:
            yield replace(change, note=f"the unit changed from {was['unit']!r}")
            continue
        medians = was["median"], now["median"]
        floor = _RESOLUTION.get(metric, 0) / (min(medians) or max(medians) or 1)
        ratio = stats.unpaired_ratio(
            list(series[1][key].values()), list(series[0][key].values()), drift + floor
        )
        # The interval includes the drift, so `same` has to leave room for it.
        tolerance = max(after.precision, drift) + drift
        yield replace(change, ratio=ratio, better=after.better[metric], tolerance=tolerance)


def judge(changes: list[Change]) -> list[Change]:
    """Gives verdicts, with Holm's correction for the number of comparisons."""
    corrected = iter(stats.holm([change.ratio.p_value for change in changes if change.ratio]))
    return [
        replace(c, verdict=c.ratio.verdict(c.better, c.tolerance, next(corrected))) if c.ratio else c
        for c in changes
    ]


def require_judged(studies: list[str], changes: list[Change]) -> None:
    """Finding no regression must mean that one was looked for."""
    for study in studies:
        if not any(change.ratio for change in changes if change.study == study):
            raise LabError(f"{study}: no point has figures in both runs, so nothing was compared")
    for change in changes:
        if change.verdict == "changed" and not change.better:
            raise LabError(
                f"{change.study}: {change.metric} changed, and nothing says which way is better; "
                "give the metric `better` and run the study again, which measures nothing"
            )
