"""A study's own secrets. Plans and keys hold a marker in place of each, and only a launch gets the value."""

import re
from collections.abc import Mapping
from typing import Any

from perflab.environment import has_secret_name, secrets_in
from perflab.files import digest
from perflab.study import template
from perflab.study.grid import MEANINGFUL
from perflab.study.schema import Study

MARKER = re.compile(r"<secret [0-9a-f]{16}>")
KNOWN: dict[
    str, str
] = {}  # those of the studies that this process has looked at, which need not be in a file
_SHORTEST_INSIDE = 6  # characters; a shorter secret is concealed only where it is the whole value


def secrets_of(study: Study) -> dict[str, str]:
    """Returns each secret by its marker: those in `env`, and the parameters and labelled values that feed them."""
    fed = {
        n for name, text in study.env.items() if has_secret_name(name) for n in template.placeholders(text)
    }
    variables = [(name, part) for name, text in study.env.items() for part in _fixed_parts(text)]
    values = [*study.params.items()]
    for grid in study.grid:
        for name, axis in grid.items():  # a value without a label is its own label, which tables must show
            values += [(name, v) for v in axis if not isinstance(v, str) and v.label != v.text]
    found = [secret for name, text in variables for secret in secrets_in(name, text)]
    found += [
        value.text
        for name, value in values
        if isinstance(value.text, str) and name not in MEANINGFUL and (name in fed or has_secret_name(name))
    ]
    secrets = {f"<secret {digest(text)}>": text for text in sorted(found, key=len, reverse=True) if text}
    KNOWN.update(secrets)
    return secrets


def _fixed_parts(text: str) -> list[str]:
    """Returns a whole value, or what stands between its placeholders and is long enough to be concealed there."""
    if not (names := template.placeholders(text)):
        return [text]
    parts = template.fill(text, dict.fromkeys(names, "\0")).split("\0")
    return [part for part in parts if len(part) >= _SHORTEST_INSIDE]


def conceal(value: Any, secrets: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {name: conceal(item, secrets) for name, item in value.items()} if secrets else value
    for marker, secret in secrets.items() if isinstance(value, str) else ():
        if value == secret or len(secret) >= _SHORTEST_INSIDE:
            value = value.replace(secret, marker)
    return value


def reveal(value: Any, secrets: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {name: reveal(item, secrets) for name, item in value.items()} if secrets else value
    return MARKER.sub(lambda match: secrets[match[0]], value) if isinstance(value, str) else value
