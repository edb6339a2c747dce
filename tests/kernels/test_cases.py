import ctypes.util
import inspect
import platform
import re
import shutil

import numpy as np
import pytest
from bench import two_cores

from perflab.kernels.histogram import HistogramBuilder
from perflab.kernels.histogram.case import case as histogram
from perflab.kernels.histogram.workloads import Source
from perflab.kernels.stencil import Lattice
from perflab.kernels.stencil.case import case as stencil
from perflab.kernels.triad.case import case as triad
from perflab.study import columns
from perflab.study.expressions import CONSTANTS
from perflab.study.grid import MEANINGFUL

ONCE = "sampling: {min_launches: 1, max_launches: 1}"

pytestmark = pytest.mark.slow


def test_the_histograms_check_notices_one_lost_row(monkeypatch):
    build = HistogramBuilder.build
    monkeypatch.setattr(HistogramBuilder, "build", lambda self, g, rows, out: build(self, g, rows[1:], out))
    case = histogram(rows=5000, node_fraction=0.9)
    case.run()
    with pytest.raises(AssertionError, match="off by"):
        case.check()


def test_the_replays_check_notices_one_lost_row_of_the_last_node(monkeypatch):
    case, build, calls = (
        histogram(rows=5000, workload="tree", tree_nodes=30),
        HistogramBuilder.build,
        iter(range(99)),
    )
    monkeypatch.setattr(
        HistogramBuilder, "build", lambda self, g, rows, out: build(self, g, rows[next(calls) == 29 :], out)
    )
    with pytest.raises(AssertionError, match="node 29 is off by"):
        case.check()


@pytest.mark.parametrize("data", ["dense", "sparse"])
@pytest.mark.parametrize("how", [{}, {"batch": 7}, {"subtraction": True}, {"variant": "baseline"}])
def test_a_tree_is_replayed_in_any_way(data, how):
    case = histogram(data=data, rows=4000, features=40, workload="tree", tree_nodes=60, threads=2, **how)
    assert case.run() == case.run() == 60
    case.check()


def test_the_prepared_table_is_cached_once_for_all_numbers_of_threads(tmp_path, monkeypatch):
    monkeypatch.setenv("PERFLAB_CACHE", str(tmp_path))
    files = []
    for threads in (1, 2):
        case = histogram(rows=5000, threads=threads)
        case.run()
        case.check()
        files.append(sorted(tmp_path.glob("*/*")))
    assert files[0] and files[0] == files[1]


def test_a_grown_trees_children_share_out_their_parents_rows_and_part_the_classes():
    load = Source("sparse", 4000, 60).tree(41)
    (gradients, root), parents = load.nodes[0], load.parents()
    for left in range(1, 41, 2):
        children = np.concatenate([rows for _, rows in load.nodes[left : left + 2]])
        assert np.array_equal(np.sort(children), load.nodes[parents[left]][1])
    assert (
        len(root) == 4000
        and abs(gradients[load.nodes[1][1], 0].mean() - gradients[load.nodes[2][1], 0].mean()) > 0.1
    )


RECORD = {
    "gmat_row_ptr.txt": "0 2 3\n5\n",
    "gmat_index.txt": "0 257 255 0 256",
    "gmat_cut_row_ptr.txt": "\ufeff0\r\n256\r\n258\r\n",
    "gpair-7.txt": "1 10\n2 20\n4 40\n",
    "rowind-7-0.txt": "0 1 2",
    "rowind-7-10.txt": "",
    "rowind-7-2.txt": "0\t2\n",
}


def test_a_record_folder_is_replayed_in_order_and_again_when_it_changes(bench):
    for name, text in RECORD.items():
        bench.write(f"record/{name}", text)
    load = Source(str(bench.folder / "record"), None, None).tree(2920)
    assert [rows.tolist() for _, rows in load.nodes] == [[0, 1, 2], [0, 2], []]
    assert load.expected[[0, 255, 256, 257]].tolist() == [[5, 50], [2, 20], [4, 40], [1, 10]]
    bench.study("kernel: histogram\nparams: {data: record}\ngrid: {variant: [baseline, tuned]}", ONCE)
    for updates in (9, 10):
        bench.measure()
        assert bench.work("updates_per_second") == [updates] * 2
        bench.write("record/rowind-7-11.txt", "1")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("gpair-7.txt", "1 10\n2 2,5\n4 40", "row 2, column 2: '2,5' is not a number"),
        ("gpair-7.txt", "1 10", "3 rows need 6"),
        ("gmat_index.txt", "0 257 255 0", "it has 4 bins"),
        ("gmat_index.txt", "0 258 255 0 256", "the bin 258"),
        ("gmat_index.txt", "0 1 255 0 256", "two bins of one feature"),
        ("gmat_row_ptr.txt", "0 3 2 5", "never fall"),
        ("rowind-7-0.txt", "0 3", "row id 3"),
        ("rowind-7-0.txt", "0 -1", "row 1, column 2"),
        ("rowind-8-0.txt", "0", "gpair-TAG.txt"),
    ],
)
def test_a_bad_record_folder_names_the_cause(tmp_path, name, text, message):
    for file, content in (RECORD | {name: text}).items():
        (tmp_path / file).write_text(content)
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        histogram(data=str(tmp_path))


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
def test_lbmpy_passes_the_stencils_check_even_without_a_home(bench, monkeypatch):
    pytest.importorskip("lbmpy")
    grid = "[{variant: [lbmpy-aa, lbmpy-esotwist, lbmpy-pull]}, {variant: [lbmpy-aa], case: [cavity], collision: [trt]}]"
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    settings = "params: {cells: [32, 16, 24], steps: 3}\nenv: {HOME: /dev/null}"
    bench.study(f"kernel: stencil\n{settings}\ngrid: {grid}", ONCE)
    assert list(bench.measure().launches) == [1] * 4


@two_cores
def test_partial_reduce_is_wrong_by_a_stated_size_and_phases_are_metrics(bench):
    study = "kernel: histogram\nparams: {rows: 20000}\ngrid: {variant: [baseline, partial_reduce], threads: [1, 2]}"
    bench.study(study, ONCE)
    summary = bench.measure()
    assert (
        list(summary.launches) == [1, 1, 1, 0]
        and summary.status[3] == "wrong"
        and np.isnan(summary.speedup[3])
    )
    assert 40 < float(re.search(r"in all by (\S+)%", summary.reason[3])[1]) < 80
    phases = sum(
        bench.summary(f"region:{name}")["median"][1] for name in ("zero", "accumulate", "reduce", "wait")
    )
    assert 0 < bench.summary("thread:1:busy")["median"][0] <= 1.5 * phases


@pytest.mark.parametrize(
    ("kernel", "variant", "instruction"), [("histogram", "atomic", "lock"), ("stencil", "baseline", "divsd")]
)
@pytest.mark.skipif(platform.machine() != "x86_64", reason="looks for x86 instructions")
def test_assembly_is_a_target(bench, kernel, variant, instruction):
    bench.study(f"kernel: {kernel}")
    bench.run(f"results/s/assembly/{variant}.s")
    assert instruction in bench.results.assembly("s", variant).read_text() and not bench.stored()


def test_a_users_table_is_measured_again_when_it_changes(bench):
    bench.study("kernel: histogram\nparams: {data: my table.csv}", ONCE)
    for rows in (10, 30):
        bench.write("my table.csv", "a,b\n" + "1,2\n" * rows)
        bench.measure()
        assert bench.work("updates_per_second") == [2 * rows]


def test_each_way_to_read_a_file_has_its_own_cached_table(bench):
    bench.write("t.csv", "0,1\n5,6\n7,8\n")
    bench.study("kernel: histogram\nparams: {data: t.csv}\ngrid: {header: [true, false]}", ONCE)
    bench.measure()
    assert bench.work("updates_per_second") == [4, 6]


def test_a_study_sets_the_size_of_the_tree(bench):
    bench.study("kernel: histogram\nparams: {rows: 1000, workload: tree}\ngrid: {tree_nodes: [1, 3]}", ONCE)
    bench.measure()
    assert bench.work("updates_per_second") == [28_000, 56_000]


def test_a_long_record_is_replayed_in_full(tmp_path):
    for name, text in (RECORD | {f"rowind-7-{node}.txt": "1" for node in range(3000)}).items():
        (tmp_path / name).write_text(text)
    assert histogram(data=str(tmp_path)).run() == 3000


@pytest.mark.parametrize(
    ("kernel", "shared"),
    [
        (histogram, {"threads", "schedule", "device"}),
        (stencil, {"threads", "ranks", "nodes", "device"}),
        (triad, {"threads"}),
    ],
)
def test_a_kernels_parameter_has_a_name_of_the_lab_only_if_it_means_the_same(kernel, shared):
    taken = {*MEANINGFUL, *columns.SUMMARY, *columns.SAMPLES, *columns.BUILT_IN_METRICS, *CONSTANTS}
    assert inspect.signature(kernel).parameters.keys() & {*taken, "machine", "exe", "python"} == shared


def test_bad_values_fail_their_point_with_the_cause_and_huge_ones_are_skipped(bench):
    grid = "[{variant: [tunde]}, {cells: [20000]}, {strategy: [simpleOverlap], inner_outer_split: [64]}]"
    bench.study(f"kernel: stencil\ngrid: {grid}", ONCE)
    summary = bench.measure()
    assert list(summary.status) == ["failed", "skipped", "skipped"]
    assert "did you mean tuned?" in summary.reason[0] and "GiB" in summary.reason[1]
    assert "not over twice" in summary.reason[2]


def test_the_triad_counts_the_bytes_that_it_was_given(bench):
    bench.study("kernel: triad\nparams: {bytes: 2.4e6}", ONCE)
    bench.measure()
    assert bench.work("bandwidth") == [2.4e6]
