"""What Numba's extensions do: the Python behind an overload, and the effects of an intrinsic."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
from llvmlite import binding
from numba.core.errors import NumbaError
from numba.core.typing.templates import builtin_registry

PURE, ATOMIC, UNKNOWN = range(3)
_HARMLESS = "llvm.", "NRT_", "clock_gettime"
_MOVING = "llvm.mem", "llvm.masked", "llvm.x86"


class Overload(NamedTuple):
    body: Callable[..., Any]
    options: dict[str, Any]


def implementation(
    function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], own: bool = False
) -> Overload | None:
    """What `@overload` or `@register_jitable` gives for these arguments. With `own`, Numba's do not count."""
    templates = _templates(len(builtin_registry.globals)).get(id(function), [])
    if own:
        templates = [each for each in templates if not _is_numbas(each._overload_func)]
    if not templates:
        return None
    try:
        kinds = [*map(numba.typeof, arguments)]
        named = {name: numba.typeof(value) for name, value in keywords.items()}
    except (NumbaError, ValueError):
        return None
    for template in templates:
        if callable(body := template._overload_func(*kinds, **named)):
            inline = {} if template._inline.is_never_inline else {"inline": "always"}
            return Overload(body, template._jit_options | inline)
    return None


def member(value: Any, name: str) -> Any:
    """The template that `@overload_method` or `@overload_attribute` has made for a value's type, or None."""
    for template in builtin_registry.attributes:
        if getattr(template, "_attr", None) == name and not _is_numbas(template._overload_func):
            kind, key = numba.typeof(value), template.key
            if isinstance(kind, key) if isinstance(key, type) else kind == key:
                return template
    return None


@functools.lru_cache(maxsize=1)
def _templates(registered: int) -> dict[int, list[Any]]:
    """The overloads of each function, by its identity. The list that they come from only grows."""
    found: dict[int, list[Any]] = {}
    for function, kind in builtin_registry.globals[:registered]:
        templates = [each for each in getattr(kind, "templates", ()) if hasattr(each, "_overload_func")]
        found.setdefault(id(function), []).extend(templates)
    return found


def _is_numbas(function: Any) -> bool:
    return str(function.__module__).startswith("numba.")


@functools.cache
def compile_intrinsic(intrinsic: Any, kinds: tuple[Any, ...]) -> tuple[Callable[..., Any], int]:
    """A function that runs it, and what its instructions do to memory."""
    caller = numba.njit(lambda arguments: intrinsic(*arguments))
    signature = (numba.types.Tuple.from_types(kinds),)
    run = caller.compile(signature)
    module = binding.parse_assembly(caller.inspect_llvm(signature))
    body = module.get_function(caller.overloads[signature].fndesc.mangled_name)
    instructions = [instruction for block in body.blocks for instruction in block.instructions]
    own = {
        next(iter(body.arguments)),
        *(i for i in instructions if i.opcode == "alloca"),
    }  # its result and its stack
    atomic = foreign_load = False
    for instruction in instructions:
        operands = [*instruction.operands]
        if instruction.opcode == "getelementptr" and operands[0] in own:
            own.add(instruction)
        elif instruction.opcode in ("atomicrmw", "cmpxchg"):
            atomic = True
        elif instruction.opcode == "load":
            foreign_load |= operands[0] not in own
        elif (instruction.opcode == "store" and operands[1] not in own) or (
            instruction.opcode == "call"
            and (not operands[-1].name.startswith(_HARMLESS) or operands[-1].name.startswith(_MOVING))
        ):
            return run, UNKNOWN
    return run, ATOMIC if atomic else UNKNOWN if foreign_load else PURE
