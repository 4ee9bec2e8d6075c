"""The race's own work for each evaluation, with an `evaluate` whose time is taken out."""

import time

import numpy as np
import pytest

import rankcore
from rankcore._util.memory import watch_peak


def own_work(n, count, spread, kind, probes=0):
    """Each candidate's losses are made on demand, since the matrix would not fit."""
    rng, outside = np.random.default_rng(0), [0.0]
    difficulty, noise = 3 * rng.standard_normal(n) - 3, rng.logistic(size=2 * n)
    skills, offsets = spread * rng.standard_normal(count + probes), rng.integers(n, size=count + probes)

    def evaluate(candidate, indices):
        start = time.perf_counter()
        margins = difficulty[indices] + skills[candidate] + noise[indices + offsets[candidate]]
        losses = margins > 0 if kind == "errors" else np.exp(margins / 3)
        outside[0] += time.perf_counter() - start
        return losses

    known = np.column_stack([evaluate(count + each, np.arange(n)) for each in range(probes)]) if probes else None
    peak, outside[0], start = watch_peak(), 0, time.perf_counter()
    result = rankcore.race(evaluate, range(count), n, probes=known)
    return result, time.perf_counter() - start - outside[0], peak()


@pytest.mark.parametrize(
    ("n", "count", "spread", "kind", "probes"),
    [
        (1_000_000, 1000, 1, "errors", 0),
        (1_000_000, 1000, 0.05, "errors", 0),
        (1_000_000, 1000, 0.05, "errors", 32),
        (1_000_000, 1000, 0.05, "heavy tails", 0),
        (10_000, 10_000, 0.3, "errors", 0),
        (5000, 20, 0.3, "errors", 0),
    ],
)
def test_own_work(record, n, count, spread, kind, probes):
    result, seconds, peak = own_work(n, count, spread, kind, probes)
    calls = np.median([each.calls for each in result.standings])
    record(
        f"{1e6 * seconds / result.evaluations:.2f} µs and {(peak or 0) / result.evaluations:.0f} bytes for each of "
        f"{result.evaluations:,} evaluations; median {calls:g} calls"
    )
    assert result.decided
