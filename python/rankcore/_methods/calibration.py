"""Putting a subset's scores on the scale of the full set."""

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.view import LossMatrix
from rankcore._methods.base import Choice

MAX_RESCALING = 1e6


def calibrate(
    losses: LossMatrix, choice: Choice, weights: NDArray[np.float64], n: int | None = None
) -> tuple[float, float]:
    """The offset and scale of `Coreset.score`. `n` is the size of the full set, if `losses` holds only some rows."""
    if len(weights) == (n or losses.examples):
        return 0.0, 1.0
    subset = np.zeros(losses.probes)
    for block in losses.blocks(len(weights)):
        subset += weights[block] @ losses.rows(choice.indices[block])
    scale = choice.scale or _margin_scale(subset, losses.means)
    # The median, since a badly trained probe's residual is as large as its losses.
    offset = np.median(losses.means - scale * subset) + (1 - scale) * losses.shift
    return float(offset / losses.scale), scale


def _margin_scale(subset: NDArray[np.float64], full: NDArray[np.float64]) -> float:
    # The subset's scores are regressed on the true ones. The other way round, their noise would shrink every margin.
    margins, subset_margins = full - full.mean(), subset - subset.mean()
    true_size, subset_size = float(np.linalg.norm(margins)), float(np.linalg.norm(subset_margins))
    if not true_size / MAX_RESCALING < subset_size < true_size * MAX_RESCALING:
        return 1.0
    # Where the subset barely follows the truth, the slope is near zero or negative, and cannot be inverted.
    correlation = max(float(margins @ subset_margins) / (true_size * subset_size), 0.5)
    return true_size / (subset_size * correlation)
