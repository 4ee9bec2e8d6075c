"""Weights under which a sample's covariates have their known means, and the residuals that those leave."""

import numpy as np

from rankcore._coreset.subset import Floats, Subset

LOWEST_SHARE = 0.2  # Of a row's starting weight. Other libraries refuse negative weights.
# How far a model strays on a whole task, beyond what the other covariates say, in units of its noise on one row.
TASK_DEVIATION = 0.3
MAX_FITTED_TASKS = 256  # The fit takes time for their cube. Smaller tasks have too few rows to gain from it.


class Calibration:
    """The regression estimator of survey sampling, with a ridge.

    The covariates average 0 over the full set, and are scaled so that the ridge is 1.
    """

    def __init__(self, subset: Subset) -> None:
        if subset.chances is None:
            # Its errors measure nothing by themselves. They only order the pairs, for a bar that a reference sets.
            start, chances = subset.weights, 1 / np.maximum(subset.n * subset.weights, 1)
        else:
            chances = subset.chances
            start = 1 / (subset.n * chances) if subset.shares is None else subset.shares / chances
        self.start: Floats = start
        """Each row's share of the figure over its chance."""
        self.chances: Floats = chances
        covariates = _with_tasks(subset)

        # A certain row adds nothing to the estimate's variance, so it hardly counts in the fit. With nothing to fit,
        # the weights are only divided by their sum.
        precision = start if covariates is None else (1 - chances + 1e-9) * (start > 0)
        if covariates is not None and subset.tasks is not None:
            # A small task's rows are far lighter than others, and moves of the same size would upset its own mean.
            precision = precision * start / start.mean()
        covariates = np.empty((len(start), 0)) if covariates is None else covariates
        self._mean = precision / precision.sum()
        centre = self._mean @ covariates
        self._centred = covariates - centre
        scaled = self._centred.T * precision
        self._fit = np.linalg.inv(scaled @ self._centred + np.eye(len(centre))) @ scaled

        shortfall = 1 - start.sum()
        weights = start + shortfall * self._mean - (start @ covariates + shortfall * centre) @ self._fit
        weights = np.maximum(weights, LOWEST_SHARE * start)
        self.weights: Floats = weights / weights.sum()

    def residuals(self, values: Floats) -> Floats:
        """What the covariates leave of each column."""
        centred = values - self._mean @ values
        return np.asarray(centred - self._centred @ (self._fit @ centred))

    def slopes(self, values: Floats) -> Floats:
        """How each column rises with each covariate."""
        return np.asarray(self._fit @ (values - self._mean @ values))

    def leverages(self) -> Floats:
        """How far the fit follows each row's own value, and so hides its residual."""
        return np.asarray(self._mean + np.einsum("ij,ji->i", self._centred, self._fit))


def _with_tasks(subset: Subset) -> Floats | None:
    """The covariates, and for each of the largest tasks whether a row is in it."""
    if subset.covariates is None or subset.task_names is None or subset.task_shares is None:
        return subset.covariates
    largest = np.argsort(-subset.task_shares, kind="stable")[:MAX_FITTED_TASKS]
    members = subset.task_codes[:, None] == largest
    return np.column_stack([subset.covariates, TASK_DEVIATION * (members - subset.task_shares[largest])])
