"""The first pass over a loss matrix, which checks its values and finds their scale."""

import math

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.backends import Kernels
from rankcore._matrix.view import SMALL_SAMPLE, LossMatrix, MatrixView


def finite_summary(
    view: MatrixView, kernels: Kernels, name: str = "losses", nan_mend: str = ""
) -> tuple[NDArray[np.float64], float, float]:
    """Column sums, minimum and maximum."""
    sums, low, high, bad_row = kernels.summarize(view)
    if bad_row >= 0:
        with np.errstate(all="ignore"):
            row = view.raw_rows(slice(bad_row, bad_row + 1))[0]
        column = int(np.argmin(np.isfinite(row)))
        what = "NaN" if np.isnan(row[column]) else "an infinite value"
        raise ValueError(
            f"{name} has {what} at row {bad_row}, column {column} (counting from 0): "
            f"drop that row or column, or replace the value{nan_mend if what == 'NaN' else ''}"
        )
    if not np.isfinite(sums).all() or not math.isfinite(high - low):
        raise ValueError(f"{name} is too large to sum in float64: divide it by a constant")
    return sums, low, high


def normalise(view: MatrixView, higher_is_better: bool, kernels: Kernels, nan_mend: str = "") -> LossMatrix:
    sums, low, high = finite_summary(view, kernels, nan_mend=nan_mend)
    scale = math.ldexp(-1.0 if higher_is_better else 1.0, min(-math.frexp(high - low)[1], 1000))
    # A low quantile and not the minimum, which one outlier could move far from all the others.
    sample = view.raw_rows(view.spaced_rows(SMALL_SAMPLE)).ravel() * scale
    shift = float(np.partition(sample, len(sample) // 100)[len(sample) // 100])
    means = (sums * scale - shift * view.examples) / view.examples
    return LossMatrix(view.values, scale, shift, means=means, low=low, high=high)
