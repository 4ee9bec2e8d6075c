import pickle

import numpy as np
import pytest

optuna = pytest.importorskip("optuna")

from rankcore.search import SPACES, Choices, Search  # noqa: E402
from rankcore.search.optuna_sampler import SearchSampler  # noqa: E402
from tests.support.search_cases import SPACE, height, size  # noqa: E402


def study_of(space, evaluate, trials, direction="maximize", storage=None, **settings):
    sampler = SearchSampler(space, "evolution", seed=0, population=8)
    study = optuna.create_study(
        sampler=sampler, direction=direction, storage=storage, study_name="s", load_if_exists=True
    )
    study.optimize(lambda trial: evaluate(sampler.suggest(trial)), trials, **settings)
    return study


def architectures(study):
    return [trial.user_attrs["architecture"] for trial in study.trials if trial.user_attrs]


def test_a_study_follows_the_plain_search_in_both_directions_and_after_a_restart():
    search, storage = Search(SPACE, "evolution", queries=30, population=8), optuna.storages.InMemoryStorage()
    search.run(height)
    expected = [str(result.arch) for result in search.results]
    assert architectures(study_of(SPACE, lambda config: -height(config), 30, "minimize")) == expected
    study_of(SPACE, height, 12, storage=storage)
    assert architectures(study_of(SPACE, height, 18, storage=storage)) == expected


def test_threads_and_failures_repeat_no_cell():
    space = SPACES["nasbench101"]()
    study = study_of(space, lambda cell: 1 / (len(cell.edges) % 3), 30, n_jobs=3, catch=[ZeroDivisionError])
    assert len({space.key(space.parse(text)) for text in architectures(study)}) == 30
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "FAIL"}


def test_a_study_stops_when_its_space_runs_out():
    study = study_of(Choices({"a": range(3), "b": range(2)}), height, 50)
    assert len(set(architectures(study))) == 6 and len(study.trials) == 7


def test_an_ordinary_objective_needs_no_space():
    def objective(trial):
        values = {
            "a": trial.suggest_int("a", 0, 8, step=2) / 2,
            "b": trial.suggest_float("b", 0, 0.4, step=0.1) * 10,
            "c": len(trial.suggest_categorical("c", ["", "x", "xx", "xxx"])),
            "d": trial.suggest_int("d", 0, 4),
        }
        return height(values) - trial.suggest_float("rate", 0, 0.01)

    sampler = SearchSampler(strategy="evolution", seed=0, population=8, independent=optuna.samplers.RandomSampler(0))
    study = optuna.create_study(sampler=sampler, direction="maximize")
    study.enqueue_trial({"a": 0, "b": 0.0, "c": "", "d": 0})
    study.enqueue_trial({"a": 8})
    study.optimize(objective, 30)
    study.sampler = pickle.loads(pickle.dumps(sampler))
    study.optimize(objective, 40)
    assert len({tuple(trial.params[name] for name in "abcd") for trial in study.trials}) == 70
    assert np.isclose(study.best_value, 0, atol=0.01)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="no option"):
        SearchSampler(SPACE, "random", population=1)
    study = optuna.create_study(sampler=SearchSampler(SPACE, "random"), directions=["minimize"] * 2)
    with pytest.raises(ValueError, match="multi-objective"):
        study.sampler.suggest(study.ask())


def study_with(sampler, objective, trials, **settings):
    study = optuna.create_study(sampler=sampler, direction="maximize")
    study.optimize(objective, trials, **settings)
    return study


def test_the_default_sampler_goes_on_alike_after_pickling():
    def objective(trial):
        return height(trial.study.sampler.suggest(trial))

    study = pickle.loads(pickle.dumps(study_with(SearchSampler(SPACE, seed=0), objective, 12)))
    study.optimize(objective, 4)
    assert architectures(study) == architectures(study_with(SearchSampler(SPACE, seed=0), objective, 16))


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_fixed_parameters_leave_the_rest_of_the_space_to_search():
    sampler = SearchSampler(Choices(SPACE.choices, valid=lambda config: config["a"] != config["d"]), seed=0)
    fixed = optuna.samplers.PartialFixedSampler({"a": 1, "b": 4, "c": 0}, sampler)
    study = study_with(fixed, lambda trial: height(sampler.suggest(trial)), 99)
    assert len(set(architectures(study))) == len(architectures(study)) == 20
    assert study.best_params == {"a": 1, "b": 4, "c": 0, "d": 3, "e": 3}


def test_a_retried_trial_counts_as_if_it_had_never_failed():
    def tried(retried):
        sampler = SearchSampler(SPACE, "evolution", seed=0, population=1)
        study = optuna.create_study(sampler=sampler, direction="maximize")
        first = study.ask()
        arch = sampler.suggest(first)
        if retried:
            study.tell(first, state=optuna.trial.TrialState.FAIL)
            study.enqueue_trial(first.params)
            first = study.ask()
            assert sampler.suggest(first) == arch
        study.tell(first, 1)
        return sampler.suggest(study.ask())

    assert tried(True) == tried(False)


def test_further_parameters_are_tuned_after_the_space_has_run_out():
    sampler = SearchSampler(Choices({"a": range(4), "b": range(2)}, valid=lambda c: c["a"] + c["b"] < 4), seed=0)
    study = study_with(
        sampler, lambda trial: sampler.suggest(trial)["a"] - abs(trial.suggest_float("rate", 0, 1) - 0.3), 60
    )
    assert len(architectures(study)) == 60 and study.best_value > 2.98


def test_a_cost_limit_holds():
    sampler = SearchSampler(SPACE, seed=0, cost=size, max_cost=7)
    study = study_with(sampler, lambda trial: height(sampler.suggest(trial)), 20)
    assert max(size(trial.params) for trial in study.trials) == 7
    with pytest.raises(ValueError, match="also give a space"):
        SearchSampler(cost=size, max_cost=7)


@pytest.mark.parametrize("name", SPACES)
def test_parameters_are_named_after_the_space(name):
    space = SPACES[name]()
    assert tuple(map(len, space.gene_choices.values())) == space.gene_sizes
    study = study_of(space, lambda _: 0, 1)
    genes = space.genes(space.parse(*architectures(study)))
    expected = {name: values[gene] for (name, values), gene in zip(space.gene_choices.items(), genes, strict=True)}
    assert study.best_params == expected and "gene_0" not in expected


def test_choices_that_optuna_cannot_tell_apart_or_store_go_as_text():
    study = study_of(
        Choices({"x": [1, True], "shape": [(3, 3), (1, 5)]}), lambda c: (c["x"] is True) + c["shape"][1], 4
    )
    assert study.best_params == {"x": "true", "shape": "[1, 5]"}


def test_a_stored_study_with_numbered_genes_is_followed():
    space, storage = Choices({"a": [5, 6, 7]}), optuna.storages.InMemoryStorage()
    stored = optuna.create_study(storage=storage, study_name="s", direction="maximize")
    for gene in 0, 2:
        stored.add_trial(
            optuna.trial.create_trial(
                params={"gene_0": gene},
                distributions={"gene_0": optuna.distributions.CategoricalDistribution(range(3))},
                user_attrs={"architecture": str(space.from_number(gene))},
                value=0,
            )
        )
    assert study_of(space, height, 1, storage=storage).trials[-1].params == {"a": 6}
