"""`perflab run`: becomes Snakemake, on the workflow that came with the package."""

import itertools
import os
import sys
from contextlib import suppress
from pathlib import Path

import perflab

# Collecting garbage less often saves a quarter of the second that Snakemake takes to load.
_SNAKEMAKE = (
    "import gc, runpy; gc.set_threshold(200_000); runpy.run_module('snakemake', None, '__main__', True)"
)


def shipped() -> Path:
    """The folder with workflow/, the profiles, envs/ and config/. An editable install's copy of them would be stale."""
    package = Path(perflab.__file__).parent
    return package / "shipped" if (package / "shipped").is_dir() else package.parent.parent


def _provide_a_cache() -> None:
    """Snakemake and Matplotlib need a cache folder, and the home of a container or a compute node may be read-only."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "snakemake"
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    if not os.access(cache, os.W_OK):
        os.environ["XDG_CACHE_HOME"] = os.path.abspath(".snakemake/cache")
        os.environ.setdefault("MPLCONFIGDIR", os.path.abspath(".snakemake/cache/matplotlib"))


def run_workflow(config: Path, arguments: list[str]) -> None:
    _provide_a_cache()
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
    os.execv(sys.executable, [sys.executable, "-P", "-c", _SNAKEMAKE, *defaults, profile, *arguments])
