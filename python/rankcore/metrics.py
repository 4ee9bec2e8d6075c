"""How well estimated scores rank models, in O(L log L) for L models.

`estimate` has shape (L,), giving a float, or is a batch of shape (B, L), giving B values. `truth` has shape (L,).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.backends import cpu_kernels
from rankcore._matrix.arrays import numbers
from rankcore._util.arguments import whole_number

__all__ = ["kendall_distance", "kendall_tau", "sign_accuracy", "spearman", "top_k_overlap"]


def kendall_tau(estimate: Any, truth: Any) -> Any:
    """Kendall's tau-b, from -1 to 1. NaN if either side is constant."""
    pairs = _Pairs(estimate, truth)
    ordered = np.sqrt(pairs.ordered_in_estimate * pairs.ordered_in_truth.astype(np.float64))
    return pairs.scores.shaped(np.clip(_ratio(pairs.concordant - pairs.discordant, ordered), -1, 1))


def kendall_distance(estimate: Any, truth: Any, *, normalize: bool = True) -> Any:
    """The share of all pairs that are in opposite order, or their count. A pair tied on one side only counts half."""
    pairs = _Pairs(estimate, truth)
    one_sided = pairs.ordered_in_estimate + pairs.ordered_in_truth - 2 * (pairs.concordant + pairs.discordant)
    return pairs.scores.shaped((pairs.discordant + one_sided / 2) / (pairs.total if normalize else 1))


def sign_accuracy(estimate: Any, truth: Any) -> Any:
    """The share of truly ordered pairs that the estimate gets right. A tie counts half. NaN for a constant truth."""
    pairs = _Pairs(estimate, truth)
    return pairs.scores.shaped((1 + _ratio(pairs.concordant - pairs.discordant, pairs.ordered_in_truth)) / 2)


def spearman(estimate: Any, truth: Any) -> Any:
    """The correlation of the ranks, with mean ranks for ties. NaN if either side is constant."""
    scores = _Scores(estimate, truth)
    return scores.shaped(np.clip(cpu_kernels().spearman(scores.batch, scores.truth), -1, 1))


def top_k_overlap(estimate: Any, truth: Any, k: int, *, higher_is_better: bool = False) -> Any:
    """The share of the k best models that both sides agree on. Models tied across the k-th place share it."""
    scores = _Scores(estimate, truth)
    k = whole_number("k", k, 1, len(scores.truth))
    sides = (-scores.batch, -scores.truth) if higher_is_better else (scores.batch, scores.truth)
    return scores.shaped(cpu_kernels().top_k_overlap(*sides, k))


class _Scores:
    def __init__(self, estimate: Any, truth: Any) -> None:
        estimate, self.truth = _checked("estimate", estimate), _checked("truth", truth)
        if self.truth.ndim != 1 or estimate.ndim not in (1, 2) or estimate.shape[-1] != len(self.truth):
            raise ValueError(
                "estimate must have shape (models,) or (batch, models), and truth (models,), "
                f"not {estimate.shape} and {self.truth.shape}"
            )
        if len(self.truth) < 2:
            raise ValueError("a ranking needs the scores of at least two models")
        self.batch, self._single = np.atleast_2d(estimate), estimate.ndim == 1

    def shaped(self, results: NDArray[np.float64]) -> Any:
        return float(results[0]) if self._single else results


class _Pairs:
    def __init__(self, estimate: Any, truth: Any) -> None:
        self.scores = _Scores(estimate, truth)
        counts = cpu_kernels().count_pairs(self.scores.batch, self.scores.truth)
        self.discordant, tied_in_estimate, tied_in_truth, tied_in_both = counts.T
        self.total = len(self.scores.truth) * (len(self.scores.truth) - 1) // 2
        self.ordered_in_estimate, self.ordered_in_truth = self.total - tied_in_estimate, self.total - tied_in_truth
        self.concordant = self.ordered_in_estimate - tied_in_truth + tied_in_both - self.discordant


def _checked(name: str, scores: Any) -> NDArray[np.float64]:
    values = np.asarray(numbers(name, scores), np.float64, order="C")
    if values.size and np.isnan(values.min()):
        position = np.argwhere(np.isnan(values))[0].tolist()
        raise ValueError(f"{name} has NaN at position {position}: drop that model from both sides")
    return values


def _ratio(numerator: NDArray[Any], denominator: NDArray[Any]) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):
        return np.asarray(numerator / denominator, np.float64)
