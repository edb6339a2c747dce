"""Names the version of a kernel's sources, under which its compiled code and its prepared data are kept.

Numba notices an edit to a function's own file, but not to the file of a function that it calls.
"""

import functools
from pathlib import Path

from perflab.files import digest, file_digest

_KERNELS = Path(__file__).parent


def sources_digest(file: str) -> str:
    """Returns a digest of the kernel that this file belongs to, and of the modules that all kernels share."""
    root = Path(file)
    while root.parent not in (_KERNELS, root) and (root.parent / "__init__.py").exists():
        root = root.parent
    return _digest(root)


@functools.cache
def _digest(root: Path) -> str:
    shared = [*_KERNELS.glob("*.py"), _KERNELS.parent / "timers/clock.py"]
    own = root.rglob("*.py") if root.is_dir() else [root] * root.exists()
    return digest([file_digest(path) for path in sorted({*shared, *own})])
