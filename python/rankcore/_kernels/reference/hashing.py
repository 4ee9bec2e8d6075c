"""SplitMix64, as a function of the seed and the row."""

import numpy as np
from numpy.typing import NDArray


def row_hashes(seed: int, rows: NDArray[np.int64]) -> NDArray[np.uint64]:
    steps = (rows.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return _scramble(_scramble(np.array([seed], np.uint64)) + steps)


def row_draws(seed: int, rows: NDArray[np.int64]) -> NDArray[np.float64]:
    return ((row_hashes(seed, rows) >> np.uint64(12)).astype(np.float64) + 0.5) / 2**52


def _scramble(z: NDArray[np.uint64]) -> NDArray[np.uint64]:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))
