"""What every subset with chances promises, whatever the candidate. The bounds allow for the noise of a few seeds."""

import functools

import numpy as np
import pytest

import rankcore
from tests.support.synthetic import errors

SIZE, SEEDS = 200, 120


def with_seed(losses, seed, **options):
    return rankcore.select(losses, SIZE, seed=seed, **options)


def kept_and_extended(losses, seed, **options):
    first = rankcore.select(losses[:, :6], SIZE // 2, seed=seed, **options)
    return rankcore.refine(first, losses[:, :6], losses[:, 6:], size=SIZE, keep=True)


SELECTORS = {
    "default": with_seed,
    "equal weights": functools.partial(with_seed, weighted=False),
    "small pool": functools.partial(with_seed, pool=600),
    "three probes": lambda losses, seed: with_seed(losses[:, :3], seed),
    "kept and extended": kept_and_extended,
    "shared": lambda losses, seed: rankcore.select_shared([losses[:, :8], losses[:, 8:]], SIZE, seed=seed)[1],
    "uniform": functools.partial(with_seed, method="uniform"),
    "leverage": functools.partial(with_seed, method="leverage"),
    "dpp sample": functools.partial(with_seed, method="dpp", mode="sample"),
}


@pytest.fixture(scope="module")
def best_first(fashion_errors):
    losses = fashion_errors[:3000].astype(np.float64)
    return losses[:, np.argsort(losses.sum(0))]


@pytest.fixture(scope="module")
def probes(best_first):
    """The weakest models."""
    return np.ascontiguousarray(best_first[:, -16:])


@pytest.fixture(scope="module", params=SELECTORS)
def coresets(request, probes):
    return [SELECTORS[request.param](probes, seed) for seed in range(SEEDS)]


@pytest.fixture(scope="module")
def damaged(best_first, probes):
    """The best model, broken on just enough of the rows that all probes solve to trail the weakest probe."""
    best = best_first[:, 0].copy()
    easy = np.flatnonzero(probes.sum(1) + best == 0)
    best[easy[: int(probes[:, -1].sum() - best.sum()) + 1]] = 1
    return best


def test_a_model_broken_on_easy_rows_is_not_called_better(coresets, probes, damaged):
    results = [each.compare(damaged[each.indices], probes[each.indices, -1]) for each in coresets]
    assert np.mean([each.better == "first" for each in results]) <= 0.07
    assert np.mean([each.within_margin is True for each in results]) <= 0.07


@pytest.mark.parametrize("kind", ["stronger", "damaged"])
def test_intervals_and_scores_hold_for_models_unlike_the_probes(coresets, best_first, damaged, kind):
    models = best_first[:, :20] if kind == "stronger" else damaged[:, None]
    truth = models.mean(0)
    scores = np.array([each.score(models[each.indices]) for each in coresets])
    low, high = np.array([each.interval(models[each.indices]) for each in coresets]).swapaxes(0, 1)
    assert ((low <= scores) & (scores <= high)).all()
    assert np.mean((low <= truth) & (truth <= high)) >= 0.92
    uniform_error = np.sqrt(models.var(0).mean() * (1 / SIZE - 1 / len(models)))
    if coresets[0].method == "quadrature":
        assert np.sqrt(np.mean((scores - truth) ** 2)) < 1.3 * uniform_error
        assert np.mean(high - low) < 2 * 1.96 * 1.5 * uniform_error


def test_the_weights_and_the_chances_are_each_unbiased(coresets, best_first, damaged):
    models = np.column_stack([best_first[:, 0], damaged])
    by_weights = [each.weights @ models[each.indices] for each in coresets]
    by_chances = [1 / each.chances @ models[each.indices] / each.n for each in coresets]
    for estimates in by_weights, by_chances:
        bias = np.mean(estimates, 0) - models.mean(0)
        assert (np.abs(bias) < 3.5 * np.std(estimates, 0) / np.sqrt(SEEDS)).all()


def test_scores_of_errors_stay_within_0_and_1(coresets):
    coreset = coresets[0]
    assert coreset.score(np.ones(SIZE)) == 1 and coreset.score(np.zeros(SIZE)) == 0
    nearly = np.hstack([np.eye(SIZE), 1 - np.eye(SIZE)])
    for values in coreset.score(nearly), *coreset.interval(nearly):
        assert values.min() >= 0 and values.max() <= 1
    # A perfect subset does not prove a perfect model.
    assert coreset.interval(np.zeros(SIZE))[1] > 1 / SIZE


@pytest.mark.parametrize("weighted", [True, False])
def test_repeated_rows_do_not_break_ties(weighted):
    distinct, rng, calls = errors(300, 16), np.random.default_rng(0), []
    disputed = np.flatnonzero(distinct.std(1) > 0)
    for seed in range(40):
        coreset = rankcore.select(np.repeat(distinct, 20, 0), SIZE, weighted=weighted, seed=seed)
        for _ in range(10):
            pair = np.zeros((2, 300))
            pair[[[0], [1]], rng.permutation(disputed)[:80].reshape(2, -1)] = 1
            calls.append(coreset.compare(*pair[:, coreset.indices // 20]).better is not None)
    assert np.mean(calls) <= 0.06


def test_every_row_is_drawn_as_often_as_its_chance_says():
    losses, runs = errors(120, 8), 600
    drawn, chances = np.zeros(120), np.zeros(120)
    for seed in range(runs):
        coreset = rankcore.select(losses, 24, seed=seed)
        drawn[coreset.indices] += 1
        chances[coreset.indices] = coreset.chances
    assert chances.min() > 0 and chances.sum() == pytest.approx(24)
    assert (np.abs(drawn - runs * chances) <= 4 * np.sqrt(runs * chances * (1 - chances)) + 1e-9).all()


def test_an_outlier_that_all_models_share_does_not_silence_the_calls():
    losses = np.random.default_rng(0).exponential(np.linspace(1, 2, 14), (4000, 14))
    losses[0] *= 2000
    coreset = rankcore.select(losses[:, 1:-1], SIZE)
    assert 0 in coreset.indices and coreset.bad_loss < 10
    best, worst = losses[coreset.indices][:, [0, -1]].T
    best[0] = worst[0] = 2000
    assert coreset.compare(best, worst).better == "first"


@pytest.mark.parametrize("rate", [0.0001, 0.003, 0.01, 0.5])
def test_a_bad_error_is_1_however_rare(rate):
    losses = np.random.default_rng(0).random((50_000, 8)) < rate
    assert rankcore.select(losses, SIZE).bad_loss == 1


@pytest.mark.parametrize("size", [1, 2, 3])
def test_intervals_hold_in_a_sample_too_small_to_meet_an_unlikely_row(size):
    probes = errors(500, 12)
    model = probes.sum(1) <= 3
    coresets = [rankcore.select(probes, size, seed=seed) for seed in range(40)]
    bounds = np.array([coreset.interval(model[coreset.indices]) for coreset in coresets])
    assert np.mean((bounds[:, 0] <= model.mean()) & (model.mean() <= bounds[:, 1])) >= 0.95
