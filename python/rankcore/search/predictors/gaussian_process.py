"""Gaussian process regression with a Matern 5/2 kernel, for targets of about unit variance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankcore._util.extras import require

require("scipy", extra="search")
from scipy import linalg, optimize, special  # noqa: E402

Array = NDArray[np.float64]

# The medians of log-normal priors of unit deviation. A feature strays less from its group's relevance.
SIGNAL, NOISE, RELEVANCE = 2.0, 0.05, 0.7
OWN_DEVIATION = 0.5
OFFSET_VARIANCE = 1.0
LEAST_NOISE = 1e-4
FIT_STEPS = 12


class Kernel(NamedTuple):
    signal: float
    noise: float
    stretch: Array  # of each feature

    def between(self, left: Array, right: Array) -> Array:
        return self.signal * _matern(left * self.stretch, right * self.stretch)[0] + OFFSET_VARIANCE


def fit_kernel(features: Array, targets: Array, group_of: NDArray[np.int64]) -> Kernel:
    """The most probable kernel. A feature's relevance is its group's times its own."""
    groups = int(group_of.max()) + 1

    def kernel_at(logs: Array) -> Kernel:
        relevance = RELEVANCE * np.exp(logs[2 + group_of] + OWN_DEVIATION * logs[2 + groups :])
        return Kernel(SIGNAL * np.exp(logs[0]), NOISE * np.exp(logs[1]), np.sqrt(relevance))

    def loss(logs: Array) -> tuple[float, Array]:
        signal, noise, stretch = kernel_at(logs)
        points = features * stretch
        correlation, slope = _matern(points, points)
        whiten = _whitener(signal * correlation + OFFSET_VARIANCE, noise)
        precision = whiten.T @ whiten
        weights = precision @ targets
        by_covariance = (precision - np.outer(weights, weights)) / 2
        by_distance = by_covariance * slope * signal
        by_feature = 2 * ((points**2).T @ by_distance.sum(1) - (by_distance @ points * points).sum(0))
        by_variances = signal * (by_covariance * correlation).sum(), noise * by_covariance.trace()
        gradient = np.concatenate([by_variances, np.bincount(group_of, by_feature), OWN_DEVIATION * by_feature])
        return (targets @ weights + logs @ logs) / 2 - np.log(whiten.diagonal()).sum(), gradient + logs

    start = np.zeros(2 + groups + len(group_of))
    options = {"maxiter": FIT_STEPS, "ftol": 1e-3}
    limits = optimize.Bounds(-8, 8)
    return kernel_at(optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=limits, options=options).x)


class Posterior:
    """Rows of `features` beyond the targets are pending: they lower the variance around them, and leave the mean."""

    def __init__(self, kernel: Kernel, features: Array, targets: Array, extra_noise: Array) -> None:
        """`extra_noise` is added to each row's noise."""
        self._kernel, self._features, self._incumbent = kernel, features, targets.max()
        self._whiten = _whitener(kernel.between(features, features), kernel.noise + extra_noise)
        self._whitened_targets = self._whiten[: len(targets), : len(targets)] @ targets

    def predict(self, features: Array) -> tuple[Array, Array]:
        """The mean and the deviation of an observation."""
        kernel = self._kernel
        loadings = kernel.between(features, self._features) @ self._whiten.T
        unexplained = np.maximum(kernel.signal + OFFSET_VARIANCE - (loadings**2).sum(1), 0)
        return loadings[:, : len(self._whitened_targets)] @ self._whitened_targets, np.sqrt(unexplained + kernel.noise)

    def improvement(self, features: Array) -> Array:
        """By how much an observation is expected to beat the best one so far."""
        mean, deviation = self.predict(features)
        z_score = (mean - self._incumbent) / deviation
        return np.asarray(
            deviation * (z_score * special.ndtr(z_score) + np.exp(-(z_score**2) / 2) / np.sqrt(2 * np.pi))
        )


def normal_scores(scores: Array) -> Array:
    """The ranks as quantiles of a normal distribution, so that no outlier and no unit matters."""
    ordered = np.sort(scores)
    ranks = (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / 2
    return np.asarray(special.ndtri(ranks / len(scores)))


def _matern(left: Array, right: Array) -> tuple[Array, Array]:
    """The correlations, and their derivatives by the squared distance."""
    squares = (left**2).sum(1)[:, None] + (right**2).sum(1) - 2 * left @ right.T
    distance = np.sqrt(5 * np.maximum(squares, 0))
    decay = np.exp(-distance)
    near = (1 + distance) * decay
    return near + distance**2 / 3 * decay, -5 / 6 * near


def _whitener(covariance: Array, noise: float | Array) -> Array:
    """The inverse of the Cholesky factor."""
    factor = np.linalg.cholesky(covariance + np.eye(len(covariance)) * (noise + LEAST_NOISE))
    return np.asarray(linalg.lapack.dtrtri(factor, lower=True)[0])
