"""`perflab bind` as launchers and users run it."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from bench import two_cores, until
from matplotlib.image import imread

from perflab.binding.launchers import this_rank
from perflab.hardware.machine import parse_list

PERFLAB = str(Path(sys.executable).with_name("perflab"))
needs_mpi = pytest.mark.skipif(not shutil.which("mpiexec"), reason="needs mpiexec")


def as_rank(rank=0, size=1, **more):
    variables = {"RANK": rank, "LOCAL_RANK": rank, "SIZE": size, "LOCAL_SIZE": size}
    return {
        "PATH": os.environ["PATH"],
        **{f"OMPI_COMM_WORLD_{k}": str(v) for k, v in variables.items()},
        **more,
    }


def bind(*words, env=None, **options):
    return subprocess.run(
        [PERFLAB, "bind", *map(str, words)], env=env or as_rank(), capture_output=True, text=True, **options
    )


@pytest.fixture
def topology(tmp_path):
    """Two of this machine's CPUs, with a GPU and a NIC."""
    cpus = sorted(os.sched_getaffinity(0))[:2]
    cores = "".join(f'<object type="Core"><object type="PU" os_index="{cpu}"/></object>' for cpu in cpus)
    (
        tmp_path / "node.xml"
    ).write_text(f"""<topology version="2.0"><object type="Machine" cpuset="0xf...f">{cores}
        <object type="PCIDev" pci_busid="0000:01:00.0" pci_type="0302 [10de:20b0] [0000:0000] 00"/>
        <object type="PCIDev" pci_busid="0000:02:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00">
          <object type="OSDev" name="mlx5_0" osdev_type="3">
            <info name="Port1State" value="1"/><info name="Port2State" value="4"/>
        </object></object></object></topology>""")
    return tmp_path / "node.xml"


@two_cores
@needs_mpi
@pytest.mark.parametrize("launcher_binding", ["none", "core"])
def test_under_mpiexec_each_ranks_affinity_is_its_plan(launcher_binding):
    code = "import os; os.write(1, f\"is {os.environ['PMI_RANK']} {sorted(os.sched_getaffinity(0))}\\n\".encode())"
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    words = ["mpiexec", "-n", "2", "-bind-to", launcher_binding, PERFLAB, "bind", sys.executable, "-c", code]
    output = subprocess.check_output(words, env=env, text=True)
    planned = [
        sorted(rank["cores"]) for rank in json.loads(bind("--ranks", 2, "--json", env=env).stdout)["ranks"]
    ]
    assert [json.loads(cpus) for _, cpus in sorted(re.findall(r"is (\d) (.*)", output))] == planned
    assert [
        sorted(parse_list(cpus)) for _, cpus in sorted(re.findall(r"Rank (\d) .* cores=(\S+)", output))
    ] == planned


def test_arguments_input_and_exit_status_pass_through():
    done = bind(
        "--", "sh", "-c", 'printf "<%s>" "$@"; cat; exit 7', "sh", "a b", "", "*.dat", "--ranks", input="in"
    )
    assert (done.returncode, done.stdout.splitlines()[1]) == (7, "<a b><><*.dat><--ranks>in")
    assert bind("sh", "-c", "kill -TERM $$").returncode == -signal.SIGTERM
    assert bind("no-such-program").returncode == 127


def test_the_program_inherits_nothing_from_python():
    direct = subprocess.run(["grep", "^Sig[IB]", "/proc/self/status"], capture_output=True, text=True).stdout
    assert bind("grep", "^Sig[IB]", "/proc/self/status").stdout.endswith(direct)
    assert "LC_CTYPE" not in bind("env").stdout


def test_the_program_gets_the_exports(topology):
    slurm = {
        "SLURM_PROCID": "5",
        "SLURM_LOCALID": "0",
        "SLURM_NTASKS": "6",
        "SLURM_NNODES": "6",
        "OMP_NUM_THREADS": "1",
    }
    lines = bind("--topology", topology, "env", env=slurm | {"PATH": os.environ["PATH"]}).stdout.splitlines()
    expected = (
        "CUDA_VISIBLE_DEVICES=0 CUDA_DEVICE_ORDER=PCI_BUS_ID UCX_NET_DEVICES=mlx5_0:2 OMP_PROC_BIND=true"
    )
    assert {*expected.split(), "OMPI_COMM_WORLD_RANK=5"} <= set(lines)


def test_memory_is_bound_as_reported():
    report, first, *_ = bind("cat", "/proc/self/numa_maps").stdout.splitlines() or pytest.skip("needs NUMA")
    nodes = re.search(r"membind=(\S+)", report)[1]
    policy = first.split()[1]
    assert (
        policy == "default"
        if nodes == "<off>"
        else parse_list(policy.removeprefix("bind:")) == parse_list(nodes)
    )


@pytest.mark.skipif(os.uname().machine != "x86_64" or not shutil.which("gcc"), reason="needs gcc on x86-64")
def test_a_container_that_refuses_memory_binding_still_gets_its_cpus(tmp_path):
    (tmp_path / "deny.c").write_text("""
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            struct sock_filter rules[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_set_mempolicy, 0, 1),
                BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
            struct sock_fprog filter = {4, rules};
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) ? 99 : execv(argv[1], argv + 1);
        }""")
    subprocess.run(["gcc", "deny.c", "-o", "deny"], cwd=tmp_path, check=True)
    output = subprocess.check_output(
        [tmp_path / "deny", PERFLAB, "bind", "nproc"], env=as_rank(NCORES_PER_MPI="1"), text=True
    )
    assert "membind=<off>" in output and output.endswith("\n1\n")


@two_cores
@pytest.mark.parametrize("already_running", [False, True])
@pytest.mark.slow
def test_mps_is_stopped_once_after_the_last_rank_and_only_if_we_started_it(
    tmp_path, topology, already_running
):
    log, control = tmp_path / "log", tmp_path / "nvidia-cuda-mps-control"
    refusal = "echo An instance of this daemon is already running; exit 1" if already_running else ":"
    control.write_text(
        f'#!/bin/sh\nif [ "$1" ]; then {refusal}; echo start >> {log}; else cat >> {log}; fi\n'
    )
    control.chmod(0o755)
    more = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "MPI_PER_GPU": "2",
        "CUDA_MPS_PIPE_DIRECTORY": str(tmp_path),
    }
    for rank in (1, 0):  # the second starts after the first has ended
        done = bind(
            "--topology", topology, "sh", "-c", f"sleep 0.4; echo rank >> {log}", env=as_rank(rank, 2, **more)
        )
        assert (done.returncode, done.stderr) == (0, "")
    expected = ["rank", "rank"] if already_running else ["start", "rank", "rank", "quit"]
    until(lambda: len(log.read_text().split()) >= len(expected))
    assert log.read_text().split() == expected


@pytest.mark.parametrize(("node", "size"), [(0, 2), (2, 2), (3, 1)])
def test_slurms_uneven_task_counts(node, size):
    env = {
        "SLURM_PROCID": "0",
        "SLURM_LOCALID": "0",
        "SLURM_NTASKS": "7",
        "SLURM_STEP_TASKS_PER_NODE": "2(x3),1",
    }
    assert this_rank(env | {"SLURM_NODEID": str(node)}).local_size == size


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:200], "cut off"),
        (lambda text: "<html></html>", "not an hwloc topology"),
        (lambda text: "", "not XML"),
        (lambda text: text.replace('"2.0"', '"4.0"'), "version 4.0"),
        (lambda text: text.replace("0xf...f", "zz"), "not a valid"),
    ],
)
def test_a_bad_topology_is_one_line(topology, spoil, message):
    topology.write_text(spoil(topology.read_text()))
    done = bind("--ranks", 1, "--topology", topology)
    assert (
        done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1 and not done.stdout
    )


@pytest.mark.slow
def test_a_nodes_plan_as_a_table_and_a_figure(topology, tmp_path):
    table = bind("--ranks", 1, "--topology", topology, "--figure", tmp_path / "plan.png").stdout
    assert table.split()[:5] == ["rank", "GPU", "cores", "membind", "NIC"] and "mlx5_0" in table
    assert imread(tmp_path / "plan.png").std() > 0.01


def test_a_rank_imports_no_heavy_module():
    code = "import sys; old = {*sys.modules}; import perflab.cli.entry, perflab.cli.bind; print(*{*sys.modules} - old)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"re", "typing", "enum", "dataclasses", "pathlib", "functools"} & set(imported)
