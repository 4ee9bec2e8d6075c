"""The ask/tell interface."""

import dataclasses
import functools
import itertools
import math
import warnings
from collections.abc import Callable, Iterable
from typing import Generic, Self, SupportsFloat

import numpy as np

from rankcore._cluster import checked_gpus, workers_for
from rankcore._util.arguments import flag, real_number, seed_number, whole_number
from rankcore._util.atomic import PathLike
from rankcore._util.estimate_watch import EstimateWatch, watching
from rankcore._util.interrupts import uninterrupted
from rankcore._util.loss_watch import LossWatch, note_losses
from rankcore._util.progress import Progress
from rankcore.search import rechecking, recording
from rankcore.search.history import History
from rankcore.search.journal import Journal, shortened
from rankcore.search.objective import Objective
from rankcore.search.spaces.base import A, Space, count
from rankcore.search.strategies import DEFAULT_STRATEGY, AtFidelity, Strategy, make_strategy
from rankcore.search.trials import Result, Trial, as_value, attempt, described, is_hopeless, is_retried

PROPOSALS = 1000
Sent = tuple[float | str, bool, EstimateWatch]


class Search(Generic[A]):
    """A search of a space for its best architecture.

    `ask` for trials, any number at a time, and `tell` or `fail` each; or let `run` do so. Use it from one thread.

    An architecture that is invalid, cannot learn, is over the cost limit, or is the same as or isomorphic to an earlier
    one is never evaluated, and costs no query. A space of up to 100,000 rows of genes is used up exactly. A larger one
    counts as used up once 5,000 or more random draws in a row bring nothing new, which a very tight cost limit can also
    cause.

    A search that resumes from its journal asks the interrupted trials first, and then goes on as the uninterrupted one
    would. `queries` may be raised. Another space, strategy, option, seed, objective, `among`, set of fidelities or
    `label` is refused. The costs of the best 32 architectures are computed again when the journal is opened, or those
    of the best three if the cost is noisy. If no trial has succeeded, `ask` returns the failed ones again.

    Args:
        space: The architectures to search.
        strategy: A key of `STRATEGIES`, or a `Strategy`.
        queries: How many trials there are in all, at any fidelity. Failures and added results count.
        higher_is_better: True for accuracies and False for losses. If neither this nor the objective says, the search
            maximises with a warning, and refuses to go on once rankcore has computed a loss.
        objective: Adds a cost, a cost limit or a Pareto front.
        seed: With the results, it decides the trials.
        fidelities: The sizes of cheaper evaluations, such as epochs, for a strategy that uses them.
        among: Search these architectures alone.
        journal: A file that records every trial, and from which the same search resumes. `close` releases it.
        label: Names what is evaluated, so that a journal of other data is refused.
        verify: Whether a search that resumes computes some stored costs and values again, and refuses other ones.
        **options: The options of a named strategy.

    Attributes:
        history: The trials so far, as strategies see them.
        strategy: The strategy in use.

    Example:
        >>> from rankcore.search import Choices
        >>> search = Search(Choices({"depth": range(1, 9)}), queries=8, higher_is_better=False)
        >>> best = search.run(lambda config: (config["depth"] - 3) ** 2)
        >>> best.arch["depth"], best.value
        (3, 0.0)
    """

    def __init__(
        self,
        space: Space[A],
        strategy: str | Strategy = DEFAULT_STRATEGY,
        *,
        queries: int | None = None,
        higher_is_better: bool | None = None,
        objective: Objective | None = None,
        seed: int = 0,
        fidelities: Iterable[float] = (),
        among: Iterable[A] | None = None,
        journal: PathLike | None = None,
        label: str = "",
        verify: bool = True,
        **options: object,
    ) -> None:
        if not isinstance(space, Space):
            raise TypeError(f"space must be a Space, such as Choices({{'depth': [1, 2]}}), not {space!r}")
        if not isinstance(objective, Objective | None):
            raise TypeError("objective must be an Objective; the function that evaluates goes to `run`")
        budget = None if queries is None else count("queries", queries)
        objective, direction = _directed(objective or Objective(), higher_is_better)
        self.history = History(space, objective, seed_number(seed), _rungs(fidelities), budget, among)
        self.strategy = make_strategy(strategy, options)
        self._watch, self._has_warned = LossWatch() if direction is None else None, False
        self._estimates, self._full_values = EstimateWatch(), dict[int, float]()
        self._journal: Journal | None = None
        self._unverified: list[Result[A]] = []
        if journal is not None:
            self._journal = Journal(journal, recording.identity(self.history, strategy, options, label))
            self._resume(self._journal, flag("verify", verify))
        self._unfinished = list(self.history.pending.values())
        if all(result.value is None for result in self.history.results):
            self.retry()

    @property
    def results(self) -> list[Result[A]]:
        """Every finished trial, in the order in which they were told."""
        return list(self.history.results)

    @property
    def best(self) -> Result[A] | None:
        """The best full evaluation within the cost limit, or None while there is none."""
        return next(iter(self.top(1)), None)

    def top(self, count: int) -> list[Result[A]]:
        """Rank the full evaluations that are within the cost limit.

        Args:
            count: How many to return at most.

        Returns:
            The results, best first.
        """
        ranked = self.history.objective.best_first(self.history.eligible())[: whole_number("count", count, 0, 2**63)]
        return [dataclasses.replace(each, value=self._full_values.get(each.number, each.value)) for each in ranked]

    @property
    def front(self) -> list[Result[A]]:
        """The full evaluations that none beats in both value and cost, cheapest first."""
        return self.history.objective.front(self.history.eligible())

    def ask(self) -> Trial[A] | None:
        """Start the next trial. Interrupted trials come first.

        Returns:
            The trial, or None once `queries` are spent or the space has run out.
        """
        history = self.history
        while self._unfinished:
            if history.is_undecided(trial := self._unfinished.pop(0)):
                return trial
        if history.budget is not None and history.asked >= history.budget:
            return None
        chosen = self._choose()
        return chosen and self._begin(chosen, proposed=True)

    def tell(self, trial: Trial[A], value: SupportsFloat) -> Result[A]:
        """Finish a trial with its value.

        Args:
            trial: A trial that is pending, or that has failed.
            value: What the evaluation gave. NaN and infinity are failures.

        Returns:
            The trial's result.
        """
        number = as_value(value)
        self._check_direction()
        return (
            self._finish(trial, number, None) if math.isfinite(number) else self.fail(trial, f"the value is {number}")
        )

    def fail(self, trial: Trial[A], error: object) -> Result[A]:
        """Finish a trial without a value. It counts as a query.

        Args:
            trial: A trial that is pending, or that has failed.
            error: The exception that was raised, in which case `retry` tries the trial again, or a reason in words.

        Returns:
            The trial's result.
        """
        return self._finish(trial, None, shortened(described(error)))

    def claim(self, arch: A) -> Trial[A]:
        """Start a trial of your own choice, which `run` evaluates first.

        Args:
            arch: A valid architecture.

        Returns:
            A new trial, or the earlier one if this architecture or an isomorphic one has been started.
        """
        self.history.space.validate(arch)
        return self.history.trial_of(arch) or self._begin(Trial(self.history.asked, arch), proposed=False)

    def add(self, arch: A, value: SupportsFloat) -> Result[A]:
        """Tell a result that is known already. It counts as a query, unless the search has tried the architecture.

        Args:
            arch: A valid architecture.
            value: Its value in a full evaluation.

        Returns:
            The result. If the search has a value for the architecture already, that one stands.
        """
        number = as_value(value)
        if self.history.is_undecided(trial := self.claim(arch)):
            return self.tell(trial, number)
        return next(result for result in self.history.results if result.number == trial.number)

    def retry(self) -> None:
        """Have `ask` return again the trials that raised an exception or gave no finite value. `run` does so itself.

        They cost no further query, and their new results take the place of the failures.
        """
        failed = [result.trial for result in self.history.results if is_retried(result.error)]
        self._unfinished += [trial for trial in failed if trial not in self._unfinished]

    def verify(self, evaluate: Callable[..., SupportsFloat]) -> None:
        """Raise a ValueError unless a function still gives what the journal holds. `run` does so itself.

        It takes two evaluations, or a few more if they are noisy or differ. Without stored results it takes none.

        The best stored trial is evaluated again and, if that took one call, so is the median one. A value that differs
        by more than rounding is repeated up to eight times, and stands as soon as it is within eight standard
        deviations of the repeats. So a change that is small beside the noise goes unseen. So does a change that leaves
        those two trials alone, which a new `label` can mark.

        Args:
            evaluate: The function, as for `run`.
        """
        self._verify(functools.partial(attempt, evaluate))

    def run(
        self,
        evaluate: Callable[..., SupportsFloat],
        *,
        cluster: str | None = None,
        gpus: bool = False,
        progress: bool | None = None,
    ) -> Result[A]:
        """Spend the queries. An exception is recorded as a failure, and ten alike before any success end the search.

        It warns at the end if any trial failed, and raises a ValueError if there is no winner.

        The best of many scores on one subset is too good. So it also warns if the values were estimates and the winner
        cannot be evaluated on all examples, as with `coreset.score` or a weighted mean. `results` always keep the
        estimates.

        Args:
            evaluate: Gives a value as `evaluate(arch)`, or for a cheap trial as `evaluate(arch, fidelity)`.
            cluster: Run a trial on each core of a Ray cluster: "local", "auto" or an address.
            gpus: Whether the cluster runs a trial on each GPU instead.
            progress: Whether to show a bar. By default it shows on a terminal, after a second.

        Returns:
            The best result. If an `Evaluator` gave its value, it is evaluated once more, on all examples, and has that
            value.
        """
        history = self.history
        if history.budget is None:
            raise ValueError("`run` must know when to stop: give the search a number of queries")
        if not callable(evaluate):
            raise TypeError(f"evaluate must be a function of the architecture, not {evaluate!r}")
        workers = workers_for(cluster, gpus=checked_gpus(gpus, cluster))
        work = functools.partial(_attempt_shared, workers.share(evaluate, reused=True))
        self._unfinished, earlier = list(history.pending.values()), len(history.results)
        self.retry()
        with Progress(progress) as bar:
            bar.stage("Searching")
            self._verify(lambda trial: self._received(next(workers.map(work, [trial]))))
            for trial, sent in workers.as_completed(work, self.ask):
                outcome = sent if isinstance(sent, ChildProcessError) else self._received(sent)
                self.tell(trial, outcome) if isinstance(outcome, float) else self.fail(trial, outcome)
                if is_hopeless(history.results, earlier):
                    break
                bar.report(len(history.results) / history.budget)
        self._measure_winner(evaluate)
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
        if not self.history.is_undecided(trial):
            raise ValueError(f"trial {trial.number} is not pending: it was told already, or belongs to another search")
        result = Result(trial.number, trial.arch, trial.fidelity, value, self.history.cost(trial.arch), error)
        with uninterrupted():
            is_pending = trial.number in self.history.pending
            if self._journal is not None and (is_pending or result not in self.history.results):
                self._journal.append(recording.finish_event(result), len(self.history.pending) - is_pending)
            self.history.finish(result)
        return result

    def _resume(self, journal: Journal, verify: bool) -> None:
        history = self.history
        try:
            proposed = recording.replay(journal, history, self._choose if self.strategy.stateful else None)
            if verify:
                rechecking.check_costs(journal.path, history)
                # An added result need not have come from the evaluator.
                self._unverified = [each for each in history.results if each.number in proposed and each.error is None]
            journal.reserve(len(history.pending))
        except BaseException:
            journal.close()
            raise

    def _verify(self, evaluate: Callable[[Trial[A]], float | str]) -> None:
        if self._journal is not None and self._unverified:
            rechecking.check_values(self._journal.path, self.history, self._unverified, evaluate)
            self._check_direction()
            self._unverified = []

    def _check_direction(self) -> None:
        if self._watch is None:
            return
        mend = "give Search higher_is_better=False for a loss or an error, or True for an accuracy"
        if self._watch.saw_losses():
            if self._journal is not None and not self.history.results:  # It would refuse the mended program.
                self._journal.discard()
            raise ValueError(
                f"no direction was given, and the evaluation computes losses, which would be maximised: {mend}"
            )
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(f"no direction was given, so the search maximises: {mend}", stacklevel=3)

    def _received(self, sent: Sent) -> float | str:
        outcome, saw_losses, estimates = sent
        if saw_losses:
            note_losses()
        self._estimates.saw_estimate |= estimates.saw_estimate
        self._estimates.can_give_full |= estimates.can_give_full
        return outcome

    def _measure_winner(self, evaluate: Callable[..., SupportsFloat]) -> None:
        """It runs here and not on a cluster, whose copies of an `Evaluator` hold only the subset."""
        if not self._estimates.saw_estimate or (best := self.best) is None or best.number in self._full_values:
            return
        if self._estimates.can_give_full:
            with watching(wants_full=True) as watch:
                value = attempt(evaluate, best.trial)
            if isinstance(value, float) and math.isfinite(value) and not watch.saw_estimate:
                self._full_values[best.number] = value
                return
        warnings.warn(
            "the winner's value is the best of many estimates from one subset, and so too good: evaluate it on all "
            "examples, or search with search_on_coreset",
            stacklevel=3,
        )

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


def _directed(objective: Objective, higher_is_better: bool | None) -> tuple[Objective, bool | None]:
    """The objective with a direction, and the direction that was stated, if any."""
    if higher_is_better is None:
        higher_is_better = objective.higher_is_better
    elif objective.higher_is_better not in (None, flag("higher_is_better", higher_is_better)):
        raise ValueError("higher_is_better contradicts the objective's: give it once")
    return dataclasses.replace(objective, higher_is_better=higher_is_better in (True, None)), higher_is_better


def _attempt_shared(shared: Callable[[], Callable[..., SupportsFloat]], trial: Trial[A]) -> Sent:
    """The outcome, and whether it involved losses or estimates, which the search cannot see in another process."""
    watch = LossWatch()
    with watching() as estimates:
        return attempt(shared(), trial), watch.saw_losses(), estimates


def _rungs(fidelities: Iterable[float]) -> tuple[float, ...]:
    if not isinstance(fidelities, Iterable):
        raise TypeError(f"fidelities must be a list of numbers, such as [1, 4], not {fidelities!r}")
    sizes = [size.item() if isinstance(size, np.generic) else size for size in fidelities]
    for size in sizes:
        real_number("each of fidelities", size)
    return tuple(sorted(set(sizes)))
