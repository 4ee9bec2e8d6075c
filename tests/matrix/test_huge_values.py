import numpy as np
import pytest

import rankcore
from rankcore._methods import METHODS
from tests.support.synthetic import cross_entropies


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("cell", [1e308, -1e308])
@pytest.mark.parametrize("scale", [1e-8, 0.01, 1])
def test_one_huge_cell_leaves_the_other_probes_scores_sound(method, cell, scale):
    losses = cross_entropies(300, 8).astype(np.float64) * scale
    own = {"stratified": {"labels": np.arange(300) % 3}, "gradient-matching": {"gradients": losses.copy()}}
    losses[7, 3] = cell
    coreset = rankcore.select(losses, 60, method=method, **own.get(method, {}))
    sound = np.delete(losses, 3, axis=1)
    assert coreset.score(sound[coreset.indices]).mean() == pytest.approx(sound.mean(), rel=0.5)
