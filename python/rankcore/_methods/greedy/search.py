"""Maximising over rows that are all at hand."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.objective import OptimizerSettings, Picks, Tally
from rankcore._kernels.engine.rows import DenseRows


@dataclass(frozen=True)
class Search:
    optimizer: str
    budget: int
    epsilon: float | None
    seed: int
    taken: NDArray[np.int64]
    """Rows of the whole matrix that are in the subset already."""

    def excluded(self, first: int, count: int) -> NDArray[np.bool_]:
        mask = np.zeros(count, bool)
        mask[self.taken[(self.taken >= first) & (self.taken < first + count)] - first] = True
        return mask

    def run(self, tally: Tally, rows: DenseRows, first: int = 0) -> Picks:
        """The picks among `rows`, which are those of the matrix from `first` on. They are counted from there."""
        excluded = self.excluded(first, rows.examples)
        sample = math.ceil(-math.log(self.epsilon or 1) * rows.examples / self.budget)
        return tally.maximize(rows, OptimizerSettings(self.optimizer, self.budget, self.seed, excluded, sample=sample))
