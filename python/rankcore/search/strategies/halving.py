"""Successive halving (Jamieson and Talwalkar)."""

import bisect
import collections
from collections.abc import Iterator

import numpy as np

from rankcore.search.spaces.base import A, count
from rankcore.search.strategies.base import AtFidelity, History, Strategy


class SuccessiveHalving(Strategy):
    """Tries random architectures at the lowest fidelity, and the best of them at each next one.

    Args:
        factor: One in this many moves on to the next fidelity.
        candidates: How many start a round. By default one round spends the queries; if some are left, another follows.
    """

    stateful = False

    def __init__(self, *, factor: int = 3, candidates: int | None = None) -> None:
        self.factor = count("factor", factor, 2)
        self.candidates = None if candidates is None else count("candidates", candidates)

    def propose(self, history: History[A], rng: np.random.Generator) -> Iterator[AtFidelity[A]]:
        if not history.fidelities:
            raise ValueError("halving needs cheaper evaluations: give `fidelities`, or a table with a short schedule")
        rungs = *history.fidelities, None
        running = collections.Counter(trial.fidelity for trial in history.pending.values())
        started = running + collections.Counter(result.fidelity for result in history.results)
        if history.asked + 1 == history.budget:  # Only a full evaluation can win.
            for cheap in reversed(history.fidelities):
                yield from (AtFidelity(arch, None) for arch in _ranked(history, cheap))
            return
        width = self.candidates or self._width(len(rungs), history.budget)
        rounds = started[rungs[0]] // width
        for step, quota in enumerate(self._quotas(width, len(rungs))[1:]):
            below, rung = rungs[step : step + 2]
            if started[rung] < rounds * quota:
                ranked = _ranked(history, below)
                # While results are awaited, only those that are in the top share so far move up.
                promoted = ranked[: len(ranked) // self.factor] if running[below] else ranked
                yield from (AtFidelity(arch, rung) for arch in promoted if not history.is_taken(arch, rung))
        yield from (AtFidelity(arch, rungs[0]) for arch in history.draws(rng, rungs[0]))
        for below, rung in zip(rungs[-2::-1], rungs[:0:-1], strict=True):  # The space has run out.
            yield from (AtFidelity(arch, rung) for arch in _ranked(history, below) if not history.is_taken(arch, rung))

    def _quotas(self, width: int, rungs: int) -> list[int]:
        return [max(1, width // self.factor**step) for step in range(rungs)]

    def _width(self, rungs: int, budget: int | None) -> int:
        if budget is None:
            return int(self.factor**rungs)
        return max(1, bisect.bisect(range(1, budget), budget, key=lambda width: sum(self._quotas(width, rungs))))


def _ranked(history: History[A], fidelity: float | None) -> list[A]:
    archs, scores = history.scored(fidelity)
    return [archs[place] for place in np.argsort(-scores, kind="stable")]
