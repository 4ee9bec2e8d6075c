"""The bounded pool of `dpp`, `herding` and `gradient-matching`, and the greedy loops that pick from it.

A loop reads all of its candidates at every pick. So that time grows only in proportion to the size, a large default
pool is cut into parts. Each gives its share of the picks, and goes on from the picks of the parts before it.

The pool is a leverage sample for `dpp`, and otherwise a uniform one. It takes 8 bytes a cell. By default it is as large
as the limits on rows, cells and work below allow, but holds at least twice the size.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.view import CACHED_CELLS, MatrixView
from rankcore._methods.base import Job
from rankcore._methods.subspace import centred_rows
from rankcore._util.arguments import whole_number

# Work is counted as pool x size x probes, and is divided by the number of parts.
DEFAULT_WORK, UNCUT_WORK, MAX_WORK = 1 << 31, 1 << 29, 1 << 40
DEFAULT_CELLS, MAX_CELLS = 1 << 22, 1 << 28
DEFAULT_ROWS = 1 << 18
# A part has enough rows to choose from, and enough picks to reach every direction.
FEWEST_PART_ROWS, FEWEST_PART_PICKS_PER_PROBE = 4096, 2


@dataclass(frozen=True)
class CandidatePool:
    """Its rows must be in random order: the parts are then alike, and ties go by the seed."""

    rows: int
    parts: int

    @classmethod
    def checked(cls, method: str, view: MatrixView, size: int, given: int | None) -> Self:
        """A pool that the caller gave is never cut. Refuses a job past the limits."""
        n, probes = view.examples, view.probes
        if given is None:
            affordable = min(DEFAULT_ROWS, DEFAULT_CELLS // probes, DEFAULT_WORK // (size * probes))
            rows = min(n, max(2 * size, affordable))
            most_parts = min(rows // FEWEST_PART_ROWS, size // (FEWEST_PART_PICKS_PER_PROBE * probes))
            parts = max(1, min(-(-rows * size * probes // UNCUT_WORK), most_parts))
        else:
            rows, parts = whole_number("pool", given, size, n), 1
        if size < n and (rows * probes > MAX_CELLS or rows * size * probes > MAX_WORK * parts):
            largest = min(MAX_CELLS // probes, MAX_WORK // (size * probes))
            mend = f"set pool to {largest:,} or less" if largest > size else "lower size, or use method 'quadrature'"
            raise ValueError(
                f"method {method!r} would pick {size:,} rows from a pool of {rows:,}, "
                f"and with {probes:,} probes the limit is a pool of {largest:,}: {mend}"
            )
        return cls(rows, parts)

    def herd(self, job: Job, features: NDArray[np.float32]) -> NDArray[np.int64]:
        """Each pick leaves the sum of the rows taken shortest."""
        picks, target = [], np.zeros(features.shape[1])
        for part, count in self._shares(job):
            picks.append(part.start + job.kernels.herding_selection(features[part], target, count))
            target -= features[picks[-1]].sum(0, dtype=np.float64)
        return np.concatenate(picks)

    def span(
        self, job: Job, features: NDArray[np.float32], target: NDArray[np.float64] | None = None
    ) -> NDArray[np.int64]:
        """Each pick most cuts the residual of a ridge regression of `target`, or without one most raises the volume."""
        picks: list[NDArray[np.int64]] = []
        gram = np.eye(features.shape[1])
        for part, count in self._shares(job):
            rows, wanted = features[part], target
            if picks:
                # In these coordinates I + X'X of the rows taken is the identity, which the kernels start from.
                taken = features[picks[-1]].astype(np.float64)
                gram += taken.T @ taken
                whitening = np.linalg.inv(np.linalg.cholesky(gram)).T
                rows, wanted = (rows @ whitening).astype(np.float32), None if target is None else target @ whitening
            if wanted is None:
                picks.append(part.start + job.kernels.volume_selection(rows, count))
            else:
                picks.append(part.start + job.kernels.forward_selection(rows, wanted, count))
        return np.concatenate(picks)

    def _shares(self, job: Job) -> Iterator[tuple[slice, int]]:
        job.progress.stage("Picking examples")
        edges = [self.rows * part // self.parts for part in range(self.parts + 1)]
        for start, stop in itertools.pairwise(edges):
            job.progress.part(start / self.rows, stop / self.rows)
            if count := job.size * stop // self.rows - job.size * start // self.rows:
                yield slice(start, stop), count


def pool_features(view: MatrixView, rows: NDArray[np.int64]) -> NDArray[np.float32]:
    features = np.empty((len(rows), view.probes), np.float32)
    for block in view.blocks(len(rows), CACHED_CELLS):
        features[block] = centred_rows(view, rows[block])
    return features
