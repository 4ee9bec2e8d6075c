"""Putting a biased weighted mean on the scale of the full set, by a fit to the probes."""

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.view import LossMatrix

MAX_RESCALING = 1e6
CARRIED_OVER = 0.8


def offset_and_scale(
    losses: LossMatrix, rows: NDArray[np.int64], weights: NDArray[np.float64], *, leaning: bool = False
) -> tuple[float, float]:
    subset = np.zeros(losses.probes)
    for block in losses.blocks(len(weights)):
        subset += weights[block] @ losses.rows(rows[block])
    scale = _margin_scale(subset, losses.means)
    if leaning:
        # A lean only stretches margins, and those of unseen models less than those of the probes that chose it.
        scale = min(scale, 1) ** CARRIED_OVER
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
