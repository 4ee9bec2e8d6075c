"""Functions and optimizers that users write themselves."""

import apricot
import numpy as np
import pytest
import scipy.sparse

from rankcore import apricot as ours
from rankcore.apricot.utils import PriorityQueue, _calculate_pairwise_distances

X = np.random.default_rng(0).exponential(size=(120, 7))
OPTIMIZERS = ["naive", "lazy", "two-stage", "approximate-lazy", "stochastic", "sample", "greedi", "modular"]


def assert_same(mine, theirs):
    np.testing.assert_array_equal(mine.ranking, theirs.ranking)
    np.testing.assert_allclose(mine.gains, theirs.gains, rtol=1e-9)


def roots(rows, power=0.5):
    return (rows.sum(0) ** power).sum()


def extended(base):
    class Roots(base):
        def _initialize(self, X):
            super()._initialize(X)
            if self.initial_subset is not None:
                self.current_values += X[self.initial_subset].sum(0)

        def _calculate_gains(self, X, idxs=None):
            idxs = self.idxs if idxs is None else idxs
            return np.sqrt(self.current_values + X[idxs]).sum(1) - np.sqrt(self.current_values).sum()

        def _select_next(self, X, gain, idx):
            self.current_values += X
            super()._select_next(X, gain, idx)

    return Roots


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("base", ["BaseSelection", "BaseGraphSelection"])
def test_subclasses_match_apricot(base, optimizer):
    mine, theirs = (
        extended(getattr(library, base))(16, optimizer=optimizer, random_state=1).fit(X) for library in (ours, apricot)
    )
    assert_same(mine, theirs)
    np.testing.assert_allclose(mine.current_values, theirs.current_values)
    np.testing.assert_array_equal(mine.subset, X[mine.ranking])


@pytest.mark.parametrize("initial", [None, [4, 9], np.arange(120) < 3, X[:2]], ids=["none", "rows", "mask", "examples"])
def test_a_custom_function_picks_as_the_built_in_one(initial):
    expected = ours.FeatureBasedSelection(12, initial_subset=initial).fit(X)
    custom = ours.CustomSelection(12, roots, initial, function_kwds={"power": 0.5})
    for data in X, scipy.sparse.csr_array(X), X:
        assert_same(custom.fit(data), expected)
    assert_same(custom, apricot.CustomSelection(12, roots, initial).fit(X))


@pytest.mark.parametrize("options", [{}, {"metric": "cosine", "initial_subset": [5]}])
def test_a_custom_graph_function_gets_rows_of_similarities(options):
    custom = ours.CustomGraphSelection(8, lambda rows: rows.max(0).sum(), **options)
    assert_same(custom.fit(X), ours.FacilityLocationSelection(8, **options).fit(X))


def test_a_custom_function_joins_a_mixture_and_a_stream():
    def mixed(first):
        return ours.MixtureSelection(10, [first, ours.MaxCoverageSelection(1, 5)], [2, 1])

    assert_same(mixed(ours.CustomSelection(1, roots)).fit(X), mixed(ours.FeatureBasedSelection(1)).fit(X))
    custom = ours.CustomSelection(10, roots).partial_fit(X[:50]).partial_fit(X[50:])
    assert custom.gains.sum() == pytest.approx(roots(X[custom.ranking]))
    assert custom.gains.sum() > 0.98 * ours.FeatureBasedSelection(10).fit(X).gains.sum()


def test_a_subclass_of_a_built_in_selector_matches_apricot():
    def with_bonus(library):
        class Bonus(library.FacilityLocationSelection):
            def _calculate_gains(self, X_pairwise, idxs=None):
                idxs = self.idxs if idxs is None else idxs
                return super()._calculate_gains(X_pairwise, idxs) + 20 * X[idxs, 0]

        return Bonus(10, initial_subset=[2]).fit(X)

    assert_same(mine := with_bonus(ours), theirs := with_bonus(apricot))
    np.testing.assert_allclose(mine.current_values, theirs.current_values)


@pytest.mark.parametrize("base", [ours.BaseOptimizer, apricot.optimizers.BaseOptimizer])
def test_a_custom_optimizer_matches_apricot(base):
    def worst_first(library, base):
        class WorstFirst(base):
            def select(self, X, k, sample_cost=None):
                gains = self.function._calculate_gains(X)
                row = self.function.idxs[gains.argmin()]
                self.function._select_next(X[row], gains.min(), row)
                library.optimizers.LazyGreedy(function=self.function).select(X, k - 1)

        return library.FacilityLocationSelection(9, optimizer=WorstFirst()).fit(X)

    assert_same(worst_first(ours, base), worst_first(apricot, apricot.optimizers.BaseOptimizer))


def test_faults_in_a_users_function_reach_the_caller():
    with pytest.raises(ZeroDivisionError):
        ours.CustomSelection(3, lambda rows: 1 / (len(rows) - 2)).fit(X)
    with pytest.raises(ValueError, match="NaN or infinite"):
        ours.CustomSelection(3, lambda rows: np.nan).fit(X)
    with pytest.raises(NotImplementedError, match="must define _calculate_gains"):
        (bare := ours.BaseSelection(3)).fit(X)
    assert bare.ranking is None


def test_random_picks_follow_the_seed():
    picks = ours.GraphCutSelection(9, optimizer="random", random_state=5).fit(X).ranking
    np.testing.assert_array_equal(picks, np.random.RandomState(5).permutation(120)[:9])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "cityblock"])
@pytest.mark.parametrize("others", [None, X[:9] + 1], ids=["square", "others"])
def test_similarities_match_apricot(metric, others):
    expected = apricot.utils._calculate_pairwise_distances(X, others, metric)
    np.testing.assert_allclose(_calculate_pairwise_distances(X, others, metric), expected, atol=1e-10)


def test_the_queue_gives_the_lowest_and_then_the_oldest():
    queue = PriorityQueue("abcd", [2, 1, 1, 0])
    queue.add("b", 1)
    queue.remove("d")
    assert [queue.pop() for _ in range(3)] == [(1, "c"), (1, "b"), (2, "a")]
    with pytest.raises(KeyError):
        queue.pop()
