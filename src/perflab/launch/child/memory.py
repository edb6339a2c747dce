"""The peak memory of a function's calls, without that of its set-up and of the lab's look at its results."""

import re
import resource
from contextlib import suppress
from pathlib import Path


def peak() -> int:
    """Returns the most bytes that this process has had resident, or that a child had which it has waited for."""
    own = re.findall(rb"VmHWM:\s*(\d+)", Path("/proc/self/status").read_bytes())
    return max(*map(int, own), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, 0) << 10


def forget_peak() -> None:
    with suppress(OSError):  # in a sandbox that lacks the file, the peak is that of the whole launch
        Path("/proc/self/clear_refs").write_text("5")
