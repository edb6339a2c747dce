"""Makes Python tell the tracer which modules it looks for, or in a profiled launch, name its compiled code.

Python lists every folder that it imports from. If the tracer counted those listings, any new file beside a script
would make its results stale. This module runs in the user's own Python, so it needs only the standard library.
"""

import os
import sys
from importlib import machinery

_HINT = "/perflab-hint/"
_IMPORT_SYSTEM = "importlib", "_frozen_importlib", "pkg_resources"


def _tell(hint: str, path: str = "") -> None:
    os.access(_HINT + hint + path, os.F_OK)


def install() -> None:
    posix, plain_listdir, plain_find_spec = sys.modules["posix"], os.listdir, machinery.FileFinder.find_spec

    def listdir(path: str = ".") -> "list[str]":
        if not str(sys._getframe(1).f_globals.get("__name__")).startswith(_IMPORT_SYSTEM):
            return plain_listdir(path)
        _tell("listing", os.path.abspath(path))
        try:
            return plain_listdir(path)
        finally:
            _tell("listing")

    def find_spec(self: machinery.FileFinder, name: str, target: None = None) -> object:
        spec = plain_find_spec(self, name, target)
        if not (spec and spec.loader and self.path.startswith((sys.prefix, sys.base_prefix))):
            _tell("module", os.path.join(os.path.abspath(self.path), name.rpartition(".")[2]))
        return spec

    os.supports_fd.add(listdir)
    vars(os)["listdir"] = vars(posix)["listdir"] = listdir
    machinery.FileFinder.find_spec = find_spec  # type: ignore[method-assign, assignment]


if __name__ == "sitecustomize":
    if _samples := os.environ.get("PERFLAB_SAMPLES"):
        __import__("atexit").register(__import__("perflab_numba_names").write_names, _samples)
    else:
        _tell("started")
        install()
        _, _is_given, _given = os.environ.pop("PYTHONPATH", "").partition(":")
        os.environ.update({"PYTHONPATH": _given} if _is_given else {})
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    _this = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # the installation's own, which this one has hidden
    except ImportError:
        sys.modules[__name__] = _this
