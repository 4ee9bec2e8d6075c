import dataclasses
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rankcore
from rankcore import Coreset
from rankcore._coreset.comparison import MAX_CANDIDATES, error_inflation, sampling_threshold
from rankcore._kernels.backends import cpu_kernels
from rankcore._kernels.summary import normalise
from rankcore._matrix.view import MatrixView
from rankcore._methods import METHODS
from rankcore._methods.base import Choice
from tests.support import FIXTURES
from tests.support.synthetic import cross_entropies, errors


def plain(size, n=10**9):
    return Coreset(np.arange(size), np.full(size, 1 / size), n, method="uniform")


def disagreeing(wins, defeats, size=100):
    """Two candidates' errors: the first wins `wins` examples and loses `defeats`."""
    first, second = np.zeros((2, size))
    second[:wins] = first[wins : wins + defeats] = 1
    return first, second


def called_and_right(calls, full_losses):
    truth = np.sign(full_losses - full_losses[:, None])
    return np.count_nonzero(calls), np.count_nonzero(calls * truth > 0)


def test_a_worked_example():
    result = plain(100).compare(*disagreeing(20, 4))
    assert (result.better, result.margin, result.z_score) == ("first", pytest.approx(-0.16), pytest.approx(-16 / 5))
    assert str(result) == "the first is better at 95% confidence (margin -0.16)"
    assert plain(100).compare(*disagreeing(4, 20)).better == "second"
    assert plain(100).compare(*disagreeing(20, 4), confidence=0.999).better is None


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
    coreset, called = dataclasses.replace(rankcore.select(losses, size), error_inflation=1), 0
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


@pytest.mark.parametrize("change", [lambda x: x * 1e-150, lambda x: x * 1e150, lambda x: x - 1000])
def test_units_do_not_matter(change):
    losses = cross_entropies(300, 12).astype(np.float64)
    assert plain(300).rank(losses).calls.any()
    assert np.array_equal(plain(300).rank(change(losses)).calls, plain(300).rank(losses).calls)


def test_a_pair_has_the_same_z_score_alone_and_among_twins_and_strangers():
    rng = np.random.default_rng(0)
    losses = np.repeat(rng.exponential(1, (200, 10)), 4, 1) + rng.random((200, 40)) * np.tile([0, 1e-9, 1e-2, 0.1], 10)
    coreset = rankcore.Coreset(np.arange(200), rng.dirichlet(np.ones(200)), 5000, method="uniform")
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
    assert called or method == "top-loss"


def test_a_biased_method_calls_nothing_without_a_reference():
    coreset = rankcore.select(errors(500, 4), 100, method="top-loss")
    with pytest.warns(UserWarning, match="pass reference="):
        assert coreset.compare(*disagreeing(90, 0)).better is None


def test_bias_on_the_probes_widens_the_standard_errors():
    rng = np.random.default_rng(0)
    losses = rng.normal(size=(20_000, 16)) + np.linspace(0, 1, 16)
    matrix, weights = normalise(MatrixView(losses), False, cpu_kernels()), np.full(400, 1 / 400)
    assert error_inflation(matrix, np.arange(400), weights) < 1.4
    assert error_inflation(matrix, np.argsort(losses[:, 7])[:400], weights) > 5
    wary = dataclasses.replace(plain(100), error_inflation=2.0).compare(*disagreeing(20, 4))
    assert (wary.better, wary.z_score) == (None, pytest.approx(-1.6))


def test_select_records_the_inflation(monkeypatch):
    def biased(_, job):
        return Choice(np.sort(np.argsort(job.losses.values[:, 0])[: job.size]))

    monkeypatch.setattr(METHODS["quadrature"], "choose", biased)
    assert rankcore.select(np.random.default_rng(0).normal(size=(5000, 16)), 200).error_inflation > 3


def test_a_version_2_file():
    first, second = (rankcore.load(FIXTURES / f"coreset_v{version}.npz") for version in (1, 2))
    assert second == dataclasses.replace(first, error_inflation=1.5) != first


def test_a_version_1_file():
    coreset = rankcore.load(FIXTURES / "coreset_v1.npz")
    result = coreset.compare([1, 1, 1], [0, 0, 0])
    assert (result.better, result.margin) == (None, 0.5)
    assert coreset.compare([1, 1, 1], [0, 0, 0], confidence=0.6).better == "first"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.compare(np.ones(50), np.ones(10)), "coreset.indices"),
        (lambda c: c.compare(np.ones((10, 2)), np.ones(10)), "use rank"),
        (lambda c: c.compare(np.ones(10), np.full(10, math.nan)), "NaN at row 0, column 1"),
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
