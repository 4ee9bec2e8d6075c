import pickle

import numpy as np
import pytest

optuna = pytest.importorskip("optuna")

from rankcore.search import SPACES, Choices, Search  # noqa: E402
from rankcore.search.optuna_sampler import SearchSampler  # noqa: E402
from tests.support.search_cases import SPACE, height  # noqa: E402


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
