import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import rankcore
from rankcore._kernels.backends import cpu_kernels
from tests.support.synthetic import cross_entropies, stacked


@pytest.mark.parametrize("weighted", [True, False])
def test_ten_million_rows(race, large, weighted):
    race(lambda: rankcore.select(large, 10_000, weighted=weighted), large.max, "losses.max()")


def test_ten_million_rows_in_fortran_order(race, large):
    losses = np.asfortranarray(large)
    race(lambda: rankcore.select(losses, 10_000), losses.max, "losses.max()")


def test_ten_million_rows_as_a_tensor(race, large):
    losses = pytest.importorskip("torch").from_numpy(large)
    race(lambda: rankcore.select(losses, 10_000), large.max, "losses.max()")


def test_growth(race, large):
    race(
        lambda: rankcore.select(large, 10_000),
        lambda: rankcore.select(large[:1_000_000], 10_000),
        "a tenth of the rows",
    )


def test_small(race):
    losses = cross_entropies(30_000, 32)
    race(lambda: rankcore.select(losses, 300), losses.max, "losses.max()", rounds=20)


def test_forward_selection(race):
    features, target = np.random.default_rng(0).standard_normal((20_000, 36), np.float32), np.ones(36)
    race(
        lambda: cpu_kernels().forward_selection(features, target, 1000),
        lambda: [features @ row for row in features[:1000]],
        "one numpy product for each pick",
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8])
def test_memory_at_ten_million_rows(record, dtype):
    code = """if True:
        import pathlib, re, sys, numpy, rankcore
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
        losses = numpy.load(sys.argv[1])
        before = peak()
        rankcore.select(losses, 10_000)
        print(peak() - before)
    """
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "losses.npy"), stacked(10_000_000, 64, dtype))
        kibibytes = int(subprocess.check_output([sys.executable, "-c", code, Path(folder, "losses.npy")]))
    record(f"{kibibytes / 1024:9.0f} MiB beyond the input")


def python(*arguments):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)


def test_import(race):
    race(python("-c", "import rankcore"), python("-c", "import numpy"), "import numpy", rounds=15)


def test_command_line_at_ten_million_rows(race, large):
    with tempfile.TemporaryDirectory() as folder:
        losses = Path(folder, "losses.npy")
        np.save(losses, large)
        race(
            python("-m", "rankcore", "select", losses, "--size", "10000", "--output", Path(folder, "subset.npz")),
            python("-c", "import numpy, sys; numpy.load(sys.argv[1], mmap_mode='r').max()", losses),
            "a script that maps the file and takes its max",
        )
