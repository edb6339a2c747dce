"""Where things are in a results folder."""

import re
from dataclasses import dataclass
from pathlib import Path

from perflab.files import digest


def suffix(text: str) -> str:
    """For a file's name; different texts get different ones."""
    return text and "-" + (
        text
        if re.fullmatch(r"\w{1,40}", text)
        else f"{re.sub(r'[^A-Za-z0-9]+', '_', text):.40}-{digest(text):.6}"
    )


@dataclass(frozen=True)
class Results:
    """On a cluster, a site is a kind of node that jobs ask for, a part is a study's points of one node type, and a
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

    def answers(self, study: str) -> Path:
        return self.store(study) / "answers"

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
        """Those that have a summary."""
        return sorted(path.parent.name for path in self.root.glob("*/summary.parquet"))
