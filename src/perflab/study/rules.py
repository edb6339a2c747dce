"""What a study must satisfy beyond its schema, as far as that shows without a machine."""

import ast
import math
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from perflab.declaration import Kernel
from perflab.environment import exported_environment
from perflab.errors import LabError, suggest
from perflab.kernels.declarations import find_kernel
from perflab.study import columns, template, units
from perflab.study.expressions import CONSTANTS, Expression
from perflab.study.figures import check_figures
from perflab.study.grid import MEANINGFUL, KeyedError, at_key, require_few_enough
from perflab.study.names import SCALED
from perflab.study.requirements import check_requirements
from perflab.study.schema import HOOKS, Study
from perflab.timers.model import OWN, REGION, THREAD

_RESERVED = {
    **dict.fromkeys([*columns.SUMMARY, *columns.SAMPLES], "a column of the result tables"),
    **dict.fromkeys(["exe", "python"], "a built-in placeholder"),
    **dict.fromkeys(["machine", *CONSTANTS], "a built-in name of expressions"),
}


def check_study(study: Study) -> None:
    """Raises a KeyedError for the first mistake that shows without looking at the study's files."""
    if sum(workload is not None for workload in (study.command, study.function, study.kernel)) != 1:
        raise KeyedError("", "a study has exactly one of command, function and kernel")
    if study.kernel is not None:
        try:
            find_kernel(study.kernel)
        except LabError as error:
            raise KeyedError("kernel", str(error)) from None
    if study.timers == "kokkos" and study.command is None:
        raise KeyedError("timers", "Kokkos reports once, when its process ends; run this as a `command`")
    if study.python and not study.function:
        raise KeyedError("python", "it names the interpreter of a `function`; a command names its own")
    if study.stdout and not study.command:
        raise KeyedError("stdout", "only a `command` can have its output sent to a file")
    if not study.grid:
        raise KeyedError("grid", "the list of grids is empty")
    require_few_enough(
        sum(math.prod(1 if isinstance(a, str) else len(a) for a in g.values()) for g in study.grid)
    )
    _check_names(study)
    _used_names(study)
    _check_judgement(study)
    _check_directions(study)
    _check_nodes(study)
    check_figures(study)
    check_requirements(study)


def _check_directions(study: Study) -> None:
    """Requires `better` of each metric that gets a verdict or a speed-up."""
    scales = any(len(counts := study.given(name)) > 1 or counts[0] in ("auto", "all") for name in SCALED)
    for name, metric in study.metrics.items():
        if not metric.better and not name.startswith(REGION) and (study.baseline or scales):
            silent = f"the unit {metric.unit} does not say" if metric.unit else "no unit says"
            raise KeyedError(
                f"metrics.{name}",
                f"{silent} whether more is better; add `better: lower`, `better: higher` or `better: neither`",
            )


def _check_exported_threads(study: Study) -> None:
    """Refuses to overrule an exported thread count in silence: a rank gets one core unless the study says more."""
    exported = exported_environment().get("OMP_NUM_THREADS", "1")
    names = {*study.params, *study.axes, *study.derive}
    if "ranks" in names and "threads" not in names and not study.kernel and exported not in ("", "1"):
        raise KeyedError(
            "params",
            f"OMP_NUM_THREADS={exported} is exported, but the study does not say how many cores a rank gets; "
            "add the parameter `threads`",
        )


def _check_nodes(study: Study) -> None:
    for name in (name for name in ("nodes", "node_type") if name in study.derive):
        raise KeyedError(
            f"derive.{name}",
            f"jobs are asked for before anything is derived; make {name} an axis or a parameter",
        )
    for text in (text for text in study.given("nodes") if text and not (text.isdecimal() and int(text))):
        raise KeyedError("grid.nodes", f"{text} is not a number of nodes")
    if study.build and "exe" not in template.placeholders(study.build) and len(study.given("node_type")) > 1:
        raise KeyedError("build", "each node type would overwrite the others' program; write to {exe}")


def check_files(study: Study, folder: Path) -> None:
    if study.conda and not (folder / study.conda).is_file():
        raise KeyedError("conda", f"there is no file {study.conda} in {folder}")
    _check_sources(study, folder)
    _check_exported_threads(study)
    if study.declaration:
        _check_parameters(study, study.declaration)
    elif study.function:
        for target in study.function.values() if isinstance(study.function, dict) else [study.function]:
            _check_function(study, target, folder)


def _used_names(study: Study) -> set[str]:
    return {name for grid in study.grid for name in _check_references(study, {*study.params, *grid})}


def _check_names(study: Study) -> None:
    for key, names in (("grid", study.axes), ("params", study.params), ("derive", study.derive)):
        for name in names:
            if not name.isidentifier():
                raise KeyedError(f"{key}.{name}", "a name has letters, digits and _ only, and no digit first")
            if name in _RESERVED and (key == "grid" or "column" not in _RESERVED[name]):
                raise KeyedError(f"{key}.{name}", f"{name} is {_RESERVED[name]}; choose another name")
    for name in study.derive:
        if name in study.params or name in study.axes:
            raise KeyedError(f"derive.{name}", f"{name} is already an axis or a parameter")
    for name in study.params:
        if all(name in grid for grid in study.grid):
            raise KeyedError(f"params.{name}", f"{name} is also an axis; keep one of the two")
    for name in study.env:
        if not name or "=" in name:
            raise KeyedError(f"env.{name}", "not the name of a variable")
    for name in study.metrics:
        if name in columns.BUILT_IN_METRICS or name.startswith((OWN, THREAD)):
            raise KeyedError(f"metrics.{name}", f"{name} is measured by the lab; choose another name")
        if name.startswith(REGION) and not units.seconds_in(unit := study.metrics[name].unit):
            raise KeyedError(
                f"metrics.{name}.unit", f"a region is a time in ns, us, ms, s, min or h, not in {unit}"
            )


def templates(study: Study) -> Iterator[tuple[str, template.Template]]:
    """Yields each text of a study that may hold placeholders, with its key."""
    yield from _command_lines(study)
    texts = {f"env.{name}": text for name, text in study.env.items()} | {
        "stdin": study.stdin,
        "python": study.python,
        "stdout": " ".join(study.stdout.values()) if isinstance(study.stdout, dict) else study.stdout,
    }
    texts |= {f"metrics.{name}.file": metric.file for name, metric in study.metrics.items()}
    texts |= {
        f"files.{name}": f"{name} {file.text or file.source}" for name, file in (study.files or {}).items()
    }
    texts["check.file"] = study.check.file if study.check else None
    yield from ((key, text) for key, text in texts.items() if text)


def _command_lines(study: Study) -> Iterator[tuple[str, template.Template]]:
    for key in ("command", "build", "launcher", *HOOKS):
        if isinstance(given := getattr(study, key), dict):
            yield from ((f"{key}.{label}", command) for label, command in given.items())
        elif given:
            yield key, given


def _check_references(study: Study, defined: set[str]) -> set[str]:
    """Requires that expressions and placeholders use only defined names, and returns those that they use."""
    used: set[str] = set()

    def require(key: str, kind: str, names: Collection[str], known: Collection[str]) -> None:
        for name in names:
            if name not in known:
                way_out = "one of the grids lacks it" if name in study.axes else suggest(name, known)
                way_out = "it needs a `build:`" if name == "exe" else way_out
                raise KeyedError(key, f"unknown {kind.format(name)}; {way_out}")
        used.update(names)

    expressions = [(f"derive.{name}", text) for name, text in study.derive.items()]
    expressions += [("where", study.where or "true"), ("expect_wrong", study.expect_wrong or "true")]
    expressions += [(f"metrics.{name}.work", metric.work or "0") for name, metric in study.metrics.items()]
    for key, text in expressions:
        with at_key(key):
            names = Expression(text).names
        require(key, "name {}", names, {*defined, "machine"})
        if key.startswith("derive."):
            defined.add(key.removeprefix("derive."))
    known = {
        *defined,
        *columns.BUILT_IN_METRICS,
        *(name for name, m in study.metrics.items() if not m.derive),
    }
    for name, metric in study.metrics.items():
        if metric.derive:
            with at_key(key := f"metrics.{name}.derive"):
                names = Expression(metric.derive).names
            for both in sorted(names & defined & {*study.metrics, *columns.BUILT_IN_METRICS} - {name}):
                raise KeyedError(
                    key, f"{both} is both a value of the points and a metric; rename one of them"
                )
            # A function may report further metrics, which are known only once it has run.
            require(key, "name {}", names, {*known, *(names - {*study.metrics} if study.target else ())})
            known.add(name)
    for key, command in _command_lines(study):
        if isinstance(command, str) and (key == "launcher" or not study.shell):
            with at_key(key):
                template.split(command)
    for key, command in templates(study):
        known = {*defined, "python", "here", *["exe"] * bool(study.build)}
        require(key, "placeholder {{{}}}", template.placeholders(command), known)
    if study.check and study.check.expected:
        require("check.expected", "placeholder {{{}}}", template.placeholders(study.check.expected), defined)
    return used


def _check_judgement(study: Study) -> None:
    for axis in study.baseline:
        if axis not in study.axes:
            raise KeyedError(f"baseline.{axis}", f"not an axis; {suggest(axis, study.axes)}")
    if not (check := study.check):
        return
    for axis in check.same_across:
        if axis not in (*study.axes, *study.params):
            raise KeyedError("check.same_across", f"{axis} is not an axis; {suggest(axis, study.axes)}")
    if check.regex is None and not study.function:
        raise KeyedError("check", "a regex is needed to find the answer in the output")
    if check.regex is None and check.expected is None and not check.same_across:
        raise KeyedError("check", "nothing is checked; give regex, expected or same_across")


def source_files(pattern: str, folder: Path) -> list[Path]:
    """Returns the path that an entry of `sources` names, or if there is none, the paths that it matches."""
    path = folder / Path(pattern).expanduser()
    if path.exists():
        return [path]
    root = folder if path.is_relative_to(folder) else Path("/")
    return sorted(root.glob(str(path.relative_to(root))))


def _check_sources(study: Study, folder: Path) -> None:
    for pattern in study.sources:
        with at_key("sources"):
            if not source_files(pattern, folder):
                raise ValueError(f"{pattern} matches no file in {folder}")


def _check_parameters(study: Study, kernel: Kernel) -> None:
    """Requires that each name of the study is a parameter of its kernel, or is used by the study itself."""
    known = {*kernel.parameters, "binding", "node_type", *_used_names(study) - {*MEANINGFUL}}
    for key, names in (("grid", study.axes), ("params", study.params), ("derive", study.derive)):
        for name in (name for name in names if name not in known):
            way_out = suggest(name, kernel.parameters)
            raise KeyedError(f"{key}.{name}", f"{kernel.name} has no such parameter; {way_out}")


def _check_function(study: Study, target: str, folder: Path) -> None:
    """Checks the function's signature in its source, as importing it may take long or start threads."""
    match = re.fullmatch(r"(.+):(\w+)", target)
    if not match:
        raise KeyedError("function", f"{target!r} is not of the form file.py:name")
    place, name = match.groups()
    if not place.endswith(".py"):
        return
    try:
        module = ast.parse((folder / place).read_bytes())
    except (OSError, SyntaxError) as error:
        raise KeyedError("function", f"{place}: {getattr(error, 'strerror', None) or error}") from None
    functions = {
        node.name: node for node in module.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    if not re.search(rf"\b{name}\b|import \*", ast.unparse(module)):
        raise KeyedError("function", f"{place} has no {name}; {suggest(name, functions)}")
    if name not in functions or functions[name].decorator_list:
        return
    signature, given = functions[name].args, {*study.params, *study.axes, *study.derive}
    positional = [argument.arg for argument in (*signature.posonlyargs, *signature.args)]
    for required in positional[: len(positional) - len(signature.defaults)]:
        if required not in given:
            raise KeyedError(
                "function", f"{name} needs {required}, which is no axis, parameter or derived value"
            )
