"""What a search on coresets hands to its caller."""

from dataclasses import dataclass, field
from typing import Generic

from rankcore._race.results import RaceResult
from rankcore.search.spaces.base import A
from rankcore.search.trials import Result


@dataclass(frozen=True)
class CoresetOutcome(Generic[A]):
    """What `search_on_coreset` found. Every result's `number` is its candidate's place in `results`.

    Attributes:
        best: The winner, with its mean over all examples as its value.
        decided: Whether it is the best of all candidates at the stated confidence. If not, `size` ran out first.
        evaluations: How many pairs of candidate and example were evaluated, those from a journal included.
        finalists: The candidates that were evaluated on all examples, with their means, best first.
        results: Every candidate in order, with the last estimate of its mean.
        failures: The results of the candidates that failed.
        race: The race as it ended, with each candidate's interval, a table and a plot.
    """

    best: Result[A]
    decided: bool
    evaluations: int
    finalists: list[Result[A]] = field(repr=False)
    results: list[Result[A]] = field(repr=False)
    failures: list[Result[A]] = field(repr=False)
    race: RaceResult[A] = field(repr=False, compare=False)
