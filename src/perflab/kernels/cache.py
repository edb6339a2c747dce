"""Prepared data, kept on disk so that no launch has to make it again."""

import io
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

import numpy as np

from perflab.files import digest, replacing
from perflab.kernels.memory import zeros
from perflab.kernels.sources import sources_digest

Value = TypeVar("Value")


def cache_path(file: str, *name: object) -> Path | None:
    """Returns where the lab keeps what `name` describes for the kernel of `file`, or None outside the lab."""
    folder = os.environ.get("PERFLAB_CACHE")
    return Path(folder, sources_digest(file), digest(name)) if folder else None


def cached(make: Callable[[], Value], *name: object) -> Value:
    """Returns `make()`, or what it gave the last time. `name` must say everything that the value depends on."""
    path = cache_path(make.__code__.co_filename, *name)
    if path is None:
        return make()
    if not path.exists():
        with replacing(path) as scratch, scratch.open("wb") as stream:
            _dump(make(), stream)
    with path.open("rb") as stream:
        return cast(Value, _load(stream))


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """NumPy would load a copy of a built-in dtype, which is slower to compare than the usual one."""
        return (np.dtype, (value.str,)) if isinstance(value, np.dtype) and value.isbuiltin else NotImplemented


def _dump(value: object, stream: BinaryIO) -> None:
    buffers: list[pickle.PickleBuffer] = []
    skeleton = io.BytesIO()
    _Pickler(skeleton, protocol=5, buffer_callback=buffers.append).dump(value)
    pickle.dump((skeleton.getvalue(), [buffer.raw().nbytes for buffer in buffers]), stream)
    for buffer in buffers:
        stream.write(buffer.raw())


def _load(stream: BinaryIO) -> object:
    """Arrays are read into fresh memory. A mapped file would lack the huge pages that they had when new."""
    skeleton, sizes = pickle.load(stream)
    buffers = [zeros((size,), np.uint8) for size in sizes]
    for buffer in buffers:
        if stream.readinto(buffer) != len(buffer):  # type: ignore[attr-defined]
            raise EOFError(f"{stream.name} is cut off; delete it")
    return pickle.loads(skeleton, buffers=buffers)
