"""Turns a function that Numba would compile into one that tells a tracer what it does."""

import ast
import builtins
import copy
import functools
import inspect
import linecache
from collections.abc import Callable
from typing import Any, TypeGuard, cast

import numba

from perflab.races import carried
from perflab.races.findings import Site

TRACER = "_tracer_"


@functools.cache
def _definitions(file: str) -> list[ast.FunctionDef | ast.Lambda]:
    nodes = ast.walk(ast.parse("".join(linecache.getlines(file))))
    return [node for node in nodes if isinstance(node, ast.FunctionDef | ast.Lambda)]


def rewrite(function: Any, parallel: Any, tracer: Any) -> Callable[..., Any] | None:
    """`parallel` is Numba's `ParallelOptions`. The result is None if the function's source cannot be found."""
    code = function.__code__
    found = [
        node
        for node in _definitions(code.co_filename)
        if min(part.lineno for part in [node, *getattr(node, "decorator_list", ())]) == code.co_firstlineno
        and getattr(node, "name", "<lambda>") == code.co_name
    ]
    if len(found) != 1:
        return None
    original = cast(Any, copy.deepcopy(found[0]))
    body = (
        original.body
        if isinstance(original.body, list)
        else [ast.copy_location(ast.Return(original.body), original)]
    )
    for argument in (node for node in ast.walk(original.args) if isinstance(node, ast.arg)):
        argument.annotation = None
    original.args.defaults, original.args.kw_defaults = [], [None] * len(original.args.kwonlyargs)
    definition = _function("_rewritten_", original.args, body)
    cells = (cell.cell_contents for cell in function.__closure__ or ())
    names = function.__globals__ | dict(zip(code.co_freevars, cells, strict=True)) | {TRACER: tracer}
    rewriter = _Rewriter(code, names, parallel, tracer)
    module = ast.Module([rewriter.visit(ast.copy_location(definition, original))], [])
    exec(compile(ast.fix_missing_locations(module), code.co_filename, "exec"), names)
    result = names["_rewritten_"]
    result.__defaults__, result.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return cast(Callable[..., Any], result)


def _function(name: str, arguments: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    definition = cast(ast.FunctionDef, ast.parse(f"def {name}(): pass").body[0])
    definition.args, definition.body = arguments, body
    return definition


def _leaves(node: ast.AST, in_inner_loop: bool = False) -> bool:
    """Whether a statement can end the loop that it is in."""
    if isinstance(node, ast.Return) or (isinstance(node, ast.Break) and not in_inner_loop):
        return True
    inner = in_inner_loop or isinstance(node, ast.For | ast.While)
    return not isinstance(node, ast.FunctionDef) and any(
        _leaves(child, inner) for child in ast.iter_child_nodes(node)
    )


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _parameter(name: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name)], None, [], [], None, [])


class _Rewriter(ast.NodeTransformer):
    def __init__(self, code: Any, names: dict[str, Any], parallel: Any, tracer: Any) -> None:
        self._file, self._names, self._parallel, self._tracer = code.co_filename, names, parallel, tracer
        self._locals = {*code.co_varnames, *code.co_cellvars}
        self._lines = range(0)  # of the statement that is being rewritten
        self._carried: dict[tuple[int, int], carried.Carried] = {}  # by the position of the loop
        self._nonlocals: set[str] = set()
        self._reduced: set[str] | None = None  # None outside a parallel loop

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.stmt):
            return super().visit(node)
        outer, body = self._lines, getattr(node, "body", None)
        header = getattr(node, "iter", None) or getattr(node, "test", None) or (None if body else node)
        self._lines = range(node.lineno, (getattr(header, "end_lineno", None) or node.lineno) + 1)
        stored = [*getattr(node, "targets", ()), getattr(node, "target", None)]
        names = {name.id for part in stored if part for name in ast.walk(part) if _is_stored(name)}
        result = [
            ast.Expr(self._tell("shared", node, self._site(node), ast.Constant(name)))
            for name in sorted(names & self._nonlocals)
        ] + _listed(super().visit(node))
        self._lines = outer
        return result if len(result) > 1 else result[0]

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return [part for statement in statements for part in _listed(self.visit(statement))]

    def _resolve(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            owner = self._resolve(node.value)
            return getattr(owner, node.attr, None) if inspect.ismodule(owner) else None
        if not isinstance(node, ast.Name) or node.id in self._locals:
            return None
        return self._names.get(node.id, getattr(builtins, node.id, None))

    def _site(self, node: Any) -> ast.expr:
        name = ast.unparse(node) if isinstance(node, ast.expr) else ""
        self._tracer.sites.append(Site(self._file, node.lineno, name, self._lines))
        return ast.Constant(len(self._tracer.sites) - 1)

    def _tell(self, method: str, origin: Any, *arguments: ast.expr) -> ast.Call:
        call = ast.Call(ast.Attribute(_load(TRACER), method, ast.Load()), [*arguments], [])
        return ast.copy_location(call, origin)

    def _through(self, method: str, node: ast.expr) -> ast.expr:
        return self._tell(method, node, self._site(node), self.visit(node))

    def _member(self, node: ast.Subscript | ast.Attribute, source: ast.expr | None = None) -> ast.Subscript:
        """Turns an item or an attribute into an item of a proxy. `source` is the value that is assigned to it."""
        method = "indexed" if isinstance(node, ast.Subscript) else "attributes"
        sites = self._site(node.value), self._site(source or node)
        proxy = self._tell(method, node.value, *sites, self.visit(node.value))
        key = self.visit(node.slice) if isinstance(node, ast.Subscript) else ast.Constant(node.attr)
        return ast.copy_location(ast.Subscript(proxy, key, node.ctx), node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        for loop in carried.parallel_loops(node, self._resolve) if self._parallel.prange else ():
            self._carried[loop.lineno, loop.col_offset] = carried.analyse(loop, node, self._resolve)
        outer = self._nonlocals
        self._nonlocals = {
            name for part in node.body if isinstance(part, ast.Nonlocal) for name in part.names
        }
        node.body = self._block(node.body)
        self._nonlocals = outer
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        return self._member(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return node if inspect.ismodule(self._resolve(node.value)) else self._member(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        node.left, node.right = self._through("operand", node.left), self._through("operand", node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        node.operand = self._through("operand", node.operand)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if all(isinstance(operator, ast.Is | ast.IsNot) for operator in node.ops):
            return self.generic_visit(node)
        node.left = self._through("operand", node.left)
        node.comparators = [
            self._through("searched" if isinstance(operator, ast.In | ast.NotIn) else "operand", side)
            for operator, side in zip(node.ops, node.comparators, strict=True)
        ]
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        node.values = [self._through("tested", value) for value in node.values]
        return node

    def _conditional(self, node: ast.If | ast.While | ast.IfExp | ast.Assert) -> ast.AST:
        test, node.test = self._through("tested", node.test), ast.Constant(None)
        self.generic_visit(node)
        node.test = test
        return node

    visit_If = visit_While = visit_IfExp = visit_Assert = _conditional

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        node.targets = [
            self._member(target, node.value) if isinstance(target, ast.Subscript) else self.visit(target)
            for target in node.targets
        ]
        target = node.targets[0]
        if isinstance(target, ast.Name) and target.id in (self._reduced or ()):
            node.value = self._tell("rebound", node, self._site(target), self.visit(node.value))
        elif any(isinstance(target, ast.Tuple | ast.List) for target in node.targets):
            node.value = self._through("unpacked", node.value)
        else:
            node.value = self.visit(node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        target, operator = node.target, ast.Constant(type(node.op).__name__)
        if isinstance(target, ast.Name):
            method = "reduced" if target.id in (self._reduced or ()) else "updated"
            sites = self._site(target), self._site(node.value)
            new = self._tell(method, node, *sites, operator, _load(target.id), self.visit(node.value))
            return ast.copy_location(ast.Assign([target], new), node)
        member = self._member(target, node.value)
        key = ast.Subscript(ast.Attribute(_load(TRACER), "keys", ast.Load()), member.slice, ast.Load())
        update = self._tell("member_updated", node, member.value, key, operator, self.visit(node.value))
        return ast.copy_location(ast.Expr(update), node)

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        node.iter, node.ifs = self._through("iterated", node.iter), [*map(self.visit, node.ifs)]
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        """Numba can make a parallel loop of a comprehension that fills an array, even of one over `range`."""
        clause = node.generators[0]
        over_range = isinstance(clause.iter, ast.Call) and any(
            self._resolve(clause.iter.func) is each for each in (range, numba.prange)
        )
        if not over_range or node.generators[1:] or clause.ifs or not isinstance(clause.target, ast.Name):
            return self.generic_visit(node)
        values = self._values(clause.iter)
        element = ast.Lambda(_parameter(clause.target.id), self.visit(node.elt))
        return self._tell("comprehension", node, self._site(clause.target), values, element)

    def visit_With(self, node: ast.With) -> Any:
        """Numba's contexts change how a block is compiled or scheduled, and mean nothing to Python."""
        return self._block(node.body)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = self._resolve(node.func)
        if function is numba.stencil:
            return node  # Numba compiles the kernel, so it has to stay as it is
        is_shared_out = function is functools.reduce and self._parallel.reduction and self._reduced is None
        if is_shared_out and not carried.is_reducer(node.args[0], self._resolve):
            why = "reduce is shared out among threads, and its function is no plain sum, product, min or max"
            self._tracer.findings.add_unchecked(Site(self._file, node.lineno), why)
        subject = node.func.value if isinstance(node.func, ast.Attribute) else node.func
        operands = [node.func, subject, *node.args, *(keyword.value for keyword in node.keywords)]
        sites = ast.Tuple([*map(self._site, operands)], ast.Load())
        call = self._tell("call", node, sites, self.visit(node.func), *map(self.visit, node.args))
        call.keywords = [*map(self.visit, node.keywords)]
        return call

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        loaded = isinstance(node.ctx, ast.Load)
        node.value = self._through("iterated", node.value) if loaded else self.visit(node.value)
        return node

    def _values(self, call: Any) -> ast.expr:
        """What a call of `prange` or its like gives, without taking it for a call that cannot be followed."""
        call.args = [*map(self.visit, call.args)]
        return cast(ast.expr, call)

    def visit_For(self, node: ast.For) -> Any:
        if not carried.is_parallel(node, self._resolve):
            return self._serial(node, self._through("iterated", node.iter))
        if not self._parallel.prange or self._reduced is not None:
            return self._serial(node, self._values(node.iter))
        inner = [part for statement in node.body for part in ast.walk(statement)]
        raises = any(isinstance(part, ast.Raise | ast.Assert) for part in inner)
        nests = any(carried.is_parallel(part, self._resolve) for part in inner)
        if not any(map(_leaves, node.body)) and not (raises and nests):
            return self._in_parallel(node)
        # A loop with a second exit is serial, unless the compiler can prove that the exit is never taken.
        twin, question = copy.deepcopy(node), self._tell("is_parallel", node, self._site(node))
        serial = self._serial(twin, self._values(twin.iter))
        return ast.copy_location(ast.If(question, self._in_parallel(node), [serial]), node)

    def _serial(self, node: ast.For, values: ast.expr) -> ast.For:
        node.iter = ast.Constant(None)
        self.generic_visit(node)
        node.iter = values
        return node

    def _in_parallel(self, node: ast.For) -> list[ast.stmt]:
        site, values = self._site(node), self._values(node.iter)
        analysis = self._carried[node.lineno, node.col_offset]
        faults = [
            self._tell("fault", node, self._site_at(line), ast.Constant(why)) for line, why in analysis.faults
        ]
        if analysis.is_doubtful and not faults:
            faults.append(self._tell("is_parallel", node, site))  # stops the run if Numba refuses the loop
        self._reduced = analysis.updated
        after, node.orelse = node.orelse, []
        once = self._serial(node, ast.Tuple([_load("_value_")], ast.Load()))  # a loop of one, for `continue`
        self._reduced = None
        shared: list[ast.stmt] = [ast.Nonlocal(sorted(analysis.updated))] if analysis.updated else []
        iteration = _function("_iteration_", _parameter("_value_"), [*shared, once])
        run = self._tell("parallel", node, site, values, _load("_iteration_"))
        steps = [*map(ast.Expr, faults), iteration, ast.Expr(run)]
        return [*(ast.copy_location(step, node) for step in steps), *self._block(after)]

    def _site_at(self, line: int) -> ast.expr:
        return self._site(ast.Pass(lineno=line))


def _is_stored(node: Any) -> TypeGuard[ast.Name]:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)


def _listed(nodes: Any) -> list[Any]:
    return nodes if isinstance(nodes, list) else [nodes]
