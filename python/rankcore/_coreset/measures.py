"""Metrics that are not means, as functions of the examples' weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal, SupportsFloat, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.subset import Floats
from rankcore._matrix.arrays import as_sortable, numbers
from rankcore._util.arguments import one_of

MetricLike: TypeAlias = (
    Literal["ratio", "perplexity", "balanced_accuracy", "macro_f1", "auc"] | Callable[..., SupportsFloat]
)
"""A name, or a function that is called as `metric(truth, outputs, sample_weight=weights)`."""

MAX_FUNCTION_ROWS = 10_000


class Measure(ABC):
    """One model's metric on some examples. The weights are above 0, and sum to 1."""

    higher_is_better: ClassVar[bool | None] = None
    limits: ClassVar[tuple[float, float]] = -math.inf, math.inf

    @abstractmethod
    def value(self, weights: Floats) -> float: ...

    @abstractmethod
    def moved(self, weights: Floats, changes: Floats) -> Floats:
        """For each row, the value once its weight alone has changed by this much, which leaves some of it."""


class Ratio(Measure):
    def __init__(self, truth: NDArray[Any], outputs: NDArray[Any]) -> None:
        self._below, self._above = _finite("truth", truth, 1), _finite("outputs", outputs, 1)
        if self._below.min() < 0 or not self._below.any():
            raise ValueError("truth holds the denominators, such as lengths: they must be at least 0, and not all 0")

    def value(self, weights: Floats) -> float:
        return float(weights @ self._above / (weights @ self._below))

    def moved(self, weights: Floats, changes: Floats) -> Floats:
        return np.asarray(
            (weights @ self._above + changes * self._above) / (weights @ self._below + changes * self._below)
        )


class Perplexity(Ratio):
    higher_is_better, limits = False, (1, math.inf)

    def __init__(self, truth: NDArray[Any], outputs: NDArray[Any]) -> None:
        super().__init__(truth, outputs)
        if self._above.min() < 0:
            raise ValueError("for perplexity, outputs holds negative log-likelihoods, none below 0: change their sign")

    def value(self, weights: Floats) -> float:
        return float(np.exp(super().value(weights)))

    def moved(self, weights: Floats, changes: Floats) -> Floats:
        return np.exp(super().moved(weights, changes))


class _MeanOverClasses(Measure):
    """The mean over classes of the weight that is right, over the weight that is in the class or predicted so."""

    higher_is_better, limits = True, (0, 1)
    predicted_part: ClassVar[float]
    """How much the predictions count in the denominator. The true classes count for the rest."""

    def __init__(self, truth: NDArray[Any], outputs: NDArray[Any]) -> None:
        truth, outputs = _classes("truth", truth), _classes("outputs", outputs)
        if (truth.dtype.kind in "UO") != (outputs.dtype.kind in "UO"):
            raise ValueError("one of truth and outputs names the classes, and the other numbers them: make them alike")
        names, codes = np.unique(np.concatenate([truth, outputs]), return_inverse=True)
        self._true, self._predicted = codes.reshape(2, -1)
        self._count, self._right = len(names), self._true == self._predicted

    def value(self, weights: Floats) -> float:
        right, totals = self._totals(weights)
        return float(np.mean(right[totals > 0] / totals[totals > 0]))

    def moved(self, weights: Floats, changes: Floats) -> Floats:
        right, totals = self._totals(weights)
        count, totals, part = np.count_nonzero(totals), np.where(totals > 0, totals, 1), self.predicted_part
        rise = np.zeros(len(weights))
        # A row touches its own class and, if it is wrong, the predicted one.
        for classes, gained, added in (
            (self._true, self._right, np.where(self._right, 1, 1 - part)),
            (self._predicted, 0, part * ~self._right),
        ):
            rise += (right[classes] + changes * gained) / (totals[classes] + changes * added)
            rise -= right[classes] / totals[classes]
        return self.value(weights) + rise / count

    def _totals(self, weights: Floats) -> tuple[Floats, Floats]:
        true, predicted = (np.bincount(each, weights, self._count) for each in (self._true, self._predicted))
        totals = (1 - self.predicted_part) * true + self.predicted_part * predicted
        return np.bincount(self._true, weights * self._right, self._count).astype(np.float64), totals


class BalancedAccuracy(_MeanOverClasses):
    predicted_part = 0


class MacroF1(_MeanOverClasses):
    predicted_part = 0.5


class Auc(Measure):
    """The area under the ROC curve. With a column for each class, the mean of each class's against the rest."""

    higher_is_better, limits = True, (0, 1)

    def __init__(self, truth: NDArray[Any], outputs: NDArray[Any]) -> None:
        truth, scores = _classes("truth", truth), _finite("outputs", outputs, min(max(outputs.ndim, 1), 2))
        present = np.unique(truth)
        if len(present) < 2:
            raise ValueError("the chosen examples are all of one class, so they have no AUC: select with tasks=labels")
        if scores.ndim == 1 and len(present) == 2:
            self._sides = [(truth == present[1], scores)]
        elif scores.ndim == 2 and np.isin(present, np.arange(scores.shape[1])).all():
            self._sides = [(truth == each, scores[:, int(each)]) for each in present]
        else:
            raise ValueError(
                "for AUC, outputs holds the scores of the greater of two classes, or a column for each class, which "
                f"truth then numbers from 0: here are {len(present):,} classes, and outputs of shape {scores.shape}"
            )

    def value(self, weights: Floats) -> float:
        return float(self.moved(weights, np.zeros(len(weights)))[0])

    def moved(self, weights: Floats, changes: Floats) -> Floats:
        areas = []
        for positive, scores in self._sides:
            ranks = np.unique(scores, return_inverse=True)[1]
            ups, downs = (np.bincount(ranks, weights * side) for side in (positive, ~positive))
            # The weight of the other side that each row is in the right order with. A tie counts half.
            below, above = np.cumsum(downs) - downs / 2, ups.sum() - np.cumsum(ups) + ups / 2
            ordered, others = np.where(positive, below[ranks], above[ranks]), np.where(positive, downs.sum(), ups.sum())
            areas.append((ups @ below + changes * ordered) / (ups.sum() * downs.sum() + changes * others))
        return np.asarray(np.mean(areas, 0))


class Function(Measure):
    def __init__(self, function: Callable[..., SupportsFloat], truth: NDArray[Any], outputs: NDArray[Any]) -> None:
        if len(truth) > MAX_FUNCTION_ROWS:
            raise ValueError(
                f"a function is called twice for each example, and this coreset has over {MAX_FUNCTION_ROWS:,}: use a "
                "smaller one, or one of the named metrics"
            )
        self._function, self._truth, self._outputs = function, truth, outputs

    def value(self, weights: Floats) -> float:
        result: Any = self._function(self._truth, self._outputs, sample_weight=weights / weights.sum())
        if np.ndim(result):
            raise ValueError(f"metric must return one number, not an array of shape {np.shape(result)}")
        return float(result)

    def moved(self, weights: Floats, changes: Floats) -> Floats:
        values = np.empty(len(weights))
        for row, change in enumerate(changes):
            changed = weights.copy()
            changed[row] += change
            values[row] = self.value(changed)
        return values


NAMED: dict[str, type[Ratio | _MeanOverClasses | Auc]] = {
    "ratio": Ratio,
    "perplexity": Perplexity,
    "balanced_accuracy": BalancedAccuracy,
    "macro_f1": MacroF1,
    "auc": Auc,
}


def kind_of(metric: MetricLike) -> type[Measure]:
    return Function if callable(metric) else NAMED[one_of("metric, unless it is a function,", metric, NAMED)]


def measure_of(metric: MetricLike, truth: NDArray[Any], outputs: NDArray[Any]) -> Measure:
    return Function(metric, truth, outputs) if callable(metric) else NAMED[metric](truth, outputs)


def _finite(name: str, values: NDArray[Any], axes: int) -> Floats:
    checked = numbers(name, values).astype(np.float64)
    if checked.ndim != axes:
        raise ValueError(f"{name} has shape {checked.shape}, and this metric takes one model's at a time")
    if not np.isfinite(checked).all():
        raise ValueError(f"{name} is not finite at row {np.argwhere(~np.isfinite(checked))[0, 0]} (counting from 0)")
    return checked


def _classes(name: str, values: NDArray[Any]) -> NDArray[Any]:
    if values.ndim != 1:
        raise ValueError(f"{name} must hold one class for each example, and has shape {values.shape}: take the argmax")
    if values.dtype.kind == "f" and (_finite(name, values, 1) % 1).any():
        raise ValueError(f"{name} must hold classes, and has fractions: turn scores into classes first")
    return as_sortable(values)
