"""The bound that holds for any subset, and only for the models that were measured."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._matrix.arrays import numbers
from rankcore._matrix.ids import in_order_of
from rankcore._util.arguments import flag, real_number

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Deviation:
    """How far some models' subset scores are from their full scores.

    Attributes:
        epsilon: The largest distance of a subset score from its full score.
        pairs: How many pairs of models there are.
        close_pairs: How many of them have full scores within twice `epsilon`. Every other pair keeps its order.
    """

    epsilon: float
    pairs: int
    close_pairs: int

    @property
    def kendall_distance_bound(self) -> float:
        """The largest share of these pairs that can be in the wrong order."""
        return self.close_pairs / self.pairs


def measure_deviation(subset_scores: ArrayLike, full_scores: ArrayLike, *, centre: bool = False) -> Deviation:
    """Measure how far some models' subset scores are from their full scores, and how many pairs could swap.

    This says nothing of other models. On the probes that chose the subset it is far below what unseen models get.

    Args:
        subset_scores: One for each model, from `Coreset.score`.
        full_scores: Their means over all examples.
        centre: First remove the common shift that makes `epsilon` smallest. A shift changes no order.

    Returns:
        The largest error, and the number of pairs that it could swap.

    Example:
        >>> measure_deviation([0.11, 0.10, 0.30], [0.10, 0.11, 0.30]).close_pairs
        1
    """
    full = model_scores("full_scores", in_order_of(subset_scores, "full_scores", full_scores), fewest=2)
    errors = model_scores("subset_scores", subset_scores, len(full)) - full
    epsilon = float(np.ptp(errors) / 2 if flag("centre", centre) else np.abs(errors).max())
    return Deviation(epsilon, len(full) * (len(full) - 1) // 2, close_pairs(full, epsilon))


def close_pairs(scores: ArrayLike, epsilon: float) -> int:
    """Count the pairs of models that errors of `epsilon` could swap.

    Args:
        scores: One score for each model.
        epsilon: A bound on every score's error.

    Returns:
        How many pairs of scores are within twice `epsilon` of each other.
    """
    ascending = np.sort(model_scores("scores", scores))
    reach = np.searchsorted(ascending, ascending + erasable_margin(ascending, epsilon), side="right")
    return int((reach - np.arange(1, len(reach) + 1)).sum())


def erasable_margin(scores: Floats, epsilon: float) -> float:
    """The largest margin that errors of `epsilon` can erase. Rounding must not pass such a margin off as safe."""
    margin = 2 * real_number("epsilon", epsilon, zero_allowed=True)
    return margin and margin + 8 * float(np.spacing(np.abs(scores).max() + margin))


def model_scores(name: str, values: ArrayLike, count: int | None = None, *, fewest: int = 1) -> Floats:
    scores = np.asarray(numbers(name, values), np.float64)
    if scores.ndim != 1 or len(scores) < fewest or count not in (None, len(scores)):
        wanted = f"the {count:,}" if count else f"{fewest} or more"
        raise ValueError(f"{name} must have one number for each of {wanted} models, not shape {scores.shape}")
    if not np.isfinite(scores).all():
        raise ValueError(f"{name} is not finite at position {np.argmin(np.isfinite(scores))}: drop that model")
    return scores
