"""Where things are in a results folder."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Results:
    root: Path

    @property
    def machine(self) -> Path:
        return self.root / "machine.json"

    @property
    def calibration(self) -> Path:
        return self.root / "calibration.json"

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

    def builds(self, study: str) -> Path:
        return self.root / study / "builds"

    def plan(self, study: str) -> Path:
        return self.root / study / "plan.json"

    def prepared(self, study: str) -> Path:
        return self.root / study / "prepared.json"

    def manifest(self, study: str) -> Path:
        return self.root / study / "measured.json"

    def summary(self, study: str, suffix: str = "parquet") -> Path:
        return self.root / study / f"summary.{suffix}"

    def samples(self, study: str) -> Path:
        return self.root / study / "samples.parquet"

    def figure(self, study: str, name: str, suffix: str) -> Path:
        return self.root / study / "figures" / f"{name}.{suffix}"

    def studies(self) -> list[str]:
        """Those that have a summary."""
        return sorted(path.parent.name for path in self.root.glob("*/summary.parquet"))
