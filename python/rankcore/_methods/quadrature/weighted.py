"""The weighted form: ridge regression of the target on the pool's features, dropping the rows that it needs least."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._methods.base import Choice, Job
from rankcore._methods.quadrature.features import Features
from rankcore._methods.quadrature.pool import chances
from rankcore._methods.quadrature.scan import Scan, Tilt

MAX_SPARE_ROWS = 500
SURVIVORS = 0.85  # Of each round.
ANCHORED_SIZE = 30_000  # At this size, weights are pulled halfway to the inverse chances.
STORED_BLOCKS = 4


def pool_plan(size: int, n: int) -> tuple[int, Tilt]:
    """The pool's spare rows and tilt. Much choice, or choice from most rows, fits what is peculiar to the probes."""
    spare = min(MAX_SPARE_ROWS, max(n * 15 // 100 - size, size // 2)) if size < ANCHORED_SIZE else 0
    return spare, Tilt(1, mass_limit=65536)


class _Ridge:
    """Minimises the features' squared misfit plus the noise that comes with the weights' distance from `anchors`."""

    def __init__(self, job: Job, features: Features, rows: NDArray[np.int64], anchors: NDArray[np.float64]) -> None:
        self._job, self._features, self._rows, self._anchors = job, features, rows, anchors
        self._stored = None
        # A huge pool's features can be larger than the matrix, and are made again for each pass.
        if len(job.losses.blocks(len(rows))) <= STORED_BLOCKS:
            self._stored = [np.concatenate(parts) for parts in zip(*self._whitened(np.arange(len(rows))), strict=True)]

    def solve(self, kept: NDArray[np.intp]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """For the rows at these positions: their weights, and the noise of each."""
        target = self._features.target
        gram, misfit = np.eye(len(target)), target.copy()
        at_hand = [[each[kept] for each in self._stored]] if self._stored else None
        for features, anchors, _ in at_hand or self._whitened(kept):
            gram += features.T @ features
            misfit -= anchors @ features
        residual = np.linalg.solve(gram, misfit)
        blocks = at_hand or self._whitened(kept)
        parts = [((features @ residual + anchors) / noise, noise) for features, anchors, noise in blocks]
        weights, noise = np.concatenate(parts, axis=1)
        # Undoing the ridge's shrinkage gives margins their true size.
        reached = 1 - residual @ target / (target @ target or 1)
        return weights / (reached if reached > 0 else 1), noise

    def _whitened(self, kept: NDArray[np.intp]) -> Iterator[list[NDArray[np.float64]]]:
        """Block by block: features and anchors in units of the rows' noise, and that noise."""
        for block in self._job.losses.blocks(len(kept)):
            features, variance = self._features.of(self._rows[kept[block]])
            noise = np.sqrt(variance)
            features /= noise[:, None]
            self._job.progress.report(block.stop / len(kept))
            yield [features, self._anchors[kept[block]] * noise, noise]


def choose(job: Job, scan: Scan, pool: NDArray[Any], features: Features, reliance: float) -> Choice:
    job.progress.stage("Picking examples")
    # A row stands for itself. In a large subset, where bias outweighs noise, it also stands for those not drawn.
    stands_for = len(pool) / job.size / chances(scan, pool)
    anchors = (1 + (stands_for - 1) * job.size / (job.size + ANCHORED_SIZE)) / job.losses.examples
    ridge, kept = _Ridge(job, features, pool["row"].copy(), anchors), np.arange(len(pool))
    tie_break = 1 + 1e-9 * pool["draw"]
    weights, noise = ridge.solve(kept)
    while len(kept) > job.size:
        surplus = len(kept) - max(job.size, int(SURVIVORS * len(kept)))
        # Dropping a row raises the expected error by about the square of its weight times its noise.
        kept = np.sort(kept[np.argpartition(weights * noise * tie_break[kept], surplus)[surplus:]])
        weights, noise = ridge.solve(kept)

    weights, plain = np.maximum(weights, 0), stands_for[kept] / stands_for[kept].sum()
    weights = reliance * weights + (1 - reliance) * plain
    return Choice(pool["row"][kept], weights, scale=float(weights.sum()))
