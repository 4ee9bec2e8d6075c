"""Candidate solutions that grow in one pass, each accepting the rows whose gain clears its bar."""

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.backends import Kernels
from rankcore._kernels.engine.objective import NO_PICKS, GreedyObjective, Picks
from rankcore._kernels.engine.rows import Rows

MAX_CELLS = 1 << 27
TARGET, FLOOR, VALUE, SPENT = range(4)


class Sieves:
    """A sieve with a `target` needs the gain per cost that would take it there; one with a `floor` needs that gain."""

    def __init__(self, objective: GreedyObjective, start: NDArray[np.float64], budget: float) -> None:
        self.objective, self.start, self.budget = objective, start, budget
        self.states = np.empty((0, 4))
        self.totals = np.empty((0, *start.shape))
        self.picks: list[Picks] = []
        self.seen = self.evaluations = 0

    def require_room(self, count: int) -> None:
        if count * (self.start.size + self.budget) > MAX_CELLS:
            raise ValueError(
                f"{count:,} sieves would keep more than {MAX_CELLS:,} numbers: raise epsilon, or use fewer pairs"
            )

    def open(self, targets: NDArray[np.float64], floor: float = 0.0) -> None:
        self.require_room(len(self.states) + len(targets))
        states = np.zeros((len(targets), 4))
        states[:, TARGET], states[:, FLOOR] = targets, floor
        self.states = np.vstack([self.states, states / self.objective.gain_unit])
        self.totals = np.concatenate([self.totals, np.broadcast_to(self.start, (len(targets), *self.start.shape))])
        self.picks = self.picks + [NO_PICKS] * len(targets)

    def drop_first(self, count: int) -> None:
        self.states, self.totals, self.picks = self.states[count:], self.totals[count:], self.picks[count:]

    def feed(
        self,
        kernels: Kernels,
        rows: Rows,
        costs: NDArray[np.float64] | None = None,
        excluded: NDArray[np.bool_] | None = None,
    ) -> None:
        # Nothing is changed in place, so Ctrl-C leaves the sieves as they were, and a shallow copy is independent.
        states, totals, picks = self.states.copy(), self.totals.copy(), list(self.picks)
        accepted = kernels.feed_sieves(self.objective, states, totals, self.start, rows, self.budget, costs, excluded)
        for index, (picked, gains, evaluations) in enumerate(accepted):
            self.evaluations += evaluations
            if len(picked):
                picks[index] = picks[index].then(Picks(picked + self.seen, gains * self.objective.gain_unit))
        self.states, self.totals, self.picks, self.seen = states, totals, picks, self.seen + rows.examples

    def best(self) -> Picks:
        best = self.picks[int(np.argmax(self.states[:, VALUE]))] if self.picks else NO_PICKS
        return best._replace(evaluations=self.evaluations)

    def held_rows(self) -> NDArray[np.int64]:
        return np.unique(np.concatenate([picks.rows for picks in [NO_PICKS, *self.picks]]))
