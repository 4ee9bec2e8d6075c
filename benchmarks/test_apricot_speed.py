"""The drop-in beside apricot and submodlib, timed by `rankcore.bench`: each measurement is a fresh process."""

import time

import numpy as np
import pytest
import scipy.sparse

from rankcore import bench
from rankcore._util.memory import watch_peak
from rankcore.apricot import FacilityLocationSelection, FeatureBasedSelection
from rankcore.apricot.utils import _calculate_pairwise_distances
from rankcore.bench.adapters import Apricot
from rankcore.bench.synthetic import clusters

PICKS = 200


def case_of(function, rows):
    columns, data = {"max-coverage": (2000, "sets"), "custom": (64, "continuous")}.get(function, (64, "clusters"))
    return bench.Case(rows, columns, PICKS, threads=2, data=data, function=function)


def measure(selector, case, repeats):
    result = bench.measure(selector, case, repeats=repeats, time_limit=900)
    if result.status == "skipped":
        pytest.skip(result.reason)
    assert result.status == "ok", result.reason
    return result


def summary(seconds, peak_bytes):
    return f"{seconds:.3f} s, {peak_bytes / 2**20:,.0f} MiB"


def timed(call):
    peak, start = watch_peak(), time.perf_counter()
    result = call()
    return result, summary(time.perf_counter() - start, peak())


@pytest.mark.parametrize(
    ("function", "rows", "peer"),
    [
        ("facility-location", 10_000, "apricot"),
        ("facility-location", 10_000, "submodlib"),
        ("facility-location", 20_000, "apricot"),
        ("graph-cut", 20_000, "apricot"),
        ("saturated-coverage", 20_000, "apricot"),
        ("sum-redundancy", 20_000, "apricot"),
        ("mixture", 20_000, "apricot"),
        ("max-coverage", 20_000, "apricot"),
        ("custom", 2_000, "apricot"),
    ],
)
def test_against_peers(record, function, rows, peer):
    theirs, ours = measure(peer, case_of(function, rows), 1), measure("drop-in", case_of(function, rows), 3)
    assert peer == "submodlib" or ours.objective == pytest.approx(theirs.objective, rel=1e-12)
    seconds = theirs.seconds + (theirs.setup_seconds or 0)
    record(
        f"{summary(ours.seconds, ours.peak_bytes)} against {summary(seconds, theirs.peak_bytes)}: "
        f"{seconds / ours.seconds:.1f} times faster"
    )


@pytest.mark.parametrize("form", ["wide", "dense", "sparse"])
def test_where_the_lead_is_smallest(race, form):
    Apricot(case_of("facility-location", PICKS), {})  # From now on it compiles each kernel once.
    data, metric = clusters(10_000, 784 if form == "wide" else 64).astype(np.float64), "euclidean"
    if form != "wide":
        data, metric = _calculate_pairwise_distances(data, metric="cosine"), "precomputed"
    if form == "sparse":
        data = scipy.sparse.csr_matrix(data * (data > 0.3))
    ours, theirs = FacilityLocationSelection, pytest.importorskip("apricot").FacilityLocationSelection
    race(lambda: ours(PICKS, metric).fit(data), lambda: theirs(PICKS, metric).fit(data), "apricot", rounds=2)


def mean_squared_distance(points, chosen):
    """From a row to the nearest chosen one. Facility location maximises a constant less this."""
    centres = points[chosen].astype(np.float64)
    halves = (centres**2).sum(1) / 2
    blocks = (block.astype(np.float64) for block in np.array_split(points, len(points) // 5000))
    return sum((block**2).sum() - 2 * (block @ centres.T - halves).max(1).sum() for block in blocks) / len(points)


@pytest.mark.parametrize(("rows", "optimizer"), [(200_000, "lazy"), (200_000, "stochastic"), (1_000_000, "stochastic")])
def test_many_rows(record, rows, optimizer):
    points = clusters(rows, 64)
    selector, figures = timed(lambda: FacilityLocationSelection(PICKS, optimizer=optimizer, random_state=0).fit(points))
    distance = mean_squared_distance(points, selector.ranking)
    record(f"{figures}; objective {selector.gains.sum() / rows:.2f} a row, mean squared distance {distance:.2f}")


def test_sieve_on_wide_sparse_rows(record):
    rng = np.random.default_rng(0)
    cells = rng.integers(5000, size=100_000), rng.integers(100_000, size=100_000)
    rows = scipy.sparse.csr_matrix((rng.random(100_000), cells), (5000, 100_000))
    record(timed(lambda: FeatureBasedSelection(100, optimizer="sieve").fit(rows))[1])
