import numpy as np
import pytest

import rankcore
from tests.support.synthetic import cross_entropies


@pytest.fixture(scope="module")
def million():
    return np.concatenate([cross_entropies(100_000, 64)] * 10)


@pytest.mark.parametrize("size", [100, 1000, 10_000])
def test_assess_a_million_rows(race, million, size):
    race(lambda: rankcore.assess(million, size), lambda: rankcore.select(million, size), "one select", rounds=3)


def test_rank_a_thousand_candidates(race):
    losses = cross_entropies(5000, 1032)
    coreset = rankcore.select(losses[:, :32], 500)
    subset = losses[coreset.indices, 32:]
    race(lambda: coreset.rank(subset), lambda: coreset.score(subset), "score", rounds=2)
