import numpy as np
import pytest

import rankcore
from tests.support.synthetic import cross_entropies

LOSSES = cross_entropies(9000, 7)


@pytest.mark.parametrize(("method", "statistic"), [("top-loss", np.mean), ("top-variance", np.var)])
@pytest.mark.parametrize("size", [1, 100, 5000])
def test_top_methods_take_the_largest(method, statistic, size):
    expected = np.sort(np.argsort(-statistic(LOSSES, axis=1, dtype=np.float64))[:size])
    np.testing.assert_array_equal(rankcore.select(LOSSES, size, method=method).indices, expected)


def test_uniform_follows_the_seed_and_not_the_losses():
    def draw(losses, seed):
        return list(rankcore.select(losses, 50, method="uniform", seed=seed).indices)

    assert draw(LOSSES, 1) == draw(LOSSES[::-1], 1) != draw(LOSSES, 2)


def test_stratified_weights_restore_the_class_shares():
    labels = np.repeat(["cat", "dog", "owl"], [5000, 3333, 667])
    coreset = rankcore.select(LOSSES, 100, method="stratified", labels=labels)
    for name in "cat", "dog", "owl":
        chosen, share = labels[coreset.indices] == name, np.mean(labels == name)
        assert abs(chosen.sum() - 100 * share) < 1
        assert coreset.weights[chosen].sum() == pytest.approx(share)


def test_stratified_is_unbiased_with_more_classes_than_picks():
    labels = np.concatenate([np.zeros(4500, int), np.arange(4500) // 9 + 1])
    coreset = rankcore.select(LOSSES, 20, method="stratified", labels=labels)
    assert coreset.weights[labels[coreset.indices] == 0].sum() == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "stratified"}, "needs labels"),
        ({"method": "stratified", "labels": [1, 2]}, "9,000 examples"),
        ({"method": "stratified", "labels": np.full(9000, np.nan)}, "NaN at row 0"),
        ({"method": "uniform", "labels": np.zeros(9000)}, "belongs to 'stratified'"),
        ({"method": "top-loss", "pool": 100}, "belongs to 'quadrature'"),
        ({"method": "gradient-matching"}, "needs gradients"),
        ({"method": "gradient-matching", "gradients": np.ones((9, 2))}, r"shape \(9000,"),
        ({"method": "best"}, "must be one of 'quadrature'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        rankcore.select(LOSSES, 10, **options)


@pytest.mark.parametrize("weighted", [True, False])
def test_gradient_matching_finds_the_mean_gradient(weighted):
    gradients = np.random.default_rng(0).exponential(size=(9000, 20))
    coreset = rankcore.select(LOSSES, 60, method="gradient-matching", gradients=gradients, weighted=weighted)
    uniform_error = np.sqrt(20 / 60)
    assert np.linalg.norm(coreset.weights @ gradients[coreset.indices] - gradients.mean(0)) < uniform_error / 5
