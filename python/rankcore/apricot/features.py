"""A feature matrix, dense or sparse, as rows for the engine."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.backends import Kernels
from rankcore._kernels.engine.concave import Concave, custom_concave, require_concave
from rankcore._kernels.engine.objective import GreedyObjective
from rankcore._kernels.engine.rows import DenseRows, Rows, SparseRows, require_few_enough, working_scale
from rankcore._kernels.summary import finite_summary
from rankcore._matrix.arrays import numbers
from rankcore._matrix.device_array import DeviceArray
from rankcore._matrix.view import MatrixView


class Features:
    def __init__(self, data: Any, place: Callable[[MatrixView], tuple[MatrixView, Kernels]], name: str = "X") -> None:
        self.sparse = hasattr(data, "tocsr")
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
            low, self.high = self.data.data.min(initial=0), float(self.data.data.max(initial=0))
            if not np.isfinite(low + self.high):
                at = np.argmin(np.isfinite(self.data.data))
                row = np.searchsorted(self.data.indptr, at, side="right") - 1
                raise ValueError(f"{name} has NaN or an infinite value at row {row}, column {self.data.indices[at]}")
        else:
            _, low, self.high = finite_summary(view, self.kernels, name)
        if low < 0:
            raise ValueError(f"{name} has negative values, and a feature-based function needs none: shift or clip them")

    def objective(self, function: Any, picks: float, *, submodular: bool) -> GreedyObjective:
        function = "sqrt" if function is np.sqrt else "log" if function is np.log1p else function
        scale = 1.0 if callable(function) else working_scale(self.high)
        concave = custom_concave(function) if callable(function) else Concave(function, scale * (function != "sqrt"))
        if submodular:
            require_concave(concave, picks * self.high)
        zero, each = np.full(self.columns, self.columns, np.int32), np.arange(self.columns, dtype=np.int32)
        return GreedyObjective(
            "aligned", concave, self.columns, zero, each, np.ones(self.columns), scale, concave.gain_unit(scale)
        )

    def rows(self, scale: float, listed: NDArray[np.int64] | None = None) -> Rows:
        data = self.data if listed is None else self.data[listed]
        if self.sparse:
            return SparseRows(data.data * scale, data.indices.astype(np.int32), data.indptr.astype(np.int64))
        return DenseRows(data, scale)

    def dense(self, listed: NDArray[np.int64]) -> NDArray[np.float64]:
        return np.asarray(self.data[listed].toarray() if self.sparse else self.data[listed], np.float64)
