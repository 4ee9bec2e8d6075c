"""Each model's score and interval, from finite losses with a column for each model."""

import math
import warnings
from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.estimation import Estimator, weighted_sums
from rankcore._coreset.link import levels_of
from rankcore._coreset.subset import Floats, Subset
from rankcore._matrix.view import BLOCK_CELLS

# Probabilities move a score by at most this many standard errors, and never out of the interval of that reach.
SHARPENING_Z = -NormalDist().inv_cdf(0.025)


def is_sample(subset: Subset) -> bool:
    return subset.chances is not None and len(subset) < subset.n


def two_sided_z(confidence: float) -> float:
    return -NormalDist().inv_cdf((1 - confidence) / 2)


def scores_of(estimator: Estimator, columns: NDArray[Any]) -> Floats:
    subset = estimator.subset
    if not is_sample(subset):
        return subset.offset + subset.scale * weighted_sums(subset.weights, columns)
    if subset.leaning_weights is None:
        means = weighted_sums(subset.weights, columns)
    else:
        means = np.concatenate([estimator.leaning_scores(block) for block in _column_blocks(columns)])
    # No mean lies outside its terms, so scores of 0/1 losses stay within 0 and 1.
    return np.asarray(np.clip(means, columns.min(0), columns.max(0)), np.float64)


def sharpened_scores(estimator: Estimator, columns: NDArray[Any], probabilities: NDArray[Any] | None) -> Floats:
    """The scores, corrected by how sure each model was. No call or interval rests on them."""
    subset = estimator.subset
    if probabilities is None or subset.link is None or not subset.link.smoothed_share or not is_sample(subset):
        return scores_of(estimator, columns)
    weights = subset.weights if subset.leaning_weights is None else subset.leaning_weights
    blocks = zip(_column_blocks(columns), _column_blocks(probabilities.reshape(columns.shape)), strict=True)
    scores = []
    for block, given in blocks:
        corrections = subset.link.corrections(weights, block, levels_of(given, subset.weights))
        errors = estimator.errors(block)
        most = SHARPENING_Z * errors.unit * errors.deviation
        moved = scores_of(estimator, block) + np.clip(corrections, -most, most)
        scores.append(np.clip(moved, *_bounds(estimator, block, SHARPENING_Z)))
    return np.concatenate(scores)


def task_scores(estimator: Estimator, columns: NDArray[Any]) -> Floats:
    """Shaped (tasks, models), with NaN for a task that has no row in the subset."""
    subset = estimator.subset
    if subset.chances is None and subset.tasks is not None:
        raise ValueError(
            f"this coreset (method {subset.method!r}) records no chances of its rows, so they say nothing sure of a "
            "task: select with the default method"
        )
    means = np.hstack([estimator.task_means(block) for block in _column_blocks(columns)])
    return np.asarray(np.clip(means, columns.min(0), columns.max(0)), np.float64)


def intervals(estimator: Estimator, columns: NDArray[Any], confidence: float) -> Floats:
    """The lower bounds, and the upper ones."""
    subset = estimator.subset
    if is_sample(subset):
        return np.hstack([_bounds(estimator, block, two_sided_z(confidence)) for block in _column_blocks(columns)])
    if len(subset) < subset.n:
        warn_of_no_chances(subset, "its intervals are infinite: select with the default method", stacklevel=4)
    reach = 0 if len(subset) == subset.n else math.inf
    return np.asarray(scores_of(estimator, columns) + np.array([[-reach], [reach]]))


def warn_of_no_chances(subset: Subset, consequence: str, stacklevel: int) -> None:
    warnings.warn(
        f"this coreset (method {subset.method!r}) records no chances of its rows, so its bias is unknown and "
        + consequence,
        stacklevel=stacklevel,
    )


def _bounds(estimator: Estimator, columns: Floats, z: float) -> Floats:
    scores, means = scores_of(estimator, columns), estimator.means(columns)
    below, above = estimator.errors(columns).reach(z)
    bounds = np.array([np.minimum(scores, means - below), np.maximum(scores, means + above)])
    lowest, highest = estimator.subset.loss_range or (0, 0)
    if lowest == highest:
        return bounds
    return np.asarray(np.clip(bounds, columns.min(0, initial=lowest), columns.max(0, initial=highest)))


def _column_blocks(columns: NDArray[Any]) -> Iterator[Floats]:
    """Copies in double precision, a few models at a time."""
    step = max(1, BLOCK_CELLS // 8 // len(columns))
    return (
        columns[:, start : start + step].astype(np.float64, order="C")
        for start in range(0, columns.shape[1] or 1, step)
    )
