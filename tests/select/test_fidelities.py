import numpy as np
import pytest

import rankcore
from rankcore.metrics import kendall_distance
from tests.support.synthetic import cross_entropies

N = 8000


def fidelity(seed, informative, noise=0.0):
    """Its models differ only on one run of rows. The first 24 are the probes."""
    losses = np.zeros((N, 80), np.float32)
    losses[informative] = cross_entropies(N, 80, seed)[informative]
    luck = np.random.default_rng(seed).exponential(noise, losses[informative].shape)
    losses[informative] += luck
    return losses


EARLY, LATE = fidelity(1, slice(0, 2000)), 1000 * fidelity(2, slice(6000, N))
NOISY = fidelity(3, slice(6000, N), noise=0.6)


def distances(call, matrices, size, seeds=12, **options):
    """On the models that are not probes, for each fidelity."""
    results = []
    for seed in range(seeds):
        coresets = call([each[:, :24] for each in matrices], size, seed=seed, **options)
        pairs = zip(coresets, matrices, strict=True)
        results.append([kendall_distance(c.score(each[c.indices, 24:]), each[:, 24:].mean(0)) for c, each in pairs])
    return np.mean(results, 0)


@pytest.mark.parametrize("weighted", [True, False])
def test_a_shared_subset_serves_every_fidelity_at_its_own_scale(weighted):
    def uniform(matrices, size, seed):
        return [rankcore.select(each, size, method="uniform", seed=seed) for each in matrices]

    shared = distances(rankcore.select_shared, [EARLY, LATE], 200, weighted=weighted)
    assert (shared < distances(uniform, [EARLY, LATE], 200)).all()
    early, late = rankcore.select_shared([EARLY[:, :24], LATE[:, :20]], 200, weighted=weighted)
    np.testing.assert_equal([early.indices, early.weights], [late.indices, late.weights])
    assert late.score(LATE[late.indices, 24:]).mean() == pytest.approx(LATE[:, 24:].mean(), rel=0.1)


def test_importance_moves_the_effort():
    first, second = (distances(rankcore.select_shared, [EARLY, LATE], 200, importance=i) for i in ([9, 1], [1, 9]))
    assert first[0] < second[0] and first[1] > second[1]
    alone = rankcore.select_shared([EARLY, LATE], 200, importance=[1, 0])[0]
    np.testing.assert_array_equal(alone.indices, rankcore.select(EARLY, 200).indices)


@pytest.mark.parametrize("call", [rankcore.select_shared, rankcore.select_per_fidelity])
def test_the_worst_case_favours_the_fidelity_that_is_behind(call):
    by_sum, by_worst = (distances(call, [EARLY, NOISY], 300, 48, combine=combine) for combine in ("sum", "worst"))
    assert by_worst.max() < by_sum.max()


def test_tied_probes_do_not_take_the_whole_budget():
    tied = np.random.default_rng(0).permuted(np.tile(np.arange(N)[:, None] < 1104, 6), axis=0)
    assert len(rankcore.select_per_fidelity([tied, EARLY], 400)[1]) > 40


@pytest.mark.parametrize("total", [3, 4, 500, 2 * N + 7, 3 * N])
@pytest.mark.parametrize("combine", ["sum", "worst"])
def test_sizes_add_up(total, combine):
    matrices = [EARLY[:, :8], NOISY[:, :8], np.zeros((N, 2))]
    early, noisy, constant = map(len, rankcore.select_per_fidelity(matrices, total, combine=combine, method="uniform"))
    assert early + noisy + constant == total
    assert noisy >= early >= constant >= 1


@pytest.mark.parametrize(
    ("losses", "options", "message"),
    [
        (EARLY, {}, "a list with one"),
        ([EARLY, LATE[1:]], {}, "same examples"),
        ([EARLY, LATE], {"importance": [1]}, "2 fidelities"),
        ([EARLY, LATE], {"importance": [1, -1]}, "at least 0"),
        ([EARLY, LATE], {"combine": "mean"}, "one of"),
    ],
)
def test_refusals(losses, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rankcore.select_shared(losses, 10, **options)
