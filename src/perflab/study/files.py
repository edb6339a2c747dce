"""The files that a study puts into each launch's folder."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath

from perflab.errors import suggest
from perflab.study import template
from perflab.study.grid import MEANINGFUL, KeyedError, at_key
from perflab.study.schema import Method
from perflab.study.values import Text

MAX_TEMPLATE = 16 << 20  # bytes


def read_template(path: Path) -> str:
    """Bytes that are no UTF-8 pass through, and Windows' line ends and byte order mark do not."""
    try:
        if path.stat().st_size > MAX_TEMPLATE:
            raise ValueError(
                f"{path} is larger than the {MAX_TEMPLATE >> 20} MiB that a template may have; use `copy`"
            )
        text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    if "\0" in text:
        raise ValueError(f"{path} is no UTF-8 text; save it as that, or use `copy`")
    return text


def filled_names(method: Method, values: Mapping[str, Text]) -> list[str]:
    """Returns the names of a launch's files, none of which may lead out of its folder or into another's place."""
    names = [template.fill(name, values) for name in method.files or ()]
    paths = [PurePosixPath(name) for name in names]
    for key, name, path in zip(method.files or (), names, paths, strict=True):
        if path.is_absolute() or ".." in path.parts or not path.parts:
            raise KeyedError(f"files.{key}", f"{name!r} is no name inside the launch's folder")
        if paths.count(path) > 1 or {*path.parents} & {*paths}:
            raise KeyedError(f"files.{key}", f"{name} is, or lies inside, another entry of `files`")
    return [*map(str, paths)]


def check_point(method: Method, folder: Path, values: Mapping[str, Text], checked: set[str]) -> None:
    """Reports a point's mistakes before anything runs. `checked` collects the paths that need no second look."""
    values = {"here": str(folder), "python": "python", **({"exe": "{exe}"} if method.build else {}), **values}
    names, may_come = filled_names(method, values), bool(method.build or method.setup)
    sources = [
        (f"files.{name}", file.source, bool(file.template)) for name, file in (method.files or {}).items()
    ]
    for name, file in (method.files or {}).items():
        if file.text and "\n" not in file.text and os.path.isfile(folder / template.fill(file.text, values)):
            way_out = f"write {{template: {file.text}}} for that file, or end the string with \\n to keep it"
            raise KeyedError(f"files.{name}", f"a plain string is the file's text, not its source; {way_out}")
    if method.stdin and template.fill(method.stdin, values) not in names and not method.before:
        sources.append(("stdin", method.stdin, False))
    for key, source, is_template in sources:
        if source is None or (path := os.path.join(folder, template.fill(source, values))) in checked:
            continue
        checked.add(path)
        if not os.path.exists(path) and not may_come:
            raise KeyedError(key, f"there is no {path}")
        if is_template and os.path.exists(path):
            with at_key(key):
                require_placeholders(text := read_template(Path(path)), values, path)
                _require_filled(text, values.keys() - _used(method, folder, values), path)


def _used(method: Method, folder: Path, values: Mapping[str, Text]) -> set[str]:
    """Returns the names of the values that reach a launch in some way, or may."""
    paths = [folder / template.fill(f.template, values) for f in (method.files or {}).values() if f.template]
    texts = [repr(method), *(read_template(path) for path in paths if path.exists())]
    return {
        *MEANINGFUL,
        "here",
        "python",
        "exe",
        *template.placeholders(texts),
        *(values if method.target else ()),
    }


def _require_filled(text: str, unused: Collection[str], path: str) -> None:
    """Refuses the placeholder of another template language, with which all points would get the same deck."""
    for name in sorted(unused):
        if found := re.search(rf"\$?\{{+ *{name} *(:[^{{}}\n]*)?\}}+|([@#%]){name}\2", text):
            line = text.count("\n", 0, found.start()) + 1
            raise ValueError(f"{path}: line {line}: {found[0]} would stay as it is; write {{{name}}}")


def require_placeholders(text: str, known: Collection[str], path: str) -> None:
    for number, line in enumerate(text.split("\n"), 1):
        for name in (name for name in template.placeholders(line) if name not in known):
            way_out = f"{suggest(name, known)} For the braces themselves, write {{{{{name}}}}}."
            raise ValueError(f"{path}: line {number}: unknown placeholder {{{name}}}; {way_out}")
