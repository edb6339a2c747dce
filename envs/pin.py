"""Writes the environment files of this folder, with every package pinned to the build that conda would choose now."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

MEASURE = ["python=3.12", "numba>=0.68", "numpy>=2,<2.5", "scipy", "pandas>=3", "pyarrow-core", "libparquet"]
MEASURE += ["pydantic", "pyelftools", "pyyaml", "rich", "simpleeval", "typer", "nvidia-ml-py"]
MPI = [*MEASURE, "mpi4py>=4", "mpich"]
WANTED = {
    "measure": MEASURE,
    "mpi": MPI,
    "cuda": [*MPI, "pip"],
    "analysis": [*MEASURE, "matplotlib-base", "jinja2"],
}
# conda-forge's numba-cuda lags behind. These take their versions from constraints.txt.
FROM_PYPI = {"cuda": ("cuda-", "numba-cuda", "nvidia-", "packaging")}


def solve(specs):
    with tempfile.TemporaryDirectory() as folder:
        words = ["conda", "create", "--dry-run", "--json", "--prefix", f"{folder}/env", "--override-channels"]
        answer = json.loads(subprocess.run([*words, "-c", "conda-forge", *specs], capture_output=True).stdout)
    if not answer.get("success"):
        sys.exit(answer.get("message", answer))
    return sorted(f"{p['name']}={p['version']}={p['build_string']}" for p in answer["actions"]["LINK"])


if __name__ == "__main__":
    folder, base = Path(__file__).parent, []
    for name, specs in WANTED.items():
        # All hold the measuring environment as it is, so that its record describes them too.
        pins = solve([*specs, *base])
        base = base or pins
        lines = (folder.parent / "constraints.txt").read_text().splitlines()
        taken = {pin.partition("=")[0] for pin in pins}
        wheels = [
            x for x in lines if x.startswith(FROM_PYPI.get(name, ())) and x.partition("=")[0] not in taken
        ]
        content = {"channels": ["conda-forge"], "dependencies": pins + [{"pip": wheels}] * bool(wheels)}
        head = "# For linux-64. Written by `make pins`; the packages that are asked for are in pin.py.\n"
        (folder / f"{name}.yaml").write_text(head + yaml.safe_dump(content))
