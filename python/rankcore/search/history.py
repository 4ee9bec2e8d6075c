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
    """All that a strategy may know of a search. It holds no evaluator, and no value that was not paid for.

    Strategies read it and never change it. The arguments but `among` are also its attributes.

    Args:
        space: The space that is searched.
        objective: What the search optimises.
        seed: The search's seed.
        fidelities: The sizes of the cheap evaluations, lowest first.
        budget: How many queries are planned, if that is known.
        among: The only architectures that may be tried.

    Attributes:
        results: The finished trials in the order in which they were told, failures included.
        pending: The trials that are still being evaluated, by number.
        listed_keys: The keys of the architectures in `among`, or None without it.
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
        self._failed: dict[int, int] = {}  # These are the failures' places in `results`, by number.
        self._among = None if among is None else _keys(space, among)
        self._listed = {key: arch for arch, key in (self._among or {}).items()}
        self.listed_keys = None if among is None else frozenset(self._listed)
        self._taken: dict[tuple[str, float | None], Trial[A]] = {}
        self._successes: dict[float | None, list[Result[A]]] = {}
        self._costs: dict[A, float] = {}

    @property
    def asked(self) -> int:
        """How many trials are finished or pending, which is also the next one's number."""
        return len(self.results) + len(self.pending)

    def as_of(self, finished: int) -> Self:
        """Look back at an earlier moment.

        Args:
            finished: How many results there were then.

        Returns:
            A copy that holds those results, and no other trial.
        """
        earlier = copy.copy(self)
        earlier.results, earlier.pending = self.results[:finished], {}
        numbers = {result.number for result in earlier.results}
        earlier._taken = {key: trial for key, trial in self._taken.items() if trial.number in numbers}
        earlier._failed = {number: place for number, place in self._failed.items() if place < finished}
        earlier._successes = {
            fidelity: [result for result in results if result.number in numbers]
            for fidelity, results in self._successes.items()
        }
        return earlier

    def successes(self, fidelity: float | None = None) -> list[Result[A]]:
        """List the results that have a value.

        Args:
            fidelity: One of `fidelities`, or None for the full evaluation.

        Returns:
            Those at that fidelity, in the order in which they succeeded.
        """
        return list(self._successes.get(fidelity, ()))

    def eligible(self) -> list[Result[A]]:
        """List the results that may win.

        Returns:
            The full evaluations within `among` and the cost limit, which an added one need not keep to.
        """
        return [
            result for result in self.successes() if self._within_limit(result.cost) and self.is_listed(result.arch)
        ]

    def scored(self, fidelity: float | None = None) -> tuple[list[A], NDArray[np.float64]]:
        """Score the architectures that have a value.

        Do so afresh for each proposal, since a Pareto search scores the same results anew for each trial.

        Args:
            fidelity: One of `fidelities`, or None for the full evaluation.

        Returns:
            The architectures and their scores. Those are finite and include the cost's term, and higher is better.
        """
        results = self.successes(fidelity)
        return [result.arch for result in results], self.objective.scores(results, self.asked)

    def trial_of(self, arch: A, fidelity: float | None = None) -> Trial[A] | None:
        """Find the trial of an architecture, or of an isomorphic one.

        Args:
            arch: A valid architecture.
            fidelity: One of `fidelities`, or None for the full evaluation.

        Returns:
            The finished or pending trial, or None if there is none.
        """
        return self._taken.get((self.space.key(arch), fidelity))

    def is_taken(self, arch: A, fidelity: float | None = None) -> bool:
        """Tell whether an architecture, or an isomorphic one, has been tried.

        Args:
            arch: A valid architecture.
            fidelity: One of `fidelities`, or None for the full evaluation.

        Returns:
            True if it has a finished or pending trial.
        """
        return self.trial_of(arch, fidelity) is not None

    def is_undecided(self, trial: Trial[A]) -> bool:
        """Tell whether a trial can still be given a value.

        Args:
            trial: Any trial.

        Returns:
            True if it is this search's, and is pending or has failed.
        """
        if trial.number in self._failed:
            return self.results[self._failed[trial.number]].trial == trial
        return self.pending.get(trial.number) == trial

    def is_open(self, arch: A, fidelity: float | None = None) -> bool:
        """Tell whether the search would accept a proposal.

        Args:
            arch: Any proposal.
            fidelity: One of `fidelities`, or None for the full evaluation.

        Returns:
            True if it is valid, able to learn, listed, new and within the cost limit.
        """
        if arch not in self.space or not self.space.can_learn(arch):
            return False
        if not self.is_listed(arch) or self.is_taken(arch, fidelity):
            return False
        return self.objective.max_cost is None or self._within_limit(self.cost(self.listed(arch)))

    def is_listed(self, arch: A) -> bool:
        """Tell whether `among` allows an architecture.

        Args:
            arch: A valid architecture.

        Returns:
            False if the search is among some architectures, and this one is not isomorphic to any.
        """
        return self._among is None or self.space.key(arch) in self._listed

    def listed(self, arch: A) -> A:
        """Spell an architecture as `among` does.

        Args:
            arch: An architecture for which `is_listed`.

        Returns:
            The architecture itself, unless the search is among some that hold only an isomorphic one.
        """
        return arch if self._among is None or arch in self._among else self._listed[self.space.key(arch)]

    def draws(self, rng: np.random.Generator, fidelity: float | None = None) -> Iterator[A]:
        """Draw open architectures at random.

        Args:
            rng: The only source of randomness.
            fidelity: One of `fidelities`, or None for the full evaluation.

        Returns:
            An iterator that ends when none is left or, in a space too large to list, none seems to be.
        """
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
        """Measure the objective's cost, once for each architecture.

        Args:
            arch: A valid architecture.

        Returns:
            The cost, or None if the objective has none.
        """
        if self.objective.cost is not None and arch not in self._costs:
            self.set_cost(arch, self.objective.cost(arch))
        return self._costs.get(arch)

    def why_empty(self) -> str:
        """Explain why no result is eligible.

        Returns:
            A clause for an error's message.
        """
        if (limit := self.objective.max_cost) is None or not self._costs:
            return "no valid architecture was evaluated in full"
        return f"nothing met costs at most {limit:g}; the cheapest costs {min(self._costs.values()):g}"

    def set_cost(self, arch: A, cost: float) -> None:
        """Record a cost. Only `Search` calls this.

        Args:
            arch: A valid architecture.
            cost: Its cost.
        """
        self._costs[arch] = real_number(f"the cost of {arch}", cost, zero_allowed=True)

    def begin(self, trial: Trial[A]) -> None:
        """Record that a trial is pending. Only `Search` calls this.

        Args:
            trial: The next trial.
        """
        self._taken[self.space.key(trial.arch), trial.fidelity] = trial
        self.pending[trial.number] = trial

    def finish(self, result: Result[A]) -> None:
        """Record a result. Only `Search` calls this.

        Args:
            result: That of a pending trial, or of a failed one that was tried again, whose failure it replaces.
        """
        if self.pending.pop(result.number, None) is not None:
            place = len(self.results)
            self.results.append(result)
        else:
            self.results[place := self._failed.pop(result.number)] = result
        if result.value is None:
            self._failed[result.number] = place
        else:
            self._successes.setdefault(result.fidelity, []).append(result)

    def _within_limit(self, cost: float | None) -> bool:
        return cost is None or self.objective.max_cost is None or cost <= self.objective.max_cost


def _keys(space: Space[A], among: Iterable[A]) -> dict[A, str]:
    try:
        return {arch: space.key(arch) for arch in among}
    except TypeError as error:
        raise TypeError(f"among must be a list of the space's architectures: {error}") from error
