"""A race as an Optuna pruner.

Each trial has a race of its own, against the best trials that the study holds in full. So trials share no state, and it
makes no difference which thread, process or earlier run evaluated their rivals.
"""

import math
import weakref
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rankcore._race.ask_tell import Race
from rankcore._race.results import Batch
from rankcore._util.arguments import seed_number
from rankcore._util.extras import require
from rankcore.inputs.opening import LossesLike, as_table

if TYPE_CHECKING:
    import optuna
else:
    optuna = require("optuna", extra="optuna")

__all__ = ["RacePruner"]

MOST_RIVALS = 16
# Means that differ by less than this share may be equal, but for the order of their sums.
ROUNDING = 1e-9
# The factor by which a batch enlarges the sample of a trial that goes on after the race has dropped it.
GROWTH = 1.25

# These are outside the pruner, which must stay picklable. A duel lasts as long as its trial's object.
_duel_of: "weakref.WeakKeyDictionary[optuna.Trial, _Duel]" = weakref.WeakKeyDictionary()
_duel_at: "weakref.WeakValueDictionary[tuple[int, int], _Duel]" = weakref.WeakValueDictionary()


class RacePruner(optuna.pruners.BasePruner):
    """An Optuna pruner for trials whose value is a mean over examples. It stops those that trail the best so far.

    As with `WilcoxonPruner`, a trial reports each example's value, with the example's number as the step. Unlike there,
    the pruner chooses the examples: loop over `examples(trial)` in place of a shuffle.

    Args:
        n_examples: The size of the full set. Examples are numbered from 0.
        confidence: The least chance that the study's best trial is not pruned, allowing for repeated looks.
        tolerance: A trial may also be pruned if it beats the best so far by no more than this.
        probes: Other models' values on all examples, shaped (examples, models). They steer the samples.
        seed: With the trial's number, it decides the samples.

    Example:
        >>> import numpy as np, optuna
        >>> points = np.linspace(0, 1, 300)
        >>> pruner = RacePruner(len(points))
        >>> def objective(trial):
        ...     centre = trial.suggest_categorical("centre", [0.5, 0.8, 2.0])
        ...     for example in pruner.examples(trial):
        ...         trial.report((points[example] - centre) ** 2, example)
        ...         if trial.should_prune():
        ...             break
        ...     return pruner.estimate(trial)
        >>> study = optuna.create_study(pruner=pruner, sampler=optuna.samplers.BruteForceSampler(seed=0))
        >>> study.optimize(objective)
        >>> study.best_params
        {'centre': 0.5}
    """

    def __init__(
        self,
        n_examples: int,
        *,
        confidence: float = 0.95,
        tolerance: float = 0.0,
        probes: LossesLike | None = None,
        seed: int = 0,
    ) -> None:
        Race([], n_examples, confidence, tolerance)  # This refuses bad terms now.
        self._n, self._seed = int(n_examples), seed_number(seed)
        table = None if probes is None else as_table(probes)
        self._terms: dict[str, Any] = {"confidence": confidence, "tolerance": tolerance, "probes": table}

    def examples(self, trial: optuna.Trial) -> Iterator[int]:
        """Choose a trial's examples, one at a time. Report each with `trial.report(value, example)`.

        Args:
            trial: The trial that Optuna gave to the objective.

        Returns:
            The examples' numbers. They end once the trial should be pruned, or has had them all.
        """
        for batch in self.batches(trial):
            for example in batch.tolist():
                yield example
                if _duel_of[trial].is_over:
                    return

    def batches(self, trial: optuna.Trial) -> Iterator[NDArray[np.int64]]:
        """Choose a trial's examples in a few batches, for evaluations that are faster together.

        Args:
            trial: The trial that Optuna gave to the objective.

        Returns:
            Arrays of the numbers that `examples` would give. Report each example of one before taking the next.
        """
        if trial.study.pruner is not self:
            raise ValueError("the study has another pruner: pass pruner= to create_study, and to load_study too")
        if len(trial.study.directions) > 1:
            raise ValueError("a race compares one mean, so the study must have one objective")
        if trial in _duel_of:
            raise ValueError("this trial has had its examples: loop over them once")
        seed = int(np.random.SeedSequence([self._seed, trial.number]).generate_state(1, np.uint64)[0])
        maximises = trial.study.direction == optuna.study.StudyDirection.MAXIMIZE
        duel = _duel_of[trial] = _duel_at[id(trial.study), trial.number] = _Duel(self._n, maximises, seed, self._terms)
        while (indices := duel.next_batch(trial.study)) is not None:
            yield indices.copy()
            if trial.should_prune():  # This is also how the reports reach the duel.
                return
            duel.check_reported()

    def estimate(self, trial: optuna.Trial) -> float:
        """Give the value for the objective to return, once its loop has ended.

        Args:
            trial: The trial that Optuna gave to the objective.

        Returns:
            Its mean over all examples. That of a pruned trial is an estimate, and is worse than the best trial's.
        """
        trial.should_prune()
        return self._duel(trial.study, trial.number).estimate()

    def prune(self, study: optuna.Study, trial: optuna.trial.FrozenTrial) -> bool:
        """Tell whether a trial should stop. Only Optuna calls this, for `trial.should_prune()`.

        Args:
            study: The trial's study.
            trial: The trial, with what it has reported.

        Returns:
            Whether it is shown to trail the best trial, or has a value of NaN.
        """
        duel = self._duel(study, trial.number)
        duel.take(trial.intermediate_values)
        return duel.is_over

    def _duel(self, study: optuna.Study, number: int) -> "_Duel":
        if (duel := _duel_at.get((id(study), number))) is None:
            raise ValueError("a race must choose the examples itself: loop over pruner.examples(trial)")
        return duel


class _Duel:
    """One trial's race, in which it is candidate 0. Its rivals need no evaluation."""

    def __init__(self, n: int, maximises: bool, seed: int, terms: Mapping[str, Any]) -> None:
        self._race: Race[str] = Race(["the trial"], n, higher_is_better=maximises, seed=seed, **terms)
        self._n, self._sign, self._rng = n, -1 if maximises else 1, np.random.default_rng(seed + 1)
        self._met: set[int] = set()
        self._bar = math.inf  # The best rival's mean, turned so that lower is better.
        self._batch: Batch[str] | None = None
        self._asked = np.empty(0, np.int64)
        self._is_seen, self._count, self._sum = np.zeros(n, bool), 0, 0.0
        self._is_out = self.is_over = False

    def next_batch(self, study: optuna.Study) -> NDArray[np.int64] | None:
        if self._count == self._n:
            return None
        self._meet_rivals(study)
        self._batch = None if self._is_out else self._race.ask()
        if self._batch is not None:
            self._asked = self._rng.permutation(self._batch.indices)
        else:
            self._is_out = True
            self._judge()
            unseen = np.flatnonzero(~self._is_seen)
            self._asked = self._rng.permutation(unseen)[: max(1, math.ceil((GROWTH - 1) * self._count))]
        return None if self.is_over else self._asked

    def take(self, reported: Mapping[int, float]) -> None:
        """Nothing is decided within a batch, so most calls only count."""
        if not len(self._asked) or len(reported) < self._count + len(self._asked):
            return
        asked = self._asked.tolist()
        if len(reported) > self._count + len(asked) or not all(map(reported.__contains__, asked)):
            raise self._misreported()
        self._is_seen[self._asked], self._count = True, len(reported)
        self._sum += sum(map(reported.__getitem__, asked))
        self._asked = self._asked[:0]
        if self._batch is not None:
            self._race.tell(self._batch, [reported[each] for each in self._batch.indices.tolist()])
            self._is_out = self._race.standing(0).fate in ("dropped", "failed")
        self._judge()

    def check_reported(self) -> None:
        if len(self._asked):
            raise self._misreported()

    def estimate(self) -> float:
        if not self.is_over and self._count < self._n:
            raise ValueError("the trial is neither finished nor pruned: leave the loop only if trial.should_prune()")
        standing = self._race.standing(0)
        if self._count == self._n or standing.fate == "failed":
            return self._sum / self._count
        # Under a tolerance the estimate can be the better one, but the study's best must be an exact mean.
        return self._sign * max(self._sign * standing.estimate, self._just_past_bar())

    def _judge(self) -> None:
        """An objective may return the plain mean of a steered sample, so it stops only if that cannot make it best."""
        if self._is_out and 0 < self._count < self._n:
            self.is_over = not self._sign * self._sum / self._count < self._just_past_bar()

    def _just_past_bar(self) -> float:
        return math.nextafter(self._bar + ROUNDING * abs(self._bar), math.inf)

    def _meet_rivals(self, study: optuna.Study) -> None:
        """Other workers finish trials all the time."""
        rivals = []
        for other in study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE]):
            values = other.intermediate_values
            if other.number not in self._met and len(values) >= self._n:
                if max(values) >= self._n:
                    raise ValueError(
                        f"trial {other.number} reported example {max(values):,}, and the pruner has {self._n:,} "
                        "examples: pass the n_examples that the study began with"
                    )
                if math.isfinite(mean := sum(values.values()) / self._n):
                    rivals.append((self._sign * mean, other.number, values))
                self._met.add(other.number)
        for mean, number, values in sorted(rivals)[:MOST_RIVALS]:
            self._race.add(f"trial {number}", np.fromiter(map(values.__getitem__, range(self._n)), float, self._n))
            self._bar = min(self._bar, mean)

    def _misreported(self) -> ValueError:
        return ValueError("report each example that the pruner gives, and no other, with trial.report(value, example)")
