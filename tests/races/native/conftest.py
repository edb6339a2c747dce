import shutil

import pytest

from perflab.races.native import trials
from perflab.races.native.sources import check_sources
from perflab.races.native.trials import Options


@pytest.fixture
def project(bench, monkeypatch):
    """The current folder of a test, on a machine that has the tools. Programs get two runs, to save time."""
    if not shutil.which("clang"):
        pytest.skip("needs clang")
    monkeypatch.chdir(bench.folder)
    monkeypatch.setattr(trials, "_COUNTS", (4, 2))
    return bench


@pytest.fixture
def native(project):
    """Checks a program of one file."""

    def findings(source, *words, name="main.c", arguments=(), **options):
        project.write(name, source)
        return check_sources([name, *words], arguments, Options(**options))

    return findings
