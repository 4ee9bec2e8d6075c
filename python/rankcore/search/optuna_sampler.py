"""The search strategies as an Optuna sampler."""

import contextlib
import secrets
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from rankcore._util.arguments import seed_number
from rankcore._util.extras import require
from rankcore.search.ask_tell import Search
from rankcore.search.objective import Objective
from rankcore.search.spaces import Choices, ChoiceSpace
from rankcore.search.strategies import DEFAULT_STRATEGY, make_strategy
from rankcore.search.trials import Trial

if TYPE_CHECKING:
    import optuna
    from optuna.distributions import BaseDistribution
    from optuna.trial import FrozenTrial, TrialState
else:
    optuna = require("optuna", extra="optuna")
    BaseDistribution = optuna.distributions.BaseDistribution
    FrozenTrial, TrialState = optuna.trial.FrozenTrial, optuna.trial.TrialState

MOST_STEPS = 32

Distributions = dict[str, BaseDistribution]

_lock = threading.Lock()  # Outside the sampler, which must stay picklable.


class SearchSampler(optuna.samplers.BaseSampler):
    """Chooses a study's discrete parameters together, by a search strategy; further keywords are its options.

    With a `space`, call `suggest(trial)` for the architecture. Without one, the space is the categorical parameters
    and those of a few steps that all finished trials share. Any other parameter is left to `independent`, a TPE.
    """

    def __init__(
        self,
        space: ChoiceSpace[Any] | None = None,
        strategy: str = DEFAULT_STRATEGY,
        *,
        seed: int | None = None,
        independent: optuna.samplers.BaseSampler | None = None,
        **options: object,
    ) -> None:
        if not isinstance(space, ChoiceSpace | None):
            raise TypeError(f"space must be a built-in space or Choices, whose genes become parameters, not {space!r}")
        make_strategy(strategy, options)  # Refuses bad options now.
        self._space, self._strategy, self._options = space, strategy, options
        self._seed = secrets.randbits(32) if seed is None else seed_number(seed)
        self._independent = independent or optuna.samplers.TPESampler(seed=self._seed % 2**32)
        self._mirror: _Mirror | None = None

    def suggest(self, trial: optuna.Trial) -> Any:
        """The trial's architecture. Its text is kept as the user attribute "architecture"."""
        if self._space is None:
            raise ValueError("`suggest` needs a sampler with a space; without one, call the trial's own suggest_*")
        genes = [trial.suggest_categorical(name, genes.choices) for name, genes in _genes(self._space).items()]
        self._space.validate(arch := self._space.from_genes(genes))  # type: ignore[arg-type]
        trial.set_user_attr("architecture", str(arch))
        return arch

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> Distributions:
        self._raise_error_if_multi_objective(study)
        if self._space is not None:
            return dict(_genes(self._space))
        shared = optuna.search_space.intersection_search_space(study.get_trials(deepcopy=False))
        return {name: distribution for name, distribution in shared.items() if len(_steps(distribution)) > 1}

    def sample_relative(self, study: optuna.Study, trial: FrozenTrial, search_space: Distributions) -> dict[str, Any]:
        if not search_space:
            return {}
        with _lock:
            if self._mirror is None or self._mirror.subject != (study.study_name, search_space):
                self._mirror = _Mirror(study.study_name, search_space, self._new_search(study, search_space))
            params = self._mirror.ask(study, trial.number)
            if params is None and self._space is not None:
                with contextlib.suppress(RuntimeError):  # Outside `optimize` there is no loop to stop.
                    study.stop()
                raise optuna.TrialPruned("every architecture has been tried")
        return params or {}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._independent.sample_independent(study, trial, param_name, param_distribution)

    def before_trial(self, study: optuna.Study, trial: FrozenTrial) -> None:
        self._independent.before_trial(study, trial)

    def after_trial(
        self, study: optuna.Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        self._independent.after_trial(study, trial, state, values)

    def reseed_rng(self) -> None:
        self._independent.reseed_rng()  # Threads share one search, whose trials differ anyway.

    def _new_search(self, study: optuna.Study, distributions: Distributions) -> Search[Any]:
        space = self._space or Choices({name: range(len(_steps(each))) for name, each in distributions.items()})
        objective = Objective(higher_is_better=study.direction == optuna.study.StudyDirection.MAXIMIZE)
        options: dict[str, Any] = self._options
        return Search(space, self._strategy, objective=objective, seed=self._seed, **options)


class _Mirror:
    """A search that is told all the study's trials: also enqueued ones, earlier runs' and other processes'."""

    def __init__(self, study_name: str, distributions: Distributions, search: Search[Any]) -> None:
        self.subject, self._search = (study_name, distributions), search
        self._space = cast(ChoiceSpace[Any], search.history.space)
        self._steps = {name: _steps(distribution) for name, distribution in distributions.items()}
        self._proposed: dict[int, Trial[Any]] = {}
        self._finished: set[int] = set()

    def ask(self, study: optuna.Study, number: int) -> dict[str, Any] | None:
        for other in study.get_trials(deepcopy=False):
            if other.number not in self._finished and other.number != number:
                self._follow(other)
        if (trial := self._search.ask()) is None:
            return None
        self._proposed[number] = trial
        genes = self._space.genes(trial.arch)
        return {name: steps[gene] for (name, steps), gene in zip(self._steps.items(), genes, strict=True)}

    def _follow(self, other: FrozenTrial) -> None:
        search, trial = self._search, self._claim(other)
        if not other.state.is_finished():
            return
        self._finished.add(other.number)
        if trial is not None and trial.number in search.history.pending:
            if other.state == TrialState.COMPLETE and other.value is not None:
                search.tell(trial, other.value)
            else:
                search.fail(trial, other.state.name)
        if (proposed := self._proposed.pop(other.number, None)) and proposed.number in search.history.pending:
            search.fail(proposed, "it did not run with these parameters")

    def _claim(self, other: FrozenTrial) -> Trial[Any] | None:
        distributions = self.subject[1]
        if any(other.distributions.get(name) != distribution for name, distribution in distributions.items()):
            return None
        try:
            genes = [_gene(distribution, other.params[name]) for name, distribution in distributions.items()]
            return self._search.claim(self._space.from_genes(genes))
        except ValueError:  # Enqueued values need not lie in the space.
            return None


def _genes(space: ChoiceSpace[Any]) -> dict[str, optuna.distributions.CategoricalDistribution]:
    sizes = enumerate(space.gene_sizes)
    return {f"gene_{place}": optuna.distributions.CategoricalDistribution(range(size)) for place, size in sizes}


def _steps(distribution: Any) -> Sequence[Any]:
    """A discrete parameter's values; none for one that is continuous or nearly so."""
    if isinstance(distribution, optuna.distributions.CategoricalDistribution):
        return distribution.choices
    if (
        distribution.step is None
        or (last := round((distribution.high - distribution.low) / distribution.step)) >= MOST_STEPS
    ):
        return ()
    return [min(distribution.low + place * distribution.step, distribution.high) for place in range(last + 1)]


def _gene(distribution: Any, value: Any) -> int:
    if isinstance(distribution, optuna.distributions.CategoricalDistribution):
        return int(distribution.to_internal_repr(value))
    return round(float(value - distribution.low) / float(distribution.step))
