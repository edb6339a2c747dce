"""What Numba's extensions do: the Python behind an overload, and the effects of an intrinsic."""

import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding
from numba.core.errors import NumbaError
from numba.core.registry import cpu_target

PURE, ATOMIC, UNKNOWN = range(3)
_HARMLESS = "llvm.", "NRT_", "clock_gettime"
_MOVING = "llvm.mem", "llvm.masked", "llvm.x86"


def implementation(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """The function that `@overload` or `@register_jitable` gives for these arguments, or None."""
    cpu_target.typing_context.refresh()
    try:
        templates = cpu_target.typing_context.resolve_value_type(function).templates
        kinds, named = (
            [*map(numba.typeof, arguments)],
            {name: numba.typeof(v) for name, v in keywords.items()},
        )
    except (NumbaError, ValueError, AttributeError):
        return None
    choices = (
        template._overload_func(*kinds, **named)
        for template in templates
        if hasattr(template, "_overload_func")
    )
    return next((choice for choice in choices if callable(choice)), None)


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
