"""The rows that an objective scores."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.view import MatrixView

MAX_ROWS = 2**31 - 1


@dataclass(frozen=True)
class DenseRows(MatrixView):
    vote_error: float = 0.0
    """How far a vote in single precision may be off, beyond its own rounding."""

    def take(self, indices: NDArray[np.int64] | slice) -> Self:
        return type(self)(self.values[indices], self.scale, self.shift, self.vote_error)


@dataclass(frozen=True)
class SparseRows:
    """Compressed sparse rows of features, already scaled."""

    values: NDArray[np.float64]
    columns: NDArray[np.int32]
    starts: NDArray[np.int64]

    @property
    def examples(self) -> int:
        return len(self.starts) - 1


Rows = DenseRows | SparseRows


def working_scale(extent: float) -> float:
    """A power of four that brings `extent` near 1: scaling by it, and by its root, is exact."""
    return math.ldexp(1, max(-1000, min(-2 * (math.frexp(extent)[1] // 2), 1000)))


def exact_in_single(values: Any) -> bool:
    return bool(values.ndim == 2 and (values.dtype.itemsize <= 2 or values.dtype == np.float32))


def require_few_enough(rows: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"the greedy engine takes at most {MAX_ROWS:,} rows at once, not {rows:,}: stream them")
