import dataclasses
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rankcore
from rankcore import Coreset
from rankcore._coreset.calls import MAX_CANDIDATES
from rankcore._coreset.thresholds import sampling_threshold
from rankcore._methods import METHODS
from tests.support import FIXTURES
from tests.support.synthetic import cross_entropies, errors


def plain(size, n=10**9):
    return Coreset(np.arange(size), np.full(size, 1 / size), n, chances=np.full(size, size / n))


def disagreeing(wins, defeats, size=100):
    """Two candidates' errors: the first wins `wins` examples and loses `defeats`."""
    first, second = np.zeros((2, size))
    second[:wins] = first[wins : wins + defeats] = 1
    return first, second


def called_and_right(calls, full_losses):
    truth = np.sign(full_losses - full_losses[:, None])
    return np.count_nonzero(calls), np.count_nonzero(calls * truth > 0)


def test_a_worked_example():
    first, second = disagreeing(20, 4)
    result, residuals = plain(100).compare(first, second), first - second + 0.16
    variance = (residuals @ residuals / 0.99 + 2 / 3) / 100**2
    # The residuals are skewed downward, so only the lower end allows for more than the unseen loss.
    skews = (np.array([-(residuals**3).sum() / 0.99, 0]) + 2 / 3) / 100**3 / variance
    z = stats.norm.isf(0.025)
    below, above = z * math.sqrt(variance) + (2 * z**2 + 1) / 6 * skews
    assert (result.better, result.margin) == ("first", pytest.approx(-0.16))
    assert result.interval == pytest.approx((-0.16 - below, -0.16 + above))
    assert str(result) == "the first is better at 95% confidence (margin -0.16, from -0.2565 to -0.06696)"
    assert plain(100).compare(second, first).better == "second"
    assert plain(100).compare(first, second, confidence=0.9999).better is None
    # At the confidence that the z score stands for, the interval just reaches zero.
    exact = plain(100).compare(first, second, confidence=1 - 2 * stats.norm.sf(-result.z_score))
    assert exact.interval[1] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("higher_is_better", [False, True])
@pytest.mark.parametrize(
    ("wins", "defeats", "margin", "within"),
    [
        (0, 0, 0.005, True),
        (0, 0, 0.001, None),
        (3, 8, 0.005, None),
        (3, 8, 0.02, True),
        (2, 40, 0.005, False),
        (30, 2, 0, True),
    ],
)
def test_within_margin(wins, defeats, margin, within, higher_is_better):
    coreset = dataclasses.replace(plain(1000), higher_is_better=higher_is_better)
    pair = np.abs(higher_is_better - np.array(disagreeing(wins, defeats, 1000)))
    assert coreset.compare(*pair, margin=margin).within_margin is within


def test_intervals_are_close_to_the_exact_ones_of_a_proportion():
    counts = np.array([0, 1, 5, 30, 150, 295, 300])
    low, high = plain(300).interval(np.arange(300)[:, None] < counts)
    for at, count in enumerate(counts):
        exact = stats.binomtest(count, 300).proportion_ci()
        assert (max(low[at], 0), min(high[at], 1)) == pytest.approx((exact.low, exact.high), abs=0.006)
    assert plain(300).interval(np.arange(300) < 30) == pytest.approx((low[3], high[3]))
    assert plain(300).interval(np.arange(300) < 30, 0.99)[1] > high[3]


@pytest.mark.parametrize("wins", range(5))
def test_a_few_disagreements_decide_nothing(wins):
    assert plain(100).compare(*disagreeing(wins, 0)).better is None


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.99])
def test_the_chance_of_a_wrong_call_is_bounded_at_every_count(confidence):
    coreset = plain(100)
    for count in 1, 3, 5, 8, 13, 21, 40:
        outcomes = [coreset.compare(*disagreeing(k, count - k), confidence=confidence) for k in range(count + 1)]
        first_wins = [outcome.better == "first" for outcome in outcomes]
        assert stats.binom.pmf(np.arange(count + 1), count, 0.5) @ first_wins <= 1 - confidence


@pytest.mark.parametrize(("size", "fewest"), [(100, 4), (1000, 4), (2700, 0)])
def test_tied_candidates_are_called_at_most_one_time_in_twenty(size, fewest):
    losses, rng = errors(3000, 16), np.random.default_rng(0)
    coreset, called = rankcore.select(losses, size), 0
    disputed = np.flatnonzero(losses[:, 0] != losses[:, 1])
    for _ in range(400):
        pair = np.zeros((2, 3000))
        pair[[[0], [1]], rng.permutation(disputed)[: len(disputed) // 2 * 2].reshape(2, -1)] = 1
        called += coreset.compare(*pair[:, coreset.indices]).better is not None
    assert fewest <= called <= 32


def test_calls_on_held_out_models_are_right_and_many(fashion_errors):
    truth, unseen = fashion_errors.mean(0)[32:], fashion_errors[:, 32:]
    counts = {"quadrature": np.zeros(2), "uniform": np.zeros(2)}
    for method, total in counts.items():
        for seed in range(4):
            coreset = rankcore.select(fashion_errors[:, :32], 300, method=method, seed=seed)
            total += called_and_right(coreset.rank(unseen[coreset.indices]).calls, truth)
    assert all(right >= 0.95 * called for called, right in counts.values())
    assert counts["quadrature"][0] > counts["uniform"][0] > 0


def test_the_bar_is_benjamini_and_hochbergs():
    rng, upper = np.random.default_rng(0), np.triu_indices(30, 1)
    for spread in 0.5, 1.3, 2, 5:
        z = rng.normal(0, spread, (30, 30))
        expected = stats.false_discovery_control(2 * stats.norm.sf(np.abs(z[upper]))) <= 0.05
        assert np.array_equal(np.abs(z[upper]) >= sampling_threshold(z, 0.95), expected)


@pytest.mark.parametrize("method", ["quadrature", "top-loss"])
def test_the_full_set_decides_exactly(method):
    coreset = rankcore.select(errors(100, 4), 100, method=method)
    assert coreset.compare(*disagreeing(21, 20), confidence=0.9999).better == "first"
    assert coreset.compare(*disagreeing(20, 20)).better is None
    assert coreset.interval(disagreeing(21, 20)[0]) == (0.2, 0.2)
    assert [coreset.compare(*disagreeing(20, 22), margin=each).within_margin for each in (0.01, 0.03)] == [False, True]


def test_bands():
    rates = [0.5, 0.1, 0.9, 0.101, 0.501, 0.1]
    losses = np.column_stack([np.roll(np.arange(1000) < 1000 * rate, 77 * k) for k, rate in enumerate(rates)])
    ranking = plain(1000).rank(losses)
    assert ranking.bands == [[1, 5, 3], [0, 4], [2]]
    assert list(ranking.order) == [1, 5, 3, 0, 4, 2]
    assert np.array_equal(ranking.calls, -ranking.calls.T)
    accuracies = dataclasses.replace(plain(1000), higher_is_better=True).rank(~losses)
    assert np.array_equal(accuracies.calls, ranking.calls)
    assert accuracies.bands == ranking.bands
    assert plain(1000).rank(losses[:, 0]).bands == [[0]]
    named = plain(1000).rank(pd.DataFrame(losses, columns=list("abcdef")))
    assert (named.names, named.bands) == (tuple("abcdef"), [["b", "f", "d"], ["a", "e"], ["c"]])
    assert str(named).splitlines()[1].split() == ["1", "0.1", "b"]


@pytest.mark.parametrize("change", [lambda x: x * 1e-150, lambda x: x * 1e150, lambda x: x - 1000])
def test_units_do_not_matter(change):
    losses = cross_entropies(300, 12).astype(np.float64)
    assert plain(300).rank(losses).calls.any()
    assert np.array_equal(plain(300).rank(change(losses)).calls, plain(300).rank(losses).calls)


def test_a_pair_has_the_same_z_score_alone_and_among_twins_and_strangers():
    rng = np.random.default_rng(0)
    losses = np.repeat(rng.exponential(1, (200, 10)), 4, 1) + rng.random((200, 40)) * np.tile([0, 1e-9, 1e-2, 0.1], 10)
    coreset = rankcore.select(cross_entropies(5000, 8), 200)
    together = coreset.rank(losses).z_scores
    for first, second in zip(*np.triu_indices(12, 1), strict=True):
        alone = coreset.compare(losses[:, first], losses[:, second]).z_score
        assert together[first, second] == pytest.approx(alone, rel=1e-6)


def test_a_diverged_candidate_changes_no_other_pair():
    first, second = disagreeing(20, 4)
    calls = plain(100).rank(np.column_stack([first, second, np.full(100, 1e200)])).calls
    assert calls.tolist() == [[0, 1, 1], [-1, 0, 1], [-1, -1, 0]]


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"gradient-matching", "stratified"}))
def test_every_method_is_right_with_a_reference(fashion_errors, method):
    losses = fashion_errors[:6000]
    coreset = rankcore.select(losses[:, :12], 300, method=method)
    calls = coreset.rank(losses[coreset.indices, 60:], reference=losses[:, 12:60]).calls
    called, right = called_and_right(calls, losses[:, 60:].mean(0))
    assert right >= 0.95 * called
    # The first ranks badly, and the second gives easy rows too small a chance to rule out damage on them.
    assert called or method in ("top-loss", "leverage")


@pytest.mark.parametrize("source", ["top-loss", "coreset_v1.npz", "coreset_v2.npz"])
def test_a_subset_without_chances_makes_no_call_and_no_interval(source):
    is_file = source.endswith(".npz")
    coreset = rankcore.load(FIXTURES / source) if is_file else rankcore.select(errors(500, 4), 100, method=source)
    good, bad = np.zeros(len(coreset)), np.ones(len(coreset))
    with pytest.warns(UserWarning, match="pass reference="):
        result = coreset.compare(good, bad, margin=0.1, confidence=0.6)
    assert (result.better, result.interval, result.within_margin) == (None, (-math.inf, math.inf), None)
    assert result.margin == pytest.approx(-coreset.scale)
    with pytest.warns(UserWarning, match="intervals are infinite"):
        assert coreset.interval(good) == (-math.inf, math.inf)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.compare(np.ones(50), np.ones(10)), "coreset.indices"),
        (lambda c: c.compare(np.ones((10, 2)), np.ones(10)), "use rank"),
        (lambda c: c.compare(np.ones(10), np.full(10, math.nan)), "NaN at row 0, column 1"),
        (lambda c: c.compare(np.ones(10), np.ones(10), margin=-0.1), "margin must be at least 0"),
        (lambda c: c.interval(np.ones(10), 95), "below 1"),
        (lambda c: c.rank(np.ones((10, 0))), "no candidates"),
        (lambda c: c.rank(np.ones((10, 2)), confidence=95), "below 1"),
        (lambda c: c.rank(np.ones((10, 2)), confidence=0.05), "pass 0.95"),
        (lambda c: c.rank(np.ones((10, MAX_CANDIDATES + 1))), "at most 4,096"),
        (lambda c: c.rank(np.ones((10, 2)), reference=np.ones((10, 12))), r"shape \(50, models\)"),
        (lambda c: c.rank(np.ones((10, 2)), reference=np.ones((50, 9))), "at least 10"),
        (lambda c: c.rank(np.ones((10, 2)), reference=pd.DataFrame(0.5, range(50), list("abcdefghijk"))), "probe 'b'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(dataclasses.replace(plain(10, 50), probe_names=("b", "z")))
