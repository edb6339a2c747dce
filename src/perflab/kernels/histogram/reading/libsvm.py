"""LIBSVM's text format: `label index:value index:value ...`, a row to a line.

XGBoost lets a row's weight follow its label, as `label:weight`.
"""

import math
import re
from array import array
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from perflab.kernels.histogram.reading.opening import open_text
from perflab.kernels.histogram.reading.options import ReadOptions
from perflab.kernels.memory import Array

_LINE = re.compile(r"(\S+)\s*(qid:\S+\s*)?(.*)")
_PAIRS = re.compile(r"(?:\d+:[^\s:]++\s*+)*+")
_LONG_INTEGER = re.compile(r":[-+]?\d{16}")  # float64 cannot tell all of these apart.


def read_libsvm(path: Path, options: ReadOptions) -> tuple[Any, Array, Array]:
    """Returns the values, the labels and the weights."""
    labels, weights, values = array("d"), array("d"), array("d")
    indices, starts = array("q"), array("q", [0])
    exact: dict[tuple[int, float], Decimal] = {}
    has_weights, doubt = options.weights, ""
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            if not (text := line.partition("#")[0].replace("−", "-").strip()):
                continue
            first, query, pairs = _LINE.fullmatch(text).groups()  # type: ignore[union-attr]
            label, colon, weight = (first, "", "") if options.weights is False else first.partition(":")
            words = pairs.replace(":", " ").split()
            try:
                labels.append(float(label))
                weights.append(float(weight) if colon else 1.0)
                features = [*map(int, words[::2])]
                if not _PAIRS.fullmatch(pairs) or len({*features}) < len(features):
                    raise ValueError
                indices.extend(features)
                values.extend(map(float, words[1::2]))
            except (ValueError, OverflowError):
                raise ValueError(f"line {number}, {_fault(first, options, pairs.split())}") from None
            if not 0 <= weights[-1] < math.inf:
                raise ValueError(f"line {number}: the weight in {first!r} must be finite and not negative")
            if colon and not has_weights:
                # A line without a label would begin with its lowest index.
                has_weights = (
                    bool(query) or not label.isdecimal() or labels[-1] >= min(features, default=math.inf)
                )
                doubt = doubt or f"line {number}: {first!r} could be label:weight or index:value"
            if _LONG_INTEGER.search(pairs):
                _require_distinct(number, features, words[1::2], exact)
            starts.append(len(values))
    if doubt and not has_weights:
        raise ValueError(f"{doubt}; set weights=True, or begin every line with a label")
    if not values:
        raise ValueError("the table has no values")
    columns = np.asarray(indices)
    if options.zero_based is False and not columns.min():
        raise ValueError("it has a feature 0, so zero_based cannot be false")
    columns -= not options.zero_based and columns.min() > 0
    matrix = csr_array((values, columns, starts), (len(labels), columns.max() + 1))
    return matrix, np.asarray(labels), np.asarray(weights)


def _require_distinct(
    line: int, features: list[int], words: list[str], exact: dict[tuple[int, float], Decimal]
) -> None:
    """`exact` remembers which large value of a feature each float stands for."""
    for feature, word in zip(features, words, strict=True):
        if abs(float(word)) >= 2**53 and exact.setdefault((feature, float(word)), Decimal(word)) != Decimal(
            word
        ):
            raise ValueError(
                f"line {line}: {feature}:{word} and an earlier {exact[feature, float(word)]} are the same in "
                "float64; subtract an offset from the feature, or save the table as CSV or Parquet"
            )


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _fault(label: str, options: ReadOptions, pairs: list[str]) -> str:
    if not all(map(_is_number, label.split(":", options.weights is not False))):
        return f"column 1: the label {label[:40]!r} is not a number; begin the line with one number"
    seen = set()
    for column, pair in enumerate(pairs, 2):
        index, _, value = pair.partition(":")
        if not (index.isdecimal() and len(index) < 19 and _is_number(value)):
            return f"column {column}: {pair[:40]!r} is not index:value; write it like 3:0.5"
        if int(index) in seen:
            return f"column {column}: feature {index} is given twice; keep one"
        seen.add(int(index))
    return "its values cannot be read"
