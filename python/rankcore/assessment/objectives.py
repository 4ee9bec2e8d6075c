"""What survives on a subset when models also have exact costs, such as latency or size.

`epsilon` bounds the error of every score, up to a shift that they share. The answers are as certain as it is.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore import metrics
from rankcore._matrix.arrays import numbers
from rankcore._matrix.ids import in_order_of
from rankcore._util.arguments import flag
from rankcore.assessment.bounds.measured import Floats, close_pairs, erasable_margin, model_scores

__all__ = ["Best", "Front", "Preserved", "Tradeoff", "best_feasible", "pareto_front", "preserved", "tradeoff"]

Models = NDArray[np.intp]
MAX_COMPARED = 20_000


@dataclass(frozen=True, eq=False)
class Tradeoff:
    """A ranking by score and weighted cost.

    Attributes:
        values: Each model's score plus its weighted cost, or minus it where higher is better.
        order: The models' positions, best first.
        close_pairs: How many pairs could have another order on the full set. All others keep theirs.
    """

    values: Floats
    order: Models
    close_pairs: int


@dataclass(frozen=True, eq=False)
class Best:
    """The best model within a limit on cost.

    Attributes:
        model: The position of the model with the best score.
        contenders: The models that could be the best on the full set, best first.
        regret_bound: How much worse than the full set's best `model` can be.
    """

    model: int
    contenders: Models
    regret_bound: float

    @property
    def certain(self) -> bool:
        """Whether `model` is the only contender."""
        return len(self.contenders) == 1


@dataclass(frozen=True, eq=False)
class Front:
    """A Pareto front, as positions of models in ascending order.

    Attributes:
        models: The front by the given scores.
        certain: The models that are on the full set's front for certain.
        possible: The models that could be on it.
    """

    models: Models
    certain: Models
    possible: Models


@dataclass(frozen=True)
class Preserved:
    """What a subset kept of the full set's decisions.

    Attributes:
        kendall_distance: The share of pairs in the wrong order by score plus weighted cost, or None without a weight.
        regret: How much worse the subset's best feasible model is than the true one, or None without a limit.
        dominances: In how many pairs one model dominates the other on the full set.
        kept_dominances: How many of those the subset shows too.
        false_dominances: How many only the subset shows.
        same_front: Whether both have the same Pareto front.
    """

    kendall_distance: float | None
    regret: float | None
    dominances: int
    kept_dominances: int
    false_dominances: int
    same_front: bool


def tradeoff(
    scores: ArrayLike, costs: ArrayLike, *, weight: ArrayLike, epsilon: float, higher_is_better: bool = False
) -> Tradeoff:
    """Rank models by `score + weight * cost`.

    Args:
        scores: Each model's score on the subset, from `Coreset.score`.
        costs: The models' exact costs, shaped (models,) or (models, kinds).
        weight: What a unit of cost counts for, with one number for each kind.
        epsilon: A bound on every score's error, up to a shift that they share.
        higher_is_better: Whether the scores are accuracies, and not losses.

    Returns:
        The ranking, and how many of its pairs could swap on the full set.

    Example:
        >>> tradeoff([0.10, 0.12], [30, 10], weight=0.01, epsilon=0.005).order.tolist()
        [1, 0]
    """
    losses, table = _checked(scores, costs, higher_is_better)
    values = losses + _penalty(table, weight)
    order = np.argsort(values, kind="stable")
    return Tradeoff(-values if higher_is_better else values, order, close_pairs(values, epsilon))


def best_feasible(
    scores: ArrayLike, costs: ArrayLike, *, limit: ArrayLike, epsilon: float, higher_is_better: bool = False
) -> Best:
    """Find the best model whose cost is at most `limit`.

    Args:
        scores: Each model's score on the subset, from `Coreset.score`.
        costs: The models' exact costs, shaped (models,) or (models, kinds).
        limit: The highest cost allowed, with one number for each kind.
        epsilon: A bound on every score's error, up to a shift that they share.
        higher_is_better: Whether the scores are accuracies, and not losses.

    Returns:
        That model, and the others that could be the best on the full set.

    Example:
        >>> best = best_feasible([0.10, 0.12, 0.20], [30, 10, 5], limit=20, epsilon=0.005)
        >>> best.model, best.certain
        (1, True)
    """
    losses, table = _checked(scores, costs, higher_is_better)
    feasible = _feasible(table, limit)
    order = feasible[np.argsort(losses[feasible], kind="stable")]
    behind, margin = losses[order] - losses[order[0]], erasable_margin(losses, epsilon)
    contenders = order[behind <= margin]
    return Best(int(order[0]), contenders, float(margin - behind[1]) if len(contenders) > 1 else 0.0)


def pareto_front(scores: ArrayLike, costs: ArrayLike, *, epsilon: float, higher_is_better: bool = False) -> Front:
    """Find the models that no other dominates, by being as good in score and in every cost, and better in one.

    Args:
        scores: Each model's score on the subset, from `Coreset.score`.
        costs: The models' exact costs, shaped (models,) or (models, kinds).
        epsilon: A bound on every score's error, up to a shift that they share.
        higher_is_better: Whether the scores are accuracies, and not losses.

    Returns:
        The front by these scores, and the models that must and that may be on the full set's.

    Example:
        >>> pareto_front([0.10, 0.12, 0.20], [30, 10, 15], epsilon=0.005).models.tolist()
        [0, 1]
    """
    losses, table = _checked(scores, costs, higher_is_better)
    margin, points = erasable_margin(losses, epsilon), np.column_stack([losses, table])
    on_front, certain, possible = np.zeros((3, len(losses)), bool)
    left = np.lexsort(points.T[::-1])
    while len(left):  # The first that is left is on the front, and is the best rival of each model that it removes.
        best, no_cheaper = left[0], (table[left] >= table[left[0]]).all(1)
        removed, left = left[no_cheaper], left[~no_cheaper]
        on_front[removed] = (points[removed] == points[best]).all(1)
        possible[removed] = losses[removed] - losses[best] <= margin
        rivals = (table <= table[best]).all(1) & (losses - losses[best] <= margin)
        certain[best] = np.count_nonzero(rivals) == 1
    return Front(*map(np.flatnonzero, (on_front, certain, possible) if margin else (on_front,) * 3))


def preserved(
    subset_scores: ArrayLike,
    full_scores: ArrayLike,
    costs: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    limit: ArrayLike | None = None,
    higher_is_better: bool = False,
) -> Preserved:
    """Measure which decisions a subset kept, for models whose full scores are known.

    Only models that did not choose the subset tell what others will get.

    Args:
        subset_scores: Each model's score on the subset, from `Coreset.score`.
        full_scores: Their means over all examples.
        costs: The models' exact costs, shaped (models,) or (models, kinds).
        weight: As for `tradeoff`. It is needed for the Kendall distance.
        limit: As for `best_feasible`. It is needed for the regret.
        higher_is_better: Whether the scores are accuracies, and not losses.

    Returns:
        How far the ranking, the best feasible model and the Pareto front agree with the full set's.
    """
    full_scores = in_order_of(subset_scores, "full_scores", full_scores)
    costs = in_order_of(subset_scores, "costs", in_order_of(full_scores, "costs", costs))
    full, table = _checked(model_scores("full_scores", full_scores, fewest=2), costs, higher_is_better)
    subset = model_scores("subset_scores", subset_scores, len(full)) * (-1 if higher_is_better else 1)
    if len(full) > MAX_COMPARED:
        raise ValueError(f"there are {len(full):,} models, and the limit is {MAX_COMPARED:,}: pass a sample of them")
    distance = regret = None
    if weight is not None:
        distance = float(metrics.kendall_distance(subset + _penalty(table, weight), full + _penalty(table, weight)))
    if limit is not None:
        feasible = _feasible(table, limit)
        regret = float(full[feasible[np.argmin(subset[feasible])]] - full[feasible].min())
    counts, dominated = np.zeros(3, np.int64), np.zeros((2, len(full)), bool)
    for model, own in enumerate(table):
        no_cheaper, dearer = (table >= own).all(1), (table > own).any(1)
        truly, seemingly = (
            no_cheaper & np.where(dearer, each >= each[model], each > each[model]) for each in (full, subset)
        )
        counts += [np.count_nonzero(each) for each in (truly, truly & seemingly, seemingly & ~truly)]
        dominated |= [truly, seemingly]
    dominances, kept, false = counts.tolist()
    return Preserved(distance, regret, dominances, kept, false, np.array_equal(*dominated))


def _checked(scores: ArrayLike, costs: ArrayLike, higher_is_better: bool) -> tuple[Floats, Floats]:
    """Scores for which lower is better, and a row of costs for each."""
    values, table = model_scores("scores", scores), numbers("costs", in_order_of(scores, "costs", costs))
    kinds = table.T if table.ndim == 2 and table.size else [table]
    table = np.column_stack([model_scores("costs", kind, len(values)) for kind in kinds])
    return -values if flag("higher_is_better", higher_is_better) else values, table


def _for_each_kind(name: str, given: ArrayLike, table: Floats) -> Floats:
    values = np.atleast_1d(numbers(name, given)).astype(np.float64)
    if values.shape != table.shape[1:] or np.isnan(values).any():
        raise ValueError(f"{name} must be one number for each kind of cost ({table.shape[1]} here), not {given!r}")
    return values


def _penalty(table: Floats, weight: ArrayLike) -> Floats:
    weights = _for_each_kind("weight", weight, table)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"weight must be finite and at least 0, also where higher is better, not {weight!r}")
    return np.asarray((table * weights).sum(1))


def _feasible(table: Floats, limit: ArrayLike) -> Models:
    feasible = np.flatnonzero((table <= _for_each_kind("limit", limit, table)).all(1))
    if not len(feasible):
        raise ValueError(f"no model is within the limit {limit!r}: raise it, or add cheaper models")
    return feasible
