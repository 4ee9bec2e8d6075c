"""Which pairs of probes vote, and with what weight."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.arrays import numbers, to_numpy
from rankcore._util.arguments import one_of, whole_number

NEAR_TIE_QUANTILE = 0.1


def checked_pairs(pairs: Any, probes: int) -> Any:
    """`"all"`, a count of nearest ties, or an array of shape (pairs, 2)."""
    if isinstance(pairs, str):
        return one_of("pairs, as a word,", pairs, ("all",))
    if np.ndim(pairs) == 0:
        return whole_number("pairs", pairs, 1, 2**62)
    listed = to_numpy(pairs)
    if listed.ndim != 2 or listed.shape[1] != 2 or not len(listed) or listed.dtype.kind not in "iu":
        raise ValueError("pairs must be 'all', a number of nearest ties, or a list of (i, j) probe numbers")
    if listed.min() < 0 or listed.max() >= probes or (listed[:, 0] == listed[:, 1]).any():
        raise ValueError(f"each pair must name two different probes, from 0 to {probes - 1}")
    return listed


def checked_weights(weights: Any, pairs: Any, probes: int) -> Any:
    if isinstance(weights, str):
        return one_of("pair_weights, as a word,", weights, ("uniform", "near-tie"))
    if isinstance(pairs, int):
        raise ValueError("given pair_weights need pairs='all' or a list of pairs, not the nearest ties")
    count = probes * (probes - 1) // 2 if isinstance(pairs, str) else len(pairs)
    given = numbers("pair_weights", weights).astype(np.float64)
    if given.shape != (count,) or not np.isfinite(given).all() or given.min() < 0 or not given.any():
        raise ValueError(f"pair_weights must be {count:,} finite numbers, one for each pair: at least 0, and not all 0")
    return given


def choose_pairs(pairs: Any, means: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    if isinstance(pairs, np.ndarray):
        return pairs[:, 0], pairs[:, 1]
    first, second = np.triu_indices(len(means), 1)
    if isinstance(pairs, str):
        return first, second
    nearest = np.sort(np.argsort(np.abs(means[second] - means[first]), kind="stable")[:pairs])
    return first[nearest], second[nearest]


def weigh_pairs(weights: Any, margins: NDArray[np.float64]) -> NDArray[np.float64]:
    if isinstance(weights, np.ndarray):
        return weights
    if weights == "uniform" or not margins.any():
        return np.ones(len(margins))
    near = np.quantile(np.abs(margins[margins != 0]), NEAR_TIE_QUANTILE)
    return np.asarray(near / (near + np.abs(margins)), np.float64)
