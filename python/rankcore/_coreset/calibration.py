"""Weights under which a sample's covariates have their known means, and the residuals that those leave."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

LOWEST_SHARE = 0.2  # Of a row's starting weight. Other libraries refuse negative weights.


class Calibration:
    """The regression estimator of survey sampling, with a ridge.

    `start` holds each row's share of the full set over its chance. The covariates average 0 over the full set, and are
    scaled so that the ridge is 1.
    """

    def __init__(self, start: Floats, chances: Floats, covariates: Floats | None) -> None:
        # A certain row adds nothing to the estimate's variance, so it hardly counts in the fit. With nothing to fit,
        # the weights are only divided by their sum.
        precision = start if covariates is None else 1 - chances + 1e-9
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

    def leverages(self) -> Floats:
        """How far the fit follows each row's own value, and so hides its residual."""
        return np.asarray(self._mean + np.einsum("ij,ji->i", self._centred, self._fit))
