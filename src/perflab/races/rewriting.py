"""Turns a function that Numba would compile into one that tells a tracer what it does."""

import ast
import copy
import functools
import linecache
from collections.abc import Callable, Iterator
from typing import Any, cast

import numba

from perflab.races.findings import Site, Unfollowable

TRACER = "_tracer_"


@functools.cache
def _definitions(file: str) -> list[ast.FunctionDef | ast.Lambda]:
    nodes = ast.walk(ast.parse("".join(linecache.getlines(file))))
    return [node for node in nodes if isinstance(node, ast.FunctionDef | ast.Lambda)]


def rewrite(function: Any, parallel: bool, tracer: Any) -> Callable[..., Any]:
    code = function.__code__
    found = [
        node
        for node in _definitions(code.co_filename)
        if min(part.lineno for part in [node, *getattr(node, "decorator_list", ())]) == code.co_firstlineno
        and getattr(node, "name", "<lambda>") == code.co_name
    ]
    if len(found) != 1:
        raise Unfollowable(f"the source of {code.co_name} cannot be found")
    original = cast(Any, copy.deepcopy(found[0]))
    body = original.body if isinstance(original.body, list) else [ast.Return(original.body)]
    for argument in (node for node in ast.walk(original.args) if isinstance(node, ast.arg)):
        argument.annotation = None
    original.args.defaults, original.args.kw_defaults = [], [None] * len(original.args.kwonlyargs)
    definition = _function("_rewritten_", original.args, body)
    cells = (cell.cell_contents for cell in function.__closure__ or ())
    names = function.__globals__ | dict(zip(code.co_freevars, cells, strict=True)) | {TRACER: tracer}
    rewriter = _Rewriter(code.co_filename, names, parallel, found[0], tracer)
    module = ast.Module([ast.copy_location(rewriter.visit(definition), original)], [])
    exec(compile(ast.fix_missing_locations(module), code.co_filename, "exec"), names)
    result = names["_rewritten_"]
    result.__defaults__, result.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return cast(Callable[..., Any], result)


def _function(name: str, arguments: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    definition = cast(ast.FunctionDef, ast.parse(f"def {name}(): pass").body[0])
    definition.args, definition.body = arguments, body
    return definition


def _names(nodes: list[Any], context: type) -> Iterator[ast.Name]:
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.Name) and isinstance(node.ctx, context):
            yield node


def _leaves(node: ast.AST, in_inner_loop: bool = False) -> bool:
    """Whether it can end the loop early, in which case Numba runs the loop on one thread."""
    if isinstance(node, ast.Return) or (isinstance(node, ast.Break) and not in_inner_loop):
        return True
    inner = in_inner_loop or isinstance(node, ast.For | ast.While)
    return not isinstance(node, ast.FunctionDef) and any(
        _leaves(child, inner) for child in ast.iter_child_nodes(node)
    )


def _reductions(body: list[ast.stmt]) -> tuple[set[str], list[ast.Name]]:
    """The names that are only ever set from their own value, and the places that read them for another purpose."""
    updates: dict[str, list[Any]] = {}
    for node in (inner for outer in body for inner in ast.walk(outer)):
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            updates.setdefault(node.target.id, []).append(node)
        elif isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
            from_itself = any(name.id == target.id for name in _names([node.value], ast.Load))
            updates.setdefault(target.id, []).extend([node] * from_itself)
    stores = [name.id for name in _names(body, ast.Store)]
    reduced = {name for name, nodes in updates.items() if len(nodes) == stores.count(name)}
    own = {id(use) for name in reduced for use in _names(updates[name], ast.Load) if use.id == name}
    return reduced, [use for use in _names(body, ast.Load) if use.id in reduced and id(use) not in own]


class _Rewriter(ast.NodeTransformer):
    def __init__(
        self, file: str, names: dict[str, Any], parallel: bool, source: ast.AST, tracer: Any
    ) -> None:
        self._file, self._names, self._parallel, self._source, self._tracer = (
            file,
            names,
            parallel,
            source,
            tracer,
        )
        self._reduced: set[str] | None = None  # None outside a parallel loop

    def _site(self, node: Any) -> ast.expr:
        self._tracer.sites.append(
            Site(self._file, node.lineno, ast.unparse(node) if isinstance(node, ast.expr) else "")
        )
        return ast.Constant(len(self._tracer.sites) - 1)

    def _tell(self, method: str, origin: Any, *arguments: ast.expr) -> ast.Call:
        call = ast.Call(ast.Attribute(ast.Name(TRACER, ast.Load()), method, ast.Load()), [*arguments], [])
        return ast.copy_location(call, origin)

    def _through(self, method: str, node: ast.expr) -> ast.expr:
        return self._tell(method, node, self._site(node), self.visit(node))

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        node.value, node.slice = self._through("indexed", node.value), self.visit(node.slice)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        hidden = node.attr == "ctypes" or isinstance(node.ctx, ast.Store)
        node.value = self._through("hidden", node.value) if hidden else self.visit(node.value)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        node.left, node.right = self._through("read", node.left), self._through("read", node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        node.operand = self._through("read", node.operand)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if all(isinstance(operator, ast.Is | ast.IsNot) for operator in node.ops):
            return self.generic_visit(node)
        node.left, *node.comparators = (
            self._through("read", side) for side in (node.left, *node.comparators)
        )
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        target = node.targets[0]
        if isinstance(target, ast.Tuple | ast.List):
            node.value = self._through("iterated", node.value)
        else:
            node.value = (
                self._through("read", node.value)
                if isinstance(target, ast.Subscript)
                else self.visit(node.value)
            )
        node.targets = [*map(self.visit, node.targets)]
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        node.value = self._through("read", node.value)
        if not isinstance(node.target, ast.Name):
            node.target = self.visit(node.target)
        elif node.target.id not in (self._reduced or ()):
            old = self._through("updated", ast.copy_location(ast.Name(node.target.id, ast.Load()), node))
            return [ast.copy_location(ast.Assign([ast.Name(node.target.id, ast.Store())], old), node), node]
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        node.iter, node.ifs = self._through("iterated", node.iter), [*map(self.visit, node.ifs)]
        return node

    def visit_With(self, node: ast.With) -> Any:
        """Numba's contexts change how a block is compiled or scheduled, and mean nothing to Python."""
        return [part for statement in node.body for part in _listed(self.visit(statement))]

    def visit_Call(self, node: ast.Call) -> ast.AST:
        subject = node.func.value if isinstance(node.func, ast.Attribute) else node.func
        operands = [node.func, subject, *node.args, *(keyword.value for keyword in node.keywords)]
        sites = ast.Tuple([*map(self._site, operands)], ast.Load())
        call = self._tell("call", node, sites, self.visit(node.func), *map(self.visit, node.args))
        call.keywords = [*map(self.visit, node.keywords)]
        return call

    def visit_For(self, node: ast.For) -> Any:
        if not self._is_prange(node.iter):
            values, node.iter = self._through("iterated", node.iter), ast.Constant(None)
            self.generic_visit(node)
            node.iter = values
            return node
        assert isinstance(node.iter, ast.Call)
        node.iter.func = ast.copy_location(ast.Name("range", ast.Load()), node.iter)
        if not self._parallel or self._reduced is not None or any(map(_leaves, node.body)):
            return self.generic_visit(node)
        site, values = self._site(node), self.visit(node.iter)
        reduced, misread = _reductions(node.body)
        for use in (*misread, *self._escaping(node, reduced)):
            why = f"{use.id} takes a value out of an iteration, which only a reduction may, and only after the loop"
            self._tracer.findings.unchecked.setdefault(Site(self._file, use.lineno), why)
        self._reduced = reduced
        node.iter = ast.Tuple([ast.Name("_value_", ast.Load())], ast.Load())  # a loop of one, for `continue`
        after, node.orelse = node.orelse, []
        body: list[ast.stmt] = [
            *([ast.Nonlocal(sorted(reduced))] if reduced else []),
            cast(ast.stmt, self.generic_visit(node)),
        ]
        self._reduced = None
        iteration = _function(
            "_iteration_", ast.arguments([], [ast.arg("_value_")], None, [], [], None, []), body
        )
        run = ast.Expr(self._tell("parallel", node, site, values, ast.Name("_iteration_", ast.Load())))
        rest = [part for statement in after for part in _listed(self.visit(statement))]
        return [ast.copy_location(iteration, node), ast.copy_location(run, node), *rest]

    def _is_prange(self, node: ast.expr) -> bool:
        def resolve(name: ast.expr) -> Any:
            if isinstance(name, ast.Attribute):
                return getattr(resolve(name.value), name.attr, None)
            return self._names.get(name.id) if isinstance(name, ast.Name) else None

        return isinstance(node, ast.Call) and resolve(node.func) is numba.prange

    def _escaping(self, loop: ast.For, reduced: set[str]) -> Iterator[ast.Name]:
        """Reads after the loop of what its iterations set, which would depend on their order."""
        private = {name.id for name in _names(loop.body, ast.Store)} - reduced
        later = [n for n in _names([self._source], ast.expr_context) if n.lineno > (loop.end_lineno or 0)]
        for name in sorted(later, key=lambda name: (name.lineno, isinstance(name.ctx, ast.Store))):
            if name.id in private and isinstance(name.ctx, ast.Load):
                yield name
            private.discard(name.id)


def _listed(nodes: Any) -> list[Any]:
    return nodes if isinstance(nodes, list) else [nodes]
