"""The search strategies as an Optuna sampler."""

import contextlib
import dataclasses
import json
import secrets
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic

from rankcore._util.arguments import seed_number
from rankcore._util.extras import require
from rankcore.search.ask_tell import Search
from rankcore.search.objective import Objective
from rankcore.search.spaces import Choices, ChoiceSpace
from rankcore.search.spaces.base import A
from rankcore.search.spaces.restricted import Restricted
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
REPEAT_DRAWS = 8

Distributions = dict[str, BaseDistribution]

_lock = threading.Lock()  # Outside the sampler, which must stay picklable.


class SearchSampler(optuna.samplers.BaseSampler, Generic[A]):
    """An Optuna sampler that chooses a study's discrete parameters together, by a search strategy.

    Its methods other than `suggest` are those of every Optuna sampler, and only Optuna calls them.

    Without a space it chooses the categorical parameters, and the numeric ones of at most 32 values. With a space, the
    parameters have the names and values of its `gene_choices`, with tuples as JSON text, and `PartialFixedSampler` can
    hold some of them fixed. When no new architecture is left the study stops, unless it has further parameters, which
    are then tuned on with the architectures that were tried.

    It learns from stored, enqueued, retried and running trials, and counts pruned ones as failures. It can be pickled
    if its space and cost can. Give processes that share a study different seeds. A study with several objectives is
    refused.

    Args:
        space: A built-in space or `Choices`, whose genes become parameters; call `suggest` for the architecture.
            Without one, the space is the discrete parameters of few values that all finished trials share.
        strategy: A key of `STRATEGIES`.
        seed: Decides the search. By default it is random.
        independent: Samples every other parameter. By default a TPE.
        cost: A function from an architecture of `space` to its latency, size or the like.
        max_cost: No architecture that costs more is suggested.
        **options: The strategy's options.

    Example:
        >>> import optuna
        >>> from rankcore.search import Choices
        >>> sampler = SearchSampler(Choices({"depth": [1, 2, 3], "width": [16, 32]}), seed=0)
        >>> study = optuna.create_study(sampler=sampler, direction="maximize")
        >>> study.optimize(lambda trial: sum(sampler.suggest(trial).values()), n_trials=6)
        >>> study.best_params
        {'depth': 3, 'width': 32}
    """

    def __init__(
        self,
        space: ChoiceSpace[A] | None = None,
        strategy: str = DEFAULT_STRATEGY,
        *,
        seed: int | None = None,
        independent: optuna.samplers.BaseSampler | None = None,
        cost: Callable[[A], float] | None = None,
        max_cost: float | None = None,
        **options: object,
    ) -> None:
        if not isinstance(space, ChoiceSpace | None):
            raise TypeError(f"space must be a built-in space or Choices, whose genes become parameters, not {space!r}")
        make_strategy(strategy, options)  # This refuses bad options now.
        self._objective = Objective(cost=cost, max_cost=max_cost)
        if cost is not None and (space is None or max_cost is None):
            raise ValueError("a cost serves as a limit on a space's architectures: also give a space and max_cost")
        self._space, self._strategy, self._options = space, strategy, options
        self._genes = {} if space is None else _genes(space)
        self._seed = secrets.randbits(32) if seed is None else seed_number(seed)
        self._independent = independent or optuna.samplers.TPESampler(seed=self._seed % 2**32)
        self._mirror: _Mirror | None = None

    def __getstate__(self) -> dict[str, object]:
        """A strategy's caches need not be picklable, and the study can rebuild the search."""
        return vars(self) | {"_mirror": None}

    def suggest(self, trial: optuna.Trial) -> A:
        """Choose a trial's architecture. Its text is kept as the user attribute "architecture".

        Args:
            trial: The trial that Optuna gave to the objective.

        Returns:
            A valid architecture of the space.
        """
        if self._space is None:
            raise ValueError("`suggest` needs a sampler with a space; without one, call the trial's own suggest_*")
        genes = [_gene(each, trial.suggest_categorical(name, each.choices)) for name, each in self._genes.items()]
        self._space.validate(arch := self._space.from_genes(genes))
        trial.set_user_attr("architecture", str(arch))
        return arch

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> Distributions:
        self._raise_error_if_multi_objective(study)
        if self._space is not None:
            return dict(self._genes)
        shared = optuna.search_space.intersection_search_space(study.get_trials(deepcopy=False))
        return {name: distribution for name, distribution in shared.items() if len(_steps(distribution)) > 1}

    def sample_relative(self, study: optuna.Study, trial: FrozenTrial, search_space: Distributions) -> dict[str, Any]:
        if not search_space:
            return {}
        # A sampler around this one, such as PartialFixedSampler, takes out the genes that it decides itself.
        fixed = {
            place: _gene(each, study.sampler.sample_independent(study, trial, name, each))
            for place, (name, each) in enumerate(self._genes.items())
            if name not in search_space
        }
        with _lock:
            subject = study.study_name, search_space, fixed
            if self._mirror is None or self._mirror.subject != subject:
                self._mirror = self._new_mirror(study, subject, search_space, fixed)
            if (arch := self._mirror.ask(study, trial.number)) is None and self._space is not None:
                arch = self._repeat(self._mirror, study, trial)
            return {} if arch is None else {k: v for k, v in self._mirror.params(arch).items() if k in search_space}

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

    def _new_mirror(
        self, study: optuna.Study, subject: object, search_space: Distributions, fixed: dict[int, int]
    ) -> "_Mirror":
        numbered = {name: range(len(_steps(each))) for name, each in search_space.items()}
        space: Any = self._space or Choices(numbered)
        maximises = study.direction == optuna.study.StudyDirection.MAXIMIZE
        options: dict[str, Any] = {"objective": dataclasses.replace(self._objective, higher_is_better=maximises)}
        searched = Restricted(space, fixed) if fixed else space
        options |= self._options
        search = Search(searched, self._strategy, seed=self._seed, **options)
        return _Mirror(subject, space, dict(self._genes) or search_space, search)

    def _repeat(self, mirror: "_Mirror", study: optuna.Study, trial: FrozenTrial) -> object:
        """Once the space has run out, an architecture with which to go on tuning the study's further parameters."""
        history = mirror.search.history
        tuned = {name for each in study.get_trials(deepcopy=False) for name in each.params}
        tried = [result.arch for result in mirror.search.top(history.asked)]
        tried += [running.arch for running in history.pending.values()]
        if not tried or tuned <= self._genes.keys():
            with contextlib.suppress(RuntimeError):  # Outside `optimize` there is no loop to stop.
                study.stop()
            raise optuna.TrialPruned("every architecture has been tried" if tried else history.why_empty())
        for _ in range(REPEAT_DRAWS):
            drawn = {
                name: study.sampler.sample_independent(study, trial, name, each) for name, each in self._genes.items()
            }
            if (arch := mirror.architecture(drawn)) in tried:
                return arch
        return tried[0]


class _Mirror:
    """A search that is told all the study's trials: also enqueued ones, earlier runs' and other processes'."""

    def __init__(
        self, subject: object, space: ChoiceSpace[Any], distributions: Distributions, search: Search[Any]
    ) -> None:
        self.subject, self.search, self._space, self._distributions = subject, search, space, distributions
        self._proposed: dict[int, Trial[Any]] = {}
        self._finished: set[int] = set()

    def ask(self, study: optuna.Study, number: int) -> Any:
        """The architecture for the study's trial of this number, or None if the space has run out."""
        for other in study.get_trials(deepcopy=False):
            if other.number not in self._finished and other.number != number:
                self._follow(other)
        if (trial := self.search.ask()) is None:
            return None
        self._proposed[number] = trial
        return trial.arch

    def params(self, arch: object) -> dict[str, Any]:
        genes = zip(self._distributions.items(), self._space.genes(arch), strict=True)
        return {name: _steps(distribution)[gene] for (name, distribution), gene in genes}

    def architecture(self, params: dict[str, Any]) -> object:
        return self._space.from_genes([_gene(each, params[name]) for name, each in self._distributions.items()])

    def _follow(self, other: FrozenTrial) -> None:
        search, trial = self.search, self._claim(other)
        if not other.state.is_finished():
            return
        self._finished.add(other.number)
        if trial is not None and search.history.is_undecided(trial):  # A retry's value replaces a failure.
            if other.state == TrialState.COMPLETE and other.value is not None:
                search.tell(trial, other.value)
            else:
                search.fail(trial, other.state.name)
        if (proposed := self._proposed.pop(other.number, None)) and proposed.number in search.history.pending:
            search.fail(proposed, "it did not run with these parameters")

    def _claim(self, other: FrozenTrial) -> Trial[Any] | None:
        with contextlib.suppress(ValueError):  # Enqueued values need not lie in the space.
            if all(other.distributions.get(name) == each for name, each in self._distributions.items()):
                return self.search.claim(self.architecture(other.params))
            if isinstance(text := other.user_attrs.get("architecture"), str):  # Its parameters may have other names.
                return self.search.claim(self._space.parse(text))
        return None


def _genes(space: ChoiceSpace[Any]) -> dict[str, optuna.distributions.CategoricalDistribution]:
    genes = {}
    for name, given in space.gene_choices.items():
        # Optuna stores only plain values, and takes 1, 1.0 and True for one. Other choices go as JSON.
        values: list[Any] = list(given)
        is_plain = all(isinstance(each, str | int | float | None) for each in values) and len(set(values)) == len(
            values
        )
        genes[name] = optuna.distributions.CategoricalDistribution(
            values if is_plain else list(map(json.dumps, values))
        )
    return genes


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
