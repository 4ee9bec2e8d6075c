"""The stages of a search on coresets. Each is a `Search` of its own, so that it ranks and journals on one scale."""

import dataclasses
import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.coreset import Coreset
from rankcore._matrix.arrays import numbers
from rankcore._util.progress import Progress
from rankcore._util.workers import Workers
from rankcore.search.ask_tell import Search
from rankcore.search.coreset_loop.folder import Folder
from rankcore.search.coreset_loop.plan import Plan
from rankcore.search.spaces.base import A
from rankcore.search.trials import Result, Trial, described

Losses: TypeAlias = Callable[[A, Coreset | None], Any]
ANCHORS = 32


@dataclass(frozen=True)
class CoresetOutcome(Generic[A]):
    best: Result[A]
    finalists: list[Result[A]] = field(repr=False)
    """The probes and every round's finalists with their means over all examples, best first."""
    results: list[Result[A]] = field(repr=False)
    """Every candidate with the estimate that the strategy saw, in order."""
    failures: list[Result[A]] = field(repr=False)
    """From every stage."""
    coresets: list[Coreset] = field(repr=False)
    """The one on which each round scored all its candidates."""


class Rounds(Generic[A]):
    def __init__(
        self, search: Search[A], losses: Losses[A], plan: Plan, folder: Folder, bar: Progress, workers: Workers
    ) -> None:
        self._search, self._history = search, search.history
        self._plan, self._folder, self._bar = plan, folder, bar
        self._workers, self._losses = workers, workers.share(losses, reused=True)
        self._columns: dict[A, NDArray[Any]] = {}
        self._finalists: list[Result[A]] = []
        self._failures: list[Result[A]] = []
        self._coresets: list[Coreset] = []

    def run(self, among: list[A] | None) -> CoresetOutcome[A]:
        probes = self._in_full("probes", among, self._plan.probes)
        if len(self._columns) < 2:
            cause = f"first {self._failure()}" if self._failures else probes.history.why_empty()
            mend = "" if self._folder.path is None else "; once that is mended, name a new journal"
            raise ValueError(f"a coreset needs two probes, and {len(self._columns)} succeeded: {cause}{mend}")
        coreset = self._select("coreset-1", self._plan.size, 0)
        for probe in probes.results:
            if probe.error is None:
                self._search.add(probe.arch, coreset.score(self._columns[probe.arch][coreset.indices]))
            elif (trial := self._search.claim(probe.arch)).number in self._history.pending:
                self._search.fail(trial, probe.error)
        for number, span in enumerate(self._plan.spans(), 1):
            if len(self._history.results) < span[0]:  # The space has run out.
                break
            if number > 1:
                coreset = self._select(f"coreset-{number}", self._plan.size, 2 * number - 2)
            self._round(number, coreset, *span)
        if self._failures:
            warnings.warn(f"{len(self._failures):,} evaluations failed, first {self._failure()}", stacklevel=3)
        finalists = self._best_first(self._finalists)
        return CoresetOutcome(finalists[0], finalists, self._search.results, self._failures, self._coresets)

    def _round(self, number: int, coreset: Coreset, start: int, end: int) -> None:
        plan = self._plan
        self._coresets.append(coreset)
        shift = self._shift(f"anchors-{number}", coreset, start)
        self._drive(f"round {number} of {plan.rounds}", self._search, coreset, start, end, shift)
        promoted = self._best_first(self._history.results[start:end])[: plan.shortlist]
        if len(promoted) > plan.finalists:
            assert plan.shortlist_size is not None
            larger = self._select(name := f"shortlist-{number}", plan.shortlist_size, 2 * number - 1)
            promoted = self._stage(name, _archs(promoted), len(promoted), larger).top(plan.finalists)
        if promoted:
            self._in_full(f"finalists-{number}", _archs(promoted), len(promoted))

    def _shift(self, name: str, coreset: Coreset, start: int) -> float:
        """What puts a new coreset's scores on the scale of those that the strategy has seen.

        It is measured on the latest candidates, which resemble the next ones, but not on any that chose the coreset.
        """
        earlier = [each for each in self._history.results[:start] if each.arch not in self._columns]
        told = dict([(each.arch, each.value) for each in earlier if each.value is not None][-ANCHORS:])
        again = self._stage(name, list(told), len(told), coreset).results if told else []
        changes = [told[each.arch] - each.value for each in again if each.value is not None]
        return float(np.mean(changes)) if changes else 0.0

    def _in_full(self, name: str, archs: list[A] | None, count: int) -> Search[A]:
        stage = self._stage(name, archs, count, None)
        for result in stage.history.successes():
            self._finalists.append(result)
            # In the order of the trials, whichever of them an earlier process evaluated.
            if (column := self._columns.pop(result.arch, None)) is None:
                column = self._folder.losses(f"{name}-{result.number}", result.value)
            self._columns[result.arch] = column
        return stage

    def _stage(self, name: str, archs: list[A] | None, count: int, coreset: Coreset | None) -> Search[A]:
        history, objective = self._history, self._history.objective
        if objective.cost is not None:  # A measured cost, such as latency, must not differ between stages.
            objective = dataclasses.replace(objective, cost=lambda arch: history.cost(arch) or 0)
        options: dict[str, Any] = {"objective": objective, "seed": history.seed, **self._folder.journal(name)}
        with Search(history.space, "random", queries=count, among=archs, **options) as stage:
            self._drive(name, stage, coreset, 0, count)
        return stage

    def _drive(
        self, name: str, search: Search[A], coreset: Coreset | None, start: int, end: int, shift: float = 0.0
    ) -> None:
        """Evaluates on the coreset, or with None on all examples, until the search has `end` results."""
        self._bar.stage(name.capitalize())
        results = search.history.results
        trials = (search.ask() for _ in range(len(results), end))
        work = functools.partial(_losses_of, self._losses, coreset)
        for trial, losses in self._workers.as_completed(work, lambda: next(trials, None)):
            count = next(map(len, self._columns.values()), None) if coreset is None else len(coreset)
            if not isinstance(losses, np.ndarray):
                search.fail(trial, losses)
            elif fault := _fault(losses, count):
                search.fail(trial, ValueError(fault))
            elif coreset is not None:
                search.tell(trial, coreset.score(losses) + shift)
            else:
                self._columns[trial.arch] = losses
                self._folder.keep_losses(f"{name}-{trial.number}", losses)
                search.tell(trial, losses.mean(dtype=np.float64))
            self._bar.report((len(results) - start) / (end - start))
        self._failures += [result for result in results[start:end] if result.error is not None]

    def _select(self, name: str, size: int, turn: int) -> Coreset:
        """Each has a seed of its own, so that a candidate's sampling error on one does not follow it to the next."""
        seed = int(np.random.SeedSequence([self._history.seed, turn]).generate_state(1)[0])
        columns, higher = list(self._columns.values()), self._history.objective.higher_is_better
        return self._folder.coreset(name, lambda: self._plan.select(columns, size, seed, higher))

    def _best_first(self, results: list[Result[A]]) -> list[Result[A]]:
        results = [result for result in results if result.value is not None]
        return [results[place] for place in np.argsort(-self._history.objective.merits(results), kind="stable")]

    def _failure(self) -> str:
        return f"{self._failures[0].arch} with {self._failures[0].error}"


def _losses_of(shared: Callable[[], Losses[A]], coreset: Coreset | None, trial: Trial[A]) -> NDArray[Any] | str:
    """The losses, or what went wrong. Needs no search, so it can run in another process."""
    try:
        return np.array(numbers("losses", shared()(trial.arch, coreset)))  # The function may reuse its buffer.
    except Exception as error:
        return described(error)


def _fault(losses: NDArray[Any], count: int | None) -> str | None:
    if losses.ndim != 1 or not len(losses) or count not in (None, len(losses)):
        wanted = "each example" if count is None else f"each of the {count:,} examples"
        return f"losses must give one value for {wanted}, not shape {losses.shape}"
    return None if np.isfinite(losses).all() else "the model diverged to a NaN or infinite loss"


def _archs(results: list[Result[A]]) -> list[A]:
    return [result.arch for result in results]
