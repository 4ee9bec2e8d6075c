"""What a race hands to its caller."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from rankcore._util.atomic import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

C = TypeVar("C")
Fate = Literal["won", "beaten", "dropped", "running", "failed", "too costly"]


@dataclass(frozen=True, eq=False)
class Batch(Generic[C]):
    """One call that a race asks for.

    Attributes:
        candidate: The candidate to evaluate.
        indices: The examples to evaluate it on, in ascending order.
        number: The candidate's place among all, from 0.
    """

    candidate: C
    indices: NDArray[np.int64] = field(repr=False)
    number: int


class Look(NamedTuple):
    """A candidate's estimate and interval after one call."""

    evaluations: int
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Standing(Generic[C]):
    """One candidate's result in a race.

    Attributes:
        candidate: The candidate, as it was given.
        name: What tables and the journal call it.
        number: Its place among the candidates, from 0.
        fate: "won"; "beaten", after a full evaluation; "dropped", after a partial one; "running", if the race is not
            decided; "failed"; or "too costly".
        estimate: Of its mean over all examples, without the term for its cost. It is exact after a full evaluation,
            and NaN before any.
        low: The lower end of an interval for that mean.
        high: Its upper end.
        evaluations: On how many examples it was evaluated.
        calls: In how many calls.
        cost: Its cost, if the race has a `cost`.
        error: Why it failed, or None.
        looks: Its evaluations, estimate and interval after each call.
    """

    candidate: C
    name: str
    number: int
    fate: Fate
    estimate: float
    low: float
    high: float
    evaluations: int
    calls: int
    cost: float | None
    error: str | None
    looks: tuple[Look, ...] = field(repr=False)


@dataclass(frozen=True, repr=False)
class RaceResult(Generic[C]):
    """The winner of a race, and how every candidate did. Printing it gives a table.

    Attributes:
        best: The winner, which is one of the candidates. If the race is not `decided`, it is the likeliest one.
        winners: The `top` best candidates, best first.
        decided: Whether the winners hold at the stated confidence. It is False if the budget ran out first.
        standings: Each candidate's result: the winners, and then the others by their estimates.
        evaluations: How many pairs of candidate and example were evaluated, those from a journal included.
        probe_evaluations: How many losses the probes had.
        full_evaluations: How many evaluations a full sweep would take.
        confidence: The race's confidence.
        higher_is_better: Its direction.
    """

    best: C
    winners: tuple[C, ...]
    decided: bool
    standings: tuple[Standing[C], ...]
    evaluations: int
    probe_evaluations: int
    full_evaluations: int
    confidence: float
    higher_is_better: bool

    @property
    def saving(self) -> float:
        """How many times more evaluations a full sweep takes than the race and its probes together."""
        return self.full_evaluations / max(1, self.evaluations + self.probe_evaluations)

    @property
    def running(self) -> tuple[C, ...]:
        """The candidates that could still win. There are none once the race is decided."""
        return tuple(each.candidate for each in self.standings if each.fate == "running")

    @property
    def failures(self) -> tuple[Standing[C], ...]:
        """The standings of the candidates that failed."""
        return tuple(each for each in self.standings if each.fate == "failed")

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw each candidate's estimate against its evaluations. This needs the `plot` extra.

        Args:
            path: A .png, .svg or .pdf file to write, if any.

        Returns:
            The figure.
        """
        from rankcore._race.plot import plot_race

        return plot_race(self, path)

    def __repr__(self) -> str:
        state = "won" if self.decided else "leads"
        return f"<RaceResult: {self.standings[0].name[:60]!r} {state} after {self.evaluations:,} evaluations>"

    def __str__(self) -> str:
        from rankcore._race.text import described

        return described(self)
