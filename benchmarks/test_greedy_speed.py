"""The greedy engine, timed by `rankcore.bench`: each measurement is a fresh process."""

import functools
import timeit

import numpy as np
import pytest

import rankcore
from rankcore import bench
from rankcore._kernels.engine.objective import OptimizerSettings
from rankcore.bench.synthetic import cross_entropies

SPLIT = {"objective": "split", "concave": "sqrt"}
HEADLINE = bench.Case(100_000, 16, 500, threads=2)


def measure(selector, case, repeats=5):
    result = bench.measure(selector, case, repeats=repeats, time_limit=900)
    if result.status == "skipped":
        pytest.skip(result.reason)
    assert result.status == "ok", result.reason
    return result


def summary(result):
    return f"{result.seconds * 1e3:9.1f} ms, {result.peak_bytes / 2**20:.0f} MiB"


def speedup(ours, theirs):
    return f"{theirs.seconds / ours.seconds:.0f} times faster"


def scan_seconds(losses, **options):
    """One screening of every row."""
    tracker = rankcore.GainTracker(losses, 100, **SPLIT, **options)
    tracker.add(range(20))
    tally = tracker._tally
    scan = functools.partial(tally.kernels.gain_bounds, tally.objective, tally.totals, tracker._rows, None)
    return min(timeit.repeat(scan, number=1, repeat=3))


@pytest.mark.parametrize("peer", ["apricot", "submodlib"])
def test_against_peers(record, peer):
    theirs = measure(peer, HEADLINE, repeats=1)
    record(f"{summary(theirs)}; {theirs.setup_seconds or 0:.1f} s of set-up")
    for selector in "greedy-split", "drop-in":
        ours = measure(selector, HEADLINE)
        assert ours.objective == pytest.approx(theirs.objective, rel=1e-6)
        with_setup = (theirs.seconds + (theirs.setup_seconds or 0)) / ours.seconds
        record(f"{summary(ours)}: {selector}, {speedup(ours, theirs)}; {with_setup:.0f} with set-up")


def test_sieve_against_apricot(record):
    theirs = measure("apricot:optimizer=sieve,epsilon=0.01", HEADLINE, repeats=1)
    record(f"{summary(theirs)}, objective {theirs.objective:.1f}")
    for selector in "greedy-split", "drop-in":
        ours = measure(f"{selector}:optimizer=sieve,epsilon=0.01", HEADLINE, repeats=2)
        record(f"{summary(ours)}, objective {ours.objective:.1f}: {selector}, {speedup(ours, theirs)}")


@pytest.mark.parametrize("shape", [(5_000_000, 16, 5000), (1_000_000, 64, 1000)], ids=str)
def test_against_the_gains_that_one_heap_needs(record, shape):
    case = bench.Case(*shape, threads=2)
    ours, losses = measure("greedy-split", case, repeats=3), case.losses()
    tracker = rankcore.GainTracker(losses, case.size, **SPLIT)
    # With a share of 1 this is textbook lazy greedy, which evaluates each winner once more than it must.
    needed = (
        tracker._tally.maximize(tracker._rows, OptimizerSettings("approximate-lazy", case.size, 0)).evaluations
        - case.size
    )
    floor = needed / len(losses) * scan_seconds(losses)
    record(f"{summary(ours)}: {ours.seconds / floor:.2f} times the scan cost of {needed / len(losses):.1f} n gains")


@pytest.mark.parametrize("exact", [False, True])
def test_scan_against_the_square_root_rate(record, exact):
    losses, values = cross_entropies(1_000_000, 16), np.ones(2**15, np.float64 if exact else np.float32)
    root = min(timeit.repeat(lambda: np.sqrt(values, out=values), number=100, repeat=9)) / 100 / len(values)
    tracker = rankcore.GainTracker(losses, 100, threads=1, **SPLIT)
    tracker.add(range(20))
    gain = min(timeit.repeat(lambda: tracker.gains(exact=exact), number=1, repeat=5)) / len(losses)
    record(f"{gain * 1e9:9.1f} ns on one thread: {gain / (120 * root):.2f} times its 120 {values.dtype} square roots")


def test_two_threads(record):
    one, two = (measure("greedy-split", bench.Case(1_000_000, 16, 1000, threads=threads), 15) for threads in (1, 2))
    record(f"{summary(two)}: {one.seconds / two.seconds:.2f} times faster than one thread")


@pytest.mark.parametrize(
    ("selector", "shape", "data"),
    [
        ("greedy-split", (1000, 16, 50), "continuous"),
        ("greedy-split", (1_000_000, 13, 1000), "continuous"),
        ("greedy-split", (1_000_000, 8, 5000), "binary"),
        ("greedy-split:pairs=64", (1_000_000, 64, 1000), "continuous"),
        ("greedy-split:concave=log", (1_000_000, 16, 1000), "continuous"),
        ("greedy", (1_000_000, 16, 1000), "continuous"),
    ],
    ids=str,
)
def test_other_shapes(record, selector, shape, data):
    record(summary(measure(selector, bench.Case(*shape, threads=2, data=data), repeats=3)))


def test_imagenet_errors(record, data_folder):
    case = bench.Case(50_000, 64, 1000, threads=2, data=data_folder / "imagenet_error.npz")
    record(summary(measure("greedy-split", case, repeats=3)))
