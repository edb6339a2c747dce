"""The machine code of the histogram's hot loops."""

from typing import Any

from perflab.kernels.assembly import listing, require_variant
from perflab.kernels.histogram import builder, original, pairs, shapes, tuned


def hot_loops(variant: str) -> str:
    """Builds a few small histograms, so that every loop of the variant is compiled, and lists the loops."""
    require_variant(variant, builder.VARIANTS)
    for shape in ("dense", "sparse"):
        bins = shapes.generate(shape, 4000, 60)
        histogram = builder.HistogramBuilder(bins, variant=variant, root_index=True)
        for rows in (None, bins[:9, 0].astype("uint32")):
            histogram.build(bins[:, :2].astype("float32"), rows)
    if how := original.VARIANTS.get(variant):
        loops: list[Any] = [original.add_row_atomically if how.atomic else original.add_row]
        loops += [original.reduce_by_buffer if how.interchanged else original.reduce_by_slot] * how.private
    else:
        loops = [*tuned.ACCUMULATORS.values()]
    loops.append(pairs.clear)
    compiled = (next(iter(loop.overloads.values())) for loop in loops)
    return listing((code.fndesc.mangled_name, code.library) for code in compiled)
