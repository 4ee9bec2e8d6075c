"""Every long call under Ctrl-C, beside other threads, after a fork and on one core."""

import contextlib
import itertools
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl

import rankcore
from rankcore._kernels.backends import default_threads
from rankcore._util.blas import single_threaded_blas
from rankcore.search import STRATEGIES, Choices, History, Search, open_table
from rankcore.search.coreset_loop import search_on_coreset
from rankcore.search.spaces import NasBench101Space
from tests.support.forked import in_child, limit_files
from tests.support.search_cases import SPACE, height, nasbench101_record
from tests.support.sharded import save_npy
from tests.support.written_files import LOSSES, torch_on_one_thread

# Both in CPU time, which a busy machine does not stretch.
INTERRUPT_AFTER, STOP_WITHIN = 0.1, 2.0
LARGE_SPACE = Choices({name: range(9) for name in "abcdefghi"})
QUICK_HEP_ENAS = {"initial": 5, "pretraining_steps": 10, "population": 16}
ENDLESS = np.broadcast_to(np.eye(1, 1000, dtype="f4"), (10**8, 1000))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RANKCORE_CACHE", str(tmp_path / "cache"))


def blas_threads():
    return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}


def loaded(strategy):
    """Imports come first, so that Ctrl-C meets the work."""
    if strategy == "hep-enas":
        pytest.importorskip("cmaes")
        torch = torch_on_one_thread()
        torch.optim.Adam([torch.zeros(1)])
    if strategy == "guided":
        pytest.importorskip("scipy")
    Search(SPACE, strategy)
    return strategy


def sparse_shards(folder):
    for number in range(40):
        np.lib.format.open_memmap(folder / f"part-{number}.npy", "w+", "u1", (2**22, 64))
    return lambda: rankcore.select(folder, 100)


def parquet_shards(folder):
    parquet, arrow = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("pyarrow")
    column = np.tile(LOSSES[:, 0], 100)
    parquet.write_table(arrow.table({f"model {k}": column for k in range(16)}), folder / "part-0.parquet")
    rankcore.select(folder, 100)
    for number in range(1, 100):
        os.link(folder / "part-0.parquet", folder / f"part-{number}.parquet")
    return lambda: rankcore.select(folder, 100)


def reporting(losses, **options):
    def prepare(folder):
        pytest.importorskip("jinja2")
        pytest.importorskip("matplotlib")
        from rankcore.assessment.report import write_report

        return lambda: write_report(losses, 50, folder / "report.html", **options)

    return prepare


def searching(strategy, **options):
    def prepare(folder):
        def call():
            settings = {"queries": 10**6, "fidelities": [1, 2], "journal": folder / "search.jsonl"}
            with Search(LARGE_SPACE, strategy, **settings, **options) as search:
                search.run(height)

        loaded(strategy)
        return call

    return prepare


def conversion(folder):
    space = NasBench101Space()
    record = nasbench101_record(space, space.sample(np.random.default_rng(0)), 108, 0.5, 0.5)
    (folder / "table.tfrecord").write_bytes(record * 100_000)
    return lambda: open_table(folder / "table.tfrecord")


def collection(**options):
    def prepare(folder):
        torch = torch_on_one_thread()
        from rankcore.torch import collect_losses

        dataset = torch.utils.data.TensorDataset(torch.zeros(10**5, 2), torch.zeros(10**5, dtype=int))
        return lambda: collect_losses([torch.nn.Identity()], dataset, batch_size=1, out=folder / "store", **options)

    return prepare


def training(folder):
    torch = torch_on_one_thread()
    from rankcore.torch import Fidelity, train

    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2))
    dataset = torch.utils.data.TensorDataset(torch.zeros(8, 1, 8, 8), torch.arange(8) % 2)
    train(model, dataset, Fidelity(steps=1))
    return lambda: train(model, dataset, Fidelity(steps=10**7))


def column_losses(arch, coreset):
    return LOSSES[slice(None) if coreset is None else coreset.indices, arch["a"] % 6] + arch["b"]


LONG_CALLS = {
    "npy shards": sparse_shards,
    "parquet shards": parquet_shards,
    "iterator": lambda _: lambda: rankcore.select(itertools.repeat(LOSSES), 50, method="greedy", optimizer="sieve"),
    "assess, its pass": lambda _: lambda: rankcore.assess(ENDLESS, 50),
    "assess, its splits": lambda _: lambda: rankcore.assess_sizes(LOSSES, range(100, 1400)),
    "target_tau": lambda _: lambda: rankcore.select(ENDLESS, target_tau=0.9),
    "rank": lambda _: lambda: rankcore.select(LOSSES, 1400).rank(np.tile(LOSSES[:1400], 600)),
    "report": reporting(LOSSES, sizes=range(100, 1400)),
    **{name: searching(name, **QUICK_HEP_ENAS if name == "hep-enas" else {}) for name in STRATEGIES},
    "pretraining": searching("hep-enas", pretraining_steps=10**6),
    "search on a coreset": lambda _: (
        lambda: search_on_coreset(LARGE_SPACE, column_losses, "random", queries=10**6, size=50, probes=4)
    ),
    "table conversion": conversion,
    "collection": collection(),
    "training": training,
}


@pytest.mark.parametrize("prepare", LONG_CALLS.values(), ids=LONG_CALLS)
def test_ctrl_c_stops_the_call_and_leaves_the_process_as_it_was(prepare, tmp_path):
    call = prepare(tmp_path)

    def state():
        torch = sys.modules.get("torch")
        return blas_threads(), signal.getsignal(signal.SIGINT), torch and torch.get_rng_state().tolist()

    def work():
        def interrupt():
            while time.process_time() < due:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        def press_again(dropped):
            """Python itself drops an interrupt that lands in a weak reference's callback, as each import has one."""
            if dropped.exc_type is KeyboardInterrupt:
                threading.Timer(0.01, interrupt).start()

        sys.unraisablehook = press_again
        signal.signal(signal.SIGINT, signal.default_int_handler)
        before, due = state(), time.process_time() + INTERRUPT_AFTER
        threading.Thread(target=interrupt, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            call()
        assert time.process_time() < due + STOP_WITHIN
        assert state() == before and len(rankcore.select(LOSSES, 3)) == 3

    in_child(work)
    assert not [*tmp_path.rglob(".rankcore-*"), *tmp_path.rglob("*.html"), *tmp_path.rglob("*.npz")]


@pytest.mark.parametrize("step", ["begin", "finish"])
def test_ctrl_c_between_the_journal_and_the_history_tears_neither(step, tmp_path):
    def work():
        def interrupted(history, trial):
            setattr(History, step, original)
            signal.raise_signal(signal.SIGINT)
            original(history, trial)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        original = getattr(History, step)
        setattr(History, step, interrupted)
        with Search(SPACE, "random", queries=5, journal=tmp_path / "search.jsonl") as search:
            with pytest.raises(KeyboardInterrupt):
                search.run(height)
            search.run(height)
        with Search(SPACE, "random", queries=5, journal=tmp_path / "search.jsonl") as resumed:
            assert resumed.results == search.results and len(search.results) == 5

    in_child(work)


def short_search(strategy, **options):
    def prepare(folder):
        def call(seed):
            (search := Search(SPACE, strategy, queries=12, seed=seed, **options)).run(height)
            return search.results

        loaded(strategy)
        return call

    return prepare


def short_selection(folder):
    shards = save_npy(folder, LOSSES, [400, 900])
    return lambda seed: rankcore.select(shards, 50, seed=seed)


def short_collection(folder):
    torch_on_one_thread()
    from rankcore.torch import collect_losses
    from tests.support import torch_cases

    models = [torch_cases.networks(1) for _ in range(2)]
    return lambda seed: collect_losses(models[seed], torch_cases.Augmented(), seed=seed, batch_size=10).tolist()


def evaluation_of_one_model(folder):
    torch_on_one_thread()
    from rankcore.torch import Evaluator
    from tests.support import torch_cases

    coreset, model = rankcore.select(LOSSES[: torch_cases.N], 20), torch_cases.network(0)
    evaluator = Evaluator(torch_cases.tensors(), coreset)
    return lambda _: [evaluator(model) for _ in range(20)]


SHORT_CALLS = {
    "select on shards": short_selection,
    "assess": lambda _: lambda seed: repr(rankcore.assess(LOSSES, 50, splits=4, seed=seed)),
    "guided": short_search("guided"),
    "hep-enas": short_search("hep-enas", **QUICK_HEP_ENAS),
    "collection": short_collection,
    "evaluation": evaluation_of_one_model,
}


def in_threads(call, arguments):
    """Switch often, so that short calls overlap too, and wait until the system has ended the threads.

    Python's `join` returns before that. An ending thread takes a lock in PyTorch's MKL, and a child that is forked
    meanwhile spins on the lock forever.
    """
    interval, tasks = sys.getswitchinterval(), []

    def note_task():
        tasks.append(Path(f"/proc/self/task/{threading.get_native_id()}"))

    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(len(arguments), initializer=note_task) as pool:
            results = list(pool.map(call, arguments))
        while any(task.exists() for task in tasks):
            time.sleep(0.001)
        return results
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("prepare", SHORT_CALLS.values(), ids=SHORT_CALLS)
def test_threads_forks_and_one_core_change_no_result(prepare, tmp_path):
    call, torch = prepare(tmp_path), sys.modules.get("torch")
    generator, alone = torch and torch.get_rng_state().tolist(), [call(0), call(1)]

    def on_one_core():
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            os.environ.pop("OMP_NUM_THREADS", None)
            assert default_threads() == 1
        assert call(0) == alone[0]

    assert in_threads(call, [0, 1]) == alone
    assert generator == (torch and torch.get_rng_state().tolist())
    in_child(on_one_core)


def test_figures_drawn_in_threads_keep_their_text_and_the_settings():
    matplotlib = pytest.importorskip("matplotlib")
    from matplotlib.figure import Figure

    from rankcore.assessment.report.page import _inline_svg

    def drawn(name):
        (figure := Figure()).subplots().set(title=name, xscale="log")
        return _inline_svg(name, figure)

    before = {name: matplotlib.rcParams[name] for name in ("svg.fonttype", "svg.hashsalt")}
    assert in_threads(drawn, "abc") == list(map(drawn, "abc"))
    assert {name: matplotlib.rcParams[name] for name in before} == before


@contextlib.contextmanager
def held_by_another_thread(context):
    """Yields a function that makes it leave early."""
    stack = contextlib.ExitStack()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(stack.enter_context, context).result()
        try:
            yield lambda: pool.submit(stack.close).result()
        finally:
            pool.submit(stack.close)


def test_blas_gets_its_threads_back_after_overlapping_calls_and_in_a_forked_child():
    def work():
        with ThreadPoolExecutor(1) as pool:  # A living thread that has set a limit keeps control of it.
            pool.submit(threadpoolctl.threadpool_limits, 2, "blas")
        before = blas_threads()
        with held_by_another_thread(single_threaded_blas()) as leave:
            in_the_child = in_child(blas_threads)
            with single_threaded_blas():
                leave()
        assert blas_threads() == in_the_child == before

    in_child(work)


def test_a_fork_during_another_threads_collection_can_collect(tmp_path):
    call = short_collection(tmp_path)
    from rankcore.torch.training import seeded

    expected = call(0)
    with held_by_another_thread(seeded(0)):
        assert in_child(lambda: call(0)) == expected


def test_a_cache_on_a_full_disk_does_not_stop_the_search():
    call = short_search("hep-enas", **QUICK_HEP_ENAS)(None)

    def work():
        limit_files(1000)
        with pytest.warns(UserWarning, match="not cached"):
            assert len(call(0)) == 12

    in_child(work)
