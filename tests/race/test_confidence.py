"""The statistics, against simulations and published values."""

import numpy as np
import pytest

import rankcore
from rankcore import _native
from tests.support.fields import HARD_FIELDS, Replay, errors

NO_WEIGHTS, NO_PROBES = np.empty(0), np.empty(0, np.float32)


def test_the_bars_are_those_of_lan_and_demets():
    """Their table for five equal looks, a one-sided 0.025, and the spending function that resembles Pocock's."""
    times = np.arange(6) / 5
    risks = np.diff(0.025 * np.log1p((np.e - 1) * times))
    bars = _native.spending_bars(np.sqrt(times[:-1] / times[1:]), risks)
    assert bars == pytest.approx([2.44, 2.43, 2.41, 2.40, 2.39], abs=0.015)


@pytest.mark.parametrize("growth", [1.2, 2.5, 30])
def test_a_random_walk_passes_the_bars_as_often_as_stated(growth):
    times, risks = growth ** np.arange(10), np.linspace(0.001, 0.009, 10)
    steps = np.random.default_rng(0).standard_normal((100_000, 10)) * np.sqrt(np.diff(times, prepend=0))
    bars = _native.spending_bars(np.full(10, growth**-0.5), risks)
    assert (steps.cumsum(1) / np.sqrt(times) > bars).any(1).mean() == pytest.approx(0.05, abs=0.003)


def test_each_row_is_drawn_as_often_as_its_chance_says():
    weights = np.linspace(0.1, 1.9, 30)
    field = _native.RaceField(30, weights, NO_PROBES, 0)
    field.add_candidates(8000)
    drawn = np.concatenate([field.draw(candidate, 0.6) for candidate in range(8000)])
    assert np.bincount(drawn) / 8000 == pytest.approx(np.minimum(1, 0.6 * weights), abs=0.02)


def test_a_candidates_own_losses_do_not_bias_its_estimate():
    """It is unlike the two others, so the rows where it was seen are the ones on which the three differ most."""
    rng, estimates = np.random.default_rng(0), []
    losses = errors(rng, 600, 3)
    losses[:, 0] = rng.random(600) < 0.3
    for seed in range(300):
        field = _native.RaceField(600, NO_WEIGHTS, NO_PROBES, seed)
        field.add_candidates(3)
        for candidate, level in (0, 0.3), (1, np.inf), (2, 0.5):
            field.record(candidate, losses[field.draw(candidate, level), candidate], 0.01, 0.01)
        field.steer(field.estimates()[:, 0])
        field.record(0, losses[field.draw(0, 0.4), 0], 0.01, 0.01)
        estimates.append(field.estimate(0)[0])
    assert np.mean(estimates) == pytest.approx(losses[:, 0].mean(), abs=3 * np.std(estimates) / 300**0.5 + 0.001)


@pytest.mark.parametrize("wrong", [3, 10, 25, 40])
def test_the_bound_on_a_small_sample_is_near_the_exact_binomial_one(wrong):
    beta = pytest.importorskip("scipy.stats").beta
    field = _native.RaceField(10**6, NO_WEIGHTS, NO_PROBES, 0)
    field.add_candidates(1)
    field.record(0, np.arange(len(field.draw(0, 50e-6))) < wrong, 0.01, 0.01)
    _, low, high = field.estimate(0)
    assert beta.ppf(0.01, wrong, 51 - wrong) - 0.02 < low < beta.ppf(0.01, wrong + 1, 50 - wrong)
    assert beta.ppf(0.99, wrong, 51 - wrong) < high < beta.ppf(0.99, wrong + 1, 50 - wrong) + 0.02


def test_a_small_sample_under_unequal_weights_keeps_its_risk():
    """Its size varies, and a short one is the likeliest to mislead."""
    rng = np.random.default_rng(0)
    weights, losses = rng.lognormal(0, 2.5, 2000), rng.random(2000) < 0.1
    field = _native.RaceField(2000, weights / weights.mean(), NO_PROBES, 0)
    field.add_candidates(8000)
    for candidate in range(8000):
        field.record(candidate, losses[field.draw(candidate, 0.007)], 0.005, 0.005)
    assert (field.estimates()[:, 1] > np.average(losses, weights=weights)).mean() < 0.0075


@pytest.mark.slow
@pytest.mark.parametrize("name", HARD_FIELDS)
def test_the_confidence_holds_on_hard_fields(name):
    """At 80%, a hundred races tell a sound bound from one with twice the risk."""
    wins = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        losses = HARD_FIELDS[name](rng, 1000, 12)
        assert losses.mean(0).argmin() == 0
        probes = losses[:, 6:] if seed % 2 else None
        wins += rankcore.race(Replay(losses), rng.permutation(6), 1000, 0.8, probes=probes, seed=seed).best == 0
    assert wins >= 74


@pytest.mark.slow
def test_real_models_that_tie_are_dropped_no_more_often_than_stated(fashion_errors):
    """A cost makes up for each one's errors, so every look of every sample is put to the test."""
    losses, wrong = fashion_errors[:1500], []
    means = losses.mean(0)
    for seed in range(30):
        candidates = np.random.default_rng(seed).permutation(np.argsort(means)[:40])[:20]
        options = {"seed": seed, "cost": lambda each: 1 - means[each], "cost_weight": 1}
        for each in rankcore.race(Replay(losses), candidates, 1500, **options).standings:
            assert all(look.low <= look.estimate <= look.high for look in each.looks)
            wrong.append(each.low > means[each.candidate] + 1e-6)
    assert np.mean(wrong) < 0.065
