"""Which differences between candidates a subset can vouch for. docs/compare.md explains the test."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.view import BLOCK_CELLS, LossMatrix

# Their rows are a random sample, and their weights make up for its tilt. The others' bias is invisible on the subset.
SAMPLING_METHODS = ("quadrature", "uniform", "stratified", "leverage")
MAX_CANDIDATES = 4096


@dataclass(frozen=True)
class Comparison:
    better: Literal["first", "second"] | None
    """None if they are too close to call."""
    margin: float
    """The first's score less the second's."""
    z_score: float
    """The margin in standard errors."""
    confidence: float

    def __str__(self) -> str:
        verdict = "too close to call" if self.better is None else f"the {self.better} is better"
        return f"{verdict} at {self.confidence * 100:g}% confidence (margin {self.margin:+.4g})"


@dataclass(frozen=True, eq=False)
class Ranking:
    scores: NDArray[np.float64]
    z_scores: NDArray[np.float64]
    """`z_scores[i, j]` is score i less score j, in standard errors."""
    calls: NDArray[np.int8]
    """`calls[i, j]` is 1 if candidate i is better than j, -1 if it is worse, and 0 if they are too close to call."""
    order: NDArray[np.intp]
    """The candidates, best score first."""
    confidence: float

    @property
    def bands(self) -> list[list[int]]:
        """Each band holds the best candidate left, and all others left that are too close to call against it."""
        bands, left = [], self.order
        while len(left):
            beaten = self.calls[left[0], left] > 0
            bands.append(left[~beaten].tolist())
            left = left[beaten]
        return bands


def z_scores(values: NDArray[Any], scores: NDArray[np.float64], weights: NDArray[np.float64], n: int) -> NDArray[Any]:
    """For each pair of columns, the weighted mean of their differences over its standard error."""
    m, count = values.shape
    if count > MAX_CANDIDATES:
        raise ValueError(
            f"there are {count:,} models, and all pairs of at most {MAX_CANDIDATES:,} are tested: "
            "pass those with the best scores"
        )
    if m == n and not np.ptp(weights):
        return np.where(scores[:, None] == scores, 0, np.copysign(np.inf, scores[:, None] - scores))
    columns = np.array(values.T, np.float64, order="C")
    factors = np.column_stack([_variance_weights(weights, n), weights**2])
    with np.errstate(all="ignore"):
        z, unsure = _z_by_products(columns, weights, factors)
        first, second = np.nonzero(np.triu(unsure, 1))
        for start in range(0, len(first), step := max(1, BLOCK_CELLS // 16 // m)):
            pairs = first[start : start + step], second[start : start + step]
            z[pairs] = _z_by_differences(columns[pairs[0]] - columns[pairs[1]], weights, factors)
    z = np.nan_to_num(np.triu(z, 1), copy=False)
    return np.asarray((z + z.T) * np.sign(scores[:, None] - scores))


def _z(margins: Any, variances: Any, squares: Any, fourth_powers: Any) -> Any:
    # One more disagreement of typical size, or a few that agree by luck would look certain.
    return np.abs(margins) / np.sqrt(variances + fourth_powers / squares)


def _z_by_differences(differences: NDArray[Any], weights: NDArray[Any], factors: NDArray[Any]) -> Any:
    # In each pair's own unit, where fourth powers neither overflow nor vanish.
    differences /= np.abs(differences).max(1, keepdims=True)
    squared = differences**2
    variances, squares = (squared @ factors).T
    return _z(differences @ weights, variances, squares, squared**2 @ weights**4)


def _z_by_products(columns: NDArray[Any], weights: NDArray[Any], factors: NDArray[Any]) -> tuple[Any, Any]:
    """All pairs at once, with the powers of their differences multiplied out; and the pairs where that cancels."""
    centred = columns - np.median(columns[:: len(columns) // 16 + 1], axis=0)
    centred /= np.abs(centred).max()
    moments, unsure = [], np.zeros((len(columns),) * 2, bool)
    for factor in factors.T:
        scaled = centred * np.sqrt(factor / factor.max())
        products = scaled @ scaled.T
        sizes = np.add.outer(np.diag(products), np.diag(products))
        moments.append((sizes - 2 * products) * factor.max())
        unsure |= ~(moments[-1] > (1e-3 * sizes + 1e-60) * factor.max())
    scaled = centred * weights
    squared = scaled**2
    cubes = (squared * scaled) @ scaled.T
    fourth_powers = np.add.outer(np.diag(cubes), np.diag(cubes)) - 4 * (cubes + cubes.T) + 6 * (squared @ squared.T)
    means = scaled.sum(1)
    return _z(means[:, None] - means, moments[0], moments[1], fourth_powers), unsure


def error_inflation(losses: LossMatrix, indices: NDArray[np.int64], weights: NDArray[np.float64]) -> float:
    """How many times the probes' own margins stray further than sampling explains, or 1.

    A fit to the probes can hide errors, so this only ever widens the standard errors.
    """
    subset, variance, shares = np.zeros(losses.probes), 0.0, _variance_weights(weights, losses.examples)
    for block in losses.blocks(len(indices)):
        rows = losses.rows(indices[block])
        rows -= rows.mean(1, keepdims=True)
        subset += weights[block] @ rows
        variance += shares[block] @ np.einsum("ij,ij->i", rows, rows)
    # Stretching all margins alike reverses none.
    margins = losses.means - losses.means.mean()
    errors = subset - margins * max(subset @ margins, 0) / (margins @ margins or 1)
    return max(1.0, round(math.sqrt(errors @ errors / variance), 2)) if variance else 1.0


def _variance_weights(weights: NDArray[np.float64], n: int) -> NDArray[np.float64]:
    """A row is off by its weight less 1/n. That excess stands in for unseen rows, each of which is off by 1/n."""
    excess = weights - 1 / n
    return np.asarray(excess**2 + np.maximum(excess, 0) / n)


def sampling_threshold(z: NDArray[np.float64], confidence: float) -> float:
    """Benjamini and Hochberg's, for two-sided tests of all pairs: the fewer pairs are clear, the higher the bar."""
    sizes = np.sort(np.abs(z[np.triu_indices(len(z), 1)]))
    called = len(sizes)
    while called:
        threshold = -NormalDist().inv_cdf((1 - confidence) / 2 * called / len(sizes))
        if (passing := len(sizes) - int(np.searchsorted(sizes, threshold))) == called:
            return threshold
        called = passing
    return math.inf


def reference_threshold(z: NDArray[np.float64], full_scores: NDArray[np.float64], confidence: float) -> float:
    """The lowest bar at which the calls among models with known full scores are right often enough."""
    first, second = np.triu_indices(len(z), 1)
    order = np.argsort(-np.abs(z[first, second]), kind="stable")
    pairs, margins = z[first, second][order], (full_scores[first] - full_scores[second])[order]
    # One wrong call is added, so that a few lucky pairs prove nothing.
    wrong = 1 + np.cumsum(np.sign(pairs) * np.sign(margins) <= 0)
    ends_a_tie = np.append(np.diff(np.abs(pairs)) < 0, True)
    passing = np.flatnonzero(ends_a_tie & (wrong <= (1 - confidence) / 2 * np.arange(1, len(pairs) + 1)))
    return float(abs(pairs[passing[-1]])) if len(passing) else math.inf
