"""Keeping a random sample within a budget, while every row keeps a known chance."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from rankcore._util.arguments import real_number

Floats = NDArray[np.float64]


def checked_budget(budget: object, costs: Floats | None) -> float | None:
    if budget is None and costs is None:
        return None
    if costs is None:
        raise ValueError("a budget (--budget) needs costs: give each example's cost, such as its tokens")
    if budget is None:
        raise ValueError("costs apply only with a budget (--budget), which takes the place of size: give one")
    budget = real_number("budget", budget)
    if costs.max() > budget:
        raise ValueError(
            f"the example at row {np.argmax(costs)} costs {costs.max():g}, so a budget of {budget:g} leaves it no "
            "chance of being picked: raise the budget, or drop the examples that cost more"
        )
    if costs.max() > np.finfo(np.float64).max / len(costs):
        raise ValueError("costs is too large to sum in float64: divide it and the budget by a constant")
    return budget


def affordable_size(chances_at: Callable[[int], Floats], costs: Floats, budget: float, largest: int) -> int:
    """The smallest size, up to `largest`, at which a sample is expected to spend the budget."""
    low, high = 0, largest
    size = round(budget / costs.mean()) if costs.any() else largest
    while high - low > 1:
        size = min(max(size, low + 1), high - 1)
        spent = float(chances_at(size) @ costs)
        low, high = (low, size) if spent >= budget else (size, high)
        # The cost grows nearly in proportion to the size. Where that guess leaves the bracket, it is halved.
        guess = size * budget / spent if spent else np.inf
        size = round(guess) if low <= guess <= high else (low + high) // 2
    return high


def within_budget(
    costs: Floats, chances: Floats, budget: float, rng: "np.random.Generator"
) -> tuple[NDArray[np.intp], Floats]:
    """The ascending positions of a sample's rows that the budget pays for, and their chances.

    Rows are taken in random order until one does not fit. Skipping to a cheaper one would favour cheap rows.
    """
    certain = chances >= 1
    if costs[certain].sum() + costs[~certain].max(initial=0) > budget:
        certain[:] = False
    order = np.argsort(np.where(certain, 0, rng.random(len(costs))), kind="stable")
    kept = np.sort(order[np.cumsum(costs[order]) <= budget])
    if len(kept) < len(costs):
        chances = np.where(certain, 1, chances * np.count_nonzero(~certain[kept]) / np.count_nonzero(~certain))
    return kept, chances[kept]
