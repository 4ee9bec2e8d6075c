"""apricot's sieve: one subset for each guess of the optimum, on a grid."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.objective import NO_PICKS, Picks
from rankcore._kernels.engine.sieves import MAX_CELLS, SPENT, TARGET, VALUE
from rankcore.apricot.problem import Problem

# Only a group of sieves has totals at one time, so memory does not grow with sieves times columns.
GROUP_CELLS, SMALLEST_GROUP = 1 << 18, 4


@dataclass(frozen=True)
class SieveBank:
    """A sieve keeps only its picks, as row numbers in the stream. Its totals are rebuilt from them for each batch."""

    epsilon: float
    picks: tuple[Picks, ...] = ()
    unit: float = 0.0
    evaluations: int = 0

    def best(self) -> Picks:
        best = max(self.picks, key=lambda picks: sum(picks.gains.tolist()), default=NO_PICKS)
        return best._replace(evaluations=self.evaluations)

    def held_rows(self) -> NDArray[np.int64]:
        return np.unique(np.concatenate([picks.rows for picks in (NO_PICKS, *self.picks)]))

    def fed(self, problem: Problem, names: NDArray[np.int64], function_changed: bool) -> Self:
        """The sieves after the problem's free rows. `names` numbers all its rows, among them the earlier picks."""
        bank = self._covering(problem.merits(problem.free()).max(initial=0), problem.request.budget)
        picks, evaluations = list(bank.picks), bank.evaluations
        start, budget = problem.tally, problem.request.budget
        gain_unit, cheapest = start.objective.gain_unit, problem.cost_of(problem.free()).min(initial=np.inf)
        places = [np.searchsorted(names, each.rows) for each in picks]
        spent = [sum(problem.cost_of(rows).tolist()) for rows in places]
        wanted = [sieve for sieve in range(len(picks)) if function_changed or spent[sieve] + cheapest <= budget]
        size = max(SMALLEST_GROUP, GROUP_CELLS // start.totals.size)
        for group in (wanted[first : first + size] for first in range(0, len(wanted), size)):
            states, totals = np.zeros((len(group), 4)), np.empty((len(group), *start.totals.shape))
            for at, sieve in enumerate(group):
                tally = start.copy()
                if len(places[sieve]):
                    picks[sieve] = Picks(picks[sieve].rows, tally.add(problem.rows, places[sieve]).gains)
                totals[at], states[at, SPENT] = tally.totals, spent[sieve]
                states[at, [TARGET, VALUE]] = bank._target(sieve) / gain_unit, picks[sieve].gains.sum() / gain_unit
            accepted = start.kernels.feed_sieves(
                start.objective, states, totals, start.totals, problem.rows, budget, problem.costs, problem.excluded
            )
            for sieve, (rows, gains, count) in zip(group, accepted, strict=True):
                picks[sieve], evaluations = (
                    picks[sieve].then(Picks(names[rows], gains * gain_unit)),
                    evaluations + count,
                )
        return replace(bank, picks=tuple(picks), evaluations=evaluations)

    def _target(self, sieve: int) -> float:
        """The targets are half of 1, (1 + epsilon) - 1, (1 + epsilon)^2 - 1, and so on."""
        return ((1 + self.epsilon) ** sieve - 1 if sieve else 1) * self.unit / 2

    def _covering(self, best_merit: float, budget: float) -> Self:
        """With sieves up to the budget times the merit."""
        if best_merit <= 0:
            return self
        top = best_merit * budget
        # That grid has no point below epsilon, so for small values it is laid out in their own unit.
        unit = self.unit or (1.0 if top >= 1 else best_merit)
        count = math.floor(math.log1p(top / unit) / math.log1p(self.epsilon)) + 1
        if count * (budget + 64) > MAX_CELLS:
            raise ValueError(f"{count:,} sieves would keep more than {MAX_CELLS:,} numbers: raise epsilon")
        return replace(self, unit=unit, picks=self.picks + (NO_PICKS,) * (count - len(self.picks)))
