"""The default method's quality, always on models that it never saw."""

import numpy as np
import pytest

import rankcore
from rankcore.metrics import kendall_distance
from tests.support.synthetic import cross_entropies


def held_out(losses, size, splits, count=32, **options):
    """Mean Kendall distance, and mean slope of estimated on true scores."""
    results, scores = [], losses.mean(0, dtype=np.float64)
    for seed in range(splits):
        probes, unseen = np.split(np.random.default_rng(seed).permutation(losses.shape[1]), [count])
        coreset = rankcore.select(losses.take(probes, 1), size, seed=seed, **options)
        estimates = coreset.score(losses[coreset.indices][:, unseen])
        results.append([kendall_distance(estimates, scores[unseen]), np.polyfit(scores[unseen], estimates, 1)[0]])
    return np.mean(results, 0)


@pytest.mark.parametrize(("weighted", "worth"), [(True, 2.5), (False, 1.1)])
def test_beats_a_larger_uniform_sample(fashion_errors, weighted, worth):
    distance, slope = held_out(fashion_errors, 300, 12, weighted=weighted)
    assert distance < held_out(fashion_errors, int(300 * worth), 12, method="uniform")[0]
    assert 0.8 < slope < 1.25


def test_beats_uniform_on_models_stronger_than_every_probe(fashion_errors):
    best_first = fashion_errors[:, np.argsort(fashion_errors.sum(0))]
    strong, truth = best_first[:, :64], best_first[:, :64].mean(0)

    def estimates(size, **options):
        coresets = [rankcore.select(best_first[:, 64::3], size, seed=seed, **options) for seed in range(16)]
        return np.array([each.score(strong[each.indices]) for each in coresets])

    chosen = estimates(300)
    assert kendall_distance(chosen, truth).mean() < kendall_distance(estimates(750, method="uniform"), truth).mean()
    assert 0.8 < np.polyfit(truth, chosen.mean(0), 1)[0] < 1.25


def test_gains_from_more_probes_and_is_safe_with_few(fashion_errors):
    two, eight, many = (held_out(fashion_errors, 300, 12, count)[0] for count in (2, 8, 96))
    assert many < eight < two < 1.05 * held_out(fashion_errors, 300, 12, 2, method="uniform")[0]


@pytest.mark.parametrize("name", ["fashion_cross_entropy", "imagenet_error"])
def test_beats_uniform_on_other_matrices(data_folder, name):
    losses = np.load(data_folder / f"{name}.npz")["losses"]
    assert held_out(losses, 300, 12)[0] < held_out(losses, 450, 12, method="uniform")[0]


@pytest.mark.parametrize("size", [15_000, 27_000])
@pytest.mark.parametrize(("weighted", "slack"), [(True, 1), (False, 1.1)])
def test_no_worse_than_uniform_at_large_sizes(fashion_errors, size, weighted, slack):
    uniform = held_out(fashion_errors, size, 8, method="uniform")[0]
    assert held_out(fashion_errors, size, 8, weighted=weighted)[0] < slack * uniform


def test_order_scale_and_offset_of_the_rows_do_not_cost_quality(fashion_errors):
    hardest_last = fashion_errors[np.argsort(fashion_errors.sum(1))]
    plain = held_out(fashion_errors, 300, 12)[0]
    for losses in hardest_last, fashion_errors * np.float32(1e-8), fashion_errors * 1e8 - 1e12:
        assert held_out(losses, 300, 12)[0] < 1.1 * plain


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("where", [np.s_[:, 3], np.s_[7, 3]], ids=["probe", "cell"])
def test_a_diverged_probe_costs_neither_order_nor_scale(weighted, where):
    probes, unseen = np.hsplit(cross_entropies(20_000, 100), [24])
    damaged, truth = probes.copy(), unseen.mean(0)
    damaged[where] *= 1e8

    def estimates(losses):
        coresets = [rankcore.select(losses, 200, weighted=weighted, seed=seed) for seed in range(10)]
        return np.array([each.score(unseen[each.indices]) for each in coresets])

    assert kendall_distance(estimates(damaged), truth).mean() < 1.2 * kendall_distance(estimates(probes), truth).mean()
    assert estimates(damaged).mean() == pytest.approx(truth.mean(), rel=0.05)
    assert list(rankcore.select(damaged, 50).indices) == list(rankcore.select(damaged, 50, backend="reference").indices)


def test_rounding_in_the_input_leaves_the_subset_alone():
    losses = cross_entropies(20_000, 16)
    flipped = rankcore.select(1 - losses, 200, higher_is_better=True)
    np.testing.assert_array_equal(flipped.indices, rankcore.select(losses, 200).indices)


def test_finds_rare_rows_that_the_pilot_misses():
    losses = np.zeros((400_000, 8), np.float32)
    losses[-5:] = cross_entropies(5, 8)
    assert set(range(399_995, 400_000)) <= set(rankcore.select(losses, 3000).indices)


def test_pool_option():
    losses = cross_entropies(3000, 8)
    assert rankcore.select(losses, 50, pool=600).options == {"weighted": True, "pool": 600}
    assert list(rankcore.select(losses, 50, pool=600).indices) != list(rankcore.select(losses, 50).indices)
    for pool in 49, 3001:
        with pytest.raises(ValueError, match="pool must be from 50 to 3,000"):
            rankcore.select(losses, 50, pool=pool)


def test_probe_limit():
    with pytest.raises(ValueError, match="at most 1,024"):
        rankcore.select(np.broadcast_to(0.0, (10**9, 1025)), 5)
