"""Writes the machine code of a variant's hot loops: `python -m perflab.kernels.assembly KERNEL VARIANT FILE`."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from perflab.errors import LabError, one_line, suggest
from perflab.files import replacing


def _require(variant: str, known: tuple[str, ...]) -> None:
    if variant not in known:
        raise LabError(f"there is no assembly of {variant!r}; {suggest(variant, known)}")


def _histogram(variant: str) -> Iterator[tuple[str, Any]]:
    from perflab.kernels.histogram import builder, original, pairs, shapes, tuned

    _require(variant, builder.VARIANTS)
    for shape in ("dense", "sparse"):
        bins = shapes.generate(shape, 4000, 60)
        histogram = builder.HistogramBuilder(bins, variant=variant)
        for rows in (None, bins[:9, 0].astype("uint32")):
            histogram.build(bins[:, :2].astype("float32"), rows)
    if how := original.VARIANTS.get(variant):
        loops: list[Any] = [original.add_row_atomically if how.atomic else original.add_row]
        loops += [original.reduce_by_buffer if how.interchanged else original.reduce_by_slot] * how.private
    else:
        loops = [*tuned.ACCUMULATORS.values()]
    loops.append(pairs.clear)
    for loop in loops:
        compiled = next(iter(loop.overloads.values()))
        yield compiled.fndesc.mangled_name, compiled.library


def _stencil(variant: str) -> Iterator[tuple[str, Any]]:
    from perflab.kernels.jit import vector_bits
    from perflab.kernels.stencil.blocked.row import row_kernel
    from perflab.kernels.stencil.lattice import VARIANTS
    from perflab.kernels.stencil.physics import Model
    from perflab.kernels.stencil.stepwise.kernel import stretch_kernel

    _require(variant, VARIANTS)
    model, lanes = Model("D3Q19", "srt", False), vector_bits() // 64 if variant == "tuned" else 1
    rows = [row_kernel(model, "float64", lanes, odd) for odd in (False, True) if variant == "tuned"]
    for kernel in (*rows, stretch_kernel(model, "float64", lanes)):
        yield kernel.native_name.removeprefix("cfunc."), kernel._library


def main(kernel: str, variant: str, file: str) -> None:
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NUMBA_CACHE_DIR"] = empty  # Numba cannot show code that it has loaded from its cache
        listings = []
        for name, library in {"histogram": _histogram, "stencil": _stencil}[kernel](variant):
            body = re.search(
                rf"^{re.escape(name)}:.*?^\.Lfunc_end", library.get_asm_str(), re.DOTALL | re.MULTILINE
            )
            lines = [line for line in (body[0] if body else "").splitlines()[1:-1] if ".cfi_" not in line]
            listings.append("\n".join([f"# {library.name}", *lines]))
    with replacing(Path(file)) as path:
        path.write_text("\n\n".join(listings) + "\n")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except LabError as error:
        sys.exit(one_line(error))
