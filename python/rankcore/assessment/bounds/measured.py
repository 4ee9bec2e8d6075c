"""The bound that holds for any subset, and only for the models that were measured."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.arrays import numbers
from rankcore._util.arguments import flag, real_number

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Deviation:
    epsilon: float
    """The largest distance of a subset score from its full score."""
    pairs: int
    close_pairs: int
    """The pairs whose full scores are within twice `epsilon`. Every other pair keeps its order."""

    @property
    def kendall_distance_bound(self) -> float:
        return self.close_pairs / self.pairs


def measure_deviation(subset_scores: Any, full_scores: Any, *, centre: bool = False) -> Deviation:
    """How far some models' subset scores are from their full scores, and how many of their pairs could swap.

    This says nothing of other models. On the probes that chose the subset it is far below what unseen models get.

    Args:
        subset_scores: One for each model, from `Coreset.score`.
        full_scores: Their means over all examples.
        centre: First remove the common shift that makes `epsilon` smallest. A shift changes no order.
    """
    full = model_scores("full_scores", full_scores, fewest=2)
    errors = model_scores("subset_scores", subset_scores, len(full)) - full
    epsilon = float(np.ptp(errors) / 2 if flag("centre", centre) else np.abs(errors).max())
    return Deviation(epsilon, len(full) * (len(full) - 1) // 2, close_pairs(full, epsilon))


def close_pairs(scores: Any, epsilon: float) -> int:
    """How many pairs of scores are within twice `epsilon` of each other."""
    ascending = np.sort(model_scores("scores", scores))
    reach = np.searchsorted(ascending, ascending + doubt(ascending, epsilon), side="right")
    return int((reach - np.arange(1, len(reach) + 1)).sum())


def doubt(scores: Floats, epsilon: float) -> float:
    """The largest margin that errors of `epsilon` can erase. Rounding must not pass such a margin off as safe."""
    margin = 2 * real_number("epsilon", epsilon, zero_allowed=True)
    return margin and margin + 8 * float(np.spacing(np.abs(scores).max() + margin))


def model_scores(name: str, values: Any, count: int | None = None, *, fewest: int = 1) -> Floats:
    scores = np.asarray(numbers(name, values), np.float64)
    if scores.ndim != 1 or len(scores) < fewest or count not in (None, len(scores)):
        wanted = f"the {count:,}" if count else f"{fewest} or more"
        raise ValueError(f"{name} must have one number for each of {wanted} models, not shape {scores.shape}")
    if not np.isfinite(scores).all():
        raise ValueError(f"{name} is not finite at position {np.argmin(np.isfinite(scores))}: drop that model")
    return scores
