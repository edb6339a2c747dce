"""The record folder of hcho3/xgboost-fast-hist-perf-lab: XGBoost's binned table, and the nodes that it built."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from perflab.kernels.memory import Array

_BLOCK = 1 << 24  # characters read at a time


def _numbers(path: Path, dtype: type) -> Array:
    if not path.is_file():
        raise ValueError(f"{path.parent} is no record folder: it lacks {path.name}")
    parts, row = list[Array]([np.empty(0, dtype)]), 1
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        while text := stream.read(_BLOCK):
            while not text[-1].isspace() and (letter := stream.read(1)):
                text += letter
            try:
                parts.append(np.array(text.split(), dtype))
            except (ValueError, OverflowError):
                raise ValueError(f"{path}: {_fault(text, row, dtype)}") from None
            row += text.count("\n")
    return np.concatenate(parts)


def _fault(text: str, first_row: int, dtype: type) -> str:
    for row, line in enumerate(text.split("\n"), first_row):
        for column, word in enumerate(line.split(), 1):
            try:
                np.array([word], dtype)
            except (ValueError, OverflowError):
                kind = "a number" if dtype is np.float32 else "a whole number from 0"
                return f"row {row}, column {column}: {word[:40]!r} is not {kind}"
    return "it cannot be read"


def _starts(path: Path) -> Array:
    starts = _numbers(path, np.uint64).astype(np.int64)
    if len(starts) < 2 or starts[0] or (np.diff(starts) < 0).any():
        raise ValueError(f"{path}: its numbers must start at 0 and never fall")
    return starts


def read_table(folder: Path) -> Any:
    """A sparse matrix of uint16 bins."""
    from scipy.sparse import csr_array

    starts, offsets = _starts(folder / "gmat_row_ptr.txt"), _starts(folder / "gmat_cut_row_ptr.txt")
    slots = _numbers(path := folder / "gmat_index.txt", np.uint32)
    if len(slots) != starts[-1]:
        raise ValueError(f"{path}: it has {len(slots)} bins, but gmat_row_ptr.txt ends at {starts[-1]}")
    if slots.max(initial=0) >= offsets[-1]:
        raise ValueError(
            f"{path}: it has the bin {slots.max()}, but gmat_cut_row_ptr.txt ends at {offsets[-1]}"
        )
    if np.diff(offsets).max() > 2**16:
        raise ValueError(f"{folder}: gmat_cut_row_ptr.txt gives a feature more than 65,536 bins")
    features = (np.searchsorted(offsets, slots, "right") - 1).astype(np.int32)
    table = csr_array(
        ((slots - offsets[features]).astype(np.uint16), features, starts), (len(starts) - 1, len(offsets) - 1)
    )
    table.sum_duplicates()
    if table.nnz < len(slots):
        raise ValueError(f"{path}: a row has two bins of one feature")
    return table


def read_trees(folder: Path, rows: int) -> list[tuple[Array, list[Array]]]:
    """For each gpair-TAG.txt, its gradients and the row sets rowind-TAG-N.txt, in the order of N."""
    pairs = {path.stem.removeprefix("gpair-"): path for path in sorted(folder.glob("gpair-*.txt"))}
    if not pairs:
        raise ValueError(f"{folder} is no record folder: it has no gpair-*.txt")
    nodes: dict[str, dict[int, Array]] = {tag: {} for tag in pairs}
    for path in folder.glob("rowind-*.txt"):
        name = re.fullmatch(r"rowind-(.*)-(\d+)", path.stem)
        if not name or name[1] not in pairs:
            raise ValueError(f"{path}: not rowind-TAG-N.txt with a gpair-TAG.txt beside it")
        ids = nodes[name[1]][int(name[2])] = _numbers(path, np.uint32)
        if ids.max(initial=0) >= rows:
            raise ValueError(f"{path}: row id {ids.max()} is out of range: the table has {rows} rows")
    trees = []
    for tag, path in pairs.items():
        gradients = _numbers(path, np.float32)
        if len(gradients) != 2 * rows or not np.isfinite(gradients).all():
            raise ValueError(
                f"{path}: {rows} rows need {2 * rows} finite numbers, and it has {np.isfinite(gradients).sum()}"
            )
        trees.append((gradients.reshape(rows, 2), [ids for _, ids in sorted(nodes[tag].items())]))
    return trees
