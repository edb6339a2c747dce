import os
import re
import signal
import sys
from pathlib import Path

import pytest
from bench import Bench
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
# As in an activated environment; and never a job of a cluster that the tests did not start.
os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
# A shell starts its background jobs, which these tests may be, with SIGINT ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
for name in [name for name in os.environ if name.startswith("SLURM_")]:
    del os.environ[name]


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path / "my project")


@pytest.fixture
def conformance():
    if not (folder := os.environ.get("PERFLAB_CONFORMANCE_DIR")):
        pytest.skip("PERFLAB_CONFORMANCE_DIR does not name the recordings of real machines and programs")
    return Path(folder)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where all tools are meant to be installed, a test may skip only for want of a GPU or of the recordings."""
    report = yield
    is_excused = report.skipped and re.search("GPU|PERFLAB_CONFORMANCE_DIR", str(report.longrepr))
    if report.skipped and not is_excused and os.environ.get("PERFLAB_REQUIRE_TOOLS"):
        report.outcome, report.longrepr = "failed", f"{report.longrepr[2]}, but PERFLAB_REQUIRE_TOOLS is set"
    return report
