"""Any metric as the mean of a value for each row, so that it gets a mean's intervals and calls."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.estimation import Estimator
from rankcore._coreset.measures import MetricLike, Ratio, measure_of
from rankcore._coreset.subset import Floats, Subset
from rankcore._matrix.arrays import as_sortable

T = TypeVar("T", float, Floats)

# A row is never left out altogether, since a metric may have no value without its class.
NEARLY_ALL = 1 - 1e-6
TRIED_CLASSES = TRIED_OUTPUTS = 6


@dataclass(frozen=True)
class Linearised:
    estimate: float
    pseudo_values: Floats
    """Their weighted mean is the estimate, and varies from sample to sample as the estimate does."""


class PseudoValueEstimator(Estimator):
    """For pseudo-values, whose range says nothing of how bad an unseen row can be."""

    def __init__(self, subset: Subset, bad_losses: Floats) -> None:
        super().__init__(subset)
        self._given = bad_losses

    def _bad_losses(self, values: Floats) -> Floats:
        return self._given


def linearised(estimator: Estimator, metric: MetricLike, truth: NDArray[Any], outputs: NDArray[Any]) -> Linearised:
    """By the jackknife: each row is left out in turn, and then counted twice."""
    subset, weights = estimator.subset, _positive_weights(estimator)
    measure = measure_of(metric, truth, outputs)
    with np.errstate(over="ignore"):
        value = _finite(measure.value(weights))
    if len(subset) == subset.n:
        return Linearised(value, np.full(len(subset), value))

    def influences(changes: Floats) -> Floats:
        return np.asarray((_finite(measure.moved(weights, changes)) - value) * (1 + changes) / changes)

    left_out = influences(-NEARLY_ALL * weights)
    # The two influences differ by the metric's curvature, which turns the sample's noise into bias.
    noise = weights * (1 - np.asarray(subset.chances)) * ~_in_a_fixed_rare_class(subset, truth)
    estimate = float(np.clip(value - noise @ (influences(weights) - left_out) / 2, *measure.limits))
    return Linearised(estimate, estimate + left_out - estimator.weights @ left_out)


def bad_loss(
    estimator: Estimator, metric: MetricLike, truth: NDArray[Any], outputs: NDArray[Any], row: Linearised
) -> float:
    """How far a bad row moves the metric, for each unit of the heaviest row's weight."""
    weights = _positive_weights(estimator)
    measure = measure_of(metric, truth, outputs)
    sizes = np.abs(row.pseudo_values - row.estimate)
    if isinstance(measure, Ratio) or not _are_classes(truth):
        relative = sizes / (sizes.max() or 1)
        return float(sizes.max() * (weights @ relative**3) / (weights @ relative**2 or 1))

    # A rare class can be right on all its few rows. So rows of rare classes, and the heaviest row, try other outputs.
    classes = np.unique(as_sortable(truth), return_inverse=True)[1]
    unseen = weights * np.sqrt(1 - np.asarray(estimator.subset.chances))
    rarest = np.argsort(np.bincount(classes, weights))[:TRIED_CLASSES]
    tried = [*(np.argmax(unseen * (classes == each)) for each in rarest), np.argmax(unseen)]
    givers = np.union1d(tried, np.linspace(0, len(truth) - 1, TRIED_OUTPUTS).astype(int))
    value, harms = measure.value(weights), []
    for taker in np.unique(tried):
        for giver in givers:
            swapped = outputs.copy()
            swapped[taker] = outputs[giver]
            harms.append(
                abs(measure_of(metric, truth, swapped).value(weights) - value) * unseen[taker] / weights[taker]
            )
    return _finite(float(max(harms))) / estimator.heaviest


def _positive_weights(estimator: Estimator) -> Floats:
    return np.maximum(estimator.weights, 1e-9 / len(estimator.weights))


def _are_classes(truth: NDArray[Any]) -> bool:
    hashable = truth.ndim == 1 and all(isinstance(each, int | float | str | bytes) for each in truth.tolist())
    return hashable and 2 * len(set(truth.tolist())) <= len(truth)


def _in_a_fixed_rare_class(subset: Subset, truth: NDArray[Any]) -> NDArray[np.bool_]:
    """Where tasks are classes, the draw fixes their weights. The jackknife would take a rare one's for noisy."""
    if subset.task_shares is not None and subset.covariates is not None and _are_classes(truth):
        codes = subset.task_codes
        if len(set(zip(codes.tolist(), truth.tolist(), strict=True))) == len(np.unique(codes)):
            return np.asarray(subset.task_shares[codes] < subset.task_shares.mean())
    return np.zeros(len(subset), bool)


def _finite(values: T) -> T:
    if not np.isfinite(values).all():
        raise ValueError("the metric is not finite on these examples: check truth and outputs, or select more")
    return values
