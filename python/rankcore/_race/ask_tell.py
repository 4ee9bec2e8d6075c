"""A race that hands out batches, and is told their losses."""

import collections
import dataclasses
import math
import traceback
import warnings
from collections.abc import Callable, Iterable
from typing import Generic, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._cluster import checked_gpus, workers_for
from rankcore._race.entries import Entry, entries_of, live_state, result_of, standing_of
from rankcore._race.examples import examples_of
from rankcore._race.journal import Journal
from rankcore._race.losses import Evaluate, checked_losses, described, fault_in
from rankcore._race.planning import next_round
from rankcore._race.results import Batch, C, RaceResult, Standing
from rankcore._race.rules import MOST_EXAMPLES, Rules
from rankcore._race.running import run_batches
from rankcore._race.track import Step, Track
from rankcore._util.arguments import optional_text, seed_number, whole_number
from rankcore._util.atomic import PathLike
from rankcore._util.progress import Progress
from rankcore.inputs.example_weights import Aggregate
from rankcore.inputs.matching import EntriesLike
from rankcore.inputs.opening import LossesLike


@dataclasses.dataclass
class Call(Generic[C]):
    """A step whose rows are drawn. `losses` is in their order. The batch asks for those at `missing`."""

    step: Step
    batch: Batch[C] | None
    losses: NDArray[np.float64]
    missing: NDArray[np.intp]
    indices: NDArray[np.int64]


class Race(Generic[C]):
    """Finds the candidate with the best mean loss, by ask and tell. `race` does the same in one call.

    Candidates are evaluated on growing random samples, until each is shown to trail the best. No pair of candidate and
    example is asked for twice. Candidates may be added at any time. Use a race from one thread at a time.

    Args:
        candidates: Any objects, such as models, paths or settings.
        n_examples: The size of the full set. Examples are numbered from 0.
        confidence: The least chance that the winners are right, for any field.
        tolerance: A winner counts as right if no other's full mean is better by more than this.
        top: How many winners there are.
        budget: The most evaluations to make. The result then says who is still in the running.
        probes: Other models' losses on all examples, shaped (examples, models). They steer the samples, and decide
            nothing.
        higher_is_better: True for accuracies or rewards.
        call_cost: The fixed cost of a call, such as loading a model, in examples. It makes calls fewer and larger.
        seed: Decides the samples.
        journal: A file that records every loss. The same call resumes from it, and evaluates none of them again.
        loss_range: The lowest and highest loss that is possible, such as (0, 1) for errors. A clear winner then needs
            no full evaluation.
        cost: A function from a candidate to its latency, size or the like.
        cost_weight: Each unit of cost is as bad as this much loss.
        max_cost: Nothing that costs more is evaluated.
        tasks: Each example's task. By default, those of the probes.
        aggregate: "micro" for the mean over examples, or "macro" for the mean of the tasks' means.
        example_weights: How much each example counts in a mean.
        names: A name for each candidate. By default it is the candidate as text.
        label: Names the data and the loss, so that a journal of others is refused.

    Example:
        >>> import numpy as np
        >>> difficulty = np.random.default_rng(0).random(5000)
        >>> race = rankcore.Race([0.6, 0.9, 0.7], len(difficulty))
        >>> while batch := race.ask():
        ...     race.tell(batch, difficulty[batch.indices] > batch.candidate)
        >>> race.result().best
        0.9
        >>> race.challenge(0.8, lambda skill, indices: difficulty[indices] > skill).fate
        'dropped'
    """

    def __init__(
        self,
        candidates: Iterable[C],
        n_examples: int,
        confidence: float = 0.95,
        tolerance: float = 0.0,
        top: int = 1,
        budget: int | None = None,
        probes: LossesLike | None = None,
        higher_is_better: bool = False,
        call_cost: float = 0,
        seed: int = 0,
        journal: PathLike | None = None,
        *,
        loss_range: tuple[float, float] | None = None,
        cost: Callable[[C], float] | None = None,
        cost_weight: float = 0.0,
        max_cost: float | None = None,
        tasks: EntriesLike | None = None,
        aggregate: Aggregate = "micro",
        example_weights: EntriesLike | None = None,
        names: Iterable[str] | None = None,
        label: str = "",
    ) -> None:
        n, seed = whole_number("n_examples", n_examples, 1, MOST_EXAMPLES), seed_number(seed)
        rules = Rules(
            confidence, tolerance, top, budget, higher_is_better, call_cost, loss_range, cost, cost_weight, max_cost
        )
        entries = entries_of(candidates, names, rules, 0)
        self._examples = examples_of(n, probes, higher_is_better, seed, tasks, aggregate, example_weights)
        self._track = Track(self._examples, rules, seed)
        self._entries: list[Entry[C]] = []
        self._round: collections.deque[Step] = collections.deque()
        self._awaited: dict[Batch[C], Call[C]] = {}
        self._unrecorded: collections.deque[Call[C]] = collections.deque()
        self._round_size, self._is_spent = 1, False
        self._first_error: BaseException | None = None
        self._journal = None if journal is None else Journal(journal, n, optional_text("label", label) or "")
        try:
            self._enter(entries)
        except BaseException:
            self.close()
            raise

    def add(self, candidate: C, losses: ArrayLike | None = None, *, name: str | None = None) -> int:
        """Enter one more candidate.

        Args:
            candidate: The new candidate.
            losses: Its losses on all examples, if they are known. It then costs no evaluation.
            name: Its name. By default it is the candidate as text.

        Returns:
            Its number, for `standing`.
        """
        number, order = len(self._entries), self._examples.order
        known = None if losses is None else checked_losses(losses, self._examples.n, self._rules.higher_is_better)
        fault = None if known is None else fault_in(known[order], order.astype(np.int64), self._rules)
        self._enter(entries_of([candidate], None if name is None else [name], self._rules, number))
        if fault is not None:
            self._retire(number, fault)
        elif known is not None and self._entries[number].affordable:
            rows = self._track.field.draw(number, math.inf)
            self._record(Step(number, len(rows), math.inf, 0), known[order[rows]])
        return number

    def set_budget(self, budget: int | None) -> None:
        """Change the budget, so that a race which has spent it can go on.

        Args:
            budget: The most evaluations to make, those made so far included. None lifts the limit.
        """
        self._track.rules = dataclasses.replace(self._rules, budget=budget)
        self._is_spent = False

    def ask(self) -> Batch[C] | None:
        """Hand out the next batch. Several may be out at once, for different candidates.

        Returns:
            A batch for `tell` or `fail`. None if the race is over, or must first be told of the batches that are out.
        """
        self._record_told()
        while (not self._awaited or self._round) and not self._is_spent:
            is_new, spent_before, is_short = not self._round, self._track.evaluations, False
            if is_new:
                self._round.extend(next_round(self._track))
                self._round_size = len(self._round)
                if not self._round:
                    break
            while self._round:
                if (call := self._drawn(self._round.popleft())) is None:
                    is_short = True
                    continue
                self._unrecorded.append(call)
                if call.batch is not None:
                    self._awaited[call.batch] = call
                    return call.batch
                self._record_told()
            # A round that the budget cut to nothing is the last. One that drew no new rows by chance is not.
            self._is_spent = is_new and is_short and self._track.evaluations == spent_before
        return None

    def tell(self, batch: Batch[C], losses: ArrayLike) -> None:
        """Report a batch's losses. If one is NaN or infinite, the candidate has failed.

        They count in the standings once all earlier batches are back.

        Args:
            batch: A batch from `ask`.
            losses: One loss for each of its indices, in their order.
        """
        call = self._call_of(batch)
        values = checked_losses(losses, len(call.indices), self._rules.higher_is_better)
        if (fault := fault_in(values, call.indices, self._rules)) is not None:
            self.fail(batch, fault)
            return
        if self._journal is not None:
            self._journal.store(self._entries[batch.number].name, call.indices, values)
        call.losses[call.missing] = values
        del self._awaited[batch]
        self._record_told()

    def fail(self, batch: Batch[C], error: BaseException | str) -> None:
        """Report that a batch could not be evaluated. Its candidate leaves the race, and the others go on.

        Args:
            batch: A batch from `ask`.
            error: What went wrong.
        """
        self._call_of(batch)
        del self._awaited[batch]
        if isinstance(error, BaseException) and self._first_error is None:
            traceback.clear_frames(error.__traceback__)  # They may hold a model that ran out of memory.
            self._first_error = error
        self._retire(batch.number, described(error))
        self._record_told()

    def run(
        self, evaluate: Evaluate[C], *, cluster: str | None = None, gpus: bool = False, progress: bool | None = None
    ) -> RaceResult[C]:
        """Ask and tell until the race is over. After an interruption, call it again to go on.

        Args:
            evaluate: `evaluate(candidate, indices)` gives one loss for each index.
            cluster: Run a call on each core of a Ray cluster: "local", "auto" or an address.
            gpus: Whether the cluster runs a call on each GPU instead.
            progress: Whether to show the race's progress. By default it shows on a terminal, after a second.

        Returns:
            The result. A warning names the candidates that failed.
        """
        self._settle(evaluate, cluster, gpus, progress)
        return self.result()

    def challenge(self, candidate: C, evaluate: Evaluate[C], *, name: str | None = None) -> Standing[C]:
        """Enter a candidate, and race it against the best so far.

        In a decided race with no `loss_range`, earlier candidates are not evaluated again, so they may be gone.

        Args:
            candidate: The new candidate, such as a training step's number.
            evaluate: As for `run`.
            name: As for `add`.

        Returns:
            Its standing, whose `fate` is "won" if it is now among the best.
        """
        number = self.add(candidate, name=name)
        self._settle(evaluate, None, False, None)
        return self.standing(number)

    def standing(self, number: int) -> Standing[C]:
        """Tell how one candidate stands now.

        Args:
            number: Its place among all candidates, from 0.

        Returns:
            Its standing.
        """
        number = whole_number("number", number, 0, len(self._entries) - 1)
        return standing_of(self._entries, number, self._track, self._track.standings())

    def result(self) -> RaceResult[C]:
        """Sum up the race as it stands.

        Returns:
            The winners so far, with every candidate's standing.
        """
        return result_of(self._entries, self._track, self._examples, self._first_error)

    def close(self) -> None:
        """Let go of the journal. Leaving a `with` block does so too."""
        if self._journal is not None:
            self._journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _rules(self) -> Rules:
        return self._track.rules

    def _enter(self, entries: list[Entry[C]]) -> None:
        if self._journal is not None:
            self._journal.admit([each.name for each in entries])
        self._entries += entries
        self._is_spent = False
        if entries:
            handicaps = [self._rules.cost_weight * (each.cost or 0) for each in entries]
            self._track.add(handicaps, [each.affordable for each in entries])

    def _drawn(self, step: Step) -> Call[C] | None:
        """None if the budget does not allow it."""
        track, entry = self._track, self._entries[step.candidate]
        if (drawn := track.draw(step)) is None:
            return None
        step, rows = drawn
        # Sorting the examples with their places in the low bits is several times faster than an argsort.
        keys = self._examples.order.take(rows).astype(np.int64) << 32
        keys |= np.arange(len(rows))
        keys.sort()
        indices, places, losses = keys >> 32, keys & 0xFFFFFFFF, np.empty(len(rows))
        if self._journal is not None:
            losses[places] = stored = self._journal.look_up(entry.name, indices)
            missing = np.isnan(stored)
            fault_in(stored[~missing], indices[~missing], self._rules)
            places, indices = places[missing], indices[missing]
        batch = Batch(entry.candidate, indices.copy(), step.candidate) if len(indices) else None
        track.evaluations += len(rows)
        return Call(step, batch, losses, places, indices)

    def _record_told(self) -> None:
        """A bound depends on the losses that were recorded before it, so calls are recorded in the order of asking."""
        while self._unrecorded and self._unrecorded[0].batch not in self._awaited:
            call = self._unrecorded.popleft()
            if self._entries[call.step.candidate].error is None:
                self._record(call.step, call.losses)

    def _record(self, step: Step, losses: NDArray[np.float64]) -> None:
        self._track.record(step, -losses if self._rules.higher_is_better else losses)
        self._entries[step.candidate].looks.append(self._track.look(step.candidate))

    def _retire(self, number: int, error: str) -> None:
        self._entries[number].error = error
        self._track.state["entered"][number] = False

    def _call_of(self, batch: Batch[C]) -> Call[C]:
        if not isinstance(batch, Batch) or batch not in self._awaited:
            raise ValueError("this race awaits no such batch: pass what ask returned, and pass it once")
        return self._awaited[batch]

    def _settle(self, evaluate: Evaluate[C], cluster: str | None, gpus: bool, progress: bool | None) -> None:
        if not callable(evaluate):
            raise TypeError(f"evaluate must be a function of a candidate and indices, not {evaluate!r:.80}")
        workers = workers_for(cluster, gpus=checked_gpus(gpus, cluster))
        sound = [each for each in self._entries if each.error is None]
        interrupted = collections.deque(self._awaited)

        def ask() -> tuple[Batch[C], int] | None:
            batch = interrupted.popleft() if interrupted else self.ask()
            return None if batch is None else (batch, self._round_size)

        with Progress(progress) as bar:
            for batch, outcome in run_batches(ask, evaluate, workers, self._rules):
                if isinstance(outcome, np.ndarray):
                    self.tell(batch, outcome)
                else:
                    self.fail(batch, outcome.cause)
                if bar.is_due():
                    bar.show(*live_state(self._entries, self._track))
        if (failed := [each for each in sound if each.error is not None]) and self._track.state["entered"].any():
            others = f", as did {len(failed) - 1:,} more" if len(failed) > 1 else ""
            warnings.warn(
                f"the candidate {failed[0].name[:80]!r} failed ({failed[0].error!r:.300}){others}: see the result's "
                "failures",
                stacklevel=3,
            )
