"""All that a launch depended on besides its point's own values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from perflab.files import digest

Group = dict[str, str]  # the state of each dependency, by its kind and its name, as in `file src/main.c`


@dataclass(frozen=True)
class Dependencies:
    """What a build or a launch was seen to use.

    The files come in groups that are named by their digests. Most points share their libraries and modules, so
    each group is stored and checked only once.
    """

    groups: dict[str, Group] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    folder: str = ""  # the config's folder at the time, to which most names are relative
    unobserved_in: str = (
        ""  # if they could not all be observed: the run, which is the only one that trusts them
    )
    is_settled: bool = True  # the launch made no file that a later one would find and might read

    @property
    def states(self) -> Group:
        return {name: state for group in self.groups.values() for name, state in group.items()}

    def to_json(self) -> dict[str, Any]:
        """Names the groups, which are stored apart."""
        return vars(self) | {"groups": sorted(self.groups)}

    @staticmethod
    def from_json(record: Mapping[str, Any], groups: Mapping[str, Group]) -> "Dependencies":
        return Dependencies(**{**record, "groups": {name: groups[name] for name in record["groups"]}})


@dataclass(frozen=True)
class Context:
    """The second half of a launch's key. Formats 1 and 2 have no dependencies, since nothing observed them."""

    settings: dict[str, Any]  # of the study and the machine
    dependencies: Dependencies | None

    @cached_property
    def id(self) -> str:
        return digest(self.to_json())

    def to_json(self) -> dict[str, Any]:
        return self.settings | ({"dependencies": self.dependencies.to_json()} if self.dependencies else {})

    @staticmethod
    def from_json(record: Mapping[str, Any], groups: Mapping[str, Group]) -> "Context":
        settings = dict(record)
        observed = settings.pop("dependencies", None)
        return Context(settings, observed and Dependencies.from_json(observed, groups))
