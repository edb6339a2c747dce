"""Studies and ranks under a real Slurm, which these tests start on loopback and stop again."""

import json
import os
import re
import shutil
import subprocess
import tempfile

import pytest
from bench import ROOT, application, two_cores, until

from perflab.hardware.record import detect

QUICK = "--seconds-between-status-checks", 1, "--slurm-init-seconds-before-status-checks", 1
pytestmark = [
    pytest.mark.slow,
    two_cores,
    pytest.mark.skipif(not shutil.which("srun") or os.geteuid(), reason="needs Slurm and root"),
]


@pytest.fixture(scope="module")
def cluster():
    """The environment in which Slurm's commands reach our cluster, and no other."""
    if os.path.lexists("/etc/slurm/slurm.conf"):
        pytest.skip("this machine belongs to a cluster")
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder:
        env = os.environ | {
            "LOCAL_SLURM_DIR": folder,
            "SLURM_CONF": f"{folder}/slurm.conf",
            "CUDA_VISIBLE_DEVICES": "",
        }
        os.chmod(folder, 0o755)
        started = subprocess.run(
            [ROOT / "tests/local-slurm.sh", "start"], env=env, capture_output=True, text=True
        )
        if "loopback address" in started.stderr:
            pytest.skip(started.stderr.strip())
        assert started.returncode == 0, started.stderr
        yield env
        subprocess.run([ROOT / "tests/local-slurm.sh", "stop"], env=env, check=True)


def run_as_job(bench, cluster, command, *options):
    job = ["sbatch", "--wait", *options, "--output=job.log", "--wrap", command]
    done = subprocess.run(job, cwd=bench.folder, env=cluster, capture_output=True, timeout=300)
    assert done.returncode == 0, (bench.folder / "job.log").read_text()


def test_inside_a_job_srun_starts_the_ranks_as_one_world(bench, cluster):
    bench.write(
        "size.py",
        "import os\nfrom mpi4py import MPI\nprint('size', MPI.COMM_WORLD.size, 'SLURM_STEP_ID' in os.environ)",
    )
    bench.study(
        "command: python size.py\ngrid: {ranks: [1, 2]}\ncheck: {regex: 'size (.*)', expected: '{ranks} True'}"
    )
    run_as_job(bench, cluster, "perflab run study.yaml", "--nodes=1", "--ntasks=2")
    assert [len(launch["cpus"]) for launch in bench.stored()].count(2) >= 3


def test_ranks_on_two_nodes_are_profiled_node_by_node(bench, cluster):
    """Both nodes lie on this machine's first core, so only one of the ranks can work."""
    bench.write(
        "rank.sh",
        "#!/bin/sh\n[ $SLURM_PROCID = 0 ] && exec sleep 0.3\ntimeout 0.3 awk 'BEGIN {for (;;);}' || true\n",
    )
    bench.study(
        "command: ./rank.sh\nparams: {nodes: 2, ranks: 2}\nprofile: true", "sampling: {max_launches: 1}"
    )
    run_as_job(bench, cluster, "perflab run study.yaml results/s/losses.csv", "--nodes=2", "--exclusive")
    profile = next(launch["profile"] for launch in bench.stored(observed=True) if "profile" in launch)
    seconds = {cause: sum(some.values()) for cause, some in profile["seconds"].items()}
    assert profile["cores"] == 2 and (seconds["work"], seconds["blocked"]) == pytest.approx(
        (0.3, 0.3), abs=0.12
    )


def test_bind_divides_each_node_among_its_own_uneven_ranks(cluster):
    words = [
        "srun",
        "--nodes=2",
        "--ntasks=3",
        "perflab",
        "bind",
        "grep",
        "Cpus_allowed_list",
        "/proc/self/status",
    ]
    output = subprocess.check_output(words, env=cluster, text=True, timeout=120)
    first, second, alone = (
        set(cpus.split(",")) for _, cpus in sorted(re.findall(r"Rank (\d) .* cores=(\S+)", output))
    )
    assert not first & second and first | second <= alone


def queue(cluster, *options):
    return subprocess.check_output(["squeue", "--noheader", *options], env=cluster, text=True).split()


def test_the_smoke_config_runs_under_the_profile_and_then_needs_no_job(bench, cluster):
    bench.as_checkout()
    words = "snakemake", "--profile", "slurm", "--configfile", "config/smoke.yaml", *QUICK
    bench.call(*words, env=cluster)
    assert (bench.summary("roofline_share", "stencil")["median"] > 0).all() and len(
        bench.summary(study="histogram")
    ) == 4
    assert json.loads(bench.results.machine().read_text())["cores"] == len(os.sched_getaffinity(0))
    rules = sorted(
        comment.split("_")[1]
        for comment in queue(cluster, "--states=all", "--format=%k")
        if "rule_" in comment
    )
    assert rules == ["calibrate", "detect", "measure", "measure", "prepare", "prepare"]
    assert "submitted" not in bench.call(*words, env=cluster)


def test_a_node_of_another_class_than_the_recorded_one_measures_nothing(bench, cluster):
    bench.study("command: 'true'")
    record = detect() | {"request": {"slurm": {}}, "l2": 1}
    bench.write("results/machine.request.txt", "")
    bench.write("results/machine.json", json.dumps(record))
    assert (
        "differs in l2" in bench.run("--profile", "slurm", *QUICK, env=cluster, expect=1)
        and not bench.stored()
    )


def test_points_span_nodes_and_node_types_have_their_own_records(bench, cluster):
    bench.write("where.sh", '#!/bin/sh\necho "on $SLURMD_NODENAME"\n')
    bench.config.write_text(
        """
        slurm: {partition: debug, time: 10m}
        studies:
          types:
            command: ./where.sh
            grid: {node_type: [typeA, typeB]}
            check: {regex: 'on (.*)'}
            baseline: {node_type: typeA}
            sampling: {min_launches: 3, max_launches: 3}
          s:
            command: "{python} -m mpi4py.bench helloworld"
            grid: {nodes: [1, 2]}
            derive: {ranks: nodes}
            check: {regex: 'process . of (.)', expected: '{nodes}'}
            sampling: {min_launches: 2, max_launches: 2}
        """
    )
    bench.run("--profile", "slurm", *QUICK, env=cluster)
    assert (bench.summary().launches >= 2).all() and bench.summary().speedup.notna().all()
    assert {launch["answers"][0]["text"] for launch in bench.stored("types")} == {"n1", "n2"}
    assert "allows for drift" in bench.summary(study="types").reason[1]
    requests = [
        json.loads(path.read_text())["request"]["slurm"] for path in bench.results.root.glob("machine*.json")
    ]
    assert {request.get("constraint") for request in requests} == {"typeA", "typeB", None}


def test_a_file_that_only_a_rank_on_another_node_reads_measures_again(bench, cluster):
    bench.write("read.sh", "#!/bin/sh\ncat $SLURMD_NODENAME.txt\n")
    bench.study("command: ./read.sh\nparams: {nodes: 2, ranks: 2}", "sampling: {max_launches: 1}")
    for name in ("n1.txt", "n2.txt"):
        bench.write(name, "1")
    bench.run("results/s/summary.csv", "--profile", "slurm", *QUICK, env=cluster)
    assert "1 done" in bench.call("perflab", "status", "study.yaml")
    bench.write("n2.txt", "2")
    assert "s is due: n2.txt changed" in bench.run("-n", "--profile", "slurm", env=cluster)


def test_cancelled_shards_lose_only_the_launch_in_progress(bench, cluster):
    bench.write(
        "slow.sh",
        '#!/bin/sh\n[ "$(cat done.log | wc -l)" = 3 ] && [ ! -e go ] && touch stuck && sleep 600\necho >> done.log\n',
    )
    bench.study("command: ./slow.sh\nshards: 2", "sampling: {min_launches: 8, max_launches: 8, warmup: 0}")
    with bench.start("perflab", "run", "study.yaml", "--profile", "slurm", *QUICK, env=cluster) as run:
        until(lambda: (bench.folder / "stuck").exists() or run.poll() is not None, 180)
        subprocess.run(["scancel", *queue(cluster, "--format=%i")], env=cluster, check=True)
        assert "CANCELLED" in run.communicate(timeout=180)[0] and run.returncode == 1
    assert [launch["status"] for launch in bench.stored(observed=True)] == ["ok"] * 3
    bench.write("go", "")
    bench.run("--profile", "slurm", *QUICK, env=cluster)
    rounds = [launch["round"] for launch in bench.stored() if not launch["disturbed"]]
    assert (
        len(bench.stored(observed=True)) == len((bench.folder / "done.log").read_text())
        and bench.summary().failed_launches[0] == 0
    )
    assert len({*rounds}) == len(rounds) <= 8 <= len(bench.stored())


@pytest.mark.parametrize(
    "request_", ["params: {nodes: 3, ranks: 3}", "slurm: {constraint: typeC}", "slurm: {gpus: 1}"]
)
def test_a_request_that_no_node_can_satisfy_is_an_error(bench, cluster, request_):
    bench.study(f"command: 'true'\n{request_}")
    assert "Slurm cannot run a job with" in bench.run("--profile", "slurm", env=cluster, expect=1)
    assert not queue(cluster)


def test_the_ranks_of_an_application_share_a_folder_across_nodes(bench, cluster):
    verify = application(bench, "derive: {ranks: nodes}", "nodes")
    bench.run("--profile", "slurm", *QUICK, env=cluster)
    verify()
