"""How much more than its share each row counts in the leaning estimate."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MAX_NEWTON_STEPS = 30


class Lean:
    """Weights, none below `floor`, that minimise |mean(weight * features) - target|^2 + mean((weight - 1)^2) / pull.

    The problem is convex, and its solution is a clipped linear function of a row's features. Newton's method finds the
    function's coefficients, as the maximum of the dual.
    """

    def __init__(self, features: Floats, shares: Floats, target: Floats, pull: float, floor: float) -> None:
        self._pull, self._floor = pull, floor
        self._coefficients = np.zeros(len(target))
        weights, value = np.ones(len(shares)), 0.0
        for _ in range(MAX_NEWTON_STEPS):
            gradient = target - (shares * weights) @ features - self._coefficients
            free = np.flatnonzero(weights > floor)
            scaled = features[free] * np.sqrt(pull * shares[free])[:, None]
            step = np.linalg.solve(scaled.T @ scaled + np.eye(len(target)), gradient)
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
