import itertools

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rankcore
from tests.support.synthetic import cross_entropies, errors, matrices

ALL_PAIRS = {"objective": "split", "concave": "sqrt", "pairs": "all", "pair_weights": "uniform"}
LOSSES = cross_entropies(300, 5)

SUBMODULAR = st.fixed_dictionaries(
    {"objective": st.sampled_from(["split", "aligned"]), "concave": st.sampled_from(["sqrt", "log", "cap"])}
)
OTHERS = st.sampled_from([{"objective": "hinge"}] + [{"objective": "absolute", "concave": c} for c in ("sqrt", "log")])
TERMS = st.sampled_from([{"pairs": "all"}, {"pairs": 3}, {"pair_weights": "near-tie", "pilot": 50}, {"rank": 1}])


def greedy(losses, size, **options):
    return rankcore.select(losses, size, method="greedy", **ALL_PAIRS | options)


def objective_value(losses, subset, objective, phi, pairs=None, weights=1):
    """Straight from the definitions."""
    losses = losses.astype(np.float64)
    i, j = np.triu_indices(losses.shape[1], 1) if pairs is None else np.transpose(pairs)
    votes, signs = (losses[:, j] - losses[:, i])[list(subset)], np.sign((losses[:, j] - losses[:, i]).sum(0))
    terms = {
        "split": lambda: phi(np.maximum(votes, 0).sum(0)) + phi(np.maximum(-votes, 0).sum(0)),
        "aligned": lambda: phi(np.maximum(signs * votes, 0).sum(0)),
        "hinge": lambda: phi(signs * votes.sum(0)),
        "absolute": lambda: phi(np.abs(votes.sum(0))),
    }
    return (weights * terms[objective]()).sum()


CURVES = {
    "sqrt": ({"concave": "sqrt"}, np.sqrt),
    "sqrt-eta": ({"concave": "sqrt", "eta": 0.3}, lambda u: np.sqrt(u + 0.3)),
    "log": ({"concave": "log", "unit": 0.2}, lambda u: np.log1p(u / 0.2)),
    "cap": ({"concave": "cap", "cap": 2.5}, lambda u: np.minimum(u, 2.5)),
    "cfunc": ({"concave": numba.cfunc("float64(float64)")(lambda u: u**0.3)}, lambda u: u**0.3),
}


@pytest.mark.parametrize("backend", ["native", "reference"])
@pytest.mark.parametrize(
    ("objective", "options", "phi"),
    [
        pytest.param(objective, *curve, id=f"{objective}-{name}")
        for objective in ("split", "aligned", "absolute")
        for name, curve in CURVES.items()
    ]
    + [("hinge", {"gamma": 0.4}, lambda u: np.minimum(u, 4 * 0.4))],
)
def test_marginal_gains_match_the_definitions(kernels, backend, objective, options, phi):
    losses, subset, pairs, weights = LOSSES * 7, [5, 80, 11], [(3, 0), (1, 2), (0, 4)], np.array([2, 0.5, 7])
    gains = rankcore.marginal_gains(
        losses, subset, objective=objective, pairs=pairs, pair_weights=weights, backend=backend, **options
    )

    def value(rows):
        return objective_value(losses, rows, objective, phi, pairs, weights)

    expected = [0 if row in subset else value([*subset, row]) - value(subset) for row in range(300)]
    np.testing.assert_allclose(gains, expected, rtol=1e-9, atol=1e-11)


@given(matrices(max_probes=20), SUBMODULAR, TERMS, st.integers(0, 60))
def test_screening_never_undercuts_a_gain(kernels, losses, curve, terms, taken):
    tracker = rankcore.GainTracker(losses, 100, **curve, **terms)
    tracker.add(np.arange(min(taken, len(losses))))
    exact, bounds = tracker.gains(), tracker.gains(exact=False)
    assert (bounds >= exact).all()
    if losses.dtype != np.float64 and "rank" not in terms:
        np.testing.assert_allclose(bounds, exact, rtol=2e-3, atol=1e-12)


@pytest.mark.parametrize("objective", ["split", "hinge"])
def test_screening_stays_tight_with_many_pairs(kernels, objective):
    tracker = rankcore.GainTracker(cross_entropies(320, 300), 100, objective=objective)
    tracker.add(np.arange(40))
    exact, bounds = tracker.gains(), tracker.gains(exact=False)
    assert (bounds >= exact).all()
    np.testing.assert_allclose(bounds, exact, atol=2e-3 * exact.max())


@given(matrices(max_probes=20), st.sampled_from([1e-4, 0.05, 1e4]), TERMS, st.integers(0, 60))
def test_screening_never_undercuts_a_hinge_gain(kernels, losses, gamma, terms, taken):
    tracker = rankcore.GainTracker(losses, 100, objective="hinge", gamma=gamma, **terms)
    tracker.add(np.arange(min(taken, len(losses))))
    exact, bounds = tracker.gains(), tracker.gains(exact=False)
    assert (bounds >= exact).all()
    np.testing.assert_allclose(bounds, exact, atol=1e-2 * np.ptp(losses.astype(float)))


@pytest.mark.parametrize("losses", [cross_entropies(3000, 6), errors(3000, 6), 1e6 + LOSSES.astype(float)])
def test_each_hinge_pick_has_the_largest_exact_gain_even_past_the_ceiling(kernels, losses):
    options = {"objective": "hinge", "gamma": 0.02}
    coreset = rankcore.select(losses, 120, method="greedy", optimizer="naive", **options)
    tracker = rankcore.GainTracker(losses, 120, **options)
    for row, gain in zip(coreset.indices, coreset.gains, strict=True):
        assert tracker.gains().max() == gain == tracker.add(row)[0]
    assert not coreset.gains[-10:].any()


@given(matrices(max_rows=3000, max_probes=12), SUBMODULAR, TERMS, st.floats(0, 1), st.integers(1, 3))
def test_lazy_equals_naive_pick_for_pick(kernels, losses, curve, terms, share, threads):
    size, options = max(1, int(share * min(len(losses), 400))), {"method": "greedy", **curve, **terms}
    lazy = rankcore.select(losses, size, optimizer="lazy", threads=threads, **options)
    naive = rankcore.select(losses, size, optimizer="naive", **options)
    np.testing.assert_array_equal(lazy.indices, naive.indices)
    np.testing.assert_array_equal(lazy.gains, naive.gains)


@pytest.mark.parametrize("losses", [cross_entropies(60_000, 7), errors(60_000, 7), 1e6 + LOSSES.astype(float)])
def test_each_lazy_pick_has_the_largest_exact_gain(losses):
    coreset, tracker = greedy(losses, 150), rankcore.GainTracker(losses, 150, **ALL_PAIRS)
    for row, gain in zip(coreset.indices, coreset.gains, strict=True):
        assert tracker.gains().max() == gain == tracker.add(row)[0]
    assert tracker.value == pytest.approx(objective_value(losses, coreset.indices, "split", np.sqrt))


@given(
    st.integers(0, 2**32),
    st.tuples(SUBMODULAR, st.sampled_from(["lazy", "stochastic", "sieve"]))
    | st.tuples(OTHERS, st.sampled_from(["naive", "stochastic"])),
    TERMS,
)
def test_backends_agree(seed, search, terms):
    losses, (curve, optimizer) = cross_entropies(200, 6, seed), search
    options = {"method": "greedy", "optimizer": optimizer, "seed": seed, **curve, **terms}
    native, reference = (rankcore.select(losses, 15, backend=name, **options) for name in ("native", "reference"))
    np.testing.assert_allclose(native.gains, reference.gains, rtol=1e-7, atol=1e-10)
    np.testing.assert_array_equal(native.indices, reference.indices)


@pytest.mark.parametrize("objective", ["split", "aligned"])
@pytest.mark.parametrize(("options", "phi"), CURVES.values(), ids=CURVES)
@pytest.mark.parametrize("seed", range(3))
def test_guarantees_against_brute_force(objective, options, phi, seed):
    losses = cross_entropies(11, 4, seed)

    def value(rows):
        return objective_value(losses, rows, objective, phi) - objective_value(losses, [], objective, phi)

    best = max(map(value, itertools.combinations(range(11), 3)))
    for optimizer, share in ("lazy", 1 - 1 / np.e), ("sieve", 1 / 2 - 0.05):
        coreset = greedy(losses, 3, objective=objective, optimizer=optimizer, **options)
        assert coreset.gains.sum() == pytest.approx(value(coreset.indices))
        assert value(coreset.indices) >= share * best


def test_absolute_is_neither_monotone_nor_submodular():
    losses = [[0, 1], [1, 0], [1, 0]]  # The votes are +1, -1 and -1.

    def gain_of_the_last(subset):
        return rankcore.marginal_gains(losses, subset, [2], objective="absolute")[0]

    assert gain_of_the_last([0]) == -1
    assert gain_of_the_last([0, 1]) == 1


@pytest.mark.parametrize("options", [{}, {"concave": "cap", "cap": 20}])
def test_repeated_rows_do_not_multiply_the_work(options):
    assert greedy(errors(200_000, 4), 2000, **options).evaluations < 10 * 200_000


def test_nearest_ties_are_the_closest_pairs():
    means = LOSSES.mean(0, dtype=np.float64)
    closest = sorted(itertools.combinations(range(5), 2), key=lambda pair: abs(np.subtract(*means[list(pair)])))[:4]
    np.testing.assert_allclose(*(rankcore.marginal_gains(LOSSES, [1], pairs=pairs) for pairs in (4, closest)))


def test_near_tie_weights_fall_with_the_margin():
    losses = np.vstack([np.eye(3), [[0, 0.1, 9]] * 7])
    gains = rankcore.marginal_gains(losses, [], [0, 2], **ALL_PAIRS | {"pair_weights": "near-tie"})
    assert gains[0] > 2 * gains[1]


def test_the_surrogate_votes_along_principal_directions():
    centred = LOSSES - LOSSES.mean(1, keepdims=True, dtype=np.float64)
    votes = centred @ np.linalg.svd(centred)[2][:2].T
    gains = rankcore.marginal_gains(LOSSES, [], objective="split", concave="sqrt", rank=2)
    np.testing.assert_allclose(gains, np.sqrt(np.abs(votes)).sum(1), rtol=1e-6)


@pytest.mark.parametrize("optimizer", ["lazy", "naive", "stochastic", "sieve", "threshold"])
def test_starting_from_a_subset(optimizer, tmp_path):
    first = greedy(LOSSES, 10)
    extended = greedy(LOSSES, 25, initial=first, optimizer=optimizer)
    assert list(extended.indices[:10]) == list(first.indices)
    assert extended.gains.sum() == pytest.approx(objective_value(LOSSES, extended.indices, "split", np.sqrt))
    if optimizer in ("lazy", "naive"):
        assert list(extended.indices) == list(greedy(LOSSES, 25).indices)
    extended.save(tmp_path / "subset.npz")
    assert rankcore.load(tmp_path / "subset.npz") == extended


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "absolute", "optimizer": "lazy"}, "opposite sign cancel"),
        ({"objective": "hinge", "optimizer": "sieve"}, "needs a submodular objective"),
        ({"concave": lambda u: u * u}, "not rising and concave"),
        ({"concave": lambda u: np.log(u - 1)}, "not finite"),
        ({"concave": lambda u: np.log(u - 1), "optimizer": "naive"}, "NaN or infinite"),
        ({"concave": numba.cfunc("float32(float32)")(lambda u: u)}, "signature"),
        ({"objective": "hinge", "concave": "log"}, "applies only"),
        ({"concave": "log", "eta": 1}, "applies only"),
        ({"optimizer": "lazy", "epsilon": 0.1}, "applies only"),
        ({"rank": 2, "pairs": 3}, "applies only"),
        ({"rank": 5}, "from 1 to 4"),
        ({"optimizer": "sieve", "epsilon": 1e-9}, "raise epsilon"),
        ({"pairs": [(0, 5)]}, "from 0 to 4"),
        ({"pair_weights": [1, 2]}, "10 finite numbers"),
        ({"initial": [1, 1]}, "more than once"),
        ({"initial": range(11)}, "at least 11"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rankcore.select(LOSSES, 10, method="greedy", **options)
