"""`perflab.run`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from perflab import lab
from perflab.analysis.tables import read_table
from perflab.api.isolation import isolated
from perflab.api.results import Result
from perflab.errors import LabError
from perflab.store.layout import Results, read_configs
from perflab.study.config import config_of


def run(
    config: str | os.PathLike[str] | Mapping[str, Any], results: str | os.PathLike[str] | None = None
) -> Result:
    """Measures the studies of a YAML file or a dict on this machine, into the same store as `perflab run`.

    A mistake in the config raises a LabError. Bad points do not: the summary has their status and reason.
    """
    if isinstance(config, Mapping):
        folder, definitions = config_of(config, "perflab.run")
    else:
        layout, by_name = read_configs([Path(config)])
        folder, definitions = layout.root, [*by_name.values()]
    layout = Results(Path(results or folder).absolute())

    def measure() -> None:
        for definition in definitions:
            lab.plan(definition)  # so that a mistake in any study shows before the first is measured
        errors = []
        for definition in definitions:
            try:
                lab.run(definition, layout)
            except LabError as error:
                errors.append(str(error))
        if errors:
            raise LabError(" ".join(errors))

    isolated(measure)
    tables = {definition.name: read_table(layout, definition.name) for definition in definitions}
    # The samples are read now, since a later run may replace their file.
    return Result(layout.root, {name: replace(t, read_samples=t.samples.copy) for name, t in tables.items()})
