"""apricot's optimizers, with its arguments and its use of the random state, on rankcore's engine."""

import copy
import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._kernels.engine.objective import BaseTally
from rankcore._util.arguments import real_number, whole_number
from rankcore.apricot.base import Matrix
from rankcore.apricot.hooks import HookedObjective, hooked_function
from rankcore.apricot.problem import Function, Problem, Request
from rankcore.apricot.utils import check_random_state, host_features

Seed = int | np.random.RandomState | None
OptimizerLike: TypeAlias = "str | BaseOptimizer | ApricotOptimizer"


class ApricotOptimizer(Protocol):
    """One of apricot's own optimizer objects, or any other with their `select`."""

    def select(self, X: Any, k: Any, sample_cost: Any = None) -> Any: ...


@dataclass
class BaseOptimizer:
    """The base of all optimizers. One of your own defines `select`, and calls the methods of `function` there.

    Args:
        function: The selector whose function `select` maximises. A selector that is given the optimizer sets it.
        random_state: The seed or `RandomState` of the draws. By default numpy's global generator is used.
        n_jobs: It is ignored in favour of the selector's.
        verbose: It is ignored in favour of the selector's.
    """

    function: object = field(default=None, repr=False)
    random_state: Seed = field(default=None, kw_only=True)
    n_jobs: int | None = field(default=None, kw_only=True)
    verbose: bool = field(default=False, kw_only=True)

    def select(self, X: Matrix, k: float, sample_cost: ArrayLike | None = None) -> None:
        """Add rows to the subset of `function`, which has been initialised with `X`.

        Args:
            X: The matrix that the function sees.
            k: How many rows to add, or the budget.
            sample_cost: A positive cost for each row.
        """
        selector: Any = self.function
        chosen = np.array(selector.ranking, np.int64)
        initial, examples = selector._initial_rows(features := host_features(X))
        request = Request(features, k, np.union1d(initial, chosen), examples, selector._on_pairs())

        def build(part: Request) -> Function:
            if part is not request:
                return hooked_function(copy.copy(selector), part)
            objective = HookedObjective(selector, X)
            return Function(BaseTally(objective, features.kernels), objective, False)

        problem = Problem(build, request, None if sample_cost is None else np.asarray(sample_cost, np.float64))
        problem.excluded |= selector.mask != 0
        self._run(problem, k)

    def _run(self, problem: Problem, budget: float) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define select(X, k, sample_cost)")

    def _is_custom(self) -> bool:
        return type(self).select is not BaseOptimizer.select

    def _runs_on_gpu(self) -> bool:
        stages = [getattr(self, name) for name in ("optimizer", "optimizer1", "optimizer2") if hasattr(self, name)]
        has_kernels = not isinstance(self, ApproximateLazyGreedy | GreeDi | SieveGreedy) and not self._is_custom()
        return has_kernels and all(self._inner(stage)._runs_on_gpu() for stage in stages)

    def _rng(self) -> Any:
        return check_random_state(self.random_state)

    def _inner(self, optimizer: Any) -> "BaseOptimizer":
        if (inner := as_optimizer(optimizer, {}, self.random_state))._is_custom():
            raise ValueError("an optimizer of your own cannot be a stage of another: call both from its select")
        return inner


class LazyGreedy(BaseOptimizer):
    """Takes the row with the largest gain, and recomputes only the gains that could still be the largest.

    Args:
        function: It is ignored, since the selector supplies the function.
        random_state: It has no effect, since nothing is drawn.
        n_jobs: It is ignored in favour of the selector's.
        verbose: It is ignored in favour of the selector's.
    """

    def _run(self, problem: Problem, budget: float) -> None:
        problem.maximize(problem.function.lazy, budget)


class NaiveGreedy(BaseOptimizer):
    """Takes the row with the largest gain at each step, even if the function is not concave.

    Args:
        function: It is ignored, since the selector supplies the function.
        random_state: It has no effect, since nothing is drawn.
        n_jobs: It is ignored in favour of the selector's.
        verbose: It is ignored in favour of the selector's.
    """

    def _run(self, problem: Problem, budget: float) -> None:
        problem.maximize(problem.function.naive, budget)


@dataclass
class ApproximateLazyGreedy(BaseOptimizer):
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
class TwoStageGreedy(BaseOptimizer):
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
        exact = all(isinstance(each, NaiveGreedy | LazyGreedy) for each in (first, second))
        if exact and problem.costs is None and problem.function.lazy == "lazy":
            switch = 0  # Both break ties alike, so one queue serves all picks.
        for optimizer, share in (first, switch), (second, budget - switch):
            if share:
                optimizer._run(problem, share)


@dataclass
class StochasticGreedy(BaseOptimizer):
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
            problem.take(best := problem.best_of(drawn))
            free, spent = np.delete(free, np.searchsorted(free, best[0])), spent + problem.cost_of(best)[0]


@dataclass
class SampleGreedy(BaseOptimizer):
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
class GreeDi(BaseOptimizer):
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


class ModularGreedy(BaseOptimizer):
    """Takes the rows with the largest first gains, as if they did not overlap.

    Args:
        function: It is ignored, since the selector supplies the function.
        random_state: It has no effect, since nothing is drawn.
        n_jobs: It is ignored in favour of the selector's.
        verbose: It is ignored in favour of the selector's.
    """

    def _run(self, problem: Problem, budget: float) -> None:
        free = problem.free()
        _take_in_order(problem, free[np.argsort(-problem.merits(free), kind="stable")], budget)


class RandomGreedy(BaseOptimizer):
    """Takes rows at random, as a baseline.

    Args:
        function: It is ignored, since the selector supplies the function.
        random_state: The seed or `RandomState` of the draws. By default numpy's global generator is used.
        n_jobs: It is ignored in favour of the selector's.
        verbose: It is ignored in favour of the selector's.
    """

    def _run(self, problem: Problem, budget: float) -> None:
        _take_in_order(problem, self._rng().permutation(problem.free()), budget)


def _take_in_order(problem: Problem, listed: NDArray[np.int64], budget: float) -> None:
    costs, chosen, spent = problem.cost_of(listed), [], 0.0
    cheapest = costs.min(initial=np.inf)
    for row, cost in zip(listed, costs, strict=True):
        if spent + cheapest > budget:
            break
        if spent + cost <= budget:
            chosen.append(row)
            spent += cost
    problem.take(np.array(chosen, np.int64))


@dataclass
class SieveGreedy(BaseOptimizer):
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


@dataclass
class _Foreign(BaseOptimizer):
    """An optimizer of the user's that does not derive from this module's."""

    given: Any = None

    def select(self, X: Matrix, k: float, sample_cost: ArrayLike | None = None) -> None:
        self.given.function = self.function
        self.given.select(X, k, sample_cost=sample_cost)


OPTIMIZERS: dict[str, type[BaseOptimizer]] = {
    "naive": NaiveGreedy,
    "lazy": LazyGreedy,
    "two-stage": TwoStageGreedy,
    "approximate-lazy": ApproximateLazyGreedy,
    "stochastic": StochasticGreedy,
    "sample": SampleGreedy,
    "greedi": GreeDi,
    "modular": ModularGreedy,
    "random": RandomGreedy,
    "sieve": SieveGreedy,
}


def as_optimizer(optimizer: Any, keywords: dict[str, Any], random_state: Any) -> BaseOptimizer:
    """From a name, an object of this module, or apricot's own object of the same class name."""
    if isinstance(optimizer, BaseOptimizer):
        return optimizer
    if isinstance(optimizer, str) and optimizer in OPTIMIZERS:
        return OPTIMIZERS[optimizer](**{"random_state": random_state, **keywords})
    for twin in OPTIMIZERS.values():
        if type(optimizer).__name__ == twin.__name__:
            return twin(**{each.name: getattr(optimizer, each.name) for each in dataclasses.fields(twin)[1:]})
    if callable(getattr(optimizer, "select", None)):
        return _Foreign(given=optimizer)
    raise ValueError(
        f"optimizer must be one of {', '.join(map(repr, OPTIMIZERS))}, or such an object, not {optimizer!r}"
    )
