"""An objective as the kernels take it, and a subset growing under it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.concave import Concave
from rankcore._kernels.engine.functions import Objective, Scored

if TYPE_CHECKING:
    from rankcore._kernels.backends import Kernels

SUBMODULAR_SHAPES = ("split", "aligned")


@dataclass(frozen=True)
class GreedyObjective:
    """A weighted sum of terms. A row's values are its cells, a zero, and its projections on `basis`."""

    shape: str
    concave: Concave
    columns: int
    first: NDArray[np.int32]
    second: NDArray[np.int32]
    """Term t votes value `second[t]` less value `first[t]`."""
    weights: NDArray[np.float64]
    """At most 1."""
    scale: float
    """Kernels see the cells times this."""
    gain_unit: float
    """A kernel's gain times this is in the user's units."""
    basis: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 0)))

    def empty_totals(self) -> NDArray[np.float64]:
        return np.zeros((2 if self.shape == "split" else 1, len(self.weights)))


@dataclass(frozen=True)
class OptimizerSettings:
    optimizer: str
    """lazy, naive or stochastic; or one that keeps all rows in one heap, and takes negative gains: queue, first-come
    (where a tie goes to the row that has had its gain longest, as in apricot) or approximate-lazy (the same)."""
    budget: float
    seed: int | None = None
    """Ties go by a hash with this seed; with None, to the lowest row."""
    excluded: NDArray[np.bool_] | None = None
    costs: NDArray[np.float64] | None = None
    sample: int = 0
    """Rows that stochastic draws for each pick."""
    share: float = 1.0
    """Of its stale gain, at which approximate-lazy takes a row."""


class Picks(NamedTuple):
    rows: NDArray[np.int64]
    gains: NDArray[np.float64]
    evaluations: int = 0

    def then(self, later: "Picks") -> "Picks":
        rows, gains = np.append(self.rows, later.rows), np.append(self.gains, later.gains)
        return Picks(rows, gains, self.evaluations + later.evaluations)


NO_PICKS = Picks(np.empty(0, np.int64), np.empty(0))


class BaseTally:
    """The totals of a subset. Gains are in the user's units."""

    def __init__(self, objective: Objective, kernels: "Kernels", totals: NDArray[np.float64] | None = None) -> None:
        self.objective, self.kernels = objective, kernels
        self.totals = objective.empty_totals() if totals is None else totals.copy()

    def copy(self) -> Self:
        return type(self)(self.objective, self.kernels, self.totals)

    def gains(self, rows: Scored, listed: NDArray[np.int64] | None = None) -> NDArray[np.float64]:
        gains = self.kernels.gains(self.objective, self.totals, rows, listed)
        gains *= self.objective.gain_unit
        return gains

    def gain_bounds(self, rows: Scored, listed: NDArray[np.int64] | None = None) -> NDArray[np.float64]:
        bounds = self.kernels.gain_bounds(self.objective, self.totals, rows, listed)
        return np.multiply(bounds, self.objective.gain_unit, dtype=np.float64)

    def add(self, rows: Scored, listed: NDArray[np.int64]) -> Picks:
        gains = self.kernels.add_rows(self.objective, self.totals, rows, listed)
        return Picks(listed, gains * self.objective.gain_unit, len(listed))

    def maximize(self, rows: Scored, settings: OptimizerSettings) -> Picks:
        picked, gains, evaluations = self.kernels.maximize(self.objective, self.totals, rows, settings)
        return Picks(picked, gains * self.objective.gain_unit, evaluations)


class Tally(BaseTally):
    """The votes of a subset."""

    objective: GreedyObjective
