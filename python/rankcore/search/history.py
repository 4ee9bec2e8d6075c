"""All that a strategy may know of a search."""

import copy
import math
from collections.abc import Iterable, Iterator
from typing import Generic, Self

import numpy as np
from numpy.typing import NDArray

from rankcore._util.arguments import real_number
from rankcore.search.objective import Objective
from rankcore.search.spaces.base import A, ChoiceSpace, Space
from rankcore.search.trials import Result, Trial

LEAST_DRAWS = 5000
DRAWS_PER_TRIAL = 20
LISTABLE = 100_000


class History(Generic[A]):
    """Strategies read it and never change it. It holds no evaluator and no label that was not paid for.

    `results` are in the order in which they were told, failures included; `pending` are still being evaluated.
    `fidelities` are the cheap ones, lowest first; `budget` is the number of queries planned, if that is known.
    """

    def __init__(
        self,
        space: Space[A],
        objective: Objective,
        seed: int = 0,
        fidelities: tuple[float, ...] = (),
        budget: int | None = None,
        among: Iterable[A] | None = None,
    ) -> None:
        self.space, self.objective, self.seed, self.fidelities, self.budget = space, objective, seed, fidelities, budget
        self.results: list[Result[A]] = []
        self.pending: dict[int, Trial[A]] = {}
        self._among = None if among is None else _keys(space, among)
        self._listed = {key: arch for arch, key in (self._among or {}).items()}
        self._taken: dict[tuple[str, float | None], Trial[A]] = {}
        self._successes: dict[float | None, list[Result[A]]] = {}
        self._costs: dict[A, float] = {}

    @property
    def asked(self) -> int:
        """How many trials are finished or pending, which is also the next one's number."""
        return len(self.results) + len(self.pending)

    def as_of(self, finished: int) -> Self:
        """A copy that holds the first `finished` results, and no other trial."""
        earlier = copy.copy(self)
        earlier.results, earlier.pending = self.results[:finished], {}
        numbers = {result.number for result in earlier.results}
        earlier._taken = {key: trial for key, trial in self._taken.items() if trial.number in numbers}
        earlier._successes = {
            fidelity: [result for result in results if result.number in numbers]
            for fidelity, results in self._successes.items()
        }
        return earlier

    def successes(self, fidelity: float | None = None) -> list[Result[A]]:
        return list(self._successes.get(fidelity, ()))

    def eligible(self) -> list[Result[A]]:
        """The results that may win: full evaluations within the cost limit, which an added one need not keep."""
        return [result for result in self.successes() if self._within_limit(result.cost)]

    def scored(self, fidelity: float | None = None) -> tuple[list[A], NDArray[np.float64]]:
        """The architectures that have a value, and their scores: finite, with the hardware term, higher is better.

        Read them afresh for each proposal, since a Pareto search scores the same results anew for each trial.
        """
        results = self.successes(fidelity)
        return [result.arch for result in results], self.objective.scores(results, self.asked)

    def trial_of(self, arch: A, fidelity: float | None = None) -> Trial[A] | None:
        """The finished or pending trial of this valid architecture, or of an isomorphic one."""
        return self._taken.get((self.space.key(arch), fidelity))

    def is_taken(self, arch: A, fidelity: float | None = None) -> bool:
        return self.trial_of(arch, fidelity) is not None

    def is_open(self, arch: A, fidelity: float | None = None) -> bool:
        """Whether a proposal would be accepted: valid, able to learn, new and within the cost limit."""
        if arch not in self.space or not self.space.can_learn(arch):
            return False
        if not self.is_listed(arch) or self.is_taken(arch, fidelity):
            return False
        return self.objective.max_cost is None or self._within_limit(self.cost(self.listed(arch)))

    def is_listed(self, arch: A) -> bool:
        """False if the search is among some architectures, and this valid one is not isomorphic to any."""
        return self._among is None or self.space.key(arch) in self._listed

    def listed(self, arch: A) -> A:
        """The architecture itself, unless the search is among some that hold only an isomorphic one."""
        return arch if self._among is None or arch in self._among else self._listed[self.space.key(arch)]

    def draws(self, rng: np.random.Generator, fidelity: float | None = None) -> Iterator[A]:
        """Random open architectures, until none is left or, in a space too large to list, none seems to be."""
        space = self.space
        if self._among is not None:
            listed = list(self._among)
            yield from (listed[i] for i in rng.permutation(len(listed)) if self.is_open(listed[i], fidelity))
            return
        size = math.prod(space.gene_sizes) if isinstance(space, ChoiceSpace) else math.inf
        misses, patience = 0, size // 8 if size <= LISTABLE else LEAST_DRAWS + DRAWS_PER_TRIAL * self.asked
        while misses < patience:
            misses += 1
            if self.is_open(arch := space.sample(rng), fidelity):
                misses = 0
                yield arch
        if isinstance(space, ChoiceSpace) and size <= LISTABLE:
            for code in rng.permutation(int(size)).tolist():
                if self.is_open(arch := space.from_number(code), fidelity):
                    yield arch

    def cost(self, arch: A) -> float | None:
        """The objective's cost, which is measured once for each architecture."""
        if self.objective.cost is not None and arch not in self._costs:
            self.set_cost(arch, self.objective.cost(arch))
        return self._costs.get(arch)

    def why_empty(self) -> str:
        if (limit := self.objective.max_cost) is None or not self._costs:
            return "no valid architecture was evaluated in full"
        return f"nothing met costs at most {limit:g}; the cheapest costs {min(self._costs.values()):g}"

    def set_cost(self, arch: A, cost: float) -> None:
        """For `Search` alone."""
        self._costs[arch] = real_number(f"the cost of {arch}", cost, zero_allowed=True)

    def begin(self, trial: Trial[A]) -> None:
        """For `Search` alone."""
        self._taken[self.space.key(trial.arch), trial.fidelity] = trial
        self.pending[trial.number] = trial

    def finish(self, result: Result[A]) -> None:
        """For `Search` alone."""
        del self.pending[result.number]
        self.results.append(result)
        if result.value is not None:
            self._successes.setdefault(result.fidelity, []).append(result)

    def _within_limit(self, cost: float | None) -> bool:
        return cost is None or self.objective.max_cost is None or cost <= self.objective.max_cost


def _keys(space: Space[A], among: Iterable[A]) -> dict[A, str]:
    try:
        return {arch: space.key(arch) for arch in among}
    except TypeError as error:
        raise TypeError(f"among must be a list of the space's architectures: {error}") from error
