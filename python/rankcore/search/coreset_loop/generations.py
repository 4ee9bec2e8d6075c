"""A strategy proposes generations of candidates, which all enter one race.

The race draws a sample of its own for each candidate. So there is no fixed subset that a strategy could learn.
"""

import math
import warnings
from dataclasses import dataclass
from typing import Generic, Literal

from rankcore._race.ask_tell import Race
from rankcore._race.results import Batch, RaceResult
from rankcore._race.rules import MOST_CANDIDATES
from rankcore._util.arguments import checked_confidence, real_number, whole_number
from rankcore._util.progress import Progress
from rankcore.search.ask_tell import Search
from rankcore.search.coreset_loop.evaluations import Evaluations, Request
from rankcore.search.coreset_loop.migration import Inheritance
from rankcore.search.coreset_loop.outcome import CoresetOutcome
from rankcore.search.spaces.base import A, count
from rankcore.search.strategies.random import RandomSearch
from rankcore.search.trials import Result, Trial, is_hopeless

# A generation has this share of all candidates so far, since each one has to wait for its slowest call.
GENERATION_SHARE, SMALLEST_GENERATION = 1 / 8, 4
# Telling the last few candidates apart takes about so many full evaluations, whatever the size of the field.
FINAL_PASSES = 8
# By default, so many examples for each candidate, or so many full evaluations shared among few candidates.
USUAL_SIZE, LEAST_PASSES = 500, 32


@dataclass(frozen=True)
class Plan:
    queries: int
    size: int | Literal["auto"] | None
    probes: int
    confidence: float
    tolerance: float
    call_cost: float

    def __post_init__(self) -> None:
        whole_number("queries", self.queries, 1, MOST_CANDIDATES)
        if self.size is not None and not (isinstance(self.size, str) and self.size == "auto"):
            count("size", self.size)
        count("probes", self.probes)
        checked_confidence(self.confidence)
        real_number("tolerance", self.tolerance, zero_allowed=True)
        real_number("call_cost", self.call_cost, zero_allowed=True)

    def budget(self, candidates: int, n: int, is_last: bool) -> int | None:
        """What the race may have spent once so many candidates have entered it."""
        if self.size is None:
            return None
        size = max(USUAL_SIZE, LEAST_PASSES * n // self.queries) if isinstance(self.size, str) else int(self.size)
        return max(1, size * candidates + is_last * FINAL_PASSES * n)


class Generations(Generic[A]):
    """On resuming it starts from the first trial again, and finds trials and losses in the journals."""

    def __init__(self, search: Search[A], evaluations: Evaluations[A], plan: Plan, cores: int, bar: Progress) -> None:
        self._search, self._history, self._evaluations = search, search.history, evaluations
        self._plan, self._cores, self._bar = plan, cores, bar
        self._trials: dict[A, Trial[A]] = {}
        self._waiting: list[A] = []  # The journal's candidates that this call has yet to take, last first.
        self._taken, self._has_sampled = 0, False
        self._complete: dict[A, float] = {}
        self._errors: dict[A, str] = {}
        self._new_failures: list[Result[A]] = []

    def run(self, inherited: Inheritance[A]) -> CoresetOutcome[A]:
        for arch, losses in inherited.losses.items():
            self._evaluations.inherit(arch, losses)
            self._search.add(arch, mean := float(losses.mean()))
            self._complete[arch] = mean
        history = self._history
        earlier = [*(each.trial for each in history.results), *history.pending.values()]
        self._trials = {trial.arch: trial for trial in sorted(earlier, key=lambda trial: trial.number)}
        self._waiting = [
            trial.arch
            for trial in reversed(self._trials.values())
            if trial.number not in inherited.beaten and trial.arch not in self._complete
        ]
        self._taken = len(self._trials) - len(self._waiting)
        self._probe()
        result = self._race()
        for standing in result.standings:
            if standing.error is None and standing.evaluations == self._evaluations.n:
                self._complete[standing.candidate] = float(self._evaluations.known(standing.candidate).mean())
        # A leader's estimate is the best of many, and so too good. Only a full evaluation is reported as the winner.
        for standing in result.standings:
            if standing.error is None and standing.candidate not in self._complete:
                self._in_full([standing.candidate], "Evaluating the leader")
            if standing.candidate in self._complete:
                break
        return self._outcome(result, result.decided and not inherited.beaten and result.best in self._complete)

    def _next(self, wanted: int) -> list[A]:
        """So many more candidates, unless the queries or the space run out."""
        archs = [self._waiting.pop() for _ in range(min(wanted, len(self._waiting)))]
        while len(archs) < wanted and (trial := self._search.ask()) is not None:
            if trial.arch not in self._trials:  # A search hands out interrupted trials again.
                self._trials[trial.arch] = trial
                archs.append(trial.arch)
        self._taken += len(archs)
        return archs

    def _probe(self) -> None:
        """The first full evaluation also tells how many examples there are."""
        while archs := self._next(max(0, min(self._plan.probes - len(self._complete), self._cores))):
            self._recheck_first()
            self._in_full(archs, "Evaluating probes")
        if not self._complete:
            cause = f"first {self._first_failure()}" if self._errors else self._history.why_empty()
            raise ValueError(f"the search has no winner: {cause}")
        self._recheck_first()

    def _recheck_first(self) -> None:
        """Before anything new is stored, so that a journal never mixes two functions' losses."""
        if self._complete:
            self._evaluations.recheck(min(self._complete, key=self._number))

    def _in_full(self, archs: list[A], stage: str) -> None:
        self._bar.stage(stage)
        requests = (Request(arch, None) for arch in archs)
        for arch, losses in self._evaluations.serve(lambda: next(requests, None)):
            if isinstance(losses, str):
                self._fail(arch, losses, is_first=not self._complete)
            else:
                self._complete[arch] = float(losses.mean())
                self._tell(arch, self._complete[arch])

    def _race(self) -> RaceResult[A]:
        plan, objective, n = self._plan, self._history.objective, self._evaluations.n or 0
        race: Race[A] = Race(
            [],
            n,
            plan.confidence,
            plan.tolerance,
            higher_is_better=bool(objective.higher_is_better),
            call_cost=plan.call_cost,
            seed=self._history.seed,
            cost=objective.cost and (lambda arch: self._history.cost(arch) or 0),
            cost_weight=objective.cost_weight,
        )
        for arch in sorted(self._complete, key=self._number):
            race.add(arch, self._evaluations.known(arch))
        self._new_failures = []
        untold: list[int] = []
        entered, is_last = 0, False
        while not is_last:
            archs = self._next(wanted := self._generation_size())
            untold += map(race.add, archs)
            entered, is_last = entered + len(archs), len(archs) < wanted or self._taken >= plan.queries
            is_last &= not self._waiting
            race.set_budget(plan.budget(entered, n, is_last))
            self._settle(race)
            standings = {each.number: each for each in race.result().standings}
            for each in map(standings.__getitem__, untold):
                if each.error is None and math.isfinite(each.estimate):
                    self._tell(each.candidate, each.estimate)
            untold = [number for number in untold if math.isnan(standings[number].estimate)]
        return race.result()

    def _generation_size(self) -> int:
        if type(self._search.strategy) is RandomSearch:  # It learns nothing, and a race is cheapest all at once.
            return self._plan.queries
        return max(SMALLEST_GENERATION, self._cores, int(GENERATION_SHARE * self._taken))

    def _settle(self, race: Race[A]) -> None:
        batches: dict[A, Batch[A]] = {}

        def ask() -> Request[A] | None:
            if (batch := race.ask()) is None:
                return None
            batches[batch.candidate] = batch
            return Request(batch.candidate, batch.indices)

        plan, evaluations = self._plan, self._evaluations
        most = plan.budget(plan.queries, evaluations.n or 0, is_last=True)
        for arch, losses in evaluations.serve(ask):
            if isinstance(losses, str):
                race.fail(batches.pop(arch), losses)
                self._fail(arch, losses, is_first=not self._has_sampled)
            else:
                race.tell(batches.pop(arch), losses)
                self._has_sampled = True
            if self._bar.is_due():
                done = min(1, evaluations.made / most) if most else self._taken / plan.queries
                self._bar.show(f"{self._taken:,} candidates, {evaluations.made:,} evaluations", done)

    def _tell(self, arch: A, value: float) -> None:
        if self._history.is_undecided(trial := self._trials[arch]):
            self._search.tell(trial, value)

    def _fail(self, arch: A, error: str, *, is_first: bool) -> None:
        """`is_first` says that no call of this kind has succeeded, so that the fault may be the function's."""
        self._errors[arch] = error
        # Earlier calls' failures are not counted, so that repeating the call gets through a space of mostly failures.
        if (trial := self._trials[arch]).number in self._history.pending:
            self._new_failures.append(self._search.fail(trial, error))
            if is_first and is_hopeless(self._new_failures, 0):
                kind = "on a coreset" if self._complete else "on all examples"
                raise ValueError(f"every evaluation {kind} has failed, last {arch} with {error}")

    def _outcome(self, race: RaceResult[A], decided: bool) -> CoresetOutcome[A]:
        values = {each.arch: each.value for each in self._history.results}
        values |= {each.candidate: each.estimate for each in race.standings if math.isfinite(each.estimate)}
        values |= self._complete
        results = [self._result(trial, values.get(arch)) for arch, trial in self._trials.items()]
        finalists = self._history.objective.best_first(each for each in results if each.arch in self._complete)
        self._evaluations.recheck(finalists[0].arch)
        failures = [each for each in results if each.arch in self._errors]
        if failures:
            warnings.warn(f"{len(failures):,} candidates failed, first {self._first_failure()}", stacklevel=4)
        return CoresetOutcome(finalists[0], decided, self._evaluations.made, finalists, results, failures, race)

    def _result(self, trial: Trial[A], value: float | None) -> Result[A]:
        error = self._errors.get(trial.arch, "size was too small to evaluate it" if value is None else None)
        return Result(trial.number, trial.arch, None, None if error else value, self._history.cost(trial.arch), error)

    def _number(self, arch: A) -> int:
        return self._trials[arch].number

    def _first_failure(self) -> str:
        return "{} with {}".format(*next(iter(self._errors.items())))
