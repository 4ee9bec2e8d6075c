"""The passes and greedy loops of `dpp`, `leverage` and `herding`."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.view import MatrixView


def _centred_blocks(view: MatrixView) -> Iterator[NDArray[np.float64]]:
    for block in view.blocks(view.examples):
        rows = view.rows(block).astype(np.float32).astype(np.float64)
        yield rows - rows.mean(1, keepdims=True)


def centred_gram(view: MatrixView) -> NDArray[np.float64]:
    return sum((rows.T @ rows for rows in _centred_blocks(view)), np.zeros((view.probes, view.probes)))


def squared_lengths(view: MatrixView, factor: NDArray[np.float64]) -> NDArray[np.float32]:
    """Of `factor` times each centred row."""
    return np.concatenate([((rows @ factor.T) ** 2).sum(1).astype(np.float32) for rows in _centred_blocks(view)])


def volume_selection(features: NDArray[np.float32], count: int) -> NDArray[np.int64]:
    """Each pick is the row that most raises det(I + X'X) of the rows taken."""
    rows, gram = features.astype(np.float64), np.eye(features.shape[1])
    picks: list[int] = []
    for _ in range(count):
        growth = 1 + (rows @ np.linalg.inv(gram) * rows).sum(1)
        picks.append(_first_best(-1 / growth, picks))
        gram += np.outer(rows[picks[-1]], rows[picks[-1]])
    return np.array(picks)


def herding_selection(features: NDArray[np.float32], target: NDArray[np.float64], count: int) -> NDArray[np.int64]:
    """Each pick is the row that leaves the sum of the rows taken closest to `target`."""
    rows = features.astype(np.float64)
    picks: list[int] = []
    for _ in range(count):
        cut = rows @ (target - rows[picks].sum(0)) - (rows**2).sum(1) / 2
        picks.append(_first_best(cut * np.abs(cut), picks))
    return np.array(picks)


def _first_best(gains: NDArray[np.float64], taken: list[int]) -> int:
    """Gains are compared as float32, in the form that the kernel gives them, so that the same ones tie."""
    rounded = gains.astype(np.float32)
    rounded[taken] = -np.inf
    return int(np.argmax(rounded))
