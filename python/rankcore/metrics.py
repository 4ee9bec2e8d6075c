"""How well estimated scores rank models, in O(L log L) for L models.

`estimate` has shape (L,), giving a float, or is a batch of shape (B, L), giving B values. `truth` has shape (L,).
Where pandas objects name the models on both sides, they are matched by name.
"""

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._kernels.backends import cpu_kernels
from rankcore._matrix.arrays import numbers
from rankcore._matrix.ids import in_order_of
from rankcore._util.arguments import whole_number

__all__ = ["kendall_distance", "kendall_tau", "sign_accuracy", "spearman", "top_k_overlap"]

Metric = float | NDArray[np.float64]


def kendall_tau(estimate: ArrayLike, truth: ArrayLike) -> Metric:
    """Compute Kendall's tau-b between the estimated and the true ranking.

    Args:
        estimate: The models' estimated scores, shaped (models,), or a batch of estimates, shaped (batch, models).
        truth: The models' true scores, shaped (models,).

    Returns:
        A value from -1 to 1, or one for each estimate of a batch. It is NaN if either side is constant.

    Example:
        >>> from rankcore import metrics
        >>> metrics.kendall_tau([1, 2, 3, 5, 4], [1, 2, 3, 4, 5])
        0.8
    """
    pairs = _Pairs(estimate, truth)
    ordered = np.sqrt(pairs.ordered_in_estimate * pairs.ordered_in_truth.astype(np.float64))
    return pairs.scores.unbatched(np.clip(_ratio(pairs.concordant - pairs.discordant, ordered), -1, 1))


def kendall_distance(estimate: ArrayLike, truth: ArrayLike, *, normalize: bool = True) -> Metric:
    """Count the pairs of models that are in opposite order. A pair that is tied on one side only counts half.

    Args:
        estimate: The models' estimated scores, shaped (models,), or a batch of estimates, shaped (batch, models).
        truth: The models' true scores, shaped (models,).
        normalize: Whether to divide by the number of all pairs.

    Returns:
        The share or the count, or one for each estimate of a batch.

    Example:
        >>> from rankcore import metrics
        >>> metrics.kendall_distance([1, 2, 3, 5, 4], [1, 2, 3, 4, 5])
        0.1
    """
    pairs = _Pairs(estimate, truth)
    one_sided = pairs.ordered_in_estimate + pairs.ordered_in_truth - 2 * (pairs.concordant + pairs.discordant)
    return pairs.scores.unbatched((pairs.discordant + one_sided / 2) / (pairs.total if normalize else 1))


def sign_accuracy(estimate: ArrayLike, truth: ArrayLike) -> Metric:
    """Compute the share of truly ordered pairs that the estimate gets right. An estimated tie counts half.

    Args:
        estimate: The models' estimated scores, shaped (models,), or a batch of estimates, shaped (batch, models).
        truth: The models' true scores, shaped (models,).

    Returns:
        A value from 0 to 1, or one for each estimate of a batch. It is NaN if the truth is constant.

    Example:
        >>> from rankcore import metrics
        >>> metrics.sign_accuracy([1, 2, 3, 5, 4], [1, 2, 3, 4, 5])
        0.9
    """
    pairs = _Pairs(estimate, truth)
    return pairs.scores.unbatched((1 + _ratio(pairs.concordant - pairs.discordant, pairs.ordered_in_truth)) / 2)


def spearman(estimate: ArrayLike, truth: ArrayLike) -> Metric:
    """Compute the correlation of the ranks, with mean ranks for ties.

    Args:
        estimate: The models' estimated scores, shaped (models,), or a batch of estimates, shaped (batch, models).
        truth: The models' true scores, shaped (models,).

    Returns:
        A value from -1 to 1, or one for each estimate of a batch. It is NaN if either side is constant.

    Example:
        >>> from rankcore import metrics
        >>> metrics.spearman([[1, 2, 3], [1, 3, 2]], [10, 20, 30])
        array([1. , 0.5])
    """
    scores = _Scores(estimate, truth)
    return scores.unbatched(np.clip(cpu_kernels().spearman(scores.batch, scores.truth), -1, 1))


def top_k_overlap(estimate: ArrayLike, truth: ArrayLike, k: int, *, higher_is_better: bool = False) -> Metric:
    """Compute the share of the k best models that both sides agree on. Models tied across place k share it.

    Args:
        estimate: The models' estimated scores, shaped (models,), or a batch of estimates, shaped (batch, models).
        truth: The models' true scores, shaped (models,).
        k: How many of the best models count.
        higher_is_better: Whether the best models have the highest scores, and not the lowest.

    Returns:
        A value from 0 to 1, or one for each estimate of a batch.

    Example:
        >>> from rankcore import metrics
        >>> metrics.top_k_overlap([1, 3, 2, 4], [1, 2, 3, 4], k=2)
        0.5
    """
    scores = _Scores(estimate, truth)
    k = whole_number("k", k, 1, len(scores.truth))
    sides = (-scores.batch, -scores.truth) if higher_is_better else (scores.batch, scores.truth)
    return scores.unbatched(cpu_kernels().top_k_overlap(*sides, k))


class _Scores:
    def __init__(self, estimate: ArrayLike, truth: ArrayLike) -> None:
        # A Series holds its models' names in its index, and a DataFrame of estimates in its columns.
        if hasattr(estimate, "iloc"):
            truth = in_order_of(cast(Any, estimate).T, "truth", truth)
        estimate, self.truth = _checked("estimate", estimate), _checked("truth", truth)
        if self.truth.ndim != 1 or estimate.ndim not in (1, 2) or estimate.shape[-1] != len(self.truth):
            raise ValueError(
                "estimate must have shape (models,) or (batch, models), and truth (models,), "
                f"not {estimate.shape} and {self.truth.shape}"
            )
        if len(self.truth) < 2:
            raise ValueError("a ranking needs the scores of at least two models")
        self.batch, self._single = np.atleast_2d(estimate), estimate.ndim == 1

    def unbatched(self, results: NDArray[np.float64]) -> Metric:
        return float(results[0]) if self._single else results


class _Pairs:
    def __init__(self, estimate: ArrayLike, truth: ArrayLike) -> None:
        self.scores = _Scores(estimate, truth)
        counts = cpu_kernels().count_pairs(self.scores.batch, self.scores.truth)
        self.discordant, tied_in_estimate, tied_in_truth, tied_in_both = counts.T
        self.total = len(self.scores.truth) * (len(self.scores.truth) - 1) // 2
        self.ordered_in_estimate, self.ordered_in_truth = self.total - tied_in_estimate, self.total - tied_in_truth
        self.concordant = self.ordered_in_estimate - tied_in_truth + tied_in_both - self.discordant


def _checked(name: str, scores: ArrayLike) -> NDArray[np.float64]:
    values = np.asarray(numbers(name, scores), np.float64, order="C")
    if values.size and np.isnan(values.min()):
        position = np.argwhere(np.isnan(values))[0].tolist()
        raise ValueError(f"{name} has NaN at position {position}: drop that model from both sides")
    return values


def _ratio(numerator: NDArray[Any], denominator: NDArray[Any]) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):
        return np.asarray(numerator / denominator, np.float64)
