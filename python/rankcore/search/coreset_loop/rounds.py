"""The stages of a search on coresets. Each is a `Search` of its own, so that it ranks and journals on one scale."""

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._coreset.coreset import Coreset
from rankcore._matrix.arrays import numbers
from rankcore._util.progress import Progress
from rankcore._util.workers import Workers
from rankcore.search import rechecking
from rankcore.search.ask_tell import Search
from rankcore.search.coreset_loop.folder import Folder
from rankcore.search.coreset_loop.plan import Plan
from rankcore.search.spaces.base import A
from rankcore.search.trials import Result, Trial, described, is_hopeless

Losses: TypeAlias = Callable[[A, Coreset | None], ArrayLike]
ANCHORS = 32


@dataclass(frozen=True)
class CoresetOutcome(Generic[A]):
    """What `search_on_coreset` found. Every result's `number` is its candidate's place in `results`.

    Attributes:
        best: The winner, with its mean over all examples as its value.
        finalists: The probes and every round's finalists with their means over all examples, best first.
        results: Every candidate in order, with the estimate that the strategy saw.
        failures: The evaluations that failed, in any stage.
        coresets: The coreset on which each round scored all its candidates.
    """

    best: Result[A]
    finalists: list[Result[A]] = field(repr=False)
    results: list[Result[A]] = field(repr=False)
    failures: list[Result[A]] = field(repr=False)
    coresets: list[Coreset] = field(repr=False)


class Rounds(Generic[A]):
    def __init__(
        self,
        search: Search[A],
        losses: Losses[A],
        plan: Plan,
        folder: Folder,
        bar: Progress,
        workers: Workers,
        verify: bool,
    ) -> None:
        self._search, self._history = search, search.history
        self._plan, self._folder, self._bar, self._verify = plan, folder, bar, verify
        self._workers, self._losses = workers, workers.share(losses, reused=True)
        self._columns: dict[A, NDArray[Any]] = {}
        self._unverified: set[A] = set()
        self._finalists: list[Result[A]] = []
        self._failures: list[Result[A]] = []
        self._coresets: list[Coreset] = []

    def run(self, among: list[A] | None) -> CoresetOutcome[A]:
        probes = self._probes(among)
        coreset = self._select("coreset-1", self._plan.size, 0)
        for probe in probes:
            if probe.error is None:
                self._search.add(probe.arch, coreset.score(self._columns[probe.arch][coreset.indices]))
            elif self._history.is_undecided(trial := self._search.claim(probe.arch)):
                self._search.fail(trial, probe.error)
        for number, span in enumerate(self._plan.spans(), 1):
            if len(self._history.results) < span[0]:  # The space has run out.
                break
            if number > 1:
                coreset = self._select(f"coreset-{number}", self._plan.size, 2 * number - 2)
            self._round(number, coreset, *span)
        finalists = self._history.objective.best_first(self._renumbered(self._finalists))
        self._recheck(finalists[0].arch)
        if self._failures:
            warnings.warn(f"{len(self._failures):,} evaluations failed, first {self._failure()}", stacklevel=3)
        results = sorted(self._history.results, key=lambda result: result.number)
        return CoresetOutcome(finalists[0], finalists, results, self._renumbered(self._failures), self._coresets)

    def _probes(self, among: list[A] | None) -> list[Result[A]]:
        history, count = self._history, self._plan.probes
        options: dict[str, Any] = {"objective": history.objective, "seed": history.seed, "verify": self._verify}
        with Search(
            history.space, "random", queries=count, among=among, **options, **self._folder.journal("probes")
        ) as stage:
            self._load("probes", stage)
            if self._columns:
                self._recheck(next(iter(self._columns)))
            self._spend("probes", stage, None, 0, count)
        self._finalists += stage.history.successes()
        if len(self._columns) < 2:
            cause = f"first {self._failure()}" if self._failures else stage.history.why_empty()
            raise ValueError(f"a coreset needs two probes, and {len(self._columns)} succeeded: {cause}")
        for result in stage.results:
            if result.cost is not None:  # A measured cost, such as latency, must not differ between stages.
                history.set_cost(result.arch, result.cost)
        return stage.results

    def _round(self, number: int, coreset: Coreset, start: int, end: int) -> None:
        plan, best_first = self._plan, self._history.objective.best_first
        self._coresets.append(coreset)
        shift = self._shift(f"anchors-{number}", coreset, start)
        self._spend(f"round {number} of {plan.rounds}", self._search, coreset, start, end, shift)
        promoted = best_first(self._history.results[start:end])[: plan.shortlist]
        if len(promoted) > plan.finalists:
            assert plan.shortlist_size is not None
            larger = self._select(name := f"shortlist-{number}", plan.shortlist_size, 2 * number - 1)
            promoted = best_first(self._stage(name, _archs(promoted), larger).results)[: plan.finalists]
        if promoted:
            self._finalists += self._stage(f"finalists-{number}", _archs(promoted), None).history.successes()

    def _shift(self, name: str, coreset: Coreset, start: int) -> float:
        """What puts a new coreset's scores on the scale of those that the strategy has seen.

        It is measured on the latest candidates, which resemble the next ones, but not on any that chose the coreset.
        """
        earlier = [each for each in self._history.results[:start] if each.arch not in self._columns]
        told = dict([(each.arch, each.value) for each in earlier if each.value is not None][-ANCHORS:])
        again = self._stage(name, list(told), coreset).results if told else []
        changes = [told[each.arch] - each.value for each in again if each.value is not None and each.arch in told]
        return float(np.mean(changes)) if changes else 0.0

    def _stage(self, name: str, archs: list[A], coreset: Coreset | None) -> Search[A]:
        """Evaluate these architectures. The journal may also hold others, if a failure has since been mended."""
        history, objective = self._history, self._history.objective
        if objective.cost is not None:
            objective = dataclasses.replace(objective, cost=lambda arch: history.cost(arch) or 0)
        options: dict[str, Any] = {"objective": objective, "seed": history.seed, **self._folder.journal(name)}
        with Search(history.space, "random", verify=False, **options) as stage:
            if coreset is None:
                self._load(name, stage)
            self._drive(name, stage, coreset, filter(stage.history.is_undecided, map(stage.claim, archs)), len(archs))
        self._failures += [result for result in stage.results if result.error is not None]
        return stage

    def _spend(
        self, name: str, search: Search[A], coreset: Coreset | None, start: int, end: int, shift: float = 0.0
    ) -> None:
        """Try the failures among results `start` to `end` again, and ask for trials until there are `end` results."""
        results = search.history.results
        earlier, failed = len(results), [result.trial for result in results[start:end] if result.error is not None]
        # A search without any success would hand out its failures a second time.
        asked = (trial for trial in iter(search.ask, None) if trial.number in search.history.pending)
        trials = itertools.chain(failed, itertools.islice(asked, max(0, end - earlier)))
        first = 0 if coreset is None else self._plan.probes  # The probes' scores say nothing of calls with a coreset.

        def check() -> None:
            if is_hopeless(results[first:], max(earlier - first, 0)):
                last = results[-1]
                raise ValueError(f"every evaluation in {name} has failed, last {last.arch} with {last.error}")

        self._drive(name, search, coreset, trials, len(failed) + end - earlier, shift, check)
        self._failures += [result for result in results[start:end] if result.error is not None]

    def _drive(
        self,
        name: str,
        search: Search[A],
        coreset: Coreset | None,
        trials: Iterator[Trial[A]],
        count: int,
        shift: float = 0.0,
        after_failure: Callable[[], None] = lambda: None,
    ) -> None:
        """Evaluate about `count` trials on the coreset, or with None on all examples."""
        self._bar.stage(name.capitalize())
        work = functools.partial(_losses_of, self._losses, coreset)
        for done, (trial, losses) in enumerate(self._workers.as_completed(work, lambda: next(trials, None)), 1):
            examples = next(map(len, self._columns.values()), None) if coreset is None else len(coreset)
            if not isinstance(losses, np.ndarray) or (fault := _fault(losses, examples)):
                search.fail(trial, ValueError(fault) if isinstance(losses, np.ndarray) else losses)
                after_failure()
            elif coreset is not None:
                search.tell(trial, coreset.score(losses) + shift)
            else:
                self._columns[trial.arch] = losses
                self._folder.keep_losses(f"{name}-{trial.number}", losses)
                search.tell(trial, losses.mean(dtype=np.float64))
            self._bar.report(done / max(count, done))

    def _load(self, name: str, stage: Search[A]) -> None:
        """Read the full evaluations that an earlier call made in this stage."""
        for result in stage.history.successes():
            self._columns[result.arch] = self._folder.losses(f"{name}-{result.number}", result.value)
            self._unverified.add(result.arch)

    def _recheck(self, arch: A) -> None:
        if self._verify and self._folder.path is not None and arch in self._unverified:
            self._unverified.remove(arch)
            work, stored = functools.partial(_losses_of, self._losses, None), self._columns[arch]
            spread = float(stored.std(dtype=np.float64))
            if found := rechecking.mismatch(stored, lambda: next(self._workers.map(work, [Trial(0, arch)])), spread):
                raise rechecking.stale(self._folder.path, "function for losses, or other data", arch, found)

    def _renumbered(self, results: list[Result[A]]) -> list[Result[A]]:
        """A stage numbers its own trials, and the outcome uses the whole search's numbers."""
        return [dataclasses.replace(each, number=self._search.claim(each.arch).number) for each in results]

    def _select(self, name: str, size: int, turn: int) -> Coreset:
        """Each has a seed of its own, so that a candidate's sampling error on one does not follow it to the next."""
        seed = int(np.random.SeedSequence([self._history.seed, turn]).generate_state(1)[0])
        columns, higher = list(self._columns.values()), bool(self._history.objective.higher_is_better)
        return self._folder.coreset(name, lambda: self._plan.select(columns, size, seed, higher))

    def _failure(self) -> str:
        return f"{self._failures[0].arch} with {self._failures[0].error}"


def _losses_of(shared: Callable[[], Losses[A]], coreset: Coreset | None, trial: Trial[A]) -> NDArray[Any] | str:
    """Return the losses, or what went wrong. It needs no search, so it can run in another process."""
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
