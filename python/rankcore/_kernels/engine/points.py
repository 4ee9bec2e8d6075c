"""Points as rows of similarities that the kernels compute when they need them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.view import SMALL_SAMPLE, MatrixView

PANEL_POINTS, GROUP_POINTS = 16, 64
BLOCK_CELLS = 1 << 16


@dataclass(frozen=True)
class PointRows:
    """The similarity of two points is their squared dot product, or `ceiling` less their squared distance."""

    exact: MatrixView
    """Contiguous rows of float32 or float64."""
    unit_vectors: bool
    """Whether it is the squared dot product, for which every point has length 1 or 0."""
    ceiling: float
    sums: NDArray[np.float64]
    """Each point's similarities to all points, added up."""
    panels: NDArray[np.float32]
    """The points less a centre, times `scale`, shaped (panels, dimensions, points of a panel)."""
    squared_lengths: NDArray[np.float64]
    """Of those."""
    scale: float
    whole: bool
    """Whether every similarity is a whole number."""

    @property
    def examples(self) -> int:
        return self.exact.examples


def centred(points: NDArray[Any]) -> tuple[NDArray[np.float64], float]:
    """A centre, and a power of two that brings the points around it into the range of float32.

    Each coordinate of the centre is one of the data's, so that whole numbers stay whole, and their sums exact.
    """
    sample = points[MatrixView(points).spaced_rows(SMALL_SAMPLE)]
    centre = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
    extent = float(np.subtract(points.max(0), points.min(0), dtype=np.float64).max())
    return centre, math.ldexp(1, min(-math.frexp(extent)[1], 500))


def point_rows(points: NDArray[Any], unit_vectors: bool, ceiling: float) -> PointRows:
    view, (count, dimensions) = MatrixView(points), points.shape
    centre, scale = (np.zeros(dimensions), 1.0) if unit_vectors else centred(points)
    panels = _aligned_zeros(math.ceil(count / GROUP_POINTS) * GROUP_POINTS * dimensions)
    by_point = panels.reshape(-1, dimensions, PANEL_POINTS).transpose(0, 2, 1)
    lengths, total = np.empty(count), np.zeros(dimensions)
    step = math.ceil(BLOCK_CELLS / dimensions / PANEL_POINTS) * PANEL_POINTS
    for start in range(0, count, step):
        block = (points[start : start + step] - centre) * scale
        lengths[start : start + step] = np.einsum("ij,ij->i", block, block)
        total += block.sum(0)
        if len(block) % PANEL_POINTS:
            block = np.pad(block, ((0, -len(block) % PANEL_POINTS), (0, 0)))
        by_point[start // PANEL_POINTS :][: len(block) // PANEL_POINTS] = block.reshape(-1, PANEL_POINTS, dimensions)

    blocks = view.blocks(count, BLOCK_CELLS)
    if not unit_vectors:
        products = np.concatenate([np.einsum("ij,j->i", points[rows] - centre, total * scale) for rows in blocks])
        sums = count * ceiling - (count * lengths + lengths.sum() - 2 * products) / scale / scale
    elif dimensions <= count:
        moments = points.T @ points
        sums = np.concatenate([np.einsum("ij,ij->i", points[rows] @ moments, points[rows]) for rows in blocks])
    else:
        sums = np.square(points @ points.T).sum(1)  # This matrix is smaller than the points.
    if unit_vectors:
        sums[lengths == 0] = 1
    whole = (
        not unit_vectors and ceiling % 1 == 0 and all((points[rows].round() == points[rows]).all() for rows in blocks)
    )
    return PointRows(view, unit_vectors, ceiling, sums, panels, lengths, scale, whole)


def _aligned_zeros(count: int) -> NDArray[np.float32]:
    """A vector load that straddles two cache lines takes twice as long."""
    memory = np.zeros(count + 15, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:count]
