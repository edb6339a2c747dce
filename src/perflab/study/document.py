"""Reads YAML into dicts, lists and strings, with every scalar as it was typed.

It works on libyaml's events. A loader would convert the scalars, let the last of two equal keys win, and
follow aliases without limit.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from perflab.errors import LabError
from perflab.study.values import Plain

MAX_BYTES = 4 << 20
MAX_NODES = 1_000_000  # with every alias written out
MAX_DEPTH = 32


def read_document(path: Path) -> Any:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise LabError(f"{path}: {error.strerror}") from None
    return parse_document(content, path)


def parse_document(content: bytes, path: Path) -> Any:
    """`path` is what errors call it."""
    if len(content) > MAX_BYTES:
        raise LabError(f"{path}: a config may be {MAX_BYTES >> 20} MiB at most")
    try:
        return _Reader(yaml.parse(content, yaml.CBaseLoader)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        text = b"".join(content.splitlines()[line : line + 1]).decode(errors="replace")
        raise LabError(f"{path}: line {line + 1}: {error.problem}{_hint(text, content)}") from None
    except yaml.reader.ReaderError as error:
        raise LabError(f"{path}: byte {error.position}: {error.reason}; save the file as UTF-8") from None


def _hint(line: str, content: bytes) -> str:
    if "\t" in line[: len(line) - len(line.lstrip())]:
        return "; indent with spaces, not tabs"
    if (place := content.find("\N{NO-BREAK SPACE}".encode())) >= 0:
        return f"; line {len(content[: place + 1].splitlines())} holds a no-break space"
    return (
        "; put quotes round a value that starts with {" if ": {" in line and line.rstrip()[-1] != "}" else ""
    )


def _refusal(event: Any, problem: str) -> Exception:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


class _Reader:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._nodes = 0

    def document(self) -> Any:
        documents: list[Any] = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent) and (content := self._node(next(self._events), 0)):
                if documents:
                    raise _refusal(event, "a second document starts here; a config is one")
                documents.append(content)
        return documents[0] if documents else None

    def _node(self, event: Any, depth: int) -> Any:
        before, node = self._nodes, None
        self._nodes += 1
        if depth > MAX_DEPTH:
            raise _refusal(event, f"nested more than {MAX_DEPTH} deep")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _refusal(event, f"the alias *{event.anchor} has no finished anchor above it")
            node, size = self._anchors[event.anchor]
            self._nodes += size
        elif isinstance(event, yaml.ScalarEvent):
            if "\0" in event.value:
                raise _refusal(event, "a NUL character cannot be passed to a program")
            node = event.value if event.style or (event.tag or "").endswith(":str") else Plain(event.value)
            self._nodes += len(node) // 64
        elif isinstance(event, yaml.SequenceStartEvent):
            node = [self._node(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        else:
            node = self._mapping(depth)
        if self._nodes > MAX_NODES:
            raise _refusal(event, f"more than {MAX_NODES:,} values, counting each alias in full")
        if event.anchor:
            self._anchors[event.anchor] = node, self._nodes - before
        return node

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self._until(yaml.MappingEndEvent):
            key, value = self._node(event, depth + 1), self._node(next(self._events), depth + 1)
            if not isinstance(key, str):
                raise _refusal(event, "a key must be text; put quotes round a value that starts with {")
            if key[:1] == "\N{NO-BREAK SPACE}":
                raise _refusal(event, "indent with ordinary spaces")
            if key in own:
                raise _refusal(event, f"duplicate key {key!r}")
            if key == "<<" and isinstance(key, Plain):
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise _refusal(event, "<< merges mappings only")
                    merged = source | merged
            else:
                own[str(key)] = value
        return merged | own
