"""How much more than its share each row counts in the leaning estimate."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MAX_NEWTON_STEPS = 30
CACHED_ROWS = 2048  # The features of this many rows stay in the cache.


class Lean:
    """Weights, none below `floor`, that minimise |mean(weight * features) - target|^2 + mean((weight - 1)^2) / pull.

    The problem is convex, and its solution is a clipped linear function of a row's features. Newton's method finds the
    function's coefficients, as the maximum of the dual.
    """

    def __init__(self, features: Floats, shares: Floats, target: Floats, pull: float, floor: float) -> None:
        self._pull, self._floor = pull, floor
        self._coefficients = np.zeros(len(target))
        weights, value = np.ones(len(shares)), 0.0
        hessian, was_free = np.eye(len(target)), np.zeros(len(shares), bool)
        for _ in range(MAX_NEWTON_STEPS):
            gradient = target - (shares * weights) @ features - self._coefficients
            # Only the rows above the floor curve the dual, and few of them cross it in a step.
            free = weights > floor
            hessian += pull * (_gram(features, shares, free & ~was_free) - _gram(features, shares, was_free & ~free))
            step, was_free = np.linalg.solve(hessian, gradient), free
            if gradient @ step <= 1e-9 * value:
                break
            for length in 0.25 ** np.arange(8):
                tried = self._coefficients + length * step
                levels = features @ tried
                weights = np.maximum(1 + pull * levels, floor)
                dual = tried @ (target - tried / 2) + shares @ ((weights - 1) ** 2 / (2 * pull) - weights * levels)
                if dual >= value:
                    break
            self._coefficients, value = tried, float(dual)
        self._mean = float(shares @ weights)

    def of(self, features: Floats) -> Floats:
        """The rows' leans, which average 1."""
        return np.asarray(np.maximum(1 + self._pull * (features @ self._coefficients), self._floor) / self._mean)


def _gram(features: Floats, shares: Floats, wanted: NDArray[np.bool_]) -> Floats:
    """The sum of the wanted rows' outer products, each times its share."""
    rows, gram = np.flatnonzero(wanted), np.zeros((features.shape[1],) * 2)
    for start in range(0, len(rows), CACHED_ROWS):
        block = rows[start : start + CACHED_ROWS]
        scaled = features.T.take(block, axis=1)
        scaled *= np.sqrt(shares[block])
        gram += scaled @ scaled.T
    return gram
