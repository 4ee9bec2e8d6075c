"""A function of subsets on some data, and the subset that grows under it."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.functions import Scored
from rankcore._kernels.engine.objective import NO_PICKS, BaseTally, OptimizerSettings, Picks
from rankcore.apricot.features import Data, Features

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Request:
    """What a selector builds its function for."""

    data: Data
    budget: float
    initial: Indices = field(default_factory=lambda: NO_PICKS.rows)
    """The rows that count as chosen already."""
    examples: Features | None = None
    """Rows from elsewhere that do."""
    on_pairs: bool = False
    """Whether the columns are the same examples as the rows."""
    lazily: bool = True
    """Whether the optimizer relies on gains that never rise."""
    rescale: bool = True
    """Whether the totals may be in other units than the data's."""
    compiled: dict[Any, Any] = field(default_factory=dict)
    """Users' functions, so that the parts of one job compile them once."""


@dataclass(frozen=True)
class Function:
    """An objective that holds the initial subset, with the rows that it scores."""

    tally: BaseTally
    rows: Scored
    diminishing: bool
    """Whether gains are known never to rise."""
    naive: str = "naive"
    lazy: str = "first-come"
    """The engine's quickest optimizers that pick as apricot's two do."""


class Problem:
    """The rows on offer, and the subset so far."""

    def __init__(
        self, build: Callable[[Request], Function], request: Request, costs: NDArray[np.float64] | None
    ) -> None:
        self._build, self.request, self.costs, self.function = build, request, costs, build(request)
        self.tally, self.rows, self.picks = self.function.tally, self.function.rows, NO_PICKS
        self.excluded = np.zeros(request.data.count, bool)
        self.excluded[request.initial] = True

    def part(self, listed: Indices) -> "Problem":
        """The same problem on the listed rows, which come first, and the subset so far."""
        request, chosen = self.request, np.append(self.request.initial, self.picks.rows)
        kept = np.append(listed, np.setdiff1d(chosen, listed))
        data, initial = request.data.part(kept, request.on_pairs), np.flatnonzero(np.isin(kept, chosen))
        costs = None if self.costs is None else self.costs[kept]
        part = Problem(self._build, dataclasses.replace(request, data=data, initial=initial), costs)
        part.excluded = self.excluded[kept]
        return part

    def cost_of(self, listed: Indices) -> NDArray[np.float64]:
        return np.ones(len(listed)) if self.costs is None else self.costs[listed]

    def free(self) -> Indices:
        return np.flatnonzero(~self.excluded)

    def merits(self, listed: Indices) -> NDArray[np.float64]:
        return self.tally.gains(self.rows, listed) / self.cost_of(listed)

    def best_of(self, listed: Indices) -> Indices:
        """The first with the largest merit, as a list of one. Only rows whose bounds reach it are measured exactly."""
        if len(listed) > 1:
            bounds = self.tally.gain_bounds(self.rows, listed) / self.cost_of(listed)
            leader = bounds.argmax()
            bounds[leader] = np.inf
            listed = listed[bounds >= self.merits(listed[[leader]])[0]]
        return listed if len(listed) == 1 else listed[[self.merits(listed).argmax()]]

    def maximize(self, optimizer: str, budget: float, share: float = 1) -> None:
        settings = OptimizerSettings(optimizer, budget, None, self.excluded, self.costs, share=share)
        self._record(self.tally.maximize(self.rows, settings))

    def take(self, listed: Indices) -> None:
        self._record(self.tally.add(self.rows, listed))

    def _record(self, picks: Picks) -> None:
        self.excluded[picks.rows] = True
        self.picks = self.picks.then(picks)
