"""LIBSVM's text format: `label index:value index:value ...`, a row to a line."""

import re
from array import array
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from perflab.kernels.memory import Array

_PAIRS = re.compile(r"(?:\d+:[^\s:]++\s*+)*+")


def read_libsvm(path: Path) -> tuple[Any, Array]:
    """The values and the labels. Features count from 1, unless the file has a feature 0."""
    labels, values, indices, starts = array("d"), array("d"), array("q"), array("q", [0])
    with path.open(encoding="utf-8-sig") as stream:
        for number, line in enumerate(stream, 1):
            if not (text := line.partition("#")[0].replace("−", "-").strip()):
                continue
            label, pairs = re.fullmatch(r"(\S+)\s*(?:qid:\S+\s*)?(.*)", text).groups()  # type: ignore[union-attr]
            words = pairs.replace(":", " ").split()
            try:
                labels.append(float(label))
                features = [*map(int, words[::2])]
                if not _PAIRS.fullmatch(pairs) or len({*features}) < len(features):
                    raise ValueError
                indices.extend(features)
                values.extend(map(float, words[1::2]))
            except (ValueError, OverflowError):
                raise ValueError(f"row {number}, {_fault(label, pairs.split())}") from None
            starts.append(len(values))
    if not values:
        raise ValueError("the table has no values")
    columns = np.asarray(indices)
    columns -= columns.min() > 0
    return csr_array((values, columns, starts), (len(labels), columns.max() + 1)), np.asarray(labels)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _fault(label: str, pairs: list[str]) -> str:
    if not _is_number(label):
        return f"column 1: the label {label[:40]!r} is not a number"
    seen = set()
    for column, pair in enumerate(pairs, 2):
        index, _, value = pair.partition(":")
        if not (index.isdecimal() and len(index) < 19 and _is_number(value)):
            return f"column {column}: {pair[:40]!r} is not index:value"
        if int(index) in seen:
            return f"column {column}: feature {index} is given twice"
        seen.add(int(index))
    return "its values cannot be read"
