"""Where things are in a results folder."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from perflab.errors import LabError
from perflab.files import digest

if TYPE_CHECKING:
    from perflab.study.config import Definition


def suffix(text: str) -> str:
    """Returns an ending for a file's name. Different texts get different ones."""
    return text and "-" + (
        text
        if re.fullmatch(r"\w{1,40}", text)
        else f"{re.sub(r'[^A-Za-z0-9]+', '_', text):.40}-{digest(text):.6}"
    )


@dataclass(frozen=True)
class Results:
    """The paths in a results folder.

    On a cluster, a site is a kind of node that jobs ask for, a part is a study's points of one node type, and a
    shard is one of the jobs that share a part's rounds. Their names are suffixes, empty where there is only one.
    """

    root: Path

    def machine(self, site: str = "") -> Path:
        return self.root / f"machine{site}.json"

    def calibration(self, site: str = "") -> Path:
        return self.root / f"calibration{site}.json"

    def calibrations(self) -> list[Path]:
        return sorted(self.root.glob("calibration*.json"))

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    def log(self, name: str) -> Path:
        return self.root / "logs" / f"{name}.log"

    def store(self, study: str) -> Path:
        return self.root / "store" / study

    def kept(self, study: str) -> Path:
        """Returns the folder of the files that launches keep, each of which is named by its digest."""
        return self.store(f"{study}@files")

    def request(self, study: str) -> Path:
        return self.root / study / "request.txt"

    def shared_request(self, subject: str) -> Path:
        """Returns the request for something that all studies share: a machine, a calibration or the report."""
        return self.root / f"{subject}.request.txt"

    def receipt(self, study: str) -> Path:
        return self.root / study / "reduced.json"

    def failed_folder(self, study: str, point: str) -> Path:
        return self.root / study / "failed" / point

    def provenance(self, study: str) -> Path:
        return self.root / study / "provenance.csv"

    def losses(self, study: str) -> Path:
        return self.root / study / "losses.csv"

    def functions(self, study: str) -> Path:
        return self.root / study / "functions.csv"

    def drawn(self, study: str) -> Path:
        return self.root / study / "figures" / "drawn.json"

    def stored_studies(self) -> list[str]:
        return sorted({path.parent.name for path in self.root.glob("store/*/*.jsonl")})

    def builds(self, study: str) -> Path:
        return self.root / study / "builds"

    def plan(self, study: str) -> Path:
        return self.root / study / "plan.json"

    def prepared(self, study: str, part: str = "") -> Path:
        return self.root / study / f"prepared{part}.json"

    def manifest(self, study: str, part: str = "", shard: str = "") -> Path:
        return self.root / study / f"measured{part}{shard}.json"

    def manifests(self, study: str) -> list[Path]:
        return sorted((self.root / study).glob("measured*.json"))

    def summary(self, study: str, ending: str = "parquet") -> Path:
        return self.root / study / f"summary.{ending}"

    def samples(self, study: str) -> Path:
        return self.root / study / "samples.parquet"

    def figure(self, study: str, name: str, ending: str) -> Path:
        return self.root / study / "figures" / f"{name}.{ending}"

    def assembly(self, study: str, variant: str) -> Path:
        return self.root / study / "assembly" / f"{variant}.s"

    def studies(self) -> list[str]:
        """Returns the studies that have a summary."""
        return sorted(path.parent.name for path in self.root.glob("*/summary.parquet"))


def read_configs(paths: list[Path], override: object = None) -> tuple[Results, dict[str, "Definition"]]:
    """Returns the results folder, which `override` replaces, and the studies by name."""
    from perflab.study.config import (
        read_config,
    )  # only now, as those who only read results do not need the schema

    studies: dict[str, Definition] = {}
    for path in paths:
        folder, definitions = read_config(path)
        for definition in definitions:
            if (other := studies.setdefault(definition.name, definition)) is not definition:
                raise LabError(
                    f"{path}: studies.{definition.name}: {other.file} has a study of this name too"
                )
    folder = Path(str(override)) if override else folder
    if re.search(r"[{}\n]", str(folder)):
        raise LabError(f"{paths[-1]}: results: Snakemake cannot name files with braces, as in {folder}")
    if folder.exists() and not folder.is_dir():
        raise LabError(f"{paths[-1]}: results: {folder} is a file, not a folder")
    return Results(folder), studies
