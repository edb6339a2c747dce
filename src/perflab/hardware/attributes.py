"""The small files of /sys and /proc. What a kernel lacks reads as empty."""

import os


def read(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as stream:
            return stream.readall().decode(errors="replace").strip("\0\n ")
    except OSError:
        return ""


def entries(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def fields(text: str, separator: str = ":") -> dict[str, str]:
    pairs = (line.partition(separator) for line in text.splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}
