"""A reproducible performance lab. Importing it loads neither NumPy nor Snakemake."""

from __future__ import annotations

TYPE_CHECKING = False  # importing `typing` would double the start-up of every helper process
if TYPE_CHECKING:
    from perflab.analysis.tables import load
    from perflab.case import Case, Rate, Skip

__all__ = ["Case", "Rate", "Skip", "load"]
__version__ = "0.1.0"

_HOMES = {"Case": "case", "Rate": "case", "Skip": "case", "load": "analysis.tables"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'perflab' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"perflab.{_HOMES[name]}"), name)
