"""What `measure` hands to `reduce`: which of the stored launches count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from perflab.files import read_json, write_json
from perflab.plan.plan import Plan
from perflab.sampling.records import Records
from perflab.store.context import Context
from perflab.store.launch import Launch
from perflab.store.layout import Results


@dataclass(frozen=True)
class Measured:
    """The result of one measuring job. The launches themselves are in the store."""

    contexts: dict[str, Context]  # by id
    points: dict[str, list[str]]  # for each point, the contexts that held
    obstacles: dict[
        str, tuple[str, str]
    ]  # the status and the reason of each point that could not be launched
    remarks: dict[str, str]
    as_run: Mapping[str, Sequence[str]]  # of each point, as `provenance.AsRun`
    bad: int  # how many points the next run will try again
    needs_cores: int | None  # the fewest with which a further point could run
    outputs: list[str]  # the files that the workload writes
    store: dict[str, int]  # the size of each of its files afterwards
    unprofiled: int = 0  # how many points lack undisturbed profiles
    denial: str = ""  # why the machine does not let launches be sampled

    def write(self, path: Path) -> None:
        groups = {
            n: g for c in self.contexts.values() if c.dependencies for n, g in c.dependencies.groups.items()
        }
        contexts = {name: context.to_json() for name, context in self.contexts.items()}
        write_json(
            path, {"needs_cores": self.needs_cores} | vars(self) | {"contexts": contexts, "groups": groups}
        )

    @staticmethod
    def read(path: Path) -> "Measured":
        record = read_json(path)
        groups = record.pop("groups")
        contexts = {name: Context.from_json(parts, groups) for name, parts in record["contexts"].items()}
        return Measured(**record | {"contexts": contexts})


def known_outputs(results: Results, study: str) -> list[str]:
    """Returns the files that the study's launches wrote when it was last measured."""
    return [name for path in results.manifests(study) for name in read_json(path)["outputs"]]


def records_of(plan: Plan, jobs: Sequence[Measured], results: Results, store: Path | None = None) -> Records:
    """Returns the records that these jobs left. It looks at no input, so results can be reduced anywhere."""
    held = {
        (point, context) for job in jobs for point, contexts in job.points.items() for context in contexts
    }
    obstacles: Mapping[str, Launch] = {
        name: Launch(*why) for job in jobs for name, why in job.obstacles.items()
    }
    folders = store or results.store(plan.study), results.kept(plan.study)
    return Records(plan, *folders, lambda point, context, _: (point.id, context) in held, obstacles)
