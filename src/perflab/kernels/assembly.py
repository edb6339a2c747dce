"""Writes the machine code of a variant's hot loops."""

import os
import pkgutil
import re
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from perflab.errors import LabError, suggest
from perflab.files import replacing
from perflab.kernels.declarations import find_kernel


def require_variant(variant: str, known: Collection[str]) -> None:
    if variant not in known:
        raise LabError(f"there is no assembly of {variant!r}; {suggest(variant, known)}")


def listing(functions: Iterable[tuple[str, Any]]) -> str:
    """Returns the assembly of functions, each given as its symbol and the Numba library that holds it."""
    parts = []
    for symbol, library in functions:
        pattern = rf"^{re.escape(symbol)}:.*?^\.Lfunc_end"
        body = re.search(pattern, library.get_asm_str(), re.DOTALL | re.MULTILINE)
        lines = [line for line in (body[0] if body else "").splitlines()[1:-1] if ".cfi_" not in line]
        parts.append("\n".join([f"# {library.name}", *lines]))
    return "\n\n".join(parts) + "\n"


def write_assembly(kernel: str, variant: str, file: Path) -> None:
    if not (function := find_kernel(kernel).assembly):
        raise LabError(f"the kernel {kernel} has no assembly listing")
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NUMBA_CACHE_DIR"] = empty  # Numba cannot show code that it has loaded from its cache
        text = pkgutil.resolve_name(function)(variant)
    with replacing(file) as path:
        path.write_text(text)
