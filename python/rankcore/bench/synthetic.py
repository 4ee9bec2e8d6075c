"""Seeded loss matrices from a small item-response model, and other data for the drop-in."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rankcore._kernels.backends import default_threads
from rankcore._util.blas import single_threaded_blas

HEAD_ROWS = 100_000
BLOCK_CELLS = 1 << 18


def cross_entropies(n: int, probes: int, seed: int = 0) -> NDArray[np.float32]:
    return _generate(n, probes, seed, np.float32, lambda losses: losses)


def errors(n: int, probes: int, seed: int = 0) -> NDArray[np.uint8]:
    return _generate(n, probes, seed, np.uint8, lambda losses: losses > np.log(2))


def clusters(n: int, dimensions: int, seed: int = 0) -> NDArray[np.float32]:
    """Points in 50 Gaussian clusters, whose centres spread twice as widely as their members."""
    rng = np.random.default_rng(seed)
    centres, points = (
        2 * rng.standard_normal((50, dimensions), np.float32),
        rng.standard_normal((n, dimensions), np.float32),
    )
    points += centres[rng.integers(len(centres), size=n)]
    return points


def sets(n: int, columns: int, seed: int = 0) -> NDArray[np.uint8]:
    """One cell in a hundred is 1."""
    return np.asarray(np.random.default_rng(seed).integers(100, size=(n, columns), dtype=np.uint8) == 0, np.uint8)


def _generate(
    n: int, probes: int, seed: int, dtype: DTypeLike, convert: Callable[[NDArray[Any]], NDArray[Any]]
) -> NDArray[Any]:
    """The first rows come from the stream that draws the probes, and each later block from a stream of its own."""
    losses, head, step = np.empty((n, probes), dtype), min(n, HEAD_ROWS), max(1, BLOCK_CELLS // probes)
    rng = np.random.default_rng(seed)
    traits, tastes = rng.standard_normal((head, 3)), rng.standard_normal((3, probes))
    ease, skills = rng.standard_normal((head, 1)), rng.normal(0, 0.4, probes)
    for start in range(0, head, step):
        rows = slice(start, min(start + step, head))
        logits = 1 + 2 * ease[rows] + skills + 0.4 * (traits[rows] @ tastes)
        losses[rows] = convert(np.logaddexp(0, -logits - rng.standard_normal(logits.shape)).astype(np.float32))

    loadings = np.vstack([0.4 * tastes, np.full(probes, 2)]).astype(np.float32)

    def fill(start: int) -> None:
        block, stream = losses[start : start + step], np.random.default_rng([seed, start])
        logits = stream.standard_normal(block.shape, np.float32) + (1 + skills).astype(np.float32)
        logits += stream.standard_normal((len(block), 4), np.float32) @ loadings
        block[:] = convert(np.log1p(np.exp(-logits)))

    if n > head:
        with single_threaded_blas(), ThreadPoolExecutor(default_threads()) as pool:
            list(pool.map(fill, range(head, n, step)))
    return losses


GENERATORS: dict[str, Callable[[int, int, int], NDArray[Any]]] = {
    "continuous": cross_entropies,
    "binary": errors,
    "clusters": clusters,
    "sets": sets,
}
