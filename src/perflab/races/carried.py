"""Finds the variables that carry a value from one iteration of a parallel loop to another, or out of the loop.

Numba combines such values only for reductions. It takes the first operation on the variable for the whole
reduction (`get_reduce_nodes` in `numba.parfors.parfor`), so anything but the plain forms is either refused or
compiled to something else.
"""

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numba
from numba.parfors.parfor import internal_prange

PARALLEL_RANGES = numba.prange, numba.pndindex, internal_prange
# Operators of one kind can be mixed in a reduction.
_ARITHMETIC = {ast.Add: "sum", ast.Sub: "sum", ast.Mult: "product", ast.Div: "product"}
_METADATA = {"shape", "size", "ndim", "dtype"}
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp

Resolver = Callable[[ast.expr], Any]  # gives the global object that an expression names, or None


@dataclass(frozen=True)
class Carried:
    updated: set[str]  # the variables that the loop only ever sets from their own value
    faults: list[tuple[int, str]]  # each has a line and a reason
    is_doubtful: bool  # whether Numba may refuse the loop, which only its compiler can tell


def analyse(loop: ast.For, function: ast.AST, resolve: Resolver) -> Carried:
    updates = _updates(loop)
    faults = []
    for name, statements in updates.items():
        operators = {_operator(statement, name, resolve) for statement in statements}
        if None in operators or len(operators) > 1:
            why = f"{name} is carried from one iteration to the next, in a way that Numba does not reduce"
            faults.append((statements[-1].lineno, why))
    own = {id(use) for name in updates for use in _reads(updates[name]) if use.id == name}
    misread = [use for use in _reads(loop.body) if use.id in updates and id(use) not in own]
    private = _stores([loop.target, *loop.body]) - updates.keys()
    escaping = [use for use in _Liveness(function, resolve).after[loop] if use.id in private]
    for use in sorted((*misread, *escaping), key=lambda use: (use.lineno, use.col_offset)):
        why = (
            f"{use.id} takes a value out of an iteration, which only a reduction may, and only after the loop"
        )
        faults.append((use.lineno, why))
    is_doubtful = (
        any(statements[1:] for statements in updates.values())
        or len(getattr(loop.iter, "args", ())) > 2  # it has a step
        or bool(_stores([loop.target]) & _stores(loop.body))
    )
    return Carried({*updates}, faults, is_doubtful)


def is_reducer(function: ast.expr, resolve: Resolver) -> bool:
    """Whether `functools.reduce` can share a function out among threads."""
    if not isinstance(function, ast.Lambda) or len(function.args.args) != 2:
        return False
    return bool(_combination(function.body, function.args.args[0].arg, resolve))


def _updates(loop: ast.For) -> dict[str, list[ast.stmt]]:
    updates: dict[str, list[ast.stmt]] = {}
    fresh = _stores([loop.target])
    for node in _walk(loop.body):
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            updates.setdefault(node.target.id, []).append(node)
        elif isinstance(node, ast.Assign):
            used = {use.id for use in _reads([node.value])}
            fresh |= _stores(node.targets) - used
            for name in _stores(node.targets) & used:
                updates.setdefault(name, []).append(node)
        elif isinstance(node, ast.For | ast.AnnAssign | ast.NamedExpr):
            fresh |= _stores([node.target])
    return {name: statements for name, statements in updates.items() if name not in fresh}


def _operator(update: ast.stmt, name: str, resolve: Resolver) -> Any:
    """The kind of operator by which a statement reduces a variable, or None if it is no reduction."""
    if isinstance(update, ast.AugAssign):
        return None if _mentions(update.value, name) else _ARITHMETIC.get(type(update.op))
    assert isinstance(update, ast.Assign)
    is_plain = len(update.targets) == 1 and isinstance(update.targets[0], ast.Name)
    return _combination(update.value, name, resolve) if is_plain else None


def _combination(value: ast.expr, name: str, resolve: Resolver) -> Any:
    """The kind of operator that combines a variable with something independent of it, or None."""
    operator: Any
    match value:
        case ast.BinOp():  # Numba cannot compile it with the variable on the right
            operator, orders = _ARITHMETIC.get(type(value.op)), [(value.left, value.right)]
        case ast.Call(args=[one, other], keywords=[]) if any(resolve(value.func) is f for f in (min, max)):
            operator, orders = resolve(value.func), [(one, other), (other, one)]
        case _:
            return None
    is_plain = any(getattr(own, "id", None) == name and not _mentions(rest, name) for own, rest in orders)
    return operator if is_plain else None


def _mentions(node: ast.expr, name: str) -> bool:
    return any(use.id == name for use in _reads([node]))


def _walk(nodes: list[Any]) -> Iterator[ast.AST]:
    """Walks the code of one scope, without the functions and comprehensions in it."""
    for node in nodes:
        yield node
        if not isinstance(node, (ast.FunctionDef, ast.Lambda, *_COMPREHENSIONS)):
            yield from _walk([*ast.iter_child_nodes(node)])


def _stores(nodes: list[Any]) -> set[str]:
    return {n.id for n in _walk(nodes) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def _reads(nodes: list[Any], metadata: bool = False) -> Iterator[ast.Name]:
    """The uses of variables. A look at an array's shape counts only with `metadata`."""
    for node in nodes:
        match node:
            case ast.Attribute(value=ast.Name(), attr=name) if name in _METADATA and not metadata:
                continue
            case ast.Call(func=ast.Name(id="len"), args=[ast.Name()]) if not metadata:
                continue
            case ast.Name(ctx=ast.Load()):
                yield node
            case ast.AugAssign(target=ast.Name() as target) if metadata:
                yield target
        inner = _reads([*ast.iter_child_nodes(node)], metadata)
        yield from (use for use in inner if use.id not in _bound(node))


def _bound(node: ast.AST) -> set[str]:
    """The variables that belong to a function or a comprehension."""
    if isinstance(node, _COMPREHENSIONS):
        return _stores([generator.target for generator in node.generators])
    if not isinstance(node, ast.FunctionDef | ast.Lambda):
        return set()
    body = node.body if isinstance(node.body, list) else []
    shared = {name for part in _walk(body) if isinstance(part, ast.Nonlocal) for name in part.names}
    return ({part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)} | _stores(body)) - shared


Live = frozenset[ast.Name]


class _Liveness:
    """Finds, for each loop of a function, the uses that can see a value which was set before the loop ended."""

    def __init__(self, function: Any, resolve: Resolver) -> None:
        self.after: dict[ast.stmt, Live] = {}
        self._resolve = resolve
        self._block(function.body, frozenset(), ())
        # A closure can be called at any time.
        for closure in (
            node for node in _walk(function.body) if isinstance(node, ast.FunctionDef | ast.Lambda)
        ):
            for loop in (loop for loop in self.after if closure not in ast.walk(loop)):
                self.after[loop] |= {*_reads([closure], True)}

    def _block(self, statements: list[ast.stmt], live: Live, exits: tuple[Live, ...]) -> Live:
        """`exits` are what is live after `break` and after `continue`."""
        for statement in reversed(statements):
            live = self._statement(statement, live, exits)
        return live

    def _statement(self, node: ast.stmt, live: Live, exits: tuple[Live, ...]) -> Live:
        match node:
            case ast.For() | ast.While():
                return self._loop(node, live, exits)
            case ast.If():
                branches = self._block(node.body, live, exits) | self._block(node.orelse, live, exits)
                return _before([node.test], branches)
            case ast.With():
                return _before(node.items, self._block(node.body, live, exits))
            case ast.Try():
                for block in (node.finalbody, node.orelse, *(each.body for each in node.handlers), node.body):
                    live |= self._block(block, live, exits)
                return live
            case ast.Match():
                cases = [self._block(case.body, live, exits) for case in node.cases]
                return _before([node.subject], live.union(*cases))
            case ast.Break() | ast.Continue():
                return exits[isinstance(node, ast.Continue)]
            case ast.Return() | ast.Raise():
                return _before([node], frozenset())
        return _before([node], live)

    def _loop(self, node: ast.For | ast.While, live: Live, exits: tuple[Live, ...]) -> Live:
        self.after[node] = head = self._block(node.orelse, live, exits)
        entry = [node.target if isinstance(node, ast.For) else node.test]
        # What a parallel loop reads before it sets it is found when the loop runs.
        own = _stores(node.body) - _updates(node).keys() if is_parallel(node, self._resolve) else set()  # type: ignore[arg-type]
        for _ in range(2):
            inside = _before(entry, self._block(node.body, head, (live, head)))
            head |= {use for use in inside if use.id not in own}
        return _before([node.iter], head) if isinstance(node, ast.For) else head


def _before(nodes: list[Any], live: Live) -> Live:
    stored = _stores(nodes)
    return frozenset({use for use in live if use.id not in stored} | {*_reads(nodes, True)})


def is_parallel(loop: ast.AST, resolve: Resolver) -> bool:
    """Whether a loop or a comprehension's clause is over `prange` or `pndindex`."""
    values = getattr(loop, "iter", None)
    return isinstance(values, ast.Call) and any(resolve(values.func) is each for each in PARALLEL_RANGES)


def parallel_loops(function: ast.FunctionDef, resolve: Resolver) -> list[ast.For]:
    return [node for node in _walk(function.body) if isinstance(node, ast.For) and is_parallel(node, resolve)]
