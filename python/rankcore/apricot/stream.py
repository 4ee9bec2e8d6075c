"""apricot's sieve: its grid of targets, and the rows that `subset` may come to need."""

import math

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.objective import OptimizerSettings, Picks, Tally
from rankcore._kernels.engine.sieves import Sieves
from rankcore._util.arguments import real_number
from rankcore.apricot.optimizers import Problem


class SieveStream:
    def __init__(self, start: Tally, budget: float, epsilon: float) -> None:
        self.sieves = Sieves(start.objective, start.totals.copy(), budget)
        self._epsilon, self._unit = real_number("epsilon", epsilon), 0.0
        self._held: dict[int, NDArray[np.float64]] = {}

    def feed(self, problem: Problem) -> Picks:
        """`problem.tally` holds the initial subset."""
        single = OptimizerSettings("lazy", 1, excluded=problem.excluded)
        if problem.costs is None:
            self._cover(problem.tally.copy().maximize(problem.rows, single).gains.max(initial=0))
        else:
            self._cover((problem.tally.gains(problem.rows) / problem.costs)[~problem.excluded].max(initial=0))
        first = self.sieves.seen
        self.sieves.feed(problem.tally.kernels, problem.rows, problem.costs, problem.excluded)
        names = self.sieves.held_rows()
        new = names[names >= first]
        self._held.update(zip(new.tolist(), problem.features.dense(new - first), strict=True))
        return self.sieves.best()

    def rows(self, listed: NDArray[np.int64]) -> NDArray[np.float64]:
        return np.array([self._held[row] for row in listed]).reshape(len(listed), self.sieves.objective.columns)

    def _cover(self, best_merit: float) -> None:
        """The targets are half of 1, (1 + epsilon) - 1, (1 + epsilon)^2 - 1, ..., up to the budget times the merit."""
        if best_merit <= 0:
            return
        top = best_merit * self.sieves.budget
        # That grid has no point below epsilon, so for small values it is laid out in their own unit.
        self._unit = self._unit or (1.0 if top >= 1 else best_merit)
        last = math.floor(math.log1p(top / self._unit) / math.log1p(self._epsilon))
        self.sieves.require_room(last + 1)
        powers = np.arange(len(self.sieves.picks), last + 1)
        self.sieves.open(np.where(powers == 0, 1, (1 + self._epsilon) ** powers - 1) * self._unit / 2)
