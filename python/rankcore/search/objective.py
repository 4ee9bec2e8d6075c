"""What a search optimises: a value, and perhaps a cost beside it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._util.arguments import check_cost_terms, flag
from rankcore.search.spaces.base import A
from rankcore.search.trials import Result

GOLDEN_SHARE = (5**0.5 - 1) / 2
TIE_WEIGHT = 0.05


@dataclass(frozen=True, kw_only=True)
class Objective:
    """What a search optimises: a value, and perhaps a cost beside it.

    A cost is computed once for an architecture, before any evaluation. With `max_cost` it is computed for every
    candidate that a strategy considers, so it should be quick. `max_cost` combines with the other options. In a Pareto
    search each trial aims at another Chebyshev mix of value and cost, as in ParEGO.

    Args:
        higher_is_better: True for accuracies and False for losses, as in `Search`.
        cost: A function from an architecture to its latency, size or the like. Calling it is no query.
        cost_weight: Each unit of cost is as bad as this much value.
        max_cost: Nothing that costs more is evaluated.
        pareto: Whether the search spreads over all the trade-offs between value and cost.

    Example:
        >>> from rankcore.search import Choices, Search
        >>> objective = Objective(higher_is_better=True, cost=lambda config: config["width"] ** 2, max_cost=1000)
        >>> search = Search(Choices({"width": [8, 16, 32]}), queries=3, objective=objective)
        >>> search.run(lambda config: config["width"]).arch
        Config({'width': 16})
    """

    higher_is_better: bool | None = None
    cost: Callable[[Any], float] | None = None
    cost_weight: float = 0.0
    max_cost: float | None = None
    pareto: bool = False

    def __post_init__(self) -> None:
        if self.higher_is_better is not None:
            flag("higher_is_better", self.higher_is_better)
        check_cost_terms(self.cost, self.cost_weight, self.max_cost)
        if flag("pareto", self.pareto) and self.cost_weight:
            raise ValueError("a Pareto search tries every trade-off: give cost_weight or pareto, not both")
        if self.cost is None and self.pareto:
            raise ValueError("a Pareto search and its front need a cost: say what an architecture costs")

    def merits(self, results: Sequence[Result[A]]) -> NDArray[np.float64]:
        """Combine each result's value and cost.

        Args:
            results: Results that have a value.

        Returns:
            The values with the cost's term, turned so that higher is better.
        """
        return self._gains(results) - self.cost_weight * _costs(results)

    def best_first(self, results: Iterable[Result[A]]) -> list[Result[A]]:
        """Rank results by their `merits`.

        Args:
            results: Any results. Failures are left out.

        Returns:
            The results, best first. Ties keep their order.
        """
        valued = [result for result in results if result.value is not None]
        return [valued[place] for place in np.argsort(-self.merits(valued), kind="stable")]

    def front(self, results: Sequence[Result[A]]) -> list[Result[A]]:
        """Find the Pareto front.

        Args:
            results: Results that have a value.

        Returns:
            Those that none beats in both value and cost, cheapest first.
        """
        gains = self._gains(results)
        order = np.lexsort((-gains, _costs(results)))
        records = np.diff(np.maximum.accumulate(gains[order]), prepend=-np.inf) > 0
        return [results[place] for place in order[records]]

    def scores(self, results: Sequence[Result[A]], turn: int) -> NDArray[np.float64]:
        """Compute what strategies maximise.

        Args:
            results: Results that have a value.
            turn: The next trial's number. In a Pareto search each aims at another part of the front, as in ParEGO.

        Returns:
            A score for each result. Outside a Pareto search these are the `merits`.
        """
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
        return values if self.higher_is_better in (True, None) else -values


def _costs(results: Sequence[Result[A]]) -> NDArray[np.float64]:
    return np.array([result.cost or 0 for result in results], float)


def _excess(values: NDArray[np.float64], front: NDArray[np.float64]) -> NDArray[np.float64]:
    """Scale the values to be 0 at the front's lowest, and 1 at its highest."""
    return np.asarray((values - front.min()) / (np.ptp(front) or np.ptp(values) or 1))
