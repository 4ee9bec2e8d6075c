"""A table's columns as one matrix. They stay columns, since turning them into rows would take longer than selecting."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rankcore._kernels.backends import default_threads
from rankcore._util.workers import HERE, TwoAtOnce

THREADED_BYTES = 1 << 24
# Few enough to stay in cache, and off a power of two so that the columns fall in different cache sets.
BLOCK_ROWS = 8208


def stacked(columns: Sequence[pa.ChunkedArray], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Nulls become NaN. Columns that lie evenly spaced in memory, as those of one pandas block do, are not copied."""
    chunks = [[chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks] for column in columns]
    if all(len(each) == 1 and each[0].dtype == dtype for each in chunks):
        whole = [each[0] for each in chunks]
        gaps = set(np.diff([each.ctypes.data for each in whole]).tolist())
        if len(gaps) == 1 and abs(gap := gaps.pop()) >= whole[0].nbytes:
            return np.asarray(_SpacedColumns(whole, gap))

    matrix = np.empty((len(columns[0]), len(columns)), dtype, order="F")

    def fill(at: int) -> None:
        np.concatenate(chunks[at], out=matrix[:, at], casting="unsafe")

    _fill_in_halves(matrix, fill, range(len(columns)))
    return matrix


def unstrided(columns: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Contiguous copies of a row-major array's columns. A block of its rows is read only once for all of them."""
    copies = np.empty((len(columns), len(columns[0])), columns[0].dtype)

    def fill(start: int) -> None:
        np.stack([column[start : start + BLOCK_ROWS] for column in columns], out=copies[:, start : start + BLOCK_ROWS])

    _fill_in_halves(copies, fill, range(0, copies.shape[1], BLOCK_ROWS))
    return list(copies)


def _fill_in_halves(matrix: NDArray[Any], fill: Callable[[int], None], steps: range) -> None:
    """Two threads copy nearly twice as fast as one."""
    workers = TwoAtOnce() if matrix.nbytes > THREADED_BYTES and default_threads() > 1 else HERE
    list(workers.map(lambda half: list(map(fill, half)), [steps[: len(steps) // 2], steps[len(steps) // 2 :]]))


class _SpacedColumns:
    """The base of a read-only matrix over these columns. It keeps each of them alive."""

    def __init__(self, columns: list[NDArray[Any]], gap: int) -> None:
        self._columns, first = columns, columns[0]
        self.__array_interface__ = {
            "version": 3,
            "data": (first.ctypes.data, True),
            "typestr": first.dtype.str,
            "shape": (len(first), len(columns)),
            "strides": (first.itemsize, gap),
        }
