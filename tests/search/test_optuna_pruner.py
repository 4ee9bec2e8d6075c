import pickle

import numpy as np
import pytest

optuna = pytest.importorskip("optuna")

from rankcore.search.optuna_pruner import RacePruner  # noqa: E402

N = 500
RNG = np.random.default_rng(0)
LOSSES = RNG.random((N, 1)) + 0.2 * RNG.random((N, 8)) + [0.3, 0.1, 0.5, 0.0, 0.4, 0.2, 0.6, 0.05]
BEST = 3


def objective_on(values, finish=lambda trial, _: trial.study.pruner.estimate(trial)):
    def objective(trial):
        model, seen = trial.suggest_int("model", 0, values.shape[1] - 1), []
        for example in trial.study.pruner.examples(trial):
            trial.report(values[example, model], example)
            seen.append(values[example, model])
            if trial.should_prune():
                return finish(trial, seen)
        return trial.study.pruner.estimate(trial)

    return objective


def study_of(models, pruner=None, **options):
    study = optuna.create_study(pruner=pruner or RacePruner(N), sampler=optuna.samplers.RandomSampler(0), **options)
    for model in models:
        study.enqueue_trial({"model": model})
    return study


def counts(study):
    return [len(trial.intermediate_values) for trial in study.trials]


def raise_pruned(*_):
    raise optuna.TrialPruned


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
@pytest.mark.parametrize("jobs", [1, 2])
def test_the_best_is_exact_and_the_others_stop_early(direction, sign, jobs):
    study = study_of(range(8), direction=direction)
    study.optimize(objective_on(sign * LOSSES), 8, n_jobs=jobs)
    assert study.best_params == {"model": BEST}
    assert study.best_value == pytest.approx(sign * LOSSES[:, BEST].mean())
    assert counts(study)[6] < N
    values = [sign * trial.value for trial in sorted(study.trials, key=lambda each: each.params["model"])]
    np.testing.assert_allclose(values, LOSSES.mean(0), atol=0.25)


def test_pruned_trials_may_be_raised():
    study = study_of(range(8))
    study.optimize(objective_on(LOSSES, raise_pruned), 8)
    assert study.best_params == {"model": BEST} and study.trials[6].state == optuna.trial.TrialState.PRUNED


@pytest.mark.parametrize("finish", [lambda _, seen: np.mean(seen), lambda trial, _: trial.study.pruner.estimate(trial)])
def test_a_pruned_trial_never_becomes_the_best(finish):
    """The examples differ far more than the models do, so half of all samples have a mean below the best's."""
    values = 100 * LOSSES[:, :1] + [0, 0.01]
    values[:, 1] += 0.001 * np.sin(np.arange(N))
    study = study_of([0] + [1] * 20, RacePruner(N, tolerance=5))
    study.optimize(objective_on(values, finish), 21)
    assert study.best_trial.number == 0 and min(counts(study)) < N


def test_the_best_is_rarely_pruned_by_a_close_rival():
    values = RNG.random((200, 2))
    values[:, 1] += values[:, 0].mean() - values[:, 1].mean() - 1e-6
    study = study_of([0] + [1] * 150, RacePruner(200, confidence=0.9))
    # A trial that fails sets no bar, so each of these meets the rival alone.
    plain = objective_on(values, raise_pruned)
    study.optimize(
        lambda trial: plain(trial) if trial.number == 0 else 1 / (0 * plain(trial)), 151, catch=ArithmeticError
    )
    assert np.mean(np.array(counts(study)[1:]) < 200) <= 0.15


def test_trials_that_fail_set_no_bar():
    values = LOSSES.copy()
    values[:, 2], values[:, 4] = np.nan, np.inf

    def objective(trial):
        value = objective_on(values)(trial)
        if trial.params["model"] == BEST:
            raise RuntimeError
        return value

    study = study_of([BEST, 2, 1, 4, 7, 6])
    study.optimize(objective, 6, catch=RuntimeError)
    assert [trial.state.name for trial in study.trials] == ["FAIL"] * 2 + ["COMPLETE"] * 4
    assert study.best_params == {"model": 7} and counts(study)[3] < N


def test_a_stored_study_resumes_with_its_best(tmp_path):
    storage, values = f"sqlite:///{tmp_path / 'study.db'}", LOSSES[:60]
    first = study_of([BEST], RacePruner(60), storage=storage, study_name="s")
    first.optimize(objective_on(values), 1)
    again = optuna.load_study(study_name="s", storage=storage, pruner=pickle.loads(pickle.dumps(first.pruner)))
    again.enqueue_trial({"model": 6})
    again.optimize(objective_on(values), 1)
    assert counts(again)[1] < 60 and again.best_trial.number == 0
    with pytest.raises(ValueError, match="began with"):
        optuna.load_study(study_name="s", storage=storage, pruner=RacePruner(59)).optimize(objective_on(values), 1)


def test_a_trial_meets_a_rival_that_finishes_while_it_runs():
    study = study_of([6, 5, BEST], RacePruner(N, probes=LOSSES[:, :2]))
    study.optimize(objective_on(LOSSES), 1)
    trial = study.ask()
    for batch in study.pruner.batches(trial):
        for example in batch:
            trial.report(LOSSES[example, 5], example)
        if len(study.trials) == 3 and not counts(study)[2]:
            study.optimize(objective_on(LOSSES), 1)
    study.tell(trial, study.pruner.estimate(trial))
    assert counts(study)[1] < N and study.best_params == {"model": BEST}


def own_order(trial):
    trial.report(1.0, 0)
    trial.should_prune()


def counted_steps(trial):
    for step, _ in enumerate(trial.study.pruner.examples(trial)):
        trial.report(1.0, N + step)


def silent(trial):
    list(trial.study.pruner.examples(trial))


def left_early(trial):
    trial.report(1.0, next(trial.study.pruner.examples(trial)))
    trial.study.pruner.estimate(trial)


@pytest.mark.parametrize(
    ("objective", "cause"),
    [
        (own_order, "loop over pruner.examples"),
        (counted_steps, "report each example"),
        (silent, "report each example"),
        (left_early, "neither finished nor pruned"),
        (lambda trial: list(RacePruner(N).examples(trial)), "another pruner"),
    ],
)
def test_misuse_is_refused(objective, cause):
    with pytest.raises(ValueError, match=cause):
        study_of([]).optimize(objective, 1)
