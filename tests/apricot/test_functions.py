"""The selectors other than the feature-based one, against apricot and against their definitions."""

import importlib
import inspect
import pickle
import tracemalloc

import apricot
import numpy as np
import pytest
import scipy.sparse
import sklearn.base
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsTransformer

from rankcore import apricot as ours
from rankcore.apricot import FacilityLocationSelection, FeatureBasedSelection, MixtureSelection
from rankcore.apricot.diameter import squared_diameter

RNG = np.random.default_rng(0)
X = 2 * RNG.standard_normal((6, 11))[RNG.integers(6, size=330)] + RNG.standard_normal((330, 11))
COSINES = (1 - cdist(X, X, "cosine")) ** 2
np.fill_diagonal(COSINES, 1)
COSTS = RNG.uniform(0.5, 2, len(X))
BINARY = (RNG.random((len(X), 200)) < 0.03).astype(float)
ON_GRAPHS = ["FacilityLocation", "GraphCut", "SaturatedCoverage", "SumRedundancy", "Mixture"]
OPTIMIZERS = ["naive", "lazy", "two-stage", "approximate-lazy", "stochastic", "sample", "greedi", "modular"]


def make(library, name, size=16, **options):
    options = {"random_state": 3, **options}
    if name == "SaturatedCoverage":
        options["alpha"] = 0.04  # Some rows reach their caps.
    if name != "Mixture":
        return getattr(library, f"{name}Selection")(size, **options)
    functions = [library.FacilityLocationSelection(1), library.GraphCutSelection(1, alpha=2)]
    return library.MixtureSelection(size, functions, np.array([1, 0.03]), **{"metric": "euclidean", **options})


def assert_same(mine, theirs):
    np.testing.assert_array_equal(mine.ranking, theirs.ranking)
    np.testing.assert_allclose(mine.gains, theirs.gains, rtol=1e-8, atol=1e-9)


def assert_like_apricot(name, data, costs=None, **options):
    mine, theirs = (make(library, name, **options).fit(data, sample_cost=costs) for library in (ours, apricot))
    assert_same(mine, theirs)
    return mine


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("name", ON_GRAPHS)
def test_optimizers_match_apricot(name, optimizer):
    if name == "SumRedundancy" and optimizer in ("approximate-lazy", "modular"):
        # With negative gains apricot's first never ends, and all first gains tie.
        assert len(set(make(ours, name, optimizer=optimizer).fit(X).ranking)) == 16
        return
    options = {"optimizer": optimizer}
    if (name, optimizer) == ("FacilityLocation", "greedi"):
        # Late in a small part, two rows often serve only each other. They tie, and rounding decides.
        options |= {"size": 10, "optimizer_kwds": {"m": 3, "l": 8}}
    mine = assert_like_apricot(name, X, metric="cosine", **options)
    np.testing.assert_array_equal(mine.subset, X[mine.ranking])
    for given in COSINES, scipy.sparse.csr_matrix(COSINES):
        assert_same(make(ours, name, metric="precomputed", **options).fit(given), mine)


@pytest.mark.parametrize("name", ON_GRAPHS)
@pytest.mark.parametrize(
    "options",
    [
        {"metric": "euclidean"},
        {"metric": "corr"},
        {"metric": "cityblock"},
        {"metric": "sqeuclidean"},
        {"initial_subset": [3, 9, 200]},
        {"initial_subset": np.arange(len(X)) % 50 == 0, "metric": "cosine"},
        {"costs": COSTS},
        {"costs": COSTS, "optimizer": "naive", "metric": "cosine"},
    ],
    ids=lambda options: "-".join(str(value) if isinstance(value, str) else key for key, value in options.items()),
)
def test_options_match_apricot(name, options):
    # Cheap rows could fill every cap, and what apricot picks after that is down to rounding.
    assert_like_apricot(name, X, size=8 if "costs" in options else 16, **options)


@pytest.mark.parametrize("name", ["FacilityLocation", "GraphCut"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "corr"])
def test_neighbors_match_apricot(name, metric):
    """apricot's own fit fails with n_neighbors, so it gets the graph that it builds."""
    graph = apricot.utils._calculate_pairwise_distances(X, None, metric.replace("corr", "correlation"), 20)
    theirs = make(apricot, name, metric="precomputed").fit(graph.toarray())
    assert_same(mine := make(ours, name, metric=metric, n_neighbors=20).fit(X), theirs)
    search = KNeighborsTransformer(n_neighbors=20, metric=metric if metric == "euclidean" else "precomputed")
    assert_same(make(ours, name, metric=metric, n_neighbors=search).fit(X), mine)


@pytest.mark.parametrize("optimizer", [name for name in OPTIMIZERS if name != "modular"] + ["sieve"])
@pytest.mark.parametrize("threshold", [1.0, 2.0])
def test_ties_in_max_coverage_match_apricot(optimizer, threshold):
    mine = assert_like_apricot("MaxCoverage", BINARY, optimizer=optimizer, threshold=threshold)
    sparse = scipy.sparse.csr_array(BINARY)
    assert_same(make(ours, "MaxCoverage", optimizer=optimizer, threshold=threshold).fit(sparse), mine)


@pytest.mark.parametrize("optimizer", ["naive", "lazy", "two-stage"])
def test_ties_in_facility_location_match_apricot(optimizer):
    points = np.random.default_rng(1).integers(4, size=(150, 6)).astype(float)
    assert_like_apricot("FacilityLocation", points, size=12, optimizer=optimizer)


def mixture_of_features(library, **options):
    functions = [library.FeatureBasedSelection(12), library.FeatureBasedSelection(12, "log")]
    return library.MixtureSelection(12, functions, np.array([1, 0.3]), **options)


@pytest.mark.parametrize("options", [{}, {"initial_subset": np.abs(X[:3])}, {"metric": "cosine"}], ids=["a", "b", "c"])
def test_mixtures_of_features_match_apricot(options):
    assert_same(*(mixture_of_features(library, **options).fit(np.abs(X)) for library in (ours, apricot)))


def test_streams_match_apricot():
    options = {"optimizer_kwds": {"epsilon": 0.1}}
    for build, data in (
        (lambda library: make(library, "FacilityLocation", metric="cosine", reservoir=X[::2], **options), X),
        (lambda library: make(library, "MaxCoverage", **options), BINARY),
        (lambda library: mixture_of_features(library, **options), np.abs(X)),
    ):
        mine, theirs = build(ours), build(apricot)
        for batch in np.split(data, [30, 200]):
            theirs.partial_fit(batch)
            assert_same(mine.partial_fit(batch), theirs)
            np.testing.assert_array_equal(mine.subset, data[mine.ranking])
            mine = pickle.loads(pickle.dumps(mine))


def test_a_sampled_reservoir_matches_apricot():
    mine, theirs = (make(library, "FacilityLocation", max_reservoir_size=50) for library in (ours, apricot))
    theirs.partial_fit(X)
    assert_same(mine.partial_fit(X), theirs)


def test_a_stream_is_measured_against_its_latest_reservoir():
    selector, ordered = make(ours, "FacilityLocation", metric="cosine"), np.argsort(X[:, 0])
    for batch in np.split(X[ordered], [1, 40, 200]):
        selector.partial_fit(batch)
    assert selector.gains.sum() == pytest.approx(COSINES[ordered[selector.ranking]].max(0).mean())
    assert selector.gains.sum() > 0.8 * make(ours, "FacilityLocation", metric="cosine").fit(X).gains.sum() / len(X)


@pytest.mark.parametrize("name", ON_GRAPHS[1:])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
def test_streams_of_the_other_functions_come_close_to_fit(name, metric):
    whole = make(ours, name, metric=metric, optimizer="lazy").fit(X)
    once = make(ours, name, metric=metric).partial_fit(X)
    np.testing.assert_array_equal(once.ranking, whole.ranking)
    np.testing.assert_allclose(once.gains * len(X), whole.gains)
    selector = make(ours, name, metric=metric)
    for batch in np.split(X, [5, 100, 200]):
        selector.partial_fit(batch)
    np.testing.assert_array_equal(selector.subset, X[selector.ranking])
    assert selector.gains.sum() * len(X) == pytest.approx(whole.gains.sum(), rel=0.25)


@pytest.mark.parametrize("name", [*ON_GRAPHS, "MaxCoverage"])
def test_a_stream_keeps_its_budget_and_initial_subset(name):
    selector, data = make(ours, name, initial_subset=[0, 1, 2]), BINARY if name == "MaxCoverage" else X
    for rows in np.split(np.arange(len(X)), [100, 200]):
        selector.partial_fit(data[rows], sample_cost=COSTS[rows])
    assert 8 < COSTS[selector.ranking].sum() <= 16
    assert selector.ranking.min() > 2
    assert len(set(selector.ranking)) == len(selector.ranking)


def test_fit_with_the_sieve_matches_apricot():
    assert_like_apricot("FacilityLocation", X, metric="cosine", optimizer="sieve")


def peak_memory(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_the_sieves_memory_follows_the_nonzeros():
    rng = np.random.default_rng(0)
    cells = np.repeat(np.arange(500), 10), rng.integers(10**7, size=5000)
    wide = scipy.sparse.csr_matrix((rng.random(5000), cells), (500, 10**7))
    selector = FeatureBasedSelection(20, optimizer="sieve")
    assert peak_memory(lambda: selector.fit(wide)) < 2**24
    assert_same(selector, FeatureBasedSelection(20, optimizer="sieve").fit(wide[:, np.unique(cells[1])].toarray()))


@pytest.mark.parametrize("name", ON_GRAPHS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_memory_holds_no_matrix_of_all_pairs(name, metric):
    points = np.random.default_rng(0).standard_normal((4000, 8))
    assert peak_memory(lambda: make(ours, name, metric=metric, n_jobs=2).fit(points)) < len(points) ** 2 / 2


@pytest.mark.parametrize(
    "points",
    [
        X,
        X[:1],
        X[:, :1],
        X + 1e9,
        np.column_stack([X, np.full(len(X), 1e40)]),
        X * 1e-60,
        np.eye(70),
        np.zeros((9, 2)),
        X / np.linalg.norm(X, axis=1)[:, None],
    ],
    ids=["clusters", "one", "line", "far", "offset", "tiny", "tied", "equal", "sphere"],
)
def test_the_diameter_is_exact(points):
    assert squared_diameter(points, 2) == pytest.approx(cdist(points, points, "sqeuclidean").max(), rel=1e-13, abs=0)


@pytest.mark.parametrize("name", ON_GRAPHS)
@pytest.mark.parametrize("data", [np.repeat(X[:3], 6, axis=0), np.zeros((18, 2))], ids=["copies", "zeros"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_every_row_can_be_picked_once(name, data, metric):
    assert sorted(make(ours, name, 18, metric=metric).fit(data).ranking) == list(range(18))


def test_layout_and_scale_do_not_change_the_picks():
    whole = np.round(X * 8)
    expected = FacilityLocationSelection(16).fit(whole).ranking
    for data in whole.tolist(), whole.astype(np.int8), np.asfortranarray(whole, np.float32), whole + 2**40:
        np.testing.assert_array_equal(FacilityLocationSelection(16).fit(data).ranking, expected)
    for scale in 2.0**-100, 2.0**100:
        np.testing.assert_array_equal(FacilityLocationSelection(16).fit(whole * scale).ranking, expected)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"metric": "precomputed"}, X, "must be square"),
        ({"metric": "precomputed"}, COSINES - 0.5, "negative and positive"),
        ({"metric": "precomputed"}, -COSINES, "no row has any gain"),
        ({}, scipy.sparse.csr_matrix(X), "dense features"),
        ({}, np.where(X[7, 2] == X, np.nan, X), "row 7, column 2"),
        ({}, X * 1e200, "too large"),
        ({}, X * 1e-200, "too small"),
        ({}, X[:10], "only 10 rows"),
        ({"metric": "corr"}, np.vstack([X, np.ones(11)]), "row 330 of X is constant"),
        ({"metric": "nearness"}, X, "metric"),
        ({"metric": "cityblock"}, np.zeros((10**6, 1)), "set n_neighbors"),
        ({"n_neighbors": 330}, X, "n_neighbors must be from 1 to 329"),
        ({"initial_subset": X[:2]}, X, "row numbers or a mask"),
    ],
)
def test_bad_input_is_refused(options, data, message):
    with pytest.raises(ValueError, match=message):
        FacilityLocationSelection(16, **options).fit(data)


def test_bad_mixtures_are_refused():
    part = FeatureBasedSelection(1)
    for functions, weights, message in (
        ([part], None, "two"),
        ([part] * 2, [1], "each"),
        ([part] * 2, [1, np.nan], "fin"),
    ):
        with pytest.raises(ValueError, match=message):
            MixtureSelection(2, functions, weights)


@pytest.mark.parametrize("name", [name for name in dir(apricot) if name.endswith("Selection")])
def test_paths_and_arguments_are_apricots(name):
    theirs = getattr(apricot, name)
    mine = getattr(importlib.import_module(f"rankcore.{theirs.__module__}"), name)
    assert mine is getattr(ours, name)
    expected, found = (list(inspect.signature(kind).parameters.values()) for kind in (theirs, mine))
    assert [each.name for each in found[: len(expected)]] == [each.name for each in expected]
    for one, other in zip(found, expected, strict=False):
        assert one.default == other.default or one.default is None


@pytest.mark.parametrize("name", ON_GRAPHS)
def test_selectors_can_be_cloned_and_pickled(name):
    selector = make(ours, name).fit(X)
    assert_same(sklearn.base.clone(selector).fit(X), pickle.loads(pickle.dumps(selector)))
