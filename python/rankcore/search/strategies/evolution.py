"""Regularized evolution (Real, Aggarwal, Huang and Le)."""

import contextlib
from collections.abc import Iterator

import numpy as np

from rankcore._util.arguments import whole_number
from rankcore.search.spaces.base import A, count
from rankcore.search.strategies.base import History, Strategy

TRIES_PER_STEP = 30


class Evolution(Strategy):
    """Regularized evolution, which mutates the winner of a tournament among the latest results.

    Args:
        population: How many of the latest results may enter a tournament.
        tournament: How many of them do. By default half.
    """

    stateful = False

    def __init__(self, *, population: int = 20, tournament: int | None = None) -> None:
        self.population = count("population", population)
        tournament = (population + 1) // 2 if tournament is None else tournament
        self.tournament = whole_number("tournament", tournament, 1, population)

    def propose(self, history: History[A], rng: np.random.Generator) -> Iterator[A]:
        archs, scores = history.scored()
        if len(archs) < self.population:
            return
        entrants = len(archs) - 1 - rng.choice(self.population, self.tournament, replace=False)
        parent = archs[entrants[scores[entrants].argmax()]]
        with contextlib.suppress(ValueError):  # The parent has no neighbour.
            while True:
                for _ in range(TRIES_PER_STEP):
                    yield history.space.mutate(parent, rng)
                parent = history.space.mutate(parent, rng)  # Its neighbours are used up: look one step farther.
