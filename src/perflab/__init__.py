"""A reproducible performance lab. Importing it loads neither NumPy nor Snakemake."""

from __future__ import annotations

import os

TYPE_CHECKING = False  # importing `typing` would double the start-up of every helper process
if TYPE_CHECKING:
    from perflab.analysis.launches import launches
    from perflab.analysis.tables import load
    from perflab.api.running import run
    from perflab.api.timing import time
    from perflab.case import Case, Findings, Profile, Rate, Skip
    from perflab.declaration import DefaultFigure, Kernel, Quantity, Roofline
    from perflab.errors import LabError
    from perflab.timers import region, section

__all__ = [
    "Case",
    "DefaultFigure",
    "Findings",
    "Kernel",
    "LabError",
    "Profile",
    "Quantity",
    "Rate",
    "Roofline",
    "Skip",
    "launches",
    "load",
    "region",
    "run",
    "section",
    "time",
]
__version__ = "0.2.0"

_HOMES = {
    **dict.fromkeys(["Case", "Findings", "Profile", "Rate", "Skip"], "case"),
    **dict.fromkeys(["DefaultFigure", "Kernel", "Quantity", "Roofline"], "declaration"),
    "launches": "analysis.launches",
    "load": "analysis.tables",
    "LabError": "errors",
    "run": "api.running",
    "time": "api.timing",
    "region": "timers",
    "section": "timers",
}


def _open_inbox() -> None:
    """Worker processes write their timers here, and may start before this process has imported `timers`."""
    os.memfd_create(f"perflab-timers-{os.getpid()}")


if hasattr(os, "memfd_create"):
    _open_inbox()
    os.register_at_fork(after_in_child=_open_inbox)


def __getattr__(name: str) -> object:
    if name not in _HOMES and name != "timers":
        raise AttributeError(f"module 'perflab' has no attribute {name!r}")
    from importlib import import_module

    module = import_module(f"perflab.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name, module)
    return globals()[name]
