"""The bounded pool of `dpp` and `herding`, whose greedy loops read every candidate at every pick."""

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.view import MatrixView
from rankcore._methods.subspace import centred_rows
from rankcore._util.arguments import whole_number

# Work is counted as pool x size x probes.
DEFAULT_WORK, MAX_WORK = 1 << 31, 1 << 40
DEFAULT_CELLS, MAX_CELLS = 1 << 22, 1 << 28
DEFAULT_ROWS = 1 << 18


def pool_size(method: str, view: MatrixView, size: int, pool: int | None) -> int:
    """The number of candidates, given the caller's `pool`. Refuses a job past the limits."""
    n, probes = view.examples, view.probes
    largest = min(MAX_CELLS // probes, MAX_WORK // (size * probes))
    if pool is None:
        affordable = min(DEFAULT_ROWS, DEFAULT_CELLS // probes, DEFAULT_WORK // (size * probes))
        pool = min(n, max(2 * size, affordable))
    pool = whole_number("pool", pool, size, n)
    if pool > largest and size < n:
        mend = f"set pool to {largest:,} or less" if largest > size else "lower size, or use method 'quadrature'"
        raise ValueError(
            f"method {method!r} would pick {size:,} rows from a pool of {pool:,}, "
            f"and with {probes:,} probes the limit is a pool of {largest:,}: {mend}"
        )
    return pool


def pool_features(view: MatrixView, rows: NDArray[np.int64]) -> NDArray[np.float32]:
    features = np.empty((len(rows), view.probes), np.float32)
    for block in view.blocks(len(rows)):
        features[block] = centred_rows(view, rows[block])
    return features
