"""Writes a summary as CSV and Parquet, and its samples as Parquet."""

import csv
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from perflab.analysis.losses import Cost, Share
from perflab.analysis.tables import METADATA_KEY, StudyTable, axis_types
from perflab.files import replacing
from perflab.spreadsheet import spreadsheet_rows
from perflab.store.layout import Results

_BATCH = 10_000  # rows that are turned into Python objects at one time
_NO_METADATA = "name", "summary", "read_samples", "provenance"


def write_table(table: StudyTable, results: Results) -> None:
    """Writes summary.parquet last, so that the other files are there whenever it is."""
    summary = table.summary
    batches = (summary[start : start + _BATCH] for start in range(0, len(summary), _BATCH))
    rows = (row for batch in batches for row in batch.to_numpy(object, na_value=None).tolist())
    _write_csv([*summary], rows, results.summary(table.name, "csv"))
    if table.provenance:
        _write_csv([*map(str, table.provenance[0])], table.provenance[1:], results.provenance(table.name))
    _write_losses(table, results)
    types = axis_types(table)
    _write_parquet(table.samples, types, results.samples(table.name), {})
    names = [field.name for field in fields(table) if field.name not in _NO_METADATA]
    metadata = json.dumps({name: getattr(table, name) for name in names}, default=asdict)
    _write_parquet(table.summary, types, results.summary(table.name), {METADATA_KEY: metadata})


def _write_losses(table: StudyTable, results: Results) -> None:
    """Removes the files of a study that is no longer profiled, since they would describe other launches."""
    points = [([*table.wall_time(key).labels.values()], losses) for key, losses in table.losses.items()]
    shares = [[*labels, *row] for labels, losses in points for row in losses.shares]
    costs = [
        [*labels, *(None if x != x else x for x in row)] for labels, losses in points for row in losses.costs
    ]
    for path, names, rows in (
        (results.losses(table.name), Share._fields, shares),
        (results.functions(table.name), Cost._fields, costs),
    ):
        if table.is_profiled:
            _write_csv(
                [*table.axes, *(f"{name}_" if name in table.axes else name for name in names)], rows, path
            )
        else:
            path.unlink(missing_ok=True)


def _write_csv(header: list[str], rows: Iterable[Sequence[object]], path: Path) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(spreadsheet_rows(header, rows))


def _write_parquet(
    frame: pd.DataFrame, types: dict[str, str], path: Path, metadata: dict[bytes, str]
) -> None:
    table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
    # Arrow converts the axes, as pandas would make a Python object of every label.
    schema = pa.schema([(field.name, types.get(field.name, field.type)) for field in table.schema], metadata)
    with replacing(path) as scratch:
        pq.write_table(table.cast(schema), scratch)
