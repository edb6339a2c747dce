"""What `perflab time` found for each command, in the terms of hyperfine's exports."""

import statistics
from dataclasses import dataclass, replace

from perflab import stats
from perflab.cli.time.benchmarks import Benchmark
from perflab.sampling.evidence import Evidence
from perflab.store.launch import Launch


@dataclass(frozen=True)
class Result:
    label: str
    name: str
    parameters: dict[str, str]
    evidence: Evidence
    ratio: stats.Ratio | None = None  # to the first
    verdict: str | None = None

    def values(self, metric: str = "wall_time") -> list[float]:
        """Returns one value for every run, also for those that other work disturbed."""
        return [launch.samples[metric][0] for launch in self.evidence.valid]

    @property
    def figures(self) -> dict[str, float | None]:
        times, system = self.values(), statistics.fmean(launch.system_time for launch in self.evidence.valid)
        return {
            "mean": statistics.fmean(times),
            "stddev": statistics.stdev(times) if len(times) > 1 else None,
            "median": stats.median(times),
            "user": max(0.0, statistics.fmean(self.values("cpu_time")) - system),
            "system": system,
            "min": min(times),
            "max": max(times),
        }


def without_shell(evidence: Evidence, shell: Evidence) -> Evidence:
    """Takes the median time in which a shell starts and ends off every launch."""
    costs = {metric: stats.median([*shell.series(metric).values()]) for metric in ("wall_time", "cpu_time")}
    system = statistics.fmean(launch.system_time for launch in shell.used)

    def net(launch: Launch) -> Launch:
        times = {metric: [max(0.0, launch.samples[metric][0] - cost)] for metric, cost in costs.items()}
        return replace(
            launch, samples=launch.samples | times, system_time=max(0.0, launch.system_time - system)
        )

    return replace(evidence, valid=[*map(net, evidence.valid)], used=[*map(net, evidence.used)], _series={})


def result_of(benchmark: Benchmark, evidence: Evidence) -> Result:
    if not (threads := evidence.point.labels.get("threads")):
        return Result(benchmark.label, benchmark.name, benchmark.parameters, evidence)
    label, name = (text.replace("{threads}", threads) for text in (benchmark.label, benchmark.name))
    label += f" (threads = {threads})" * (label == benchmark.label)
    return Result(label, name, benchmark.parameters | {"threads": threads}, evidence)


def compared(results: list[Result], precision: float) -> list[Result]:
    """Judges each against the first. The chance of any false alarm among them is that of a single comparison."""
    first, *others = results
    ratios = [result.evidence.ratio_to(first.evidence, "wall_time") for result in others]
    chances = stats.holm([ratio.p_value if ratio else 1.0 for ratio in ratios])
    judged = [
        replace(result, ratio=ratio, verdict=ratio.verdict("lower", precision, chance) if ratio else None)
        for result, ratio, chance in zip(others, ratios, chances, strict=True)
    ]
    return [replace(first, ratio=stats.UNITY, verdict="same"), *judged]
