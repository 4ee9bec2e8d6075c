"""How a call behaves in its process: imports, signals, threads, memory."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import rankcore
from tests.support.synthetic import cross_entropies

# Each would take minutes. A broadcast array costs no memory.
LONG_CALLS = {
    "pass over the matrix": "rankcore.select(np.broadcast_to(np.eye(1, 1000), (10**8, 1000)), 10)",
    "lazy greedy": "rankcore.select(rng.random((10**5, 300), 'f4'), 10**4, method='greedy', optimizer='lazy')",
    "sieve": "rankcore.select(rng.random((10**5, 200), 'f4'), 99, method='greedy', pairs='all', optimizer='sieve')",
    "forward selection": (
        "rankcore.select(x := rng.random((300_000, 16)), 200_000, method='gradient-matching', gradients=x, "
        "pool=300_000)"
    ),
}


def test_import_loads_no_optional_library(output_of):
    heavy = {"torch", "scipy", "numba", "pandas", "pyarrow", "rich", "typer", "ml_dtypes", "threadpoolctl"}
    assert output_of(f"print(sorted({heavy} & set(sys.modules)))") == "[]"


@pytest.mark.parametrize("call", LONG_CALLS.values(), ids=LONG_CALLS)
@pytest.mark.slow
def test_ctrl_c_stops_the_work_and_leaves_the_process_usable(assert_ctrl_c_stops, call):
    assert_ctrl_c_stops(call)


def test_other_python_threads_run_during_a_kernel():
    features = np.random.default_rng(0).standard_normal((40_000, 32), np.float32)
    kernels = rankcore._kernels.backends.cpu_kernels()
    worker = threading.Thread(target=kernels.forward_selection, args=(features, np.ones(32), 2000))
    turns = 0
    worker.start()
    while worker.is_alive():
        turns += 1
        time.sleep(0.001)
    assert turns > 20


def test_concurrent_calls_agree_and_restore_blas():
    losses, before = cross_entropies(20_000, 8), threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: rankcore.select(losses, 100), range(12)))
    assert all(result == results[0] for result in results)
    assert threadpoolctl.threadpool_info() == before


def test_a_forked_child_can_select(output_of):
    code = """
        import os
        losses = np.random.default_rng(0).random((50_000, 8))
        first = rankcore.select(losses, 50, threads=2)
        if os.fork() == 0:
            print(rankcore.select(losses, 50, threads=2) == first, flush=True)
            os._exit(0)
        os.wait()
    """
    assert output_of(code) == "True"


def test_more_than_two_billion_cells():
    n, probes = 2**23 + 8, 256
    flat = np.zeros(n + probes - 1, np.uint8)
    flat[-200::2] = 1
    losses = np.lib.stride_tricks.sliding_window_view(flat, probes)
    assert losses.size > 2**31
    assert list(rankcore.select(losses, 2, method="top-loss").indices) == [n - 2, n - 1]


@pytest.mark.skipif(sys.platform != "linux", reason="reads ru_maxrss in Linux's unit")
@pytest.mark.parametrize("layout", ["'u1', 'C'", "'f2', 'F'"])
@pytest.mark.slow
def test_the_matrix_is_never_copied(output_of, layout):
    code = f"""
        import resource
        losses = np.empty((3_000_000, 64), {layout})
        losses.reshape(1000, 3000, 64)[:] = np.random.default_rng(0).random((3000, 64)) < 0.2
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        rankcore.select(losses, 5000)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    """
    assert int(output_of(code)) < 100 * 1024


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False), (None, False)])
def test_progress_bar(capsys, progress, shown):
    rankcore.select(cross_entropies(900, 4), 10, progress=progress)
    out, err = capsys.readouterr()
    assert (out, "100%" in err) == ("", shown)
