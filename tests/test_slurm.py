"""Ranks under a real Slurm, which these tests start on loopback and stop again."""

import os
import re
import shutil
import subprocess
import tempfile

import pytest
from bench import ROOT, two_cores

pytestmark = [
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


def test_inside_a_job_srun_starts_the_ranks_as_one_world(bench, cluster):
    bench.write(
        "size.py",
        "import os\nfrom mpi4py import MPI\nprint('size', MPI.COMM_WORLD.size, 'SLURM_STEP_ID' in os.environ)",
    )
    bench.study(
        "command: python size.py\ngrid: {ranks: [1, 2]}\ncheck: {regex: 'size (.*)', expected: '{ranks} True'}"
    )
    job = [
        "sbatch",
        "--wait",
        "--nodes=1",
        "--ntasks=2",
        "--output=job.log",
        "--wrap",
        "perflab run study.yaml",
    ]
    done = subprocess.run(job, cwd=bench.folder, env=cluster, capture_output=True, timeout=300)
    assert done.returncode == 0, (bench.folder / "job.log").read_text()
    assert [len(launch["cpus"]) for launch in bench.stored()].count(2) >= 3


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
