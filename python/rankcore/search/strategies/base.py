"""The interface of search strategies."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Generic

import numpy as np

from rankcore.search.history import History
from rankcore.search.spaces.base import A

__all__ = ["AtFidelity", "History", "Strategy"]


@dataclass(frozen=True)
class AtFidelity(Generic[A]):
    """A strategy's proposal to evaluate an architecture at a given fidelity.

    Attributes:
        arch: The architecture.
        fidelity: One of `history.fidelities`, or None for the full evaluation.
    """

    arch: A
    fidelity: float | None


class Strategy(ABC):
    """A way to propose architectures. It takes its options as constructor keywords, and serves one search.

    Attributes:
        stateful: Whether it keeps more than caches between calls. If so, a search that resumes calls `propose` again
            for every trial in its journal, with the history as it then was.

    Example:
        >>> from rankcore.search import Choices, Search
        >>> class Climb(Strategy):
        ...     def propose(self, history, rng):
        ...         archs, scores = history.scored()
        ...         while archs:
        ...             yield history.space.mutate(archs[scores.argmax()], rng)
        >>> search = Search(Choices({"depth": range(5)}), Climb(), queries=5, higher_is_better=True)
        >>> search.run(lambda config: config["depth"]).value
        4.0
    """

    stateful: ClassVar[bool] = True

    @abstractmethod
    def propose(self, history: History[A], rng: np.random.Generator) -> Iterable[A | AtFidelity[A]]:
        """Propose candidates for the next trial.

        The search takes the first for which `history.is_open`, and drops the rest. If there is none, or none among
        the first thousand, it takes a random one: so yield nothing for a random start.

        Args:
            history: The search so far. Trials may be pending, be told in any order or fail, and it may hold results
                that this strategy never proposed.
            rng: It follows from the seed and the trial's number. Use no other randomness.

        Returns:
            The candidates, the most wanted first. A generator may be endless.
        """

    def details(self) -> dict[str, object]:
        """Give facts to report with the outcome.

        Returns:
            JSON values by name.
        """
        return {}
