"""Writes down where Numba has put its compiled functions, so that their samples get names.

This module runs in the user's own Python as that ends, so it needs only the standard library.
"""

import gc
import json
import os
import re
import sys

_PARALLEL_LOOP = "parfor_gufunc"


def _own_name(symbol: str) -> str:
    """Returns the function that a symbol of Numba's stands for, without its module. Names follow their lengths."""
    parts, rest = [], symbol.partition("_ZN")[2]
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return parts[-1] if parts else symbol


def write_names(folder: str) -> None:
    if not (codegen := sys.modules.get("numba.core.codegen")):
        return
    gc.unfreeze()
    libraries = [
        item for item in gc.get_objects() if type(item) is codegen.JITCodeLibrary and item._finalized
    ]
    symbols = {}
    for library in libraries:
        modules = filter(None, [library._final_module, library._shared_module])
        symbols[library] = {f.name for module in modules for f in module.functions if not f.is_declaration}
    found = {}
    # A library holds all that it calls, so the smallest that has a parallel loop is that of the loop's function.
    for library in sorted(libraries, key=lambda library: -len(symbols[library])):
        owner = library.name.rpartition(".")[2]
        is_function = _PARALLEL_LOOP not in owner and owner in ("<lambda>", *map(_own_name, symbols[library]))
        for symbol in symbols[library]:
            address = library._codegen._engine.get_function_address(symbol)
            if address and _PARALLEL_LOOP not in symbol:
                found[address] = address, _own_name(symbol), ""
            elif address and is_function:
                found[address] = address, owner, "parallel"
    with open(os.path.join(folder, f"generated-{os.getpid()}"), "w") as stream:
        json.dump(sorted(found.values()), stream)
