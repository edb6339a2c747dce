import ctypes.util
import shutil

import numpy as np
import pytest
from bench import two_cores

from perflab.kernels.histogram import HistogramBuilder
from perflab.kernels.histogram.case import case as histogram
from perflab.kernels.stencil import Lattice
from perflab.kernels.stencil.case import case as stencil

ONCE = "sampling: {min_launches: 1, max_launches: 1}"


def test_the_histograms_check_notices_one_lost_row(monkeypatch):
    build = HistogramBuilder.build
    monkeypatch.setattr(HistogramBuilder, "build", lambda self, g, rows, out: build(self, g, rows[1:], out))
    case = histogram(rows=5000)
    case.run()
    with pytest.raises(AssertionError, match="off by"):
        case.check()


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_the_stencils_check_notices_one_lost_step(monkeypatch, precision):
    advance = Lattice.advance
    monkeypatch.setattr(Lattice, "advance", lambda self, steps: advance(self, steps - 1))
    case = stencil(cells=24, precision=precision)
    case.run()
    with pytest.raises(AssertionError, match="off by"):
        case.check()


@two_cores
def test_the_histograms_peers_pass_their_checks(bench):
    pytest.importorskip("xgboost")
    if not ctypes.util.find_library("gomp"):
        pytest.skip("LightGBM needs libgomp")
    grid = "{variant: [xgboost, lightgbm-row, lightgbm-col, sklearn], data: [dense, sparse], node_fraction: [1, 0.1]}"
    bench.study(f"kernel: histogram\nparams: {{rows: 20000, features: 60, threads: 2}}\ngrid: {grid}", ONCE)
    assert list(bench.measure().launches) == [1] * 16


@pytest.mark.skipif(not shutil.which("g++"), reason="lbmpy needs g++")
def test_lbmpy_passes_the_stencils_check(bench):
    pytest.importorskip("lbmpy")
    grid = "{variant: [lbmpy-aa, lbmpy-esotwist, lbmpy-pull]}"
    bench.study(f"kernel: stencil\nparams: {{cells: [32, 16, 24], steps: 3}}\ngrid: {grid}", ONCE)
    assert list(bench.measure().launches) == [1] * 3


def test_a_users_table_is_measured_again_when_it_changes(bench):
    bench.study("kernel: histogram\nparams: {data: my table.csv}", ONCE)
    for rows in (10, 30):
        bench.write("my table.csv", "a,b\n" + "1,2\n" * rows)
        seconds = bench.measure()["median"][0]
        assert bench.summary("updates_per_second")["median"][0] * seconds == pytest.approx(2 * rows, rel=0.05)


def test_bad_values_fail_their_point_with_the_cause_and_huge_ones_are_skipped(bench):
    grid = "[{variant: [tunde]}, {cells: [20000]}, {device: [cuda]}]"
    bench.study(f"kernel: stencil\ngrid: {grid}", ONCE)
    summary = bench.measure()
    assert list(summary.status) == ["failed", "skipped", "skipped"]
    assert "did you mean tuned?" in summary.reason[0] and "GiB" in summary.reason[1]


def test_the_triad_counts_the_bytes_that_it_was_given(bench):
    bench.study("kernel: triad\nparams: {bytes: 2.4e6}", ONCE)
    seconds = bench.measure()["median"][0]
    assert np.isclose(bench.summary("bandwidth")["median"][0] * seconds, 2.4e6, rtol=0.05)
