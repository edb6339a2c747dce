"""Limits that control groups, version 1 or 2, put on this process."""

from collections.abc import Iterator
from pathlib import Path


def read(path: Path) -> str:
    """A kernel attribute, or nothing where this kernel lacks it."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's group and all above it: the tightest limit among them holds."""
    mount = root / "sys/fs/cgroup"
    for line in read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            for level in (group, *group.parents):
                yield mount / controllers / level


def cpu_quota(root: Path) -> float | None:
    quotas = []
    for group in _groups(root, "cpu"):
        text = read(group / "cpu.max") or " ".join(
            read(group / f"cpu.cfs_{n}_us") for n in ("quota", "period")
        )
        quota, _, period = text.partition(" ")
        if quota.isdigit():
            quotas.append(int(quota) / int(period))
    return min(quotas, default=None)


def memory_limit(root: Path) -> int | None:
    names = "memory.max", "memory.limit_in_bytes"
    limits = (read(group / name) for group in _groups(root, "memory") for name in names)
    return min((int(limit) for limit in limits if limit.isdigit()), default=None)
