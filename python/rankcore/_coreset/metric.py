"""Scores, intervals and calls for a metric that is not a mean."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._coreset.calls import compared, ranked
from rankcore._coreset.candidates import coreset_rows
from rankcore._coreset.estimation import Estimator
from rankcore._coreset.linearising import PseudoValueEstimator, bad_loss, linearised
from rankcore._coreset.measures import MetricLike, kind_of
from rankcore._coreset.results import Comparison, Ranking
from rankcore._coreset.scoring import intervals
from rankcore._coreset.subset import Floats, Subset
from rankcore._matrix.arrays import to_numpy
from rankcore._matrix.table import LossTable
from rankcore._util.arguments import checked_confidence, flag, real_number


class CoresetMetric:
    """Estimates a metric over the full set from models' outputs on a coreset. `Coreset.metric` makes one.

    Each method takes a model's outputs with a row for each of the coreset's indices, in their order. A Series or
    DataFrame with ids is matched by id.

    A jackknife leaves out each row, and then counts it twice. That gives the bias, which is subtracted, and a value for
    each row, whose mean gets the usual test. So a function of your own is called twice for each row, on at most 10,000
    rows.

    Args:
        estimator: The coreset's own.
        metric: As for `Coreset.metric`.
        truth: As for `Coreset.metric`.
        higher_is_better: As for `Coreset.metric`.
    """

    def __init__(
        self, estimator: Estimator, metric: MetricLike, truth: ArrayLike, higher_is_better: bool | None
    ) -> None:
        self._estimator, self._metric, self._kind = estimator, metric, kind_of(metric)
        given = None if higher_is_better is None else flag("higher_is_better", higher_is_better)
        self._higher_is_better = self._kind.higher_is_better if given is None else given
        self._truth = _rows(estimator.subset, "truth", truth)

    def score(self, outputs: ArrayLike) -> float:
        """Estimate one model's metric over the full set.

        Args:
            outputs: The model's outputs on the subset.

        Returns:
            The metric under the coreset's weights, less an estimate of its bias.
        """
        checked = _rows(self._estimator.subset, "outputs", outputs)
        return linearised(self._estimator, self._metric, self._truth, checked).estimate

    def interval(self, outputs: ArrayLike, confidence: float = 0.95) -> tuple[float, float]:
        """Bound one model's metric over the full set.

        Args:
            outputs: The model's outputs on the subset.
            confidence: The chance, over the subset's random draw, that the interval holds the full set's value.

        Returns:
            The lower and upper bounds.
        """
        confidence = checked_confidence(confidence)
        bounds = intervals(*self._as_means({"outputs": outputs}), confidence)
        low, high = np.clip(bounds[:, 0], *self._kind.limits).tolist()
        return low, high

    def compare(
        self, first: ArrayLike, second: ArrayLike, margin: float = 0.0, *, confidence: float = 0.95
    ) -> Comparison:
        """Say which of two models has the better metric on the full set, or that they are too close to call.

        Args:
            first: One model's outputs on the subset.
            second: The other's.
            margin: How much worse than the second the first may be, in the metric's units.
            confidence: As for `Coreset.compare`.

        Returns:
            The call, the margin between the scores with its interval, and whether the first is within `margin`.
        """
        confidence, allowed = checked_confidence(confidence), real_number("margin", margin, zero_allowed=True)
        self._require_direction()
        return compared(*self._as_means({"first": first, "second": second}), allowed, confidence, None)

    def rank(self, outputs: Mapping[str, ArrayLike] | Sequence[ArrayLike], *, confidence: float = 0.95) -> Ranking:
        """Compare all pairs of many models, and sort them into bands of those that are too close to call.

        Args:
            outputs: Each model's outputs on the subset, in a list, or in a dict under its name.
            confidence: As for `Coreset.rank`.

        Returns:
            The models' scores, order and bands, and the call on each pair.
        """
        confidence = checked_confidence(confidence)
        self._require_direction()
        if not isinstance(outputs, Mapping | list | tuple) or not outputs:
            raise TypeError("outputs must be a list or dict with one entry for each model, such as list(table.T)")
        named = dict(outputs) if isinstance(outputs, Mapping) else dict(enumerate(outputs))
        names = tuple(map(str, named)) if isinstance(outputs, Mapping) else None
        means = self._as_means({f"outputs[{name!r}]": each for name, each in named.items()})
        return ranked(*means, names, confidence, None)

    def _require_direction(self) -> None:
        if self._higher_is_better is None:
            raise ValueError("this metric does not say which way is better: pass higher_is_better to coreset.metric")

    def _as_means(self, outputs: Mapping[str, ArrayLike]) -> tuple[Estimator, Floats]:
        """A column of pseudo-values for each model, and the estimator under which their means are the scores."""
        subset, columns, bad_losses = self._estimator.subset, [], []
        for name, each in outputs.items():
            arguments = self._estimator, self._metric, self._truth, _rows(subset, name, each)
            columns.append((linear := linearised(*arguments)).pseudo_values)
            bad_losses.append(bad_loss(*arguments, linear) if len(subset) < subset.n else 0.0)
        unbiased = replace(
            subset,
            weights=self._estimator.weights,
            higher_is_better=bool(self._higher_is_better),
            leaning_weights=None,
            loss_range=None,
        )
        return PseudoValueEstimator(unbiased, np.array(bad_losses)), np.column_stack(columns)


def _rows(subset: Subset, name: str, values: Any) -> NDArray[Any]:
    try:
        array = to_numpy(values)
    except ValueError:
        array = np.fromiter(values, object)  # Sequences of different lengths, such as the words of sentences.
    rows = coreset_rows(subset, values, LossTable(array), name)
    array = array if rows is None else array[rows]
    if array.shape[:1] != (len(subset),):
        mend = f": pass {name}[coreset.indices]" if array.shape[:1] == (subset.n,) else ""
        raise ValueError(f"{name} must have the coreset's {len(subset):,} rows, not shape {array.shape}{mend}")
    return array
