import numpy as np
import pytest

import rankcore
from held_out import REGIMES, Matrix, matrix_paths


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("regime", REGIMES)
def test_slope_of_scores_on_held_out_models(record, regime, weighted):
    means = []
    for matrix in map(Matrix, matrix_paths()):
        losses, truth, slopes = matrix.losses, matrix.means, []
        for seed in range(24):
            probes, unseen = matrix.split(regime, seed)
            coreset = rankcore.select(losses.take(probes, 1), 300, weighted=weighted, seed=seed)
            slopes.append(np.polyfit(truth[unseen], coreset.score(losses[coreset.indices][:, unseen]), 1)[0])
        means.append(np.mean(slopes))
    record(f"{min(means):9.2f} to {max(means):.2f} over the matrices")
