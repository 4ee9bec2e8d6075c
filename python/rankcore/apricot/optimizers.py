"""apricot's optimizers, with its arguments and its use of the random state, on rankcore's engine."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.objective import NO_PICKS, OptimizerSettings, Picks, Tally
from rankcore._util.arguments import real_number, whole_number
from rankcore.apricot.features import Features

Seed = int | np.random.RandomState | None
OptimizerLike: TypeAlias = "str | Optimizer | ApricotOptimizer"


class ApricotOptimizer(Protocol):
    """One of apricot's own optimizer objects."""

    def select(self, X: Any, k: Any, sample_cost: Any = None) -> Any: ...


class Problem:
    """The rows on offer, and the subset so far."""

    def __init__(
        self,
        features: Features,
        tally: Tally,
        costs: NDArray[np.float64] | None,
        excluded: NDArray[np.bool_],
        listed: NDArray[np.int64] | None = None,
    ) -> None:
        self.features, self.tally, self.costs, self.excluded = features, tally, costs, excluded
        self.rows, self.picks = features.rows(tally.objective.scale, listed), NO_PICKS

    def part(self, listed: NDArray[np.int64]) -> "Problem":
        costs = None if self.costs is None else self.costs[listed]
        return Problem(self.features, self.tally.copy(), costs, self.excluded[listed], listed)

    def cost_of(self, listed: NDArray[np.int64]) -> NDArray[np.float64]:
        return np.ones(len(listed)) if self.costs is None else self.costs[listed]

    def free(self) -> NDArray[np.int64]:
        return np.flatnonzero(~self.excluded)

    def maximize(self, optimizer: str, budget: float, share: float = 1) -> None:
        self._record(
            self.tally.maximize(
                self.rows, OptimizerSettings(optimizer, budget, None, self.excluded, self.costs, share=share)
            )
        )

    def take(self, listed: NDArray[np.int64]) -> None:
        self._record(self.tally.add(self.rows, listed))

    def _record(self, picks: Picks) -> None:
        self.excluded[picks.rows] = True
        self.picks = self.picks.then(picks)


@dataclass
class Optimizer:
    """The arguments that all optimizers share. Only selectors run them, so their methods are private to the package."""

    function: object = field(default=None, repr=False)
    random_state: Seed = field(default=None, kw_only=True)
    n_jobs: int | None = field(default=None, kw_only=True)
    verbose: bool = field(default=False, kw_only=True)

    def _run(self, problem: Problem, budget: float) -> None:
        raise NotImplementedError

    def _runs_on_gpu(self) -> bool:
        stages = [getattr(self, name) for name in ("optimizer", "optimizer1", "optimizer2") if hasattr(self, name)]
        has_kernels = not isinstance(self, ApproximateLazyGreedy | GreeDi | SieveGreedy)
        return has_kernels and all(self._inner(stage)._runs_on_gpu() for stage in stages)

    def _rng(self) -> Any:
        if self.random_state is None:
            return np.random
        return self.random_state if hasattr(self.random_state, "choice") else np.random.RandomState(self.random_state)

    def _inner(self, optimizer: Any) -> "Optimizer":
        return as_optimizer(optimizer, {}, self.random_state)


class LazyGreedy(Optimizer):
    """Takes the row with the largest gain, and recomputes only the gains that could still be the largest.

    Args:
        function: It is ignored, since the selector supplies the function.
        random_state: It has no effect, since nothing is drawn.
        n_jobs: It is ignored in favour of the selector's.
        verbose: It is ignored in favour of the selector's.
    """

    def _run(self, problem: Problem, budget: float) -> None:
        problem.maximize("lazy", budget)


class NaiveGreedy(Optimizer):
    """Takes the row with the largest gain at each step, even if the function is not concave.

    Args:
        function: It is ignored, since the selector supplies the function.
        random_state: It has no effect, since nothing is drawn.
        n_jobs: It is ignored in favour of the selector's.
        verbose: It is ignored in favour of the selector's.
    """

    def _run(self, problem: Problem, budget: float) -> None:
        # Lazy makes the same picks, unless a user's function is not concave.
        problem.maximize("naive" if problem.tally.objective.concave.name == "custom" else "lazy", budget)


@dataclass
class ApproximateLazyGreedy(Optimizer):
    """Takes a row as soon as its gain comes near the best bound on the others.

    Args:
        function: It is ignored, since the selector supplies the function.
        beta: The share of that bound which a gain must reach.
        random_state: It has no effect, since nothing is drawn.
        n_jobs: It is ignored in favour of the selector's.
        verbose: It is ignored in favour of the selector's.
    """

    beta: float = 0.9

    def _run(self, problem: Problem, budget: float) -> None:
        problem.maximize("approximate-lazy", budget, real_number("beta", self.beta, zero_allowed=True))


@dataclass
class TwoStageGreedy(Optimizer):
    """Makes the first picks with one optimizer, and the rest with another.

    Args:
        function: It is ignored, since the selector supplies the function.
        n_first_selections: How many picks the first stage makes.
        optimizer1: The first stage, by name or as an object.
        optimizer2: The second stage.
        random_state: It is passed to the stages that are given by name.
        n_jobs: It is ignored in favour of the selector's.
        verbose: It is ignored in favour of the selector's.
    """

    n_first_selections: int = 10
    optimizer1: OptimizerLike = "naive"
    optimizer2: OptimizerLike = "lazy"

    def _run(self, problem: Problem, budget: float) -> None:
        first, second = self._inner(self.optimizer1), self._inner(self.optimizer2)
        switch = min(whole_number("n_first_selections", self.n_first_selections, 0, 2**62), budget)
        if problem.costs is None and all(isinstance(each, NaiveGreedy | LazyGreedy) for each in (first, second)):
            switch = 0  # Both are exact, so one queue serves all picks.
        for optimizer, share in (first, switch), (second, budget - switch):
            if share:
                optimizer._run(problem, share)


@dataclass
class StochasticGreedy(Optimizer):
    """Takes the best row of a new random sample at each step.

    Args:
        function: It is ignored, since the selector supplies the function.
        epsilon: A sample has `-log(epsilon) * rows / n_samples` rows, so a smaller value is slower and better.
        random_state: The seed or `RandomState` of the draws. By default numpy's global generator is used.
        n_jobs: It is ignored in favour of the selector's.
        verbose: It is ignored in favour of the selector's.
    """

    epsilon: float = 0.9

    def _run(self, problem: Problem, budget: float) -> None:
        size = max(int(-math.log(real_number("epsilon", self.epsilon)) * len(problem.excluded) / budget), 1)
        rng, free, spent = self._rng(), problem.free(), 0.0
        while spent < budget and len(free):
            drawn = rng.choice(free, min(size, len(free)), replace=False)
            drawn = drawn[spent + problem.cost_of(drawn) <= budget]
            if not len(drawn):
                return
            best = drawn[np.argmax(problem.tally.gains(problem.rows, drawn) / problem.cost_of(drawn), keepdims=True)]
            problem.take(best)
            free, spent = np.delete(free, np.searchsorted(free, best[0])), spent + problem.cost_of(best)[0]


@dataclass
class SampleGreedy(Optimizer):
    """Selects from one random sample of the rows.

    Args:
        function: It is ignored, since the selector supplies the function.
        epsilon: The share of the rows in the sample.
        optimizer: The optimizer that runs on the sample.
        random_state: The seed or `RandomState` of the draws. By default numpy's global generator is used.
        n_jobs: It is ignored in favour of the selector's.
        verbose: It is ignored in favour of the selector's.
    """

    epsilon: float = 0.9
    optimizer: OptimizerLike = "lazy"

    def _run(self, problem: Problem, budget: float) -> None:
        n, free = len(problem.excluded), problem.free()
        dropped = n - max(int(n * real_number("epsilon", self.epsilon)), 1)
        dropped = max(0, min(dropped, len(free) - math.ceil(budget)))  # Enough rows must stay to fill the budget.
        problem.excluded[self._rng().choice(free, dropped, replace=False)] = True
        self._inner(self.optimizer)._run(problem, budget)


@dataclass
class GreeDi(Optimizer):
    """Selects from each part of a random partition, and then from the union of those picks.

    Args:
        function: It is ignored, since the selector supplies the function.
        m: The number of parts. By default it is 8.
        l: The number of picks from each part. `m * l` must be at least `n_samples`.
        optimizer1: The optimizer that runs on each part.
        optimizer2: The optimizer that runs on the union.
        random_state: The seed or `RandomState` of the draws. By default numpy's global generator is used.
        n_jobs: It is ignored in favour of the selector's.
        verbose: It is ignored in favour of the selector's.
    """

    m: int | None = None
    l: int | None = None  # noqa: E741
    optimizer1: OptimizerLike = "lazy"
    optimizer2: OptimizerLike = "lazy"

    def _run(self, problem: Problem, budget: float) -> None:
        n, parts = len(problem.excluded), 8 if self.m is None else whole_number("m", self.m, 1, 2**31)
        each = max(min(budget // 4, n // parts), math.ceil(budget / parts)) if self.l is None else self.l
        if parts * each < budget:
            raise ValueError(f"m * l must be at least n_samples, but {parts} * {each} is less than {budget}")
        partition = np.arange(n) % parts
        self._rng().shuffle(partition)
        finalists = [
            self._winners(self.optimizer1, problem, np.flatnonzero(partition == k), each) for k in range(min(parts, n))
        ]
        problem.take(self._winners(self.optimizer2, problem, np.concatenate(finalists), budget))

    def _winners(self, optimizer: Any, problem: Problem, listed: NDArray[np.int64], budget: float) -> NDArray[np.int64]:
        part = problem.part(listed)
        self._inner(optimizer)._run(part, budget)
        return listed[part.picks.rows]


class ModularGreedy(Optimizer):
    """Takes the rows with the largest first gains, as if they did not overlap.

    Args:
        function: It is ignored, since the selector supplies the function.
        random_state: It has no effect, since nothing is drawn.
        n_jobs: It is ignored in favour of the selector's.
        verbose: It is ignored in favour of the selector's.
    """

    def _run(self, problem: Problem, budget: float) -> None:
        free, chosen, spent = problem.free(), [], 0.0
        costs = problem.cost_of(free)
        cheapest = costs.min(initial=np.inf)
        for position in np.argsort(-problem.tally.gains(problem.rows, free) / costs, kind="stable"):
            if spent + cheapest > budget:
                break
            if spent + costs[position] <= budget:
                chosen.append(free[position])
                spent += costs[position]
        problem.take(np.array(chosen, np.int64))


@dataclass
class SieveGreedy(Optimizer):
    """Selects in one pass, with a subset for each guess of the optimum. `partial_fit` uses it.

    Args:
        function: It is ignored, since the selector supplies the function.
        epsilon: The relative step between guesses.
        random_state: It has no effect, since nothing is drawn.
        n_jobs: It is ignored in favour of the selector's.
        verbose: It is ignored in favour of the selector's.
    """

    epsilon: float = 0.01

    def _run(self, problem: Problem, budget: float) -> None:
        raise ValueError("the sieve cannot be a stage of another optimizer")


OPTIMIZERS: dict[str, type[Optimizer]] = {
    "naive": NaiveGreedy,
    "lazy": LazyGreedy,
    "two-stage": TwoStageGreedy,
    "approximate-lazy": ApproximateLazyGreedy,
    "stochastic": StochasticGreedy,
    "sample": SampleGreedy,
    "greedi": GreeDi,
    "modular": ModularGreedy,
    "sieve": SieveGreedy,
}


def as_optimizer(optimizer: Any, keywords: dict[str, Any], random_state: Any) -> Optimizer:
    """From a name, an object of this module, or apricot's own object of the same class name."""
    if isinstance(optimizer, Optimizer):
        return optimizer
    if isinstance(optimizer, str) and optimizer in OPTIMIZERS:
        return OPTIMIZERS[optimizer](**{"random_state": random_state, **keywords})
    for twin in OPTIMIZERS.values():
        if type(optimizer).__name__ == twin.__name__:
            return twin(**{each.name: getattr(optimizer, each.name) for each in dataclasses.fields(twin)[1:]})
    raise ValueError(
        f"optimizer must be one of {', '.join(map(repr, OPTIMIZERS))}, or such an object, not {optimizer!r}"
    )
