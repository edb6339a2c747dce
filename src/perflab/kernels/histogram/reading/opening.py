"""Opens a data file, which may be compressed."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _open_zstandard(path: Path) -> Any:
    import pyarrow as pa

    return pa.input_stream(path, compression="zstd")


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstandard,
}


def ending(path: Path) -> str:
    """Returns the ending that names the format: `.csv` for both `a.CSV` and `a.csv.gz`."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


def open_text(path: Path) -> io.TextIOWrapper:
    """A byte that is not UTF-8 does no harm in a name or a comment, and makes a value an error."""
    opener = _OPENERS.get(path.suffix.lower())
    return io.TextIOWrapper(opener(path) if opener else path.open("rb"), "utf-8-sig", errors="replace")


def uncompressed(path: Path) -> Path | io.BytesIO:
    """Returns what a library can read a binary format from."""
    if not (opener := _OPENERS.get(path.suffix.lower())):
        return path
    with opener(path) as stream:
        return io.BytesIO(stream.read())
