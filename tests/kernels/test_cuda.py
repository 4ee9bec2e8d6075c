"""The CUDA kernels against the CPU's: on a GPU if there is one, and always in an emulator on the host."""

import importlib.util
import shutil
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rankcore
from rankcore._kernels import backends
from rankcore._matrix import cuda_module
from rankcore._matrix.device_array import DeviceArray
from rankcore.apricot import FeatureBasedSelection
from tests.support import ROOT
from tests.support.synthetic import cross_entropies, errors, matrices

LOSSES = cross_entropies(300, 10)


@pytest.fixture(scope="session")
def emulated_module(tmp_path_factory):
    import pybind11

    if sys.platform != "linux" or not shutil.which("cmake"):
        pytest.skip("the emulator needs Linux and cmake")
    folder = tmp_path_factory.mktemp("emulated")
    options = [f"-Dpybind11_DIR={pybind11.get_cmake_dir()}", f"-DPython_EXECUTABLE={sys.executable}"]
    subprocess.run(
        ["cmake", ROOT, "-DRANKCORE_CUDA=EMULATED", "-DCMAKE_CXX_FLAGS=-O1", *options], cwd=folder, check=True
    )
    subprocess.run(["cmake", "--build", folder, "--target", "_cuda", "--parallel", "2"], check=True)
    spec = importlib.util.spec_from_file_location("emulated._cuda", next(folder.glob("_cuda*.so")))
    return importlib.util.module_from_spec(spec), spec


class PretendsToBeOnGpu:
    """The emulator's device memory is host memory."""

    def __init__(self, array):
        self.array, self.streams, self.copies = array, [], 0

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        self.streams.append(stream)
        return self.array.__dlpack__()

    def get(self):
        self.copies += 1
        return self.array


@pytest.fixture(
    scope="module",
    params=[pytest.param("emulated", marks=pytest.mark.slow), pytest.param("gpu", marks=pytest.mark.gpu)],
)
def on_gpu(request):
    """Puts an array on the device."""
    if request.param == "gpu":
        request.getfixturevalue("real_gpu")
        torch = pytest.importorskip("torch")
        yield lambda array: torch.from_numpy(array).cuda()
        return
    compiled, spec = request.getfixturevalue("emulated_module")
    spec.loader.exec_module(compiled)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cuda_module, "compiled", lambda: compiled)
        patch.setattr(cuda_module, "is_built", lambda: True)
        yield PretendsToBeOnGpu
    cuda_module.device_name.cache_clear()


def assert_like_cpu(losses, size, data=None, **options):
    gpu = rankcore.select(losses if data is None else data, size, device="cuda", **options)
    cpu = rankcore.select(losses, size, device="cpu", **options)
    np.testing.assert_array_equal(gpu.indices, cpu.indices)
    np.testing.assert_allclose(
        [*gpu.weights, gpu.offset, gpu.scale], [*cpu.weights, cpu.offset, cpu.scale], 1e-6, 1e-12
    )
    np.testing.assert_array_equal(gpu.gains, cpu.gains)
    return gpu


@settings(max_examples=25)
@given(matrices(max_rows=9000, max_probes=70), st.booleans(), st.integers(0, 2**64 - 1))
def test_default_method(on_gpu, losses, weighted, seed):
    assert_like_cpu(losses, max(1, len(losses) // 20), weighted=weighted, seed=seed)


def test_default_method_with_more_probes_than_threads(on_gpu):
    assert_like_cpu(errors(600, 400), 20)


def test_more_candidates_than_foreseen(on_gpu):
    losses = np.zeros((30_000, 4), np.float32)
    losses[5::3000] = cross_entropies(10, 4)
    assert_like_cpu(losses, 3)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.uint8, bool, np.int32])
@pytest.mark.parametrize("options", [{}, {"method": "greedy", "objective": "split"}], ids=["default", "greedy"])
def test_types(on_gpu, dtype, options):
    assert_like_cpu(LOSSES.round(1).astype(dtype), 5, higher_is_better=True, **options)


CURVES = [{"objective": "hinge"}] + [
    {"objective": objective, "concave": concave}
    for objective in ("split", "aligned", "absolute")
    for concave in ("sqrt", "log", "cap")
]


@pytest.mark.parametrize("curve", CURVES, ids=str)
@pytest.mark.parametrize("terms", [{}, {"pairs": 7, "pair_weights": "near-tie"}, {"rank": 3}], ids=str)
def test_gains_equal_the_cpu_bit_for_bit(on_gpu, curve, terms):
    losses = LOSSES[:43]
    exact = rankcore.marginal_gains(losses, [3, 9], **curve, **terms)
    np.testing.assert_array_equal(
        rankcore.marginal_gains(on_gpu(losses), [3, 9], device="cuda", **curve, **terms), exact
    )
    bounds = rankcore.marginal_gains(losses, [3, 9], [40, 2, 7], exact=False, device="cuda", **curve, **terms)
    np.testing.assert_allclose(bounds, exact[[40, 2, 7]], rtol=0.02, atol=0.02)
    assert curve["objective"] in ("hinge", "absolute") or (bounds >= exact[[40, 2, 7]]).all()


@settings(max_examples=15)
@given(matrices(max_rows=2500, max_probes=12), st.sampled_from(CURVES[1:7]), st.integers(0, 99))
def test_lazy_greedy(on_gpu, losses, curve, seed):
    assert_like_cpu(losses, min(len(losses), 12), method="greedy", seed=seed, **curve)


@pytest.mark.parametrize(
    "options",
    [
        {"objective": "hinge", "optimizer": "stochastic"},
        {"objective": "absolute", "optimizer": "naive", "initial": [5, 1]},
        {"objective": "split", "initial": [5, 1]},
        {"objective": "split", "concave": "cap", "cap": 0.01},
    ],
    ids=["stochastic", "naive", "initial", "saturated"],
)
def test_optimizers(on_gpu, options):
    assert_like_cpu(LOSSES[:90], 14, method="greedy", **options)


def test_lazy_greedy_skips_most_gains(on_gpu):
    assert assert_like_cpu(cross_entropies(3000, 6), 40, method="greedy", objective="split").evaluations < 3000 * 10


@pytest.mark.parametrize(
    "options", [{}, {"concave_func": "sigmoid", "initial_subset": np.ones((2, 300))}, {"optimizer": "greedi"}]
)
def test_drop_in(on_gpu, options):
    features = np.tile(LOSSES[:40], (2, 30))  # Every row ties with another, and the rows are wide.
    gpu = FeatureBasedSelection(6, device="cuda", random_state=0, **options).fit(on_gpu(features))
    cpu = FeatureBasedSelection(6, random_state=0, **options).fit(features)
    np.testing.assert_equal([gpu.ranking, gpu.gains, gpu.subset], [cpu.ranking, cpu.gains, cpu.subset])


@pytest.mark.parametrize("options", [{}, {"method": "top-loss"}, {"method": "greedy", "optimizer": "sieve"}], ids=str)
def test_data_that_is_on_the_gpu(on_gpu, options):
    assert_like_cpu(LOSSES.T.copy(), 9, on_gpu(LOSSES.T), example_axis=1, **options)


def test_data_is_borrowed_in_stream_order(on_gpu):
    data = on_gpu(LOSSES)
    rankcore.select(data, 9, device="cuda")
    if on_gpu is PretendsToBeOnGpu:
        assert (data.streams[:], data.copies, DeviceArray.borrow(data, 0).address) == ([1], 0, LOSSES.ctypes.data)
        return
    import torch

    assert DeviceArray.borrow(data, data.device.index).address == data.data_ptr()
    late = torch.full_like(data, torch.nan).requires_grad_()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), torch.no_grad():
        torch.cuda._sleep(10**8)
        assert_like_cpu(LOSSES, 9, late.copy_(data))


def test_auto_stays_on_the_cpu_until_the_kernels_are_trusted(on_gpu, monkeypatch):
    for trusted in False, True:
        monkeypatch.setattr(backends, "AUTO_FOLLOWS_THE_DATA", trusted)
        data = on_gpu(LOSSES)
        assert isinstance(backends.Placement(data, "native", "auto", None).admit(data), DeviceArray) == trusted
        assert list(rankcore.select(data, 9).indices) == list(rankcore.select(LOSSES, 9).indices)


def test_errors_leave_the_process_usable(on_gpu):
    with pytest.raises(MemoryError, match="too little free memory"):
        rankcore.select(np.broadcast_to(np.float32(0), (10**11, 64)), 9, device="cuda")
    bad = LOSSES.copy()
    bad[[299, 270], [0, 4]] = np.nan
    with pytest.raises(ValueError, match="NaN at row 270, column 4"):
        rankcore.select(on_gpu(bad), 9, device="cuda")
    assert_like_cpu(LOSSES, 9)
