"""The default method's greedy loops."""

import itertools

import numpy as np
from numpy.typing import NDArray


def forward_selection(features: NDArray[np.float32], target: NDArray[np.float64], count: int) -> NDArray[np.int64]:
    """Each pick is the row that most cuts the ridge regression's residual with a positive weight."""
    rows = features.astype(np.float64)
    inverse, fit, leverage = np.eye(len(target)), rows @ target, 1 + (rows**2).sum(1)
    picks: list[int] = []
    for _ in range(count):
        gains = (fit * np.abs(fit) / leverage).astype(np.float32)
        gains[picks] = -np.inf
        best = int(np.argmax(gains))
        picks.append(best)
        direction = inverse @ rows[best]
        overlap = rows @ direction
        inverse -= np.outer(direction, direction) / leverage[best]
        fit, leverage = fit - overlap * fit[best] / leverage[best], leverage - overlap**2 / leverage[best]
    return np.array(picks)


def balanced_selection(
    features: NDArray[np.float32],
    noise: NDArray[np.float64],
    target: NDArray[np.float64],
    bounds: NDArray[np.int64],
    totals: NDArray[np.float64],
) -> NDArray[np.int64]:
    """From each group, the row that best points the sum at the target. `totals` holds the summed features and noise."""
    picks = []
    for first, end in itertools.pairwise(bounds):
        sums = totals[:-1] + features[first:end]
        along = (sums * target).sum(1)
        best = first + np.argmax(along * np.abs(along) / ((sums**2).sum(1) + totals[-1] + noise[first:end]))
        totals += np.append(features[best], noise[best])
        picks.append(best)
    return np.array(picks)
