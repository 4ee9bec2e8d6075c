import pickle

import apricot
import numba
import numpy as np
import pytest
import scipy.sparse
import sklearn.base
import sklearn.pipeline

import rankcore
from rankcore import apricot as ours
from rankcore.apricot import FeatureBasedSelection, RankingSelection
from rankcore.apricot.optimizers import OPTIMIZERS as ALL_OPTIMIZERS
from tests.support.synthetic import cross_entropies

OPTIMIZERS = [name for name in ALL_OPTIMIZERS if name != "random"]  # That one fails in apricot.
RNG = np.random.default_rng(0)
X = RNG.exponential(size=(400, 21)) * (RNG.random((400, 21)) < 0.6)
COSTS = RNG.uniform(0.5, 2, 400)


def assert_same(mine, theirs):
    np.testing.assert_array_equal(mine.ranking, theirs.ranking)
    np.testing.assert_allclose(mine.gains, theirs.gains, rtol=1e-9)


def both(data, costs=None, **options):
    kinds = FeatureBasedSelection, apricot.FeatureBasedSelection
    return [kind(24, random_state=3, **options).fit(data, sample_cost=costs) for kind in kinds]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("data", [X, scipy.sparse.csr_matrix(X)], ids=["dense", "csr"])
@pytest.mark.parametrize("backend", ["native", "reference"])
def test_optimizers_match_apricot(optimizer, data, backend):
    theirs = apricot.FeatureBasedSelection(24, optimizer=optimizer, random_state=3).fit(data)
    mine = FeatureBasedSelection(24, optimizer=optimizer, random_state=3, backend=backend).fit(data)
    assert_same(mine, theirs)
    np.testing.assert_array_equal(mine.subset, X[mine.ranking])


@numba.njit("float64[:](float64[:])")
def array_function(values):
    return values**0.25


@pytest.mark.parametrize("function", ["log", "sigmoid", np.tanh, array_function])
def test_concave_functions_match_apricot(function):
    assert_same(*both(X / 20, concave_func=function))


@pytest.mark.parametrize("optimizer", [name for name in OPTIMIZERS if name != "sieve"])
def test_costs_match_apricot(optimizer):
    mine, theirs = both(X, COSTS, optimizer=optimizer)
    if optimizer == "stochastic":
        theirs.gains *= COSTS[theirs.ranking]  # There alone, apricot reports gain over cost.
    assert_same(mine, theirs)


@pytest.mark.parametrize("initial", [[3, 9, 200], np.arange(400) % 50 == 0, X[:4]], ids=["rows", "mask", "examples"])
def test_initial_subsets_match_apricot(initial):
    mine, theirs = both(X, initial_subset=initial)
    assert_same(mine, theirs)
    assert_same(FeatureBasedSelection(24, initial_subset=initial).fit(scipy.sparse.csr_matrix(X)), theirs)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("StochasticGreedy", {"epsilon": 0.2, "random_state": 5}),
        ("ApproximateLazyGreedy", {"beta": 0.6}),
        ("TwoStageGreedy", {"n_first_selections": 4, "optimizer2": "approximate-lazy"}),
        ("GreeDi", {"m": 3, "l": 10, "random_state": 1}),
    ],
)
def test_optimizer_objects(name, options):
    theirs = apricot.FeatureBasedSelection(24, optimizer=getattr(apricot.optimizers, name)(**options)).fit(X)
    for module in ours, apricot.optimizers:
        assert_same(FeatureBasedSelection(24, optimizer=getattr(module, name)(**options)).fit(X), theirs)


def test_partial_fit_matches_apricot():
    mine, theirs = (
        kind(24, optimizer_kwds={"epsilon": 0.1}) for kind in (FeatureBasedSelection, apricot.FeatureBasedSelection)
    )
    for chunk in np.split(X, [30, 200]):
        assert_same(mine.partial_fit(chunk), theirs.partial_fit(chunk))
        np.testing.assert_array_equal(mine.subset, X[mine.ranking])
        mine = pickle.loads(pickle.dumps(mine))


def test_transform_matches_apricot():
    labels = np.arange(400)
    for arguments in (X,), (X, labels), (X, None, COSTS), (X, labels, COSTS):
        np.testing.assert_equal(*(selector.transform(*arguments) for selector in both(X)))
    with pytest.raises(ValueError, match="from 400 rows"):
        FeatureBasedSelection(5).fit(X).transform(X[:300])


@pytest.mark.parametrize("optimizer", [name for name in OPTIMIZERS if name != "sieve"])
@pytest.mark.parametrize("size", [3, 30])
def test_zero_rows_give_distinct_picks(optimizer, size):
    data = np.vstack([np.zeros((28, 21)), X[:2]])
    assert len(set(FeatureBasedSelection(size, optimizer=optimizer).fit(data).ranking)) == size


def test_ties_go_to_the_lowest_row():
    assert list(FeatureBasedSelection(5).fit(np.repeat([[0.0], [1.0]], 3, axis=0)).ranking) == [3, 4, 5, 0, 1]


def test_inputs_that_apricot_fails_on():
    read_only, wide = X.copy(), scipy.sparse.csr_array(X)
    read_only.flags.writeable = False
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    for data in read_only, X.tolist(), wide, scipy.sparse.coo_matrix(X), np.asfortranarray(X):
        assert_same(FeatureBasedSelection(24).fit(data), FeatureBasedSelection(24).fit(X))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "row 7, column 2"), (-1, "negative")])
def test_bad_values_are_refused(form, value, message):
    data = X.copy()
    data[7, 2] = value
    with pytest.raises(ValueError, match=message):
        FeatureBasedSelection(5).fit(form(data))


@pytest.mark.parametrize("optimizer", ["lazy", "sieve"])
def test_a_second_fit_starts_afresh(optimizer):
    selector = FeatureBasedSelection(9, optimizer=optimizer).fit(X).fit(X[::-1])
    assert_same(selector, FeatureBasedSelection(9, optimizer=optimizer).fit(X[::-1]))
    np.testing.assert_array_equal(selector.subset, X[::-1][selector.ranking])


def test_the_sieve_keeps_its_budget_and_finds_small_values():
    chosen = FeatureBasedSelection(24, optimizer="sieve").fit(X, sample_cost=COSTS * 3).ranking
    assert 12 < (COSTS * 3)[chosen].sum() <= 24
    small, best = (FeatureBasedSelection(24, optimizer=name).fit(X * 1e-20) for name in ("sieve", "lazy"))
    assert small.gains.sum() > best.gains.sum() / 2


def test_split_is_the_feature_function_of_the_votes():
    losses = cross_entropies(400, 5).astype(np.float64)
    votes = (losses[:, :, None] - losses[:, None, :]).reshape(400, -1).clip(0)
    coreset = rankcore.select(
        losses, 24, method="greedy", objective="split", concave="sqrt", pairs="all", pair_weights="uniform"
    )
    np.testing.assert_array_equal(coreset.indices, apricot.FeatureBasedSelection(24).fit(votes).ranking)


def test_ranking_selection():
    losses = cross_entropies(900, 6)
    selector = sklearn.base.clone(RankingSelection(30, random_state=4))
    expected = rankcore.select(losses, 30, weighted=False, seed=4)
    np.testing.assert_array_equal(selector.fit_transform(losses), losses[expected.indices])
    assert pickle.loads(pickle.dumps(selector)).coreset == expected
    assert len(sklearn.pipeline.make_pipeline(RankingSelection(10)).fit(losses).transform(losses)) == 10
    assert sklearn.base.clone(selector).ranking is None
    assert len(selector.set_params(n_samples=7).fit(losses).ranking) == 7
