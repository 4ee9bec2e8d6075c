"""Picking rows from a pool."""

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.reference.hashing import row_draws

ZERO = 1e-8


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


def balanced_sample(chances: NDArray[np.float64], features: NDArray[np.int8], seed: int) -> NDArray[np.int64]:
    """The cube method: the chances walk to 0 or 1, without drift, along directions that keep every total."""
    chances, totals = chances.copy(), np.column_stack([np.ones(len(chances)), features])
    draws, waiting = iter(row_draws(seed, np.arange(len(chances)))), list(range(len(chances)))
    # The last few rows cannot keep every total, so the last totals are given up one by one.
    for kept in range(totals.shape[1], 0, -1):
        offered, waiting = waiting, []
        for row in offered:
            if not ZERO <= chances[row] <= 1 - ZERO:
                continue
            basis = totals[waiting, :kept].T
            mix = np.linalg.lstsq(basis, totals[row, :kept], rcond=None)[0]
            waiting.append(row)
            if np.abs(basis @ mix - totals[row, :kept]).max() > ZERO:
                continue
            direction = np.append(-mix, 1)
            moving = np.abs(direction) > ZERO
            room = np.where(direction > 0, 1 - chances[waiting], chances[waiting])[moving]
            up, down = (np.min(side / np.abs(direction[moving])) for side in (room, 1 - room))
            chances[waiting] += direction * (up if next(draws) * (up + down) < down else -down)
            waiting = [each for each in waiting if ZERO <= chances[each] <= 1 - ZERO]
    return np.flatnonzero(chances > 0.5)
