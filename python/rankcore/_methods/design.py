"""What a selection knows of the examples besides their losses: their shares, tasks and costs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.view import LossMatrix, MatrixView
from rankcore._methods.budget import affordable_size
from rankcore._methods.sampling import capped_chances
from rankcore.inputs.example_weights import Weighting

Floats = NDArray[np.float64]

# However small a task is, it gets this much of an equal part of the sample, so that it has a score of its own.
LEAST_TASK_PART = 0.25
# Against the mean. An example that counts for nothing is picked last, and one that costs nothing first.
LEAST_SHARE, LEAST_COST = 1e-9, 1e-6


@dataclass(frozen=True)
class Design(Weighting):
    costs: Floats | None = None
    budget: float | None = None

    @property
    def is_plain(self) -> bool:
        return self.shares is None and self.task_codes is None and self.costs is None

    @property
    def figure(self) -> str:
        """What is estimated, in words."""
        return "mean of task means" if self.aggregate == "macro" else "mean" if self.shares is None else "weighted mean"

    def at(self, rows: NDArray[np.int64], shares: Floats | None) -> "Design":
        """That of a sample of the rows, in which they have these shares."""
        codes = None if self.task_codes is None else self.task_codes[rows]
        return replace(self, shares=shares, task_codes=codes, costs=None if self.costs is None else self.costs[rows])

    def means(self, view: MatrixView) -> Floats:
        """Each column's figure, in the view's scale."""
        assert self.shares is not None
        return np.asarray(sum(self.shares[block] @ view.rows(block) for block in view.blocks(view.examples)))

    def with_figures(self, losses: LossMatrix) -> LossMatrix:
        """The matrix with the probes' figures in place of their plain means."""
        return losses if self.shares is None else replace(losses, means=self.means(losses))

    def relative_shares(self, rows: NDArray[np.int64] | slice) -> Floats | float:
        """They average 1 over the full set."""
        return 1.0 if self.shares is None else np.maximum(len(self.shares) * self.shares[rows], LEAST_SHARE)

    def root_costs(self, rows: NDArray[np.int64] | slice) -> Floats | float:
        """In units of the mean cost's root."""
        return 1.0 if self.costs is None else np.sqrt(np.maximum(self.costs[rows] / self._mean_cost, LEAST_COST))

    @cached_property
    def _mean_cost(self) -> float:
        return float(np.mean(np.asarray(self.costs)))

    def masses(self, n: int, weighted: bool) -> Floats:
        """What the chances would follow if nothing were known of the losses.

        A chance in proportion to the share, over the root of the cost, gives the least variance for what is spent.
        Without weights, the plain mean is an estimate only if the chances follow the shares alone.
        """
        masses = np.ones(n) * self.relative_shares(slice(None))
        if not weighted:
            return masses
        masses /= self.root_costs(slice(None))
        if self.task_codes is not None:
            totals = np.bincount(self.task_codes, masses)[self.task_codes]
            boosts = np.maximum(LEAST_TASK_PART * masses.sum() / (self.task_codes.max() + 1) / totals, 1)
            masses *= boosts if self.shares is None else np.where(self.shares > 0, boosts, 1)
        return masses

    def size_for_budget(self, weighted: bool) -> int:
        """About how many examples the budget buys. It buys them all only if the result is their number."""
        assert self.costs is not None
        assert self.budget is not None
        n = len(self.costs)
        if self.budget >= self.costs.sum():
            return n
        masses = self.masses(n, weighted)
        return affordable_size(lambda size: capped_chances(masses, size), self.costs, self.budget, n - 1)

    def uniform_size(self) -> int:
        """How many examples the budget buys if their chances follow their shares."""
        assert self.costs is not None
        assert self.budget is not None
        n = len(self.costs)
        if self.budget >= self.costs.sum():
            return n
        mean_cost = max(float(np.average(self.costs, weights=self.shares)), self.budget / n)
        return max(min(round(self.budget / mean_cost), n - 1), 1)

    def recorded(self, rows: NDArray[np.int64]) -> dict[str, Any]:
        """The fields of a coreset of these rows."""
        fields: dict[str, Any] = {"aggregate": self.aggregate, "budget": self.budget}
        fields |= {name: each[rows] for name in ("shares", "costs") if (each := getattr(self, name)) is not None}
        if self.task_codes is not None and self.task_names is not None:
            totals = np.bincount(self.task_codes, self.shares, len(self.task_names))
            fields |= {"tasks": self.task_names[self.task_codes[rows]], "task_names": self.task_names}
            fields["task_shares"] = totals / totals.sum()
        return fields
