"""Safe expressions over a point's values. Each operation is bounded, so none can run away."""

import ast
import math
import operator
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import simpleeval

from perflab.errors import LabError
from perflab.kernels.declarations import sizing_rules

MAX_LENGTH = 1000  # of an expression, and of a string or list that it makes
_MAX_BITS = 256
CONSTANTS = {"true": True, "false": False, "pi": math.pi}
_EVALUATION_ERRORS = ArithmeticError, LookupError, TypeError, ValueError, RecursionError
_SYNTAX = (
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.IfExp, ast.Compare, ast.Call, ast.Constant, ast.Name),
    *(ast.List, ast.Tuple, ast.Subscript, ast.Attribute, ast.Load, ast.keyword),
    *(ast.boolop, ast.operator, ast.unaryop, ast.cmpop),
)


def _bounded(value: Any) -> Any:
    if isinstance(value, int) and value.bit_length() > _MAX_BITS:
        raise OverflowError("the number is too large")
    if isinstance(value, str | list | tuple) and len(value) > MAX_LENGTH:
        raise OverflowError("the value is too long")
    return value


def _arithmetic(operation: Callable[[Any, Any], Any], largest_right: float = math.inf) -> Callable[..., Any]:
    def checked(left: Any, right: Any) -> Any:
        for operand in (left, right):
            if not isinstance(operand, int | float):
                raise TypeError(f"{operand!r} is not a number")
        if abs(right) > largest_right:
            raise OverflowError("the number is too large")
        return _bounded(operation(left, right))

    return checked


_OPERATORS = simpleeval.DEFAULT_OPERATORS | {
    ast.Add: lambda left, right: _bounded(left + right),
    ast.Mult: _arithmetic(operator.mul),
    ast.Mod: _arithmetic(operator.mod),
    ast.Pow: _arithmetic(operator.pow, _MAX_BITS),
    ast.LShift: _arithmetic(operator.lshift, _MAX_BITS),
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (abs, min, max, len, int, float, str)},
    **{
        name: getattr(math, name)
        for name in ("sqrt", "cbrt", "log", "log2", "log10", "exp", "ceil", "floor", "gcd")
    },
    "round": lambda number, digits=None: (
        round(number) if digits is None else _arithmetic(round, 99)(number, digits)
    ),
}


def label_name(axis: str) -> str:
    return f"label of {axis}"


class Expression:
    """An expression that is parsed and checked once, and evaluated at every point. A problem is a ValueError."""

    def __init__(self, text: str, labels: Mapping[str, Collection[str]] | None = None) -> None:
        """`labels` has the labels of each labelled axis. Comparing the axis with one of them tests the label."""
        if len(text) > MAX_LENGTH:
            raise ValueError(f"an expression may be {MAX_LENGTH} characters long at most")
        try:
            self._tree = ast.parse(" ".join(text.splitlines()).strip(), mode="eval").body
        except (SyntaxError, RecursionError, MemoryError):
            raise ValueError(f"{text!r} is not an expression") from None
        nodes = list(ast.walk(self._tree))
        for node in nodes:
            _require_allowed(node)
        called = {id(node.func): ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
        self._rules = _sizing_rules({*called.values()} - {*FUNCTIONS})
        self.text = text
        self.names = {n.id for n in nodes if isinstance(n, ast.Name) and id(n) not in called} - {*CONSTANTS}
        for node in nodes:
            if isinstance(node, ast.Compare):
                _compare_labels(node, labels or {})
        self._evaluator = simpleeval.EvalWithCompoundTypes(_OPERATORS, dict(FUNCTIONS))

    def __call__(self, names: Mapping[str, Any]) -> Any:
        self._evaluator.names = names
        self._evaluator.functions |= {name: partial(rule, names) for name, rule in self._rules.items()}
        try:
            result = self._evaluator.eval(self.text, self._tree)
            for item in result if isinstance(result, list | tuple) else [result]:
                if not isinstance(_bounded(item), str | int | float):
                    raise TypeError(f"the result holds {item!r}, not a number or text")
        except (*_EVALUATION_ERRORS, simpleeval.InvalidExpression) as error:
            raise ValueError(f"{self.text}: {error}") from None
        return result


def _require_allowed(node: ast.AST) -> None:
    if not isinstance(node, _SYNTAX):
        raise ValueError(f"{ast.unparse(node)} is not allowed in an expression")
    if isinstance(node, ast.Attribute) and (ast.unparse(node.value) != "machine" or node.attr[0] == "_"):
        raise ValueError(f"{ast.unparse(node)}: only `machine` has attributes")


def _sizing_rules(names: set[str]) -> dict[str, Callable[..., object]]:
    """Finds these functions among the kernels'. Installed kernels are loaded only for a name that is not built in."""
    try:
        rules = sizing_rules(with_installed=not names <= sizing_rules(with_installed=False).keys())
    except LabError as error:
        raise ValueError(str(error)) from None
    for name in sorted(names - rules.keys()):
        raise ValueError(f"unknown function {name}; choose from {', '.join(sorted({*FUNCTIONS, *rules}))}")
    return {name: rules[name] for name in names}


def _compare_labels(node: ast.Compare, labels: Mapping[str, Collection[str]]) -> None:
    sides = [node.left, *node.comparators]
    constants = [n.value for side in sides for n in ast.walk(side) if isinstance(n, ast.Constant)]
    for side in sides:
        if isinstance(side, ast.Name) and any(value in labels.get(side.id, ()) for value in constants):
            side.id = label_name(side.id)
