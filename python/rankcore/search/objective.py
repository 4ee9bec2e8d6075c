"""What a search optimises: a value, and perhaps a cost beside it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._util.arguments import flag, real_number
from rankcore.search.spaces.base import A
from rankcore.search.trials import Result

GOLDEN_SHARE = (5**0.5 - 1) / 2
TIE_WEIGHT = 0.05


@dataclass(frozen=True, kw_only=True)
class Objective:
    """`cost(arch)` is latency, size or the like, and is known without a query.

    Each unit of cost is as bad as `cost_weight` of value. Nothing above `max_cost` is evaluated.
    With `pareto`, the search spreads over all the trade-offs between value and cost.
    """

    higher_is_better: bool = True
    cost: Callable[[Any], float] | None = None
    cost_weight: float = 0.0
    max_cost: float | None = None
    pareto: bool = False

    def __post_init__(self) -> None:
        flag("higher_is_better", self.higher_is_better)
        real_number("cost_weight", self.cost_weight, zero_allowed=True)
        if self.max_cost is not None:
            real_number("max_cost", self.max_cost)
        if flag("pareto", self.pareto) and self.cost_weight:
            raise ValueError("a Pareto search tries every trade-off: give cost_weight or pareto, not both")
        if self.cost is None and (self.cost_weight or self.max_cost or self.pareto):
            raise ValueError("cost_weight, max_cost and pareto need a cost: say what an architecture costs")
        if self.cost is not None and not callable(self.cost):
            raise TypeError(f"cost must be a function of the architecture, such as space.cost, not {self.cost!r}")

    def merits(self, results: Sequence[Result[A]]) -> NDArray[np.float64]:
        """The values of successful results with the hardware term, turned so that higher is better."""
        return self._gains(results) - self.cost_weight * _costs(results)

    def front(self, results: Sequence[Result[A]]) -> list[Result[A]]:
        """The successful results that none beats in both value and cost, cheapest first."""
        gains = self._gains(results)
        order = np.lexsort((-gains, _costs(results)))
        records = np.diff(np.maximum.accumulate(gains[order]), prepend=-np.inf) > 0
        return [results[place] for place in order[records]]

    def scores(self, results: Sequence[Result[A]], turn: int) -> NDArray[np.float64]:
        """What strategies maximise. In a Pareto search each `turn` aims at another part of the front, as in ParEGO."""
        if not self.pareto or not results:
            return self.merits(results)
        front = self.front(results)
        share = (turn * GOLDEN_SHARE) % 1
        shortfalls = np.array(
            [
                share * _excess(-self._gains(results), -self._gains(front)),
                (1 - share) * _excess(_costs(results), _costs(front)),
            ]
        )
        return np.asarray(-shortfalls.max(0) - TIE_WEIGHT * shortfalls.sum(0))

    def _gains(self, results: Sequence[Result[A]]) -> NDArray[np.float64]:
        values = np.array([result.value for result in results], float)
        return values if self.higher_is_better else -values


def _costs(results: Sequence[Result[A]]) -> NDArray[np.float64]:
    return np.array([result.cost or 0 for result in results], float)


def _excess(values: NDArray[np.float64], front: NDArray[np.float64]) -> NDArray[np.float64]:
    """0 at the front's lowest, and 1 at its highest."""
    return np.asarray((values - front.min()) / (np.ptp(front) or np.ptp(values) or 1))
