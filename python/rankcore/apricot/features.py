"""A stored matrix, dense or sparse: of features, or of similarities."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.backends import Kernels
from rankcore._kernels.engine.functions import Scored
from rankcore._kernels.engine.rows import DenseRows, Rows, SparseRows, require_few_enough
from rankcore._kernels.summary import finite_summary
from rankcore._matrix.arrays import numbers
from rankcore._matrix.device_array import DeviceArray
from rankcore._matrix.view import SMALL_SAMPLE, MatrixView

SPARSE_SHARE = 0.05
Place = Callable[[MatrixView], tuple[MatrixView, Kernels]]


class Data:
    """The matrix that a function sees, with a row for each example. It need not be stored."""

    count: int
    columns: int
    low: float
    """No value is below this."""
    kernels: Kernels
    cover_unit = pair_unit = 1.0
    """A stream's gains are means. These turn sums over the columns, and over pairs of rows, into them."""

    def stored(self) -> "Features":
        raise NotImplementedError

    def part(self, listed: NDArray[np.int64], columns_too: bool) -> "Data":
        raise NotImplementedError

    def rows(self) -> Scored:
        raise NotImplementedError

    def row_sums(self) -> NDArray[np.float64]:
        raise NotImplementedError

    def column_worths(self) -> NDArray[np.float64]:
        """For each column's example, the sum of its similarities to all examples."""
        return self.pairs().row_sums()

    def pairs(self) -> "Data":
        """The similarities of the rows to one another."""
        if self.count != self.columns:
            raise ValueError(
                f"this function needs the similarities of all pairs of rows, and X is {self.count:,} x "
                f"{self.columns:,}: give a metric, or pass the whole square matrix to fit"
            )
        return self

    def diagonal(self) -> NDArray[np.float64]:
        raise NotImplementedError


class Features(Data):
    def __init__(self, data: Any, place: Place, name: str = "X") -> None:
        self.sparse, self.place, self.name = hasattr(data, "tocsr"), place, name
        if self.sparse:
            self.data = data.tocsr().astype(np.float64)
            self.data.check_format()
            self.data.sum_duplicates()
        else:
            self.data = data if isinstance(data, DeviceArray) else numbers(name, data)
        if self.data.ndim != 2 or 0 in self.data.shape:
            raise ValueError(f"{name} must have rows and columns, not shape {self.data.shape}")
        self.count, self.columns = self.data.shape
        require_few_enough(self.count)
        view, self.kernels = place(MatrixView(self.data))
        self.data = view.values
        if self.sparse:
            self.low, self.high = float(self.data.data.min(initial=0)), float(self.data.data.max(initial=0))
            if not np.isfinite(self.low + self.high):
                at = np.argmin(np.isfinite(self.data.data))
                row = np.searchsorted(self.data.indptr, at, side="right") - 1
                raise ValueError(f"{name} has NaN or an infinite value at row {row}, column {self.data.indices[at]}")
        else:
            _, self.low, self.high = finite_summary(view, self.kernels, name)

    def stored(self) -> Self:
        return self

    def part(self, listed: NDArray[np.int64], columns_too: bool) -> Self:
        part = copy.copy(self)
        if columns_too and self.count == self.columns:
            part.data = self.data[listed][:, listed] if self.sparse else self.data[np.ix_(listed, listed)]
        else:
            part.data = self.data[listed]
        part.count, part.columns = part.data.shape
        return part

    def rows(self, scale: float = 1.0) -> Rows:
        if not self.sparse:
            return DenseRows(self.data, scale)
        values = self.data.data if scale == 1 else self.data.data * scale
        return SparseRows(values, np.asarray(self.data.indices, np.int32), self.data.indptr.astype(np.int64))

    def leanest_rows(self, scale: float) -> Rows:
        """Sparse rows also for a dense matrix that is mostly zeros."""
        view = MatrixView(self.data)
        if self.sparse or np.mean(self.data[view.spaced_rows(SMALL_SAMPLE)] != 0) > SPARSE_SHARE:
            return self.rows(scale)
        blocks = view.blocks(self.count)
        cells = np.concatenate([np.flatnonzero(self.data[rows] != 0) + rows.start * self.columns for rows in blocks])
        rows, columns = np.divmod(cells, self.columns)
        starts = np.searchsorted(rows, np.arange(self.count + 1))
        return SparseRows(self.data[rows, columns].astype(np.float64) * scale, columns.astype(np.int32), starts)

    def row_sums(self) -> NDArray[np.float64]:
        return np.asarray(self.data.sum(axis=1, dtype=np.float64)).ravel()

    def diagonal(self) -> NDArray[np.float64]:
        return np.array(self.data.diagonal(), np.float64)


def dense(rows: Any) -> NDArray[np.float64]:
    return np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, np.float64)
