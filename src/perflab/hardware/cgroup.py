"""Limits that control groups, version 1 or 2, put on this process. `root` holds /sys and /proc."""

from perflab.hardware.attributes import read
from perflab.hardware.machine import parse_list


def _groups(root: str, controller: str) -> list[str]:
    """This process's group and all above it: the tightest limit among them holds."""
    folders = []
    for line in read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            parts = name.split("/")
            folders += [
                f"{root}/sys/fs/cgroup/{controllers}{'/'.join(parts[: k + 1])}" for k in range(len(parts))
            ]
    return folders


def cpu_quota(root: str) -> float | None:
    quotas = []
    for group in _groups(root, "cpu"):
        text = read(f"{group}/cpu.max") or " ".join(
            read(f"{group}/cpu.cfs_{n}_us") for n in ("quota", "period")
        )
        quota, _, period = text.partition(" ")
        if quota.isdigit():
            quotas.append(int(quota) / int(period))
    return min(quotas, default=None)


def memory_limit(root: str) -> int | None:
    names = "memory.max", "memory.limit_in_bytes"
    limits = (read(f"{group}/{name}") for group in _groups(root, "memory") for name in names)
    return min((int(limit) for limit in limits if limit.isdigit()), default=None)


def recorded_cpuset(root: str, resource: str) -> list[int]:
    """The `cpus` or `mems` in a copy of a machine's files; empty if it shows no limit.

    On a live machine the kernel is asked instead, as a container may not show its own group.
    """
    group = read(f"{root}/proc/self/cpuset")
    for line in read(f"{root}/proc/mounts").splitlines():
        _, mount, kind, *_ = line.split()
        for name in (f"cpuset.{resource}.effective", f"cpuset.{resource}") if "cgroup" in kind else ():
            if text := read(f"{root}{mount}{group}/{name}"):
                return parse_list(text)
    return []
