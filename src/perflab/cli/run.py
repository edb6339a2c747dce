"""`perflab run`: becomes Snakemake, on the workflow that came with the package."""

import itertools
import os
import sys
from pathlib import Path

import perflab


def shipped() -> Path:
    """The folder with workflow/, the profiles, envs/ and config/. An editable install's copy of them would be stale."""
    package = Path(perflab.__file__).parent
    return package / "shipped" if (package / "shipped").is_dir() else package.parent.parent


def run_workflow(config: Path, arguments: list[str]) -> None:
    built_in = shipped() / "config" / f"{config}.yaml"
    os.environ["PERFLAB_CONFIG"] = str(
        built_in if not config.is_file() and built_in.is_file() else config.absolute()
    )
    defaults = ["--snakefile", str(shipped() / "workflow/Snakefile"), "--cores", "all"]
    profile = f"--workflow-profile={shipped() / 'profiles/default'}"
    if not Path(
        "slurm"
    ).exists():  # Snakemake looks for a profile's name only here and in the user's own folders
        words = [
            part for word in arguments for part in (word.split("=") if word == "--profile=slurm" else [word])
        ]
        pairs = itertools.pairwise(["", *words])
        arguments = [
            str(shipped() / word) if (option, word) == ("--profile", "slurm") else word
            for option, word in pairs
        ]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "snakemake", *defaults, profile, *arguments])
