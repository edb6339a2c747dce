"""Which files and libraries some Python code imports, found by reading it.

This file is run as a script by the interpreter that will run the workload, so that it sees that
interpreter's paths. It therefore uses the standard library only, and works from Python 3.8.
"""

from __future__ import annotations

import ast
import importlib.util
import json
import os
import re
import sys
import sysconfig
from importlib import machinery, metadata
from pathlib import Path

_STANDARD = Path(sysconfig.get_paths()["stdlib"]).resolve()
# Where code that edits sys.path is likely to point it.
_NEARBY = "*", "*/*", "..", "../*"


def _imported(tree: ast.AST) -> list[tuple[int, str]]:
    """Each import's number of leading dots and its dotted name, wherever in the file it stands."""
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            found += [(node.level, f"{node.module or ''}.{alias.name}".strip(".")) for alias in node.names]
        elif isinstance(node, ast.Call) and re.search("import_module|__import__", ast.dump(node.func)):
            found += [(0, str(a.value)) for a in node.args[:1] if isinstance(a, ast.Constant)]
    return found


class Scan:
    def __init__(self) -> None:
        self.files: dict[str, str] = {}  # each file's module name
        self.libraries: set[str] = set()  # top-level names
        self._edits_path = False

    def source(self, text: bytes, folder: Path) -> None:
        try:
            tree = ast.parse(text)
        except (SyntaxError, ValueError):
            return
        self._edits_path |= b"sys.path" in text
        for dots, name in _imported(tree):
            if dots:
                self._descend(name.split("."), [str(folder.joinpath(*[".."] * (dots - 1)))], "")
            else:
                self.module(name, folder)

    def file(self, path: str, name: str = "") -> None:
        path = os.path.abspath(path)
        if path not in self.files:
            self.files[path] = name
            if not path.endswith(".so"):
                self.source(Path(path).read_bytes(), Path(path).parent)

    def module(self, name: str, importer: Path) -> None:
        top, *rest = name.split(".")
        if top == "perflab" and rest[:1] != ["kernels"]:  # the lab is not part of what it measures
            return
        try:
            spec = importlib.util.find_spec(top)
        except (ImportError, ValueError):
            return
        if spec is None:
            places = [importer, *(place for pattern in _NEARBY for place in importer.glob(pattern))]
            self._descend([top, *rest], list(map(str, places)) if self._edits_path else [], "")
            return
        home = Path(
            spec.origin
            if spec.has_location and spec.origin
            else next(iter(spec.submodule_search_locations or "/"))
        )
        if top == "perflab":
            self._descend(rest, [str(home.parent)], top)
        elif {"site-packages", "dist-packages"} & {*home.parts}:
            self.libraries.add(top)
        elif _STANDARD not in home.resolve().parents:
            self._enter(spec, rest, top)

    def _descend(self, parts: list[str], places: list[str], prefix: str) -> None:
        spec = machinery.PathFinder.find_spec(parts[0], places) if parts and places else None
        if spec:
            self._enter(spec, parts[1:], f"{prefix}.{parts[0]}".strip("."))

    def _enter(self, spec: machinery.ModuleSpec, rest: list[str], name: str) -> None:
        if spec.has_location and spec.origin:
            self.file(spec.origin, name)
        self._descend(rest, list(spec.submodule_search_locations or ()), name)


def versions(top_levels: set[str]) -> dict[str, str]:
    """Of the distributions that provide these modules, and of all that they require."""
    # Python 3.8 and 3.9 cannot tell which distribution provides a module; most bear its name.
    providers: dict[str, list[str]] = (
        getattr(metadata, "packages_distributions", dict)() if top_levels else {}
    )
    pending = [name for top in sorted(top_levels) for name in providers.get(top, [top])]
    found = {"python": sys.version.split()[0]}
    for name in pending:
        name = re.sub(r"[-_.]+", "-", name).lower()
        for distribution in [] if name in found else list(metadata.distributions(name=name))[:1]:
            found[name] = distribution.version
            required = (line for line in distribution.requires or () if "extra ==" not in line)
            pending += [re.split(r"[^\w.-]", line)[0] for line in required]
    return found


def main() -> None:
    """Arguments: `file`, `module` or `code`, and that thing. Prints JSON."""
    kind, thing = sys.argv[1:]
    scan, folder = Scan(), Path(thing).absolute().parent if kind == "file" else Path.cwd()
    sys.path[0] = str(folder)
    if kind == "file":
        package = folder
        while (package / "__init__.py").exists() and package != package.parent:
            package = package.parent
        sys.path.insert(1, str(package))
        scan.file(thing)
    elif kind == "module":
        scan.module(f"{thing}.__main__", folder)
    else:
        scan.source(thing.encode(), folder)
    sites = [path for path in sys.path if path.endswith("-packages")]
    print(json.dumps({"files": scan.files, "libraries": versions(scan.libraries), "sites": sites}))


if __name__ == "__main__":
    main()
