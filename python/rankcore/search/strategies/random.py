"""Random search."""

from collections.abc import Iterable

import numpy as np

from rankcore.search.spaces.base import A
from rankcore.search.strategies.base import History, Strategy


class RandomSearch(Strategy):
    """Draws each architecture independently."""

    stateful = False

    def propose(self, history: History[A], rng: np.random.Generator) -> Iterable[A]:
        return ()  # Without a proposal, the search draws at random.
