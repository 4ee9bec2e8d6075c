import dataclasses
import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rankcore
from rankcore.assessment import bounds

UNIT = {"loss_range": (0, 1)}
TENTHS = st.integers(-20, 20).map(lambda whole: whole / 10)


def test_measured_deviation_by_hand():
    full, subset = [0.0, 1.0, 4.0, 9.0], [3.0, 2.0, 6.0, 11.0]
    assert bounds.measure_deviation(subset, full) == bounds.Deviation(3.0, 6, 4)
    assert bounds.measure_deviation(subset, full, centre=True) == bounds.Deviation(1.0, 6, 1)


@given(st.lists(st.tuples(TENTHS, TENTHS), min_size=2, max_size=9), st.booleans())
def test_only_close_pairs_lose_their_order(models, centre):
    subset, full = np.array(models).T
    changed = sum(np.sign(a[0] - b[0]) != np.sign(a[1] - b[1]) for a, b in itertools.combinations(models, 2))
    deviation = bounds.measure_deviation(subset, full, centre=centre)
    within = sum(abs(a - b) <= 2 * deviation.epsilon + 1e-9 for a, b in itertools.combinations(full, 2))
    assert changed <= deviation.close_pairs == within
    assert rankcore.metrics.kendall_distance(subset, full) <= deviation.kendall_distance_bound


def test_hoeffding_size_is_the_textbook_one():
    assert bounds.sufficient_size(0.01, models=1000, **UNIT) == math.ceil(math.log(2 * 1000 / 0.05) / (2 * 0.01**2))
    assert bounds.sufficient_size(1, models=1000, loss_range=(-50, 50)) == 52_984
    assert bounds.sufficient_size(0.1, models=10**400, **UNIT) == math.ceil(50 * (400 * math.log(10) + math.log(40)))


@pytest.mark.parametrize("capacity", [{"models": 50}, {"pseudo_dimension": 1}, {"pseudo_dimension": 40}])
@pytest.mark.parametrize("examples", [None, 1, 30, 701])
def test_sufficient_size_is_the_first_that_suffices(capacity, examples):
    options = {**capacity, **UNIT, "examples": examples}
    curve = np.array([bounds.deviation_bound(size, **options) for size in range(1, (examples or 1500) + 1)])
    assert (np.diff(curve) <= 0).all()
    assert (curve[-1] == 0) == (examples is not None)
    assert curve[-1] < bounds.deviation_bound(len(curve), **capacity, **UNIT) or examples is None
    for epsilon in np.linspace(curve[-1] + 1e-9, 1, 7):
        assert bounds.sufficient_size(epsilon, **options) == 1 + np.argmax(curve <= epsilon)


@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.9999])
@pytest.mark.parametrize("ones", [3, 20, 50])
def test_one_model_is_covered_by_the_exact_distributions(confidence, ones):
    stats = pytest.importorskip("scipy.stats")
    for size in range(1, 101):
        counts = np.arange(size + 1)
        chances = {100: stats.hypergeom.pmf(counts, 100, ones, size), None: stats.binom.pmf(counts, size, ones / 100)}
        for examples, chance in chances.items():
            bound = bounds.deviation_bound(size, models=1, examples=examples, confidence=confidence, **UNIT)
            assert chance[np.abs(counts / size - ones / 100) > bound].sum() <= 1 - confidence


@pytest.mark.parametrize("size", [50, 200, 380])
@pytest.mark.parametrize("replace", [True, False])
def test_many_fair_coins_are_covered_and_the_bound_is_not_slack(size, replace):
    rng = np.random.default_rng(0)
    losses = rng.integers(0, 2, (400, 60)).astype(float)
    means = np.array([losses[rng.choice(400, size, replace)].mean(0) for _ in range(500)])
    deviations = np.abs(means - losses.mean(0)).max(1)
    bound = bounds.deviation_bound(size, models=60, examples=None if replace else 400, confidence=0.9, **UNIT)
    assert 0.8 * bound < np.quantile(deviations, 0.9) <= bound


def paired_class_deviations(dimension, size, rng):
    """The class takes one of each of `dimension` pairs of equally likely examples."""
    counts = rng.multinomial(size, np.full(2 * dimension, 0.5 / dimension), 2000)
    return np.abs(counts[:, ::2] - counts[:, 1::2]).sum(1) / (2 * size)


@pytest.mark.parametrize("dimension", [1, 2, 10, 100])
@pytest.mark.parametrize("size", [1, 7, 100, 10_000])
@pytest.mark.parametrize("confidence", [2 / 3, 0.95])
def test_the_worst_class_lies_between_the_floor_and_the_bound(dimension, size, confidence):
    deviations = paired_class_deviations(dimension, size, np.random.default_rng(1))
    options = {"pseudo_dimension": dimension, "confidence": confidence, **UNIT}
    floor, quantile = bounds.deviation_floor(size, **options), np.quantile(deviations, confidence)
    assert floor < quantile <= bounds.deviation_bound(size, **options)
    assert floor > quantile / 2 or min(dimension, size) < 100


@pytest.mark.parametrize("size", [300, 1000, 1900])
def test_real_valued_ramps_are_covered_without_replacement(size):
    rng = np.random.default_rng(2)
    # Shifts of one rising function are nested, so their pseudo-dimension is 1.
    losses = np.clip(20 * (rng.random((2000, 1)) - np.linspace(0, 1, 100)), 0, 1)
    deviations = [np.abs(losses[rng.choice(2000, size, False)].mean(0) - losses.mean(0)).max() for _ in range(100)]
    bound = bounds.deviation_bound(size, pseudo_dimension=1, examples=2000, **UNIT)
    assert bound / 3 < np.quantile(deviations, 0.95) <= bound


def test_the_pseudo_dimension_constants():
    options = {"pseudo_dimension": 10, **UNIT}
    upper = math.sqrt(2 * (10 * math.log(2 * math.e * 5000 / 10) + math.log(40)) / 5000)
    assert bounds.deviation_bound(5000, **options) == pytest.approx(upper)
    size = bounds.necessary_size(0.01, **options)
    assert bounds.deviation_floor(size, **options) <= 0.01 < bounds.deviation_floor(size - 1, **options)
    assert size == pytest.approx((math.sqrt(10 / 3) - math.sqrt(1 / 19)) ** 2 / (4 * 0.01**2), rel=0.01)
    assert bounds.necessary_size(0.45, pseudo_dimension=10_000, **UNIT) == 1


def test_a_uniform_coresets_scores_are_covered(fashion_errors):
    probes, unseen = fashion_errors[:2000, :4], fashion_errors[:2000, 4:]
    covered = []
    for seed in range(60):
        coreset = rankcore.select(probes, 300, method="uniform", loss_kind="error", seed=seed)
        promise = bounds.guarantee(coreset, models=unseen.shape[1])
        assert promise.epsilon == bounds.deviation_bound(300, models=unseen.shape[1], examples=2000, **UNIT)
        assert promise.score_epsilon == promise.epsilon
        assert coreset.score(unseen[coreset.indices]) == pytest.approx(unseen[coreset.indices].mean(0))
        measured = bounds.measure_deviation(coreset.score(unseen[coreset.indices]), unseen.mean(0))
        covered.append(measured.epsilon <= promise.score_epsilon)
    assert np.mean(covered) >= 0.95


def test_an_older_files_offset_widens_the_bound_on_scores(fashion_errors):
    sample = rankcore.select(fashion_errors[:1000, :8], 50, method="uniform")
    older = rankcore.Coreset(sample.indices, sample.weights, sample.n, offset=-0.02, method="uniform")
    promise = bounds.guarantee(older, models=10, **UNIT)
    assert promise.score_epsilon == pytest.approx(promise.epsilon + 0.02)


def test_chosen_coresets_are_refused(fashion_errors):
    probes = fashion_errors[:1000, :8]
    uniform = rankcore.select(probes, 50, method="uniform")
    chosen = rankcore.select(probes, 50, weighted=False)
    for coreset in (
        chosen,
        rankcore.select(probes, 50),
        rankcore.select(probes, 50, method="stratified", labels=np.arange(1000) % 2),
        rankcore.refine(chosen, probes, size=100, method="uniform", keep=True),
        dataclasses.replace(uniform, weights=np.arange(50) / np.arange(50).sum()),
    ):
        with pytest.raises(ValueError, match="only for one uniform sample"):
            bounds.guarantee(coreset, models=10, **UNIT)
    for kind in (None, "cross_entropy"):
        with pytest.raises(ValueError, match="needs bounded losses"):
            bounds.guarantee(dataclasses.replace(uniform, loss_kind=kind), models=10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss_range": (0, math.inf)}, "unbounded"),
        ({"loss_range": (1, 0)}, "lowest, highest"),
        ({"loss_range": (0, math.nan)}, "lowest, highest"),
        ({"loss_range": 1}, "lowest, highest"),
        ({"confidence": 95}, "below 1"),
        ({"models": None}, "either models"),
        ({"pseudo_dimension": 3}, "either models"),
        ({"models": 0}, "models must be"),
        ({"epsilon": 0}, "above 0"),
        ({"epsilon": 1e-12}, "larger one"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        bounds.sufficient_size(**{"epsilon": 0.1, "models": 5, **UNIT, **options})


@pytest.mark.parametrize(
    ("subset", "full", "message"),
    [([1], [1], "2 or more"), ([1, 2, 3], [1, 2], "each of the 2"), ([1, math.inf], [1, 2], "position 1")],
)
def test_bad_scores_are_refused(subset, full, message):
    with pytest.raises(ValueError, match=message):
        bounds.measure_deviation(subset, full)
