"""From a file to checked studies. Every error names the file, the key and the way out."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from perflab.errors import LabError, suggest
from perflab.files import digest
from perflab.study import schema
from perflab.study.document import parse_document, read_document
from perflab.study.grid import KeyedError
from perflab.study.rules import check_files, check_study

CALIBRATION = "calibration"
RESERVED_NAMES = "store", "logs", "cache", CALIBRATION, "machine.json", "calibration.json", "report.html"
_BY_DEPTH: list[type[schema.Section]] = [schema.Config, schema.Slurm, schema.Study]
_SECTIONS: dict[str, type[schema.Section]] = {
    "sampling": schema.Sampling,
    "check": schema.Check,
    "metrics": schema.Metric,
    "figures": schema.Figure,
    "files": schema.File,
    "slurm": schema.Slurm,
}


@dataclass(frozen=True)
class Definition:
    """A study and where it was written."""

    name: str
    file: Path
    study: schema.Study

    @property
    def folder(self) -> Path:
        return self.file.absolute().parent

    @property
    def fingerprint(self) -> str:
        return digest([str(self.folder), repr(self.study)])

    def check_files(self) -> None:
        """Not part of reading a config: results can be redrawn where the code is not."""
        with self.errors_named():
            check_files(self.study, self.folder)

    @contextmanager
    def errors_named(self) -> Iterator[None]:
        try:
            yield
        except KeyedError as error:
            raise LabError(
                f"{self.file}: studies.{self.name}{'.' * bool(error.key)}{error.key}: {error}"
            ) from None


def read_config(path: Path) -> tuple[Path, list[Definition]]:
    """The results folder and the studies."""
    return _definitions(read_document(path), path)


def config_of(mapping: Mapping[str, Any], name: str) -> tuple[Path, list[Definition]]:
    """Reads a config of Python's values. Errors call it `name`, and its files are in the working folder."""

    def plain(value: Any) -> object:
        if isinstance(value, os.PathLike | range | Mapping):
            return (
                os.fspath(value)
                if isinstance(value, os.PathLike)
                else dict(value)
                if isinstance(value, Mapping)
                else [*value]
            )
        if hasattr(value, "tolist"):
            return value.tolist()
        raise LabError(f"{name}: a config holds text, numbers, lists and mappings, not {value!r:.60}")

    text = json.dumps(plain(mapping), default=plain, ensure_ascii=False)
    return _definitions(parse_document(text.encode(errors="surrogateescape"), Path(name)), Path(name))


def _definitions(document: object, path: Path) -> tuple[Path, list[Definition]]:
    if not isinstance(document, dict):
        raise LabError(f"{path}: a config is a mapping with the key `studies`; `perflab init` writes one")
    try:
        # As in Compose files, top-level keys that start with x- hold anchors.
        config = schema.Config.model_validate({k: v for k, v in document.items() if not k.startswith("x-")})
    except ValidationError as error:
        problems = sorted(error.errors(include_url=False), key=lambda p: p["type"] != "extra_forbidden")
        raise LabError(f"{path}: {_explain(problems[0], document)}") from None
    for study in config.studies.values():
        study.slurm = config.slurm.model_copy(update=study.slurm.model_dump(exclude_none=True))
    definitions = [Definition(name, path, study) for name, study in config.studies.items()]
    for definition in definitions:
        with definition.errors_named():
            if (
                not re.fullmatch(r"\w([\w.+ -]{0,99}\w)?", definition.name)
                or definition.name in RESERVED_NAMES
            ):
                rule = f"letters, digits, spaces and _ . + -, and none of {', '.join(RESERVED_NAMES)}"
                raise KeyedError("", f"a study's name is a folder of the results: use {rule}")
            check_study(definition.study)
    return Path(config.results).expanduser(), definitions


def _explain(problem: Any, document: Any) -> str:
    place = list(problem["loc"])
    if (
        place[2:3] == ["grid"]
        and len(place) > 3
        and not isinstance(document["studies"][place[1]]["grid"], list)
    ):
        del place[3]
    key, given = ".".join(map(str, place)), problem["input"]
    if problem["type"] == "extra_forbidden":
        section = _SECTIONS[place[2]] if len(place) > 3 else _BY_DEPTH[len(place) - 1]
        known = (field.alias or name for name, field in section.model_fields.items())
        return f"{key}: unknown key; {suggest(place[-1], known)}"
    if problem["type"] == "missing":
        return f"{key}: this key is required"
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}"
    if problem["type"] in ("model_type", "dict_type"):
        return f"{key}: expected `key: value` entries, not {given!r:.60}"
    if problem["type"] == "string_type" and isinstance(given, dict):
        return f"{key}: YAML reads this as a mapping; put quotes round it"
    return f"{key}: {problem['msg'].replace('Input should', 'should')}, not {given!r:.60}"
