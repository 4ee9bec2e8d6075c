"""Selection in one pass, by a bank of sieves or by one plain threshold."""

import copy
import math

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.backends import Kernels
from rankcore._kernels.engine.objective import GreedyObjective, OptimizerSettings, Picks, Tally
from rankcore._kernels.engine.rows import DenseRows
from rankcore._kernels.engine.sieves import Sieves


def pilot_length(size: int) -> int:
    return max(4096, 4 * size)


class OnePass:
    """With `epsilon`, a sieve for each power of 1 + epsilon that could be the optimum. Otherwise one threshold."""

    def __init__(self, start: Tally, budget: int, epsilon: float | None, threshold: float | None, seed: int) -> None:
        self._sieves = Sieves(start.objective, start.totals.copy(), budget)
        self._budget, self._epsilon, self._threshold, self._seed = budget, epsilon, threshold, seed
        self._best_single, self._powers = 0.0, range(0)
        # A random sample of the rows, which can fill the places that the sieves leave open.
        self._rng, self._spare_rows, self._spare_keys = np.random.default_rng(seed), np.empty(0, np.int64), np.empty(0)
        if epsilon is not None:
            self._sieves.require_room(math.ceil(math.log(2 * budget + 1) / math.log1p(epsilon)))

    @property
    def objective(self) -> GreedyObjective:
        return self._sieves.objective

    def copy(self) -> "OnePass":
        twin = copy.copy(self)
        twin._sieves, twin._rng = copy.copy(self._sieves), copy.deepcopy(self._rng)
        return twin

    def feed(self, kernels: Kernels, rows: DenseRows, excluded: NDArray[np.bool_] | None = None) -> None:
        """The first call must bring `pilot_length` rows, or all that there are."""
        seen = self._sieves.seen
        if self._epsilon is not None:
            self._cover(
                self._start(kernels).maximize(rows, OptimizerSettings("lazy", 1, excluded=excluded)), self._epsilon
            )
        elif not self._sieves.picks:
            self._sieves.open(
                np.zeros(1), self._pilot_threshold(kernels, rows) if self._threshold is None else self._threshold
            )
        self._sieves.feed(kernels, rows, excluded=excluded)

        keys = self._rng.random(rows.examples)
        full = len(self._spare_keys) == self._budget
        low = keys < (self._spare_keys.max(initial=0) if full else 1)
        entering = np.flatnonzero(low if excluded is None else low & ~excluded)
        spare_rows, keys = np.append(self._spare_rows, entering + seen), np.append(self._spare_keys, keys[entering])
        kept = np.argsort(keys)[: self._budget]
        self._spare_rows, self._spare_keys = spare_rows[kept], keys[kept]

    def held_rows(self) -> NDArray[np.int64]:
        """Every row that a result could use, in ascending order."""
        return np.union1d(self._sieves.held_rows(), self._spare_rows)

    def result(self, kernels: Kernels, held: DenseRows) -> Picks:
        """The best sieve's picks, filled up greedily from the other rows in `held`, which are those of `held_rows`."""
        best, names, tally = self._sieves.best(), self.held_rows(), self._start(kernels)
        if len(best.rows) == self._budget:
            return best
        taken = np.isin(names, best.rows)
        tally.add(held, np.searchsorted(names, best.rows))
        rest = tally.maximize(held, OptimizerSettings("lazy", self._budget - len(best.rows), self._seed, taken))
        return best.then(rest._replace(rows=names[rest.rows]))

    def _start(self, kernels: Kernels) -> Tally:
        return Tally(self.objective, kernels, self._sieves.start)

    def _pilot_threshold(self, kernels: Kernels, rows: DenseRows) -> float:
        pilot = rows.take(slice(pilot_length(self._budget)))
        return float(self._start(kernels).maximize(pilot, OptimizerSettings("lazy", self._budget)).gains[-1:].sum())

    def _cover(self, best_single: Picks, epsilon: float) -> None:
        """Keep the powers from the best single gain to twice the budget times it. A later one has missed nothing."""
        self._best_single = float(best_single.gains.max(initial=self._best_single))
        if self._best_single <= 0:
            return
        step, low = math.log1p(epsilon), math.log(self._best_single)
        powers = range(math.floor(low / step), math.ceil((low + math.log(2 * self._budget)) / step) + 1)
        self._sieves.drop_first(max(0, powers.start - self._powers.start))
        new = np.arange(max(powers.start, self._powers.stop) if self._powers else powers.start, powers.stop)
        self._sieves.open(np.exp(new * step) / 2)
        self._powers = powers
