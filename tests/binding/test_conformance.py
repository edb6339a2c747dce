"""The recorded cases of binder.sh: those that it gets right, and those that it gets wrong."""

import json
import re
import tarfile
from types import SimpleNamespace

import pytest

from perflab.binding import system
from perflab.cli.bind import _machine, bind
from perflab.hardware.machine import parse_list

LINE = re.compile(r"MPI Rank (\d+) host \S+ GPU=(\S*) cores=(\S+) membind=(\S+) UCX_NET_DEVICES=(\S*)\n")


@pytest.fixture
def dry_run(conformance, monkeypatch, capfd):
    def run(case, launcher):
        env, topology = case["env"] | launcher, str(conformance / "binding" / case["topology"])
        monkeypatch.setattr(system, "starting_environment", lambda: env)
        code = bind(["--dry-run", "--topology", topology, "app"])
        out, err = capfd.readouterr()
        if code:
            assert not out and err.count("\n") == 1
            return SimpleNamespace(exit=code)
        _, gpu, cores, memory, ucx = LINE.fullmatch(out).groups()
        bind(["--dry-run", "--json", "--topology", topology, "app"])
        exported = {
            k: v for k, v in (env | json.loads(capfd.readouterr().out)["exports"]).items() if v is not None
        }
        memory = None if memory == "<off>" else sorted(parse_list(memory))
        return SimpleNamespace(
            exit=0, gpu=gpu, cores=sorted(parse_list(cores)), memory=memory, ucx=ucx, env=exported, err=err
        )

    return run


def cases(conformance, name):
    return json.loads((conformance / "binding" / f"{name}.json").read_text())


@pytest.mark.slow
def test_where_binder_is_right_the_plan_is_the_same(conformance, dry_run):
    recorded = cases(conformance, "same-as-binder")
    assert len(recorded) == 52
    for case in recorded:
        for rank in case["ranks"]:
            ours = dry_run(case, rank["launcher_env"])
            assert ours.exit == rank["exit"], case["id"]
            if not ours.exit:
                assert (ours.gpu, ours.cores, ours.memory) == (rank["gpu"], rank["cores"], rank["membind"]), (
                    case["id"]
                )
                assert ours.ucx in rank["ucx_one_of"] and rank["exports"].items() <= ours.env.items(), case[
                    "id"
                ]


def stepped(*spans):
    return " ".join(",".join(map(str, range(*span))) for span in spans)


DEFAULT = "0-8 9-17 18-26 27-35"
# What each rank gets, separated by spaces. NICs are mlx5 numbers, and `-` is nothing.
RIGHT = {
    "3gpu-overlap": {"cores": "0-8 9-17 18-35", "memory": "0 0 1"},
    "6gpu-pci2-overlap": {"gpu": "0 2 4", "cores": "0-8 9-17 18-35", "memory": "0 0 1"},
    "3gpu-mpg2": {"cores": "0-3 4-7 8-11 12-15 18-26 27-35", "nic": "0 0 0 0 1 1"},
    "nogpu-n3-overlap": {"cores": "0-8 9-17 18-35", "unset": "CUDA_VISIBLE_DEVICES"},
    "nogpu-n4": {"cores": DEFAULT, "nic": "0 0 1 1", "unset": "CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES"},
    "nogpu-n1-half-cores": {"cores": "0-35"},
    "nonic": {"unset": "UCX_NET_DEVICES OMPI_MCA_btl_openib_if_include"},
    "roundrobin": {"cores": stepped((0, 17, 2), (18, 35, 2), (1, 18, 2), (19, 36, 2)), "memory": "0 0 1 1"},
    "cpuset": {"cores": "4-7 8-11 22-25 26-29"},
    "ht-shares-cores": {"cores": "0-8,36-44 9-17,45-53 18-26,54-62 27-35,63-71"},
    "ht-omp2-shares-cores": {"cores": "0,4 9,13 18,22 27,31"},
    "ht-without-smt": {"cores": DEFAULT},
    "ht-force-sockets": {"cores": "0-8,36-44 9-17,45-53"},
    "ngpus2-wrong-socket": {"cores": "0-8 9-17", "memory": "0 0", "nic": "0 0"},
    "gpus-all-socket0": {"cores": "0-8 9-17", "memory": "0 0"},
    "gpu-on-socket1": {"cores": "18", "memory": "1"},
    "half-numas-2socket": {"cores": DEFAULT},
    "slurm-uneven-5+4": {"exit": 104},
    "slurm-uneven-nogpu": {"cores": "0-8 9-17 18-35"},
    "hydra-inside-sbatch": {"gpu": "0 1 2 3"},
    "preset-cuda-visible": {"gpu": "2 3", "cores": "18-26 27-35", "memory": "1 1", "nic": "1 1"},
    "preset-mig": {
        "gpu": "MIG-377e0049-554c-540b-93c6-d0976f8426cb",
        "cores": "0-35",
        "warning": "cannot tell",
    },
    "preset-empty": {"cores": "0-35", "CUDA_VISIBLE_DEVICES": "-"},
    "preset-rocr": {
        "ROCR_VISIBLE_DEVICES": "4 5",
        "unset": "HIP_VISIBLE_DEVICES CUDA_VISIBLE_DEVICES",
        "cores": "0-7 8-15",
        "memory": "0 0",
    },
    "gpu-binding-unset": {"unset": "HIP_VISIBLE_DEVICES CUDA_VISIBLE_DEVICES"},
    "argv-split": {"cores": "0-8"},  # test_ranks.py runs real programs for this case and the next
    "mps-never-stopped": {"gpu": "0 0", "ENABLE_MPS": "true true"},
    "use-numactl-1": {"memory": "0"},
    "omp-nested-list": {"cores": "0-7 9-16"},
    "omp-zero": {"exit": 2},
    "omp-over-ncores": {"cores": "0,4", "warning": "8 threads"},
    "pci-zero": {"exit": 106},
    "pci3-mpg3": {"exit": 106},
    "nb-nics-per-node4": {"nic": "0 0 1 1"},
    "juwels-nics-per-node2": {"nic": "0 0 2 2"},
    "juwels-nics-swapped": {"nic": "1 0 3 2"},
    "dgx-10nic": {"nic": "0 1 2 3 4 5 6 7"},
    "dgx-2gpu-visible": {"exit": 104},
    "dgx-2gpu-visible with 2 ranks": {"cores": "96-127 64-95", "memory": "6,7 4,5", "nic": "6 7"},
    "dgx-no-amd-opti": {"memory": "3 2 1 0 7 6 5 4"},
    "real-lassen": {
        "cores": stepped((8, 45, 4), (48, 85, 4), (96, 133, 4), (136, 173, 4)),
        "memory": "0 0 8 8",
    },
    "real-turin": {"memory": "0,1 2,3 4,6 5,7", "nic": "4 5 4 5"},
    "real-pascal": {"cores": "0-8 9-17", "memory": "0 0"},
    "real-hybrid": {"cores": "0,2,4 6,8,10", "warning": "efficiency cores"},
    "real-sparse-numa": {
        "cores": "0-5 6-11 12-17 18-23 24-29 30-35 36-41 42-47",
        "memory": "0 1 2 33 34 45 72 73",
    },
    "ngpus2-sockets1-nic": {"nic": "0 0"},
    "3gpu-mpg2-n2": {"cores": "0-3 4-7"},
}


@pytest.mark.slow
def test_where_binder_is_wrong_the_plan_is_right(conformance, dry_run):
    recorded = {case["id"]: case for case in cases(conformance, "better-than-binder")}
    two_ranks = {"launcher_envs": recorded["real-pascal"]["launcher_envs"]}
    recorded["dgx-2gpu-visible with 2 ranks"] = recorded["dgx-2gpu-visible"] | two_ranks
    assert recorded.keys() == RIGHT.keys()
    for name, case in recorded.items():
        ranks, right = [dry_run(case, launcher) for launcher in case["launcher_envs"]], dict(RIGHT[name])
        assert {rank.exit for rank in ranks} == {right.pop("exit", 0)}, name
        if ranks[0].exit:
            continue
        warning, unset = right.pop("warning", None), right.pop("unset", "").split()
        assert warning in ranks[0].err if warning else not ranks[0].err, name
        assert not any(variable in rank.env for rank in ranks for variable in unset), name
        for key, text in right.items():
            for rank, word in zip(ranks, text.split(), strict=True):
                found = rank.ucx if key == "nic" else getattr(rank, key, rank.env.get(key))
                spelt = {"cores": parse_list, "memory": parse_list, "nic": "mlx5_{}:1".format}
                assert found == spelt.get(key, lambda word: word.strip("-"))(word), name


COUNTS = {  # sockets, nodes with usable cores, cores, hardware threads, GPUs and NICs
    "lassen-power9": (2, 2, 40, 160, 4, 4),
    "coral-ea-power8-v1": (2, 2, 20, 160, 4, 2),
    "quartz-smt-off": (2, 2, 36, 36, 0, 1),
    "pascal-2gpu-one-socket": (2, 2, 36, 72, 2, 1),
    "tioga-mi250x": (1, 4, 64, 128, 8, 4),
    "knl-snc4-hbm-v1": (1, 4, 68, 272, 0, 1),
    "turin-4gpu": (2, 8, 128, 256, 4, 6),
    "dgx2-16gpu-v3": (2, 2, 4, 4, 16, 0),
    "roundrobin-pci-v3": (2, 2, 12, 24, 3, 1),
    "cpuset-cpuless-v3": (6, 3, 10, 10, 0, 0),
    "gpu-numa-nodes": (2, 2, 8, 32, 0, 0),
    "hybrid-p-e": (1, 1, 14, 20, 0, 0),
    "offline-cpu0": (2, 1, 17, 17, 0, 0),
    "cgroup2-restricted": (1, 2, 6, 6, 0, 0),
    "sparse-numa-ids": (4, 8, 48, 48, 0, 0),
}


@pytest.mark.parametrize("name", COUNTS)
def test_real_machines_are_read_whole(conformance, name):
    machine = _machine({"--topology": str(conformance / f"binding/real/{name}.xml")})
    parts = machine.sockets, machine.nodes, machine.cores, machine.cpus, machine.gpus, machine.nics
    assert tuple(map(len, parts)) == COUNTS[name]


@pytest.mark.parametrize(
    "name", ["cgroup2-restricted", "gpu-numa-nodes", "hybrid-p-e", "offline-cpu0", "sparse-numa-ids"]
)
@pytest.mark.slow
def test_the_two_readers_agree(conformance, tmp_path, name):
    with tarfile.open(conformance / f"binding/real/sysfs/{name}.tar.bz2") as archive:
        archive.extractall(tmp_path, filter="tar")
    (root,) = tmp_path.iterdir()
    from_sysfs, from_xml = (
        _machine({"--topology": str(path)}) for path in (root, conformance / f"binding/real/{name}.xml")
    )
    assert from_sysfs == from_xml._replace(model="")
