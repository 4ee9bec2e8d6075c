"""What survives on a subset when models also have exact costs, such as latency or size.

`epsilon` bounds the error of every score, up to a shift that they share. The answers are as certain as it is.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore import metrics
from rankcore._matrix.arrays import numbers
from rankcore._util.arguments import flag
from rankcore.assessment.bounds.measured import Floats, close_pairs, doubt, model_scores

__all__ = ["Best", "Front", "Preserved", "Tradeoff", "best_feasible", "pareto_front", "preserved", "tradeoff"]

Models = NDArray[np.intp]
MAX_COMPARED = 20_000


@dataclass(frozen=True, eq=False)
class Tradeoff:
    values: Floats
    """Score plus weighted cost, or minus it where higher is better."""
    order: Models
    """Best first."""
    close_pairs: int
    """All other pairs have this order on the full set too."""


@dataclass(frozen=True, eq=False)
class Best:
    model: int
    contenders: Models
    """Best first. The full set's best is among them."""
    regret_bound: float
    """How much worse than that one `model` can be."""

    @property
    def certain(self) -> bool:
        return len(self.contenders) == 1


@dataclass(frozen=True, eq=False)
class Front:
    """Positions in ascending order. The full set's front holds all of `certain`, and lies within `possible`."""

    models: Models
    certain: Models
    possible: Models


@dataclass(frozen=True)
class Preserved:
    kendall_distance: float | None
    """Of score plus weighted cost. None without a weight."""
    regret: float | None
    """How much worse the subset's best feasible model is than the true one. None without a limit."""
    dominances: int
    """The pairs in which one model dominates the other on the full set."""
    kept_dominances: int
    false_dominances: int
    """Those that only the subset shows."""
    same_front: bool


def tradeoff(scores: Any, costs: Any, *, weight: Any, epsilon: float, higher_is_better: bool = False) -> Tradeoff:
    """Rank by `score + weight * cost`. `costs` has shape (models,), or (models, kinds) with a weight for each kind."""
    losses, table = _checked(scores, costs, higher_is_better)
    values = losses + _penalty(table, weight)
    order = np.argsort(values, kind="stable")
    return Tradeoff(-values if higher_is_better else values, order, close_pairs(values, epsilon))


def best_feasible(scores: Any, costs: Any, *, limit: Any, epsilon: float, higher_is_better: bool = False) -> Best:
    """The best model whose cost is at most `limit`. Several kinds of cost have a limit each."""
    losses, table = _checked(scores, costs, higher_is_better)
    feasible = _feasible(table, limit)
    order = feasible[np.argsort(losses[feasible], kind="stable")]
    behind, margin = losses[order] - losses[order[0]], doubt(losses, epsilon)
    contenders = order[behind <= margin]
    return Best(int(order[0]), contenders, float(margin - behind[1]) if len(contenders) > 1 else 0.0)


def pareto_front(scores: Any, costs: Any, *, epsilon: float, higher_is_better: bool = False) -> Front:
    """The models that no other dominates, by being as good in score and in every cost, and better in one."""
    losses, table = _checked(scores, costs, higher_is_better)
    margin, points = doubt(losses, epsilon), np.column_stack([losses, table])
    on_front, certain, possible = np.zeros((3, len(losses)), bool)
    left = np.lexsort(points.T[::-1])
    while len(left):  # The first that is left is on the front, and is the best rival of each model that it removes.
        leader, no_cheaper = left[0], (table[left] >= table[left[0]]).all(1)
        removed, left = left[no_cheaper], left[~no_cheaper]
        on_front[removed] = (points[removed] == points[leader]).all(1)
        possible[removed] = losses[removed] - losses[leader] <= margin
        rivals = (table <= table[leader]).all(1) & (losses - losses[leader] <= margin)
        certain[leader] = np.count_nonzero(rivals) == 1
    return Front(*map(np.flatnonzero, (on_front, certain, possible) if margin else (on_front,) * 3))


def preserved(
    subset_scores: Any,
    full_scores: Any,
    costs: Any,
    *,
    weight: Any = None,
    limit: Any = None,
    higher_is_better: bool = False,
) -> Preserved:
    """What did survive, for models whose full scores are known. Only held-out models tell what others will get."""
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


def _checked(scores: Any, costs: Any, higher_is_better: bool) -> tuple[Floats, Floats]:
    """Scores for which lower is better, and a row of costs for each."""
    values, table = model_scores("scores", scores), numbers("costs", costs)
    kinds = table.T if table.ndim == 2 and table.size else [table]
    table = np.column_stack([model_scores("costs", kind, len(values)) for kind in kinds])
    return -values if flag("higher_is_better", higher_is_better) else values, table


def _for_each_kind(name: str, given: Any, table: Floats) -> Floats:
    values = np.atleast_1d(numbers(name, given)).astype(np.float64)
    if values.shape != table.shape[1:] or np.isnan(values).any():
        raise ValueError(f"{name} must be one number for each kind of cost ({table.shape[1]} here), not {given!r}")
    return values


def _penalty(table: Floats, weight: Any) -> Floats:
    weights = _for_each_kind("weight", weight, table)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"weight must be finite and at least 0, also where higher is better, not {weight!r}")
    return np.asarray((table * weights).sum(1))


def _feasible(table: Floats, limit: Any) -> Models:
    feasible = np.flatnonzero((table <= _for_each_kind("limit", limit, table)).all(1))
    if not len(feasible):
        raise ValueError(f"no model is within the limit {limit!r}: raise it, or add cheaper models")
    return feasible
