"""`perflab run`: becomes Snakemake, on the workflow that came with the package."""

import os
import sys
from pathlib import Path

import perflab


def shipped() -> Path:
    """The folder with workflow/, profiles/ and config/. An editable install's copy of them would be stale."""
    package = Path(perflab.__file__).parent
    return package / "shipped" if (package / "shipped").is_dir() else package.parent.parent


def run_workflow(config: Path, arguments: list[str]) -> None:
    built_in = shipped() / "config" / f"{config}.yaml"
    os.environ["PERFLAB_CONFIG"] = str(
        built_in if not config.is_file() and built_in.is_file() else config.absolute()
    )
    defaults = ["--snakefile", str(shipped() / "workflow/Snakefile"), "--cores", "all"]
    profile = f"--workflow-profile={shipped() / 'profiles/default'}"
    os.execv(sys.executable, [sys.executable, "-P", "-m", "snakemake", *defaults, profile, *arguments])
