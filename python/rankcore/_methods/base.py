"""The interface of a selection method."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.backends import Kernels
from rankcore._matrix.shards import Shards
from rankcore._matrix.view import LossMatrix, MatrixView
from rankcore._methods.design import Design
from rankcore._util.progress import Progress

# The rows of what `Kernels.profile_rows` returns.
DIFFICULTY, SPREAD, FRONTIER, UNSOLVED, LEADERS, LEADER_SPREAD = range(6)
MAX_GRAM_COLUMNS = 1024


@dataclass(frozen=True)
class Job:
    losses: LossMatrix
    size: int
    weighted: bool
    seed: int
    kernels: Kernels
    progress: Progress
    design: Design = field(default_factory=Design)

    def in_memory(self) -> "Job":
        """The same job, with shards read into one array."""
        values = self.losses.values
        return (
            replace(self, losses=replace(self.losses, values=np.asarray(values)))
            if isinstance(values, Shards)
            else self
        )


class RowForecast(NamedTuple):
    covariates: NDArray[np.float64]
    """They average 0 over the full set."""
    variance: NDArray[np.float64]
    """Of unseen models' residuals. It averages 1."""
    lean: NDArray[np.float64]
    """How much more than its share a row counts in the leaning estimate. It averages 1."""


class Forecast(Protocol):
    def of(self, rows: NDArray[np.int64]) -> RowForecast: ...

    def task_covariates(self) -> NDArray[np.float64]:
        """Each task's means of the covariates."""


@dataclass(frozen=True)
class Choice:
    indices: NDArray[np.int64]
    weights: NDArray[np.float64] | None = None
    """Of a subset without chances, in any unit. None for equal weights."""
    chances: NDArray[np.float64] | None = None
    """Each row's inclusion probability, if every row of the full set had a known one above zero."""
    forecast: Forecast | None = None
    gains: NDArray[np.float64] | None = None
    evaluations: int | None = None


@dataclass
class Method(ABC):
    """A selector. Its fields are its options."""

    ignores_diverged_probes: ClassVar[bool] = False
    takes_shares: ClassVar[bool] = False
    """Whether it can estimate a figure in which the examples count unequally."""
    takes_budget: ClassVar[bool] = False

    def check(self, view: MatrixView, size: int) -> None:  # noqa: B027
        """Refuse bad options, and jobs past a limit, before any long work."""

    def gpu_columns(self, probes: int) -> int | None:
        """How many values of each row its GPU kernels hold at once, or None if it has no such kernels."""
        return None

    def first_rows(self, examples: int, seed: int) -> NDArray[np.int64]:
        """Rows that it will read before its own first pass, so that the check of shards can put them aside."""
        return np.empty(0, np.int64)

    def recorded_options(self) -> dict[str, Any]:
        """The options as the coreset keeps them: plain JSON values."""
        return dict(vars(self))

    @abstractmethod
    def choose(self, job: Job) -> Choice:
        """Pick `job.size` distinct rows, or with a budget about as many as it pays for."""


def check_probes(method: str, probes: int) -> None:
    """For the methods that decompose a matrix of probes by probes."""
    if probes > MAX_GRAM_COLUMNS:
        raise ValueError(
            f"losses has {probes:,} probes, and method {method!r} takes at most {MAX_GRAM_COLUMNS:,}: "
            "pass a random sample of the columns"
        )


def check_room(who: str, view: MatrixView) -> None:
    """For the methods that cannot work out of core."""
    if isinstance(view.values, Shards):
        view.values.require_room(who)
