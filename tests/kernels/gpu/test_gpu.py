import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numba
import numpy as np
import pytest
from bench import ROOT

pytest.importorskip("numba_cuda", reason="needs the cuda extra")
from perflab.kernels import cuda as gpu
from perflab.kernels.histogram.gpu import kernels as histogram
from perflab.kernels.stencil import Lattice
from perflab.kernels.stencil.fields import cells_of
from perflab.kernels.stencil.gpu import kernels as stencil
from perflab.kernels.stencil.stepwise.engine import plain_layout

HAS_GPU = (
    subprocess.run([sys.executable, "-c", "from numba import cuda; exit(not cuda.is_available())"]).returncode
    == 0
)
PLACES = [
    pytest.param({"NUMBA_ENABLE_CUDASIM": "1"}, id="simulator"),
    pytest.param({}, id="gpu", marks=pytest.mark.skipif(not HAS_GPU, reason="needs a CUDA GPU")),
]

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("variables", PLACES)
def test_every_kernel_is_right(variables):
    words = [sys.executable, "-m", "pytest", "-q", "--tb=short", Path(__file__).with_name("on_a_gpu.py")]
    done = subprocess.run(words, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout


@pytest.mark.parametrize("variables", PLACES)
def test_every_scheme_is_right_on_two_ranks(variables):
    words = ["mpiexec", "-n", "2", sys.executable, "-m", "mpi4py", ROOT / "tests/kernels/on_ranks.py", "cuda"]
    assert (
        int(
            subprocess.check_output(
                words, env=os.environ | variables | {"PYTHONWARNINGS": "ignore"}, timeout=600
            )
        )
        == 5
    )


def ptx(function, *arguments):
    kinds = tuple(map(numba.typeof, arguments))
    # A device function asks the GPU what it should be compiled for.
    with mock.patch("numba.cuda.dispatcher.get_current_device", lambda: mock.Mock(compute_capability=(9, 0))):
        return gpu.cuda.compile_ptx(getattr(function, "py_func", function), kinds, cc=(9, 0))[0]


@pytest.mark.parametrize(
    ("precision", "model", "way"),
    [
        ("float64", ("D3Q19", "srt", 0), (True, 1, False)),
        ("float32", ("D3Q27", "trt", 1e-3), (True, 0, True)),
        ("float32", ("D3Q19", "trt", 0), (False, 1, True)),
        ("float16", ("D3Q27", "srt", 1e-3), (True, 1, False)),
    ],
)
def test_a_step_compiles_to_one_load_and_store_a_population_in_its_own_precision(precision, model, way):
    in_place, parity, ghosted = way
    setup = Lattice((8, 8, 8), *model[:2], force=(model[2], 0, 0), variant="baseline").engine.setup
    setup, field = replace(setup, precision=precision, in_place=in_place), np.zeros(1, precision)
    layout = plain_layout(setup, [ghosted] * 3, 128)
    code = ptx(stencil.step_function(setup, layout, parity), field, field, *[0] * 6)
    assert code.count("ld.global") == code.count("st.global") == setup.model.size and ".local" not in code
    assert (".f64" in code) == (precision == "float64")
    cells, places, grid = (
        cells_of(setup, layout, setup.block.box, 0),
        np.zeros(1, np.int64),
        np.zeros((1, 1, 1, 1)),
    )
    for kernel, *arguments in (
        (stencil.write, field, cells, grid[0], grid),
        (stencil.read, field, cells, grid),
        (stencil.reflect, field, places, places, np.zeros(1)),
        (stencil.move, field, places, field, places),
    ):
        assert "st.global" in ptx(kernel, *arguments)


def test_the_histograms_kernels_compile_to_atomics_that_the_hardware_has():
    table, node = (
        np.zeros((1, 1), np.int64),
        (np.zeros((1, 2), np.int64), np.zeros(1, np.uint32), 1, np.zeros((1, 2), np.int64)),
    )
    codes = [ptx(histogram.dense, np.zeros((1, 1, 1), np.uint8), 1, 255, *node)]
    codes += [ptx(histogram.sparse, table, np.zeros(1, np.uint16), table[0], *node)]
    assert all("atom.shared.add.u32" in code and ".cas." not in code and ".f64" not in code for code in codes)
    assert "add.u64" in ptx(histogram.scattered, table, np.zeros(1, np.uint32), table[0], *node)
    assert "st.global" in ptx(histogram.zero, table)


def test_a_boxs_copy_is_described_to_the_driver_in_bytes():
    source, target = np.zeros(999, np.float32), np.zeros(99, np.float32)
    copy = gpu.describe_copy(gpu.Pitched(source, 3, 10, 70), gpu.Pitched(target, 0, 2, 6), (2, 3, 4))
    assert (int(copy.srcDevice), copy.srcPitch, copy.srcHeight) == (source.ctypes.data + 12, 40, 7)
    assert (copy.dstPitch, copy.dstHeight, copy.WidthInBytes, copy.Height, copy.Depth) == (8, 3, 8, 3, 4)


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
@pytest.mark.parametrize("kernel", ["stencil", "histogram"])
def test_without_a_gpu_points_are_skipped_with_the_reason(bench, kernel):
    bench.study(f"kernel: {kernel}\nparams: {{device: cuda}}")
    summary = bench.measure()
    assert summary.status[0] == "skipped" and "no CUDA GPU" in summary.reason[0]
