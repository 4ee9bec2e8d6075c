"""A loss matrix, and folders of its shards."""

import itertools

import numpy as np

_rng = np.random.default_rng(0)
LOSSES = (_rng.gamma(1.0, 1.0, (20_000, 1)) * _rng.gamma(4.0, np.linspace(0.2, 0.4, 18), (20_000, 18))).astype("f4")
# More than ten shards, so that the order of their names matters: some tiny, one empty, some of several blocks.
EDGES = [3, 900, 900, 1000, 4096, 4100, 4200, 4300, 4400, 15_000, 19_999]


def save_npy(folder, losses, edges):
    for number, (start, stop) in enumerate(itertools.pairwise([0, *edges, len(losses)])):
        np.save(folder / f"part-{number}.npy", losses[start:stop].copy("K"))
    return folder
