"""The ask/tell interface."""

import functools
import itertools
import math
import warnings
from collections.abc import Callable, Iterable
from typing import Generic, Self, SupportsFloat

import numpy as np

from rankcore._cluster import checked_gpus, workers_for
from rankcore._util.arguments import real_number, seed_number, whole_number
from rankcore._util.atomic import PathLike
from rankcore._util.interrupts import uninterrupted
from rankcore._util.progress import Progress
from rankcore.search import recording
from rankcore.search.history import History
from rankcore.search.journal import Journal, shortened
from rankcore.search.objective import Objective
from rankcore.search.spaces.base import A, Space, count
from rankcore.search.strategies import DEFAULT_STRATEGY, AtFidelity, Strategy, make_strategy
from rankcore.search.trials import Result, Trial, as_value, attempt, described

PROPOSALS = 1000


class Search(Generic[A]):
    """`ask` for trials, any number at a time, and `tell` or `fail` each; or let `run` do so. Not for several threads.

    Args:
        strategy: A name out of `STRATEGIES`, whose options are the further keywords, or a `Strategy`.
        queries: How many trials there are in all, at any fidelity. Failures and added results count.
        fidelities: The sizes of cheaper evaluations, such as epochs, for a strategy that uses them.
        among: Search these architectures alone.
        journal: A file that records every trial, and from which the same search resumes. `close` releases it.
        label: Names what is evaluated, so that a journal of other data is refused.
    """

    def __init__(
        self,
        space: Space[A],
        strategy: str | Strategy = DEFAULT_STRATEGY,
        *,
        queries: int | None = None,
        objective: Objective | None = None,
        seed: int = 0,
        fidelities: Iterable[float] = (),
        among: Iterable[A] | None = None,
        journal: PathLike | None = None,
        label: str = "",
        **options: object,
    ) -> None:
        if not isinstance(space, Space):
            raise TypeError(f"space must be a Space, such as Choices({{'depth': [1, 2]}}), not {space!r}")
        if not isinstance(objective, Objective | None):
            raise TypeError("objective must be an Objective; the function that evaluates goes to `run`")
        budget = None if queries is None else count("queries", queries)
        self.history = History(space, objective or Objective(), seed_number(seed), _rungs(fidelities), budget, among)
        self.strategy = make_strategy(strategy, options)
        self._journal = None
        if journal is not None:
            self._journal = Journal(journal, recording.identity(self.history, strategy, options, label))
            self._resume(self._journal)
        self._interrupted = list(self.history.pending)

    @property
    def results(self) -> list[Result[A]]:
        """Every finished trial, in the order in which they were told."""
        return list(self.history.results)

    @property
    def best(self) -> Result[A] | None:
        return next(iter(self.top(1)), None)

    def top(self, count: int) -> list[Result[A]]:
        """The best full evaluations within the cost limit, best first."""
        results = self.history.eligible()
        order = np.argsort(-self.history.objective.merits(results), kind="stable")
        return [results[place] for place in order[: whole_number("count", count, 0, 2**63)]]

    @property
    def front(self) -> list[Result[A]]:
        """The full evaluations that none beats in both value and cost, cheapest first."""
        return self.history.objective.front(self.history.eligible())

    def ask(self) -> Trial[A] | None:
        """The next trial, or None once `queries` are spent or the space has run out. Interrupted trials come first."""
        history = self.history
        while self._interrupted:
            if trial := history.pending.get(self._interrupted.pop(0)):
                return trial
        if history.budget is not None and history.asked >= history.budget:
            return None
        trial = self._choose()
        return trial and self._begin(trial, proposed=True)

    def tell(self, trial: Trial[A], value: SupportsFloat) -> Result[A]:
        """A value that is not finite is a failure."""
        number = as_value(value)
        return (
            self._finish(trial, number, None) if math.isfinite(number) else self.fail(trial, f"the value is {number}")
        )

    def fail(self, trial: Trial[A], error: object) -> Result[A]:
        """Record why the trial has no value. It counts as a query, and is not tried again."""
        return self._finish(trial, None, shortened(described(error)))

    def claim(self, arch: A) -> Trial[A]:
        """A trial of your own choice. If it or an isomorphic one has been started, that earlier trial."""
        self.history.space.validate(arch)
        return self.history.trial_of(arch) or self._begin(Trial(self.history.asked, arch), proposed=False)

    def add(self, arch: A, value: SupportsFloat) -> Result[A]:
        """Tell a result that is known already. It counts as a query, unless the search has it: then that one stands."""
        number = as_value(value)
        if (trial := self.claim(arch)).number in self.history.pending:
            return self.tell(trial, number)
        return next(result for result in self.history.results if result.number == trial.number)

    def run(
        self,
        evaluate: Callable[..., SupportsFloat],
        *,
        cluster: str | None = None,
        gpus: bool = False,
        progress: bool | None = None,
    ) -> Result[A]:
        """Spend the queries on `evaluate(arch)`, or for a cheap trial `evaluate(arch, fidelity)`. Returns the best.

        With a `cluster` ("local", "auto" or an address), Ray runs a trial on each core, or with `gpus` on each GPU.
        """
        history = self.history
        if history.budget is None:
            raise ValueError("`run` must know when to stop: give the search a number of queries")
        if not callable(evaluate):
            raise TypeError(f"evaluate must be a function of the architecture, not {evaluate!r}")
        workers = workers_for(cluster, gpus=checked_gpus(gpus, cluster))
        work = functools.partial(_attempt_shared, workers.share(evaluate, reused=True))
        self._interrupted = list(history.pending)
        with Progress(progress) as bar:
            bar.stage("Searching")
            for trial, outcome in workers.as_completed(work, self.ask):
                self.tell(trial, outcome) if isinstance(outcome, float) else self.fail(trial, outcome)
                bar.report(len(history.results) / history.budget)
        return self._conclude()

    def close(self) -> None:
        """Release the journal. The results stay readable."""
        if self._journal is not None:
            self._journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _choose(self) -> Trial[A] | None:
        history = self.history
        rng = np.random.default_rng([history.asked, history.seed])
        proposals = itertools.islice(self.strategy.propose(history, rng), PROPOSALS)
        for proposal in itertools.chain(proposals, history.draws(rng)):
            wanted = proposal if isinstance(proposal, AtFidelity) else AtFidelity(proposal, None)
            if wanted.fidelity not in (None, *history.fidelities):
                raise ValueError(f"the strategy asks for fidelity {wanted.fidelity}, which is not among `fidelities`")
            if history.is_open(wanted.arch, wanted.fidelity):
                return Trial(history.asked, history.listed(wanted.arch), wanted.fidelity)
        return None

    def _begin(self, trial: Trial[A], proposed: bool) -> Trial[A]:
        self.history.cost(trial.arch)  # A faulty cost function must show before the evaluation is paid for.
        with uninterrupted():  # The history must not fall behind the journal.
            if self._journal is not None:
                event = recording.start_event(self.history, trial, proposed)
                self._journal.append(event, len(self.history.pending) + 1)
            self.history.begin(trial)
        return trial

    def _finish(self, trial: Trial[A], value: float | None, error: str | None) -> Result[A]:
        if not isinstance(trial, Trial):
            raise TypeError(f"give the trial that `ask` returned, not {trial!r}; `add` takes an architecture")
        if self.history.pending.get(trial.number) != trial:
            raise ValueError(f"trial {trial.number} is not pending: it was told already, or belongs to another search")
        result = Result(trial.number, trial.arch, trial.fidelity, value, self.history.cost(trial.arch), error)
        with uninterrupted():
            if self._journal is not None:
                self._journal.append(recording.finish_event(result), len(self.history.pending) - 1)
            self.history.finish(result)
        return result

    def _resume(self, journal: Journal) -> None:
        try:
            recording.replay(journal, self.history, self._choose if self.strategy.stateful else None)
            journal.reserve(len(self.history.pending))
        except BaseException:
            journal.close()
            raise

    def _conclude(self) -> Result[A]:
        results, best = self.history.results, self.best
        failures = [result for result in results if result.error is not None]
        if failures:
            first = failures[0]
            summary = f"{len(failures):,} of {len(results):,} trials failed, first {first.arch} with {first.error}"
            if best is None:
                raise ValueError(f"the search has no winner: {summary}")
            warnings.warn(summary, stacklevel=3)
        if best is None:
            raise ValueError(f"the search has no winner: {self.history.why_empty()}")
        return best


def _attempt_shared(shared: Callable[[], Callable[..., SupportsFloat]], trial: Trial[A]) -> float | str:
    return attempt(shared(), trial)


def _rungs(fidelities: Iterable[float]) -> tuple[float, ...]:
    if not isinstance(fidelities, Iterable):
        raise TypeError(f"fidelities must be a list of numbers, such as [1, 4], not {fidelities!r}")
    sizes = [size.item() if isinstance(size, np.generic) else size for size in fidelities]
    for size in sizes:
        real_number("each of fidelities", size)
    return tuple(sorted(set(sizes)))
