"""Outside the checkout's own environment: under conda, and from a wheel."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
import yaml
from bench import ROOT, two_cores

ENVIRONMENTS = sorted(ROOT.glob("envs/*.yaml"))


def pins(path):
    return [pin for pin in yaml.safe_load(path.read_text())["dependencies"] if isinstance(pin, str)]


@pytest.mark.parametrize("path", ENVIRONMENTS, ids=lambda path: path.stem)
def test_every_package_is_pinned_to_its_build_and_as_for_measuring(path):
    assert all(re.fullmatch(r"[\w.-]+=[\w.!+]+=\w+", pin) for pin in pins(path))
    assert {*pins(ROOT / "envs/measure.yaml")} <= {*pins(path)}


@two_cores
@pytest.mark.skipif(not shutil.which("conda"), reason="needs conda")
@pytest.mark.slow
def test_under_conda_the_workers_run_the_environments_python_and_numba(bench):
    bench.as_checkout()
    words = (
        "snakemake",
        "--configfile",
        "config/smoke.yaml",
        "--cores",
        2,
        "--sdm",
        "conda",
        "--conda-prefix",
        ROOT / ".snakemake/conda",
    )
    bench.call(*words)
    wanted = dict(pin.split("=")[:2] for pin in pins(ROOT / "envs/measure.yaml"))
    software = json.loads(bench.results.machine().read_text())["software"]
    store = "".join(path.read_text() for path in bench.results.store("stencil").glob("*.jsonl"))
    assert "snakemake" not in software and (bench.summary("mlups", "stencil")["median"] > 0).all()
    assert all(software[name] == wanted[name] for name in ("python", "numba", "numpy"))
    assert re.search(r"\.snakemake/conda/[^\"]*/numba/", store)
    assert "Nothing to be done" in bench.call(*words)

    bench.study("command: '{python} -m mpi4py --mpi-library'\nparams: {ranks: 2}\ncheck: {regex: '(/\\S+)'}")
    bench.run("results/s/summary.csv", *words[5:])
    assert bench.summary().launches[0] >= 3 and ".snakemake/conda" in bench.stored()[0]["answers"][0]["text"]


@pytest.mark.slow
def test_the_wheel_runs_the_starter_and_a_built_in_study_and_stays_untouched(bench, tmp_path):
    """Its dependencies are borrowed from this environment, in which the checkout comes after it on the path."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT], check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    assert {"perflab/shipped/envs/mpi.yaml", "perflab/shipped/slurm/config.yaml"} <= {
        *zipfile.ZipFile(wheel).namelist()
    }
    subprocess.run([*pip, "install", "--no-deps", "--target", site := tmp_path / "site", wheel], check=True)
    subprocess.run(["chmod", "-R", "a-w", site], check=True)
    before, env = sorted(site.rglob("*")), os.environ | {"PYTHONPATH": str(site)}
    assert str(site) in bench.call(
        "python", "-c", "from perflab.cli.run import shipped; print(shipped())", env=env
    )
    for words in (
        ["init"],
        ["run", "study.yaml"],
        ["run", "validation", "results/validation/plan.json"],
        ["run", "smoke"],
    ):
        bench.call("python", site / "bin/perflab", *words, env=env)
    assert (
        bench.summary(study="sorting").ratio.notna().all() and bench.summary(study="stencil").launches.all()
    )
    assert sorted(site.rglob("*")) == before
    subprocess.run(["chmod", "-R", "u+w", site], check=True)
