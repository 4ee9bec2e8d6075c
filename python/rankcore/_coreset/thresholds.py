"""How clear a difference must be for `rank` to call it."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray


def sampling_threshold(z: NDArray[np.float64], confidence: float) -> float:
    """Benjamini and Hochberg's, for two-sided tests of all pairs: the fewer pairs are clear, the higher the bar."""
    sizes = np.sort(np.abs(z[np.triu_indices(len(z), 1)]))
    called = len(sizes)
    while called:
        threshold = -NormalDist().inv_cdf((1 - confidence) / 2 * called / len(sizes))
        if (passing := len(sizes) - int(np.searchsorted(sizes, threshold))) == called:
            return threshold
        called = passing
    return math.inf


def reference_threshold(z: NDArray[np.float64], full_scores: NDArray[np.float64], confidence: float) -> float:
    """The lowest bar at which the calls among models with known full scores are right often enough."""
    first, second = np.triu_indices(len(z), 1)
    order = np.argsort(-np.abs(z[first, second]), kind="stable")
    pairs, margins = z[first, second][order], (full_scores[first] - full_scores[second])[order]
    # One wrong call is added, so that a few lucky pairs prove nothing.
    wrong = 1 + np.cumsum(np.sign(pairs) * np.sign(margins) <= 0)
    ends_a_tie = np.append(np.diff(np.abs(pairs)) < 0, True)
    passing = np.flatnonzero(ends_a_tie & (wrong <= (1 - confidence) / 2 * np.arange(1, len(pairs) + 1)))
    return float(abs(pairs[passing[-1]])) if len(passing) else math.inf
