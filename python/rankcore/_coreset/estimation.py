"""Estimates of full means and their errors, from a sample's chances alone.

Of n rows, m were chosen, each with its chance p. The nearly unbiased estimate U has the weights w = 1 / (n p),
calibrated so that the covariates have their known means. Calls and intervals use U, of one model's losses or of two
models' differences. With the residuals e and leverages h of the calibration's fit, and sums over the chosen rows::

    B     = b max(sqrt(1 - p) / (n p))
    s^2   = sum((1 - p) w^2 e^2 / (1 - h)) + 2/3 B^2
    k     = max(0, +-sum((1 - p) max(0, 1 - 2p) w^3 e^3 / (1 - h))) + 2/3 B^3
    reach = z s + (2 z^2 + 1) k / (6 s^2)

The sign in k is that of the interval's side, and z is 1.96 at 95%. The bad loss b is the probes', or a model's own
where that is larger. So B is one bad loss on the heaviest row, and it is never less than in a uniform sample. With the
terms in B, the reach is at least 3 B, and damage that large goes wholly unseen one time in twenty. The term in k allows
for the skew of rare, large differences. An interval is then stretched to hold the score, and cut to the range of the
probes' and the model's losses.

The leaning estimate L weighs each row by its lean over its chance, and is put on the full set's scale by a fit to the
probes. The fit's scale is raised to the power 0.8, since unseen models' margins are stretched less. A score is L,
clipped to the range of the model's own losses, and to within r of U::

    r^2 = max(1.2^2 V0 - V, (60 / m)^4 V0)

V is the variance of U, and V0 is that of a uniform sample's mean. Both are estimated from the model's own losses.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.calibration import Calibration
from rankcore._coreset.subset import Floats, Subset

# The share of one unseen bad loss that every error allows for. With it, damage that the sample missed altogether is
# larger than a 95% interval one time in twenty.
UNSEEN = 2 / 3
# A score leans only as far as keeps its error within this many times a uniform sample's, for any model.
ERROR_BUDGET = 1.2
# In a sample much smaller than this, the unbiased estimate is too noisy to be worth staying that near.
SMALL_SIZE = 60


@dataclass(frozen=True)
class Errors:
    """The sampling errors of some estimates. Deviations and skews are in units of `unit`, so that none overflows."""

    unit: Floats
    deviation: Floats
    upward_skew: Floats
    downward_skew: Floats
    """The third cumulant over the variance, toward either side."""

    def reach(self, z: float) -> tuple[Floats, Floats]:
        """How far the truth can lie below and above the estimate, by the Cornish-Fisher expansion."""
        below, above = (
            self.unit * (z * self.deviation + (2 * z**2 + 1) / 6 * skew)
            for skew in (self.downward_skew, self.upward_skew)
        )
        return below, above

    def z_scores(self, estimates: Floats) -> Floats:
        """The z at which each estimate's reach ends at zero, with the estimate's sign."""
        skew = np.where(estimates < 0, self.upward_skew, self.downward_skew)
        distance = np.maximum(np.abs(estimates) / self.unit - skew / 6, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            z = 2 * distance / (self.deviation + np.sqrt(self.deviation**2 + 4 / 3 * skew * distance))
        return np.asarray(np.copysign(np.where(distance > 0, z, 0), estimates))


class Estimator:
    """Each method takes finite values shaped (examples, models), and treats every model by itself."""

    def __init__(self, coreset: Subset) -> None:
        self.subset, n = coreset, coreset.n
        self._calibration = Calibration(coreset)
        start, chances = self._calibration.start, self._calibration.chances
        plain = coreset.covariates is None and not np.ptp(start)
        self.weights: Floats = coreset.weights if plain else self._calibration.weights
        # The share of the full set that a row stands for, beyond itself. An outlier that was sure to be drawn has none.
        self._unseen = self.weights * (1 - chances)
        self._variances = self.weights * self._unseen / np.maximum(1 - self._calibration.leverages(), 1e-3)
        self._cubes = self._variances * self.weights * np.maximum(1 - 2 * chances, 0)
        # A tiny sample can hold only likely rows, but the full set always has one whose chance is at most the average.
        average = math.sqrt(1 - len(coreset) / n) / len(coreset)
        self.heaviest: float = max(float((start * np.sqrt(1 - chances)).max()), average)

    def means(self, values: Floats) -> Floats:
        """The estimates that calls and intervals rest on. Their bias vanishes faster than their noise."""
        return weighted_sums(self.weights, values)

    def task_means(self, values: Floats) -> Floats:
        """Shaped (tasks, models). The covariates make up for a task's rows being harder or easier than the task."""
        subset, codes = self.subset, self.subset.task_codes
        assert subset.task_names is not None
        sums = np.zeros((len(subset.task_names), values.shape[1]))
        explained = np.zeros_like(sums)
        if subset.covariates is not None and subset.task_covariates is not None:
            slopes = self._calibration.slopes(values)[: subset.covariates.shape[1]]
            values, explained = values - subset.covariates @ slopes, subset.task_covariates @ slopes
        start = self._calibration.start
        np.add.at(sums, codes, start[:, None] * values)
        with np.errstate(invalid="ignore"):
            return np.asarray(explained + sums / np.bincount(codes, start, len(sums))[:, None])

    def leaning_scores(self, values: Floats) -> Floats:
        """The leaning estimates, which rank better, as far as they stay near the unbiased ones."""
        coreset = self.subset
        assert coreset.leaning_weights is not None
        means = weighted_sums(coreset.weights, values)
        lowest, highest = values.min(0), values.max(0)
        unit = np.where(highest > lowest, highest - lowest, 1)
        centred = (values - means) / unit
        variance = self._variances @ self._calibration.residuals(centred) ** 2
        uniform_variance = coreset.weights @ centred**2 * (1 / len(coreset) - 1 / coreset.n)
        allowed = np.maximum(
            ERROR_BUDGET**2 * uniform_variance - variance, (SMALL_SIZE / len(coreset)) ** 4 * uniform_variance
        )
        # Matrix products round by a column's position. In single precision, equal models still tie.
        reach = unit * np.sqrt(allowed.astype(np.float32), dtype=np.float64)
        leaning = coreset.leaning_offset + weighted_sums(coreset.leaning_weights, values)
        return np.asarray(np.clip(leaning, means - reach, means + reach))

    def errors(self, values: Floats) -> Errors:
        """Of each model's mean."""
        unit, residuals = self._residuals(values)
        return self._errors(unit, self._variances @ residuals**2, self._cubes @ (residuals**2 * residuals))

    def pair_errors(self, values: Floats) -> Errors:
        """Of mean i less mean j, at [i, j]. The powers of the differences are multiplied out into matrix products."""
        own_unit, residuals = self._residuals(values)
        unit = np.maximum.outer(own_unit, own_unit)
        first = own_unit[:, None] / unit
        scaled = residuals * np.sqrt(self._variances)[:, None]
        squares, cubes = scaled.T @ scaled, (residuals**2 * self._cubes[:, None]).T @ residuals
        squares = first * (first * np.diag(squares)[:, None] - first.T * squares)
        cubes = first**2 * (first * np.diag(cubes)[:, None] - 3 * first.T * cubes)
        return self._errors(unit, np.maximum(squares + squares.T, 0), cubes - cubes.T)

    def _residuals(self, values: Floats) -> tuple[Floats, Floats]:
        """Each model's bad loss, and its residuals in that unit."""
        unit = self._bad_losses(values)
        unit = np.where(unit > 0, unit, np.where(values[0] != 0, np.abs(values[0]), 1))
        return unit, self._calibration.residuals((values - values[0]) / unit)

    def _bad_losses(self, values: Floats) -> Floats:
        """The probes', unless a model's own is larger."""
        excess = values.max(0) - values if self.subset.higher_is_better else values - values.min(0)
        largest = excess.max(0)
        excess /= np.where(largest > 0, largest, 1)
        own = largest * (self._unseen @ excess**2) / np.maximum(self._unseen @ excess, 1e-300)
        return np.asarray(np.maximum(own, self.subset.bad_loss))

    def _errors(self, unit: Floats, variance: Floats, third_cumulant: Floats) -> Errors:
        variance = variance + UNSEEN * self.heaviest**2
        # Skew only ever widens: a few disagreements that all fall one way would otherwise look certain.
        upward, downward = (
            (np.maximum(side, 0) + UNSEEN * self.heaviest**3) / np.maximum(variance, 1e-300)
            for side in (third_cumulant, -third_cumulant)
        )
        return Errors(unit, np.sqrt(variance), upward, downward)


def weighted_sums(weights: Floats, values: NDArray[Any]) -> Floats:
    # einsum sums every column in the same order, so equal models tie exactly, and it converts in small blocks.
    if (weights == weights[0]).all() and weights[0] == 1 / len(weights):
        return np.asarray(values.mean(0, dtype=np.float64))
    return np.asarray(np.einsum("i,ij->j", weights, values, dtype=np.float64))
