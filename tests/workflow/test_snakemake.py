import json
import os
import shutil
import subprocess
import sys

import pytest
from bench import Bench, two_cores

from perflab.errors import LabError
from perflab.store.ownership import require_own_files


def files(bench):
    paths = (
        path
        for path in bench.results.root.rglob("*")
        if path.is_file() and not {"logs", "cache"} & {*path.parts}
    )
    return {str(path.relative_to(bench.results.root)): path.stat().st_mtime_ns for path in paths}


def rewritten(bench, action):
    before = files(bench)
    action()
    return {name for name, time in files(bench).items() if before.get(name) != time}


@pytest.mark.slow
def test_the_smoke_config_runs_caches_and_redraws(bench):
    bench.as_checkout()

    def snakemake(*words):
        return bench.call("snakemake", "--configfile", "config/smoke.yaml", "--cores", 36, *words)

    assert "wall time [95%]" in snakemake()
    for study, metric in (("histogram", "updates_per_second"), ("stencil", "roofline_share")):
        assert (bench.summary(metric, study)["median"] > 0).all()
        assert all(
            bench.results.figure(study, name, "png").exists() for name in ("time", "speedup", "placement")
        )
        assert all(set(launch["cpus"]) <= os.sched_getaffinity(0) for launch in bench.stored(study))
    assert json.loads(bench.results.calibration().read_text())["bandwidth"]["1"] > 0
    assert bench.results.log("stencil/measure").read_text() and bench.results.report.exists()
    assert not rewritten(bench, snakemake)
    snakemake("--report", "snakemake.html")
    assert "speedup.svg" in (bench.folder / "snakemake.html").read_text()
    figure = "histogram/figures/speedup"
    redrawn = rewritten(bench, lambda: bench.call("snakemake", "--cores", 1, "-f", f"results/{figure}.png"))
    assert redrawn == {f"{figure}.png", f"{figure}.svg"}


@pytest.mark.slow
def test_staleness_depends_on_content_and_not_on_snakemakes_records(bench):
    bench.counter()
    bench.study("command: ./count.sh {n}\ngrid: {n: [1]}")
    bench.run()
    assert set(bench.launched()) == {"1"}
    shutil.rmtree(bench.folder / ".snakemake")
    assert not rewritten(bench, bench.run)

    shutil.rmtree(bench.folder / ".snakemake")
    bench.study("command: ./count.sh {n}\ngrid: {n: [2]}")
    assert "1 pending" in bench.call("perflab", "status", "study.yaml")
    bench.run()
    assert set(bench.launched()) == {"2"} and list(bench.summary().n) == [2]

    script = bench.folder / "count.sh"
    original, times = script.read_text(), script.stat()
    script.write_text(original.replace("42", "43"))
    os.utime(script, ns=(times.st_atime_ns, times.st_mtime_ns))
    status = bench.call("perflab", "status", "study.yaml")
    assert "1 stale" in status and "count.sh changed" in status
    assert "s is due: count.sh changed" in bench.run("-n") and not bench.launched()
    assert "count.sh changed" in bench.results.request("s").read_text()
    bench.run()
    assert set(bench.launched()) == {"2"}
    assert "s: file count.sh\n" in bench.call("perflab", "status", "study.yaml", "--dependencies")
    script.touch()
    assert not rewritten(bench, bench.run)

    script.write_text(original)
    bench.study("command: ./count.sh {n}\ngrid: {n: [1]}")
    for path in bench.results.root.iterdir():
        if path.name != "store":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert "1 done" in bench.call("perflab", "status", "study.yaml")
    bench.run()
    assert not bench.launched() and list(bench.summary().n) == [1]


@pytest.mark.slow
def test_bad_points_fail_the_run_after_the_report_unless_they_are_permitted(bench):
    bench.counter()
    study = "command: ./count.sh {x}\ngrid: {x: [42, 7]}\ncheck: {regex: 'answer=(.*)', expected: '{x}'}\n"
    bench.study(study)
    output = bench.run(expect=1)
    assert "bad points: 1 in s" in output and "Traceback" not in output and bench.results.report.exists()
    bench.launched()
    bench.run(expect=1)
    assert bench.launched() == {"7": 2}  # a warm-up and a launch
    for permission in ("expect_wrong: x == 7", "allow_failures: true"):
        bench.study(study + permission)
        bench.run()
        assert bench.summary().status[1] == "wrong"


@pytest.mark.slow
def test_copied_results_are_redrawn_without_measuring(bench, tmp_path):
    bench.counter()
    bench.study("command: '{p}'\ngrid: {p: [./count.sh, 'false']}\nallow_failures: true\nsources: [count.sh]")
    bench.run()
    other = Bench(tmp_path / "laptop")
    shutil.copytree(bench.folder, other.folder, dirs_exist_ok=True, copy_function=shutil.copy)
    shutil.rmtree(other.folder / ".snakemake")
    other.write(
        "results/machine.json", bench.results.machine().read_text().replace('"model": "', '"model": "Other ')
    )
    (other.folder / "count.sh").unlink()
    redrawn = rewritten(other, lambda: other.run("-f", "results/s/figures/time.png"))
    assert redrawn == {"s/figures/time.png", "s/figures/time.svg"}
    assert "report.html" in rewritten(other, lambda: other.run("-f", "redraw", "results/report.html"))
    assert other.stored() == bench.stored()


@two_cores
@pytest.mark.slow
def test_a_later_run_with_more_cores_measures_what_was_skipped(bench):
    bench.study("command: 'true'\ngrid: {threads: [1, 2]}")
    bench.run("--cores", 1)
    assert bench.summary().status[1] == "skipped"
    bench.run()
    assert bench.summary().launches[1] >= 3
    assert not rewritten(bench, lambda: bench.run("--cores", 1))


@pytest.mark.slow
def test_a_clusters_config_runs_on_one_machine_and_skips_what_needs_the_cluster(bench):
    grid = "[{ranks: [2], nodes: [2]}, {node_type: [a]}, {n: [1]}]"
    bench.study(
        f"command: 'true'\ngrid: {grid}\nshards: 3\nslurm: {{partition: p, time: 1-00:00:00, gpus: 2}}"
    )
    bench.run("results/s/summary.csv")
    summary = bench.summary()
    assert (
        list(summary.launches > 0) == [False, False, True]
        and summary.reason[:2].str.contains("--profile slurm").all()
    )


@pytest.mark.slow
def test_a_mistake_is_one_line_before_anything_runs(bench):
    for text, message in (
        ("gird: {a: [1]}", "did you mean grid?"),
        ("derive: {a: 1 / 0}", "division by zero"),
    ):
        bench.study(f"command: 'true'\n{text}")
        output = bench.run(expect=1)
        assert message in output.splitlines()[-1] and "Traceback" not in output
        assert not bench.results.root.exists()


@pytest.mark.slow
def test_init_writes_a_study_that_runs_and_overwrites_nothing(bench):
    bench.call("perflab", "init")
    assert "already there" in bench.call("perflab", "init", expect=2)
    bench.run()
    assert bench.summary(study="sorting").ratio.notna().all()


def test_hardware_sees_only_the_cpus_that_it_may_use(bench):
    one = {max(os.sched_getaffinity(0))}
    machine = json.loads(
        bench.call("perflab", "hardware", "--json", preexec_fn=lambda: os.sched_setaffinity(0, one))
    )
    assert machine["cores"] == 1 and machine["hardware"]["cores"][0]["cpus"] == list(one)
    assert machine["model"] in bench.call("perflab", "hardware")


def test_importing_the_package_stays_light():
    code = "import sys, perflab; perflab.Case; print({'numpy', 'snakemake', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("name", ["report.html", "machine.json", "s/summary.csv", "s/figures/time.png"])
@pytest.mark.slow
def test_a_file_of_the_users_in_the_results_is_never_replaced(bench, name):
    bench.study("command: 'true'")
    path = bench.write(f"results/{name}", "mine")
    with pytest.raises(LabError, match=f"{name} was not written by perflab"):
        require_own_files(bench.results, ["s"])
    if name == "report.html":
        assert "was not written by perflab" in bench.run("-F", expect=1) and path.read_text() == "mine"


@pytest.mark.slow
def test_a_run_needs_no_home(bench):
    bench.study("command: 'true'")
    variables = {name: value for name, value in os.environ.items() if name != "XDG_CACHE_HOME"}
    assert "MPLCONFIGDIR" not in bench.run(env=variables | {"HOME": str(bench.config)})
    assert bench.results.report.exists()
