"""A loss matrix as the kernels see it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

BLOCK_CELLS = 1 << 19
CACHED_CELLS = 1 << 17  # Blocks of this size keep their temporaries in the cache.
# The first pass over shards puts these numbers of `spaced_rows` aside, so they cost no second read.
SAMPLE_SIZES = SMALL_SAMPLE, LARGE_SAMPLE = 256, 4096
BAD_LOSS_QUANTILES, BAD_LOSS_CELLS = (0.98, 0.995), 1 << 15


@dataclass(frozen=True)
class MatrixView:
    """Examples by probes (by seeds, which are averaged). Kernels see `values * scale - shift`."""

    values: Any
    """A numpy array, a DeviceArray or Shards."""
    scale: float = 1.0
    shift: float = 0.0

    @property
    def examples(self) -> int:
        return len(self.values)

    @property
    def probes(self) -> int:
        return int(self.values.shape[1])

    def raw_rows(self, indices: NDArray[np.int64] | slice) -> NDArray[np.float64]:
        values = self.values
        # `take` is three times as fast as an index, but would first copy an array of any other layout whole.
        plain = isinstance(values, np.ndarray) and values.flags.c_contiguous and values.flags.aligned
        picked = values.take(indices, axis=0) if plain and not isinstance(indices, slice) else values[indices]
        rows = np.array(picked, np.float64, order="C")
        return rows if rows.ndim == 2 else rows.mean(2)

    def rows(self, indices: NDArray[np.int64] | slice) -> NDArray[np.float64]:
        rows = self.raw_rows(indices)
        rows *= self.scale
        rows -= self.shift
        return rows

    def at_hand(self, rows: NDArray[np.int64]) -> tuple["MatrixView", NDArray[np.int64]]:
        """An array in the host's memory that holds these rows, and their places in it."""
        if isinstance(self.values, np.ndarray):
            return self, rows
        return MatrixView(self.values[rows], self.scale, self.shift), np.arange(len(rows))

    def spaced_rows(self, count: int) -> NDArray[np.int64]:
        return np.linspace(0, self.examples - 1, min(self.examples, count), dtype=np.int64)

    def blocks(self, count: int, cells: int = BLOCK_CELLS) -> list[slice]:
        """Cuts `count` rows into runs that are small enough to copy."""
        step = max(1, cells // math.prod(self.values.shape[1:]))
        return [slice(start, min(start + step, count)) for start in range(0, count, step)]


@dataclass(frozen=True, kw_only=True)
class LossMatrix(MatrixView):
    """Finite losses, scaled so that lower is better, nearly all are at least 0, and their range is about 1."""

    means: NDArray[np.float64]
    low: float
    high: float
    """The extremes, before scaling."""

    @property
    def best_first(self) -> NDArray[np.intp]:
        return np.argsort(self.means, kind="stable")

    @cached_property
    def bad_loss(self) -> float:
        """How far a bad loss lies above a good one. It is the whole range for 0/1 errors, however rare they are."""
        rows = self.spaced_rows(LARGE_SAMPLE)
        excess = self.rows(rows[:: len(rows) * self.probes // BAD_LOSS_CELLS + 1]).ravel()
        excess -= excess.min()
        if not excess.any():
            return abs(self.scale) * (self.high - self.low or 1)
        high, extreme = np.quantile(excess, BAD_LOSS_QUANTILES, method="lower")
        # Where bad losses are rarer than that, each loss counts by its size. A few outliers must not set the scale.
        excess = np.minimum(excess, extreme or np.inf)
        return float(max(high, excess @ excess / excess.sum()))
