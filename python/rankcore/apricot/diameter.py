"""The largest squared distance between points, without a look at most pairs."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.points import centred
from rankcore._matrix.view import MatrixView

MOST_GROUPS, FIRST_RING, WIDEST_RING = 256, 32, 512
PRODUCT_CELLS = 1 << 18

Floats = NDArray[np.float32]


def squared_diameter(points: NDArray[Any], threads: int) -> float:
    """The points are grouped around pivots. Only those far enough from a group's centre can be far from its members."""
    search = _Search(points)
    with ThreadPoolExecutor(threads) as pool:
        try:
            list(pool.map(search.scan_group, range(len(search.starts) - 1)))
        finally:
            search.stopped = True  # After Ctrl-C, the pool waits for the groups that have begun.
    return max(search.found)


class _Search:
    """Distances in float32 only rule pairs out. Those that remain are measured in float64."""

    def __init__(self, points: NDArray[Any]) -> None:
        self.points, view = points, MatrixView(points)
        centre, self.scale = centred(points)
        self.stopped = False
        blocks = view.blocks(len(points), PRODUCT_CELLS)

        def single(rows: Any) -> Floats:
            return np.asarray((points[rows] - centre) * self.scale, np.float32)

        pivots = single(view.spaced_rows(min(MOST_GROUPS, math.isqrt(len(points)) // 2 + 1)))
        halves = _lengths(pivots) / 2
        groups = np.concatenate([(single(rows) @ pivots.T - halves).argmax(1) for rows in blocks])
        self.order = np.argsort(groups.astype(np.uint16), kind="stable")
        self.starts = np.unique(np.append(0, np.cumsum(np.bincount(groups))))
        self.singles = np.empty(points.shape, np.float32)
        for rows in blocks:
            self.singles[rows] = single(self.order[rows])
        self.lengths = _lengths(self.singles)
        self.error = float(self.lengths.max()) * (points.shape[1] + 16) * 2.0**-22

        # A few steps from each point to its farthest come close to the answer, which rules out more.
        self.found, at = [0.0], int(self.lengths.argmax())
        for _ in range(3):
            farthest = int(self._distances(self.singles[at], 0).argmax())
            self._measure(np.array([at]), np.array([farthest]))
            at = farthest

    def scan_group(self, group: int) -> None:
        """Pairs a group's members, in rings from the outside in, with themselves and with all later groups."""
        first, end = self.starts[group : group + 2]
        reach = np.sqrt(self._distances(self.singles[first:end].mean(0), first) + self.error)
        members, width = np.argsort(-reach[: end - first]), FIRST_RING
        others = np.arange(len(reach))
        while len(members):
            others = others[reach[others] + reach[members[0]] > math.sqrt(self._bar() + self.error)]
            self._scan(first + members[:width], first + others)
            members, width = members[width:], min(2 * width, WIDEST_RING)

    def _scan(self, ring: NDArray[np.intp], others: NDArray[np.intp]) -> None:
        doubled, step = -2 * self.singles[ring], PRODUCT_CELLS // max(len(ring), self.points.shape[1]) + 1
        for start in range(0, len(others), step):
            if self.stopped:
                return
            part = others[start : start + step]
            distances = self.singles[part] @ doubled.T
            distances += self.lengths[part, None]
            farthest = distances.max(0) + self.lengths[ring]
            if (top := float(farthest.max())) > self._bar():
                # Whole numbers can tie in most pairs, so the close ones are measured as a block.
                close = distances + self.lengths[ring] > max(self._bar(), top - 2 * self.error)
                self._measure(part[close.any(1)], ring[close.any(0)])

    def _bar(self) -> float:
        """A pair that is farther apart than any so far is above this in float32."""
        return max(max(self.found) * self.scale * self.scale - self.error, 0.0)

    def _distances(self, point: Floats, first: int) -> Floats:
        return np.asarray(np.maximum(self.lengths[first:] - self.singles[first:] @ (2 * point) + point @ point, 0))

    def _measure(self, some: NDArray[np.intp], others: NDArray[np.intp]) -> None:
        if not len(some):
            return
        origin = self.points[self.order[some[0]]].astype(np.float64)
        a, b = self.points[self.order[some]] - origin, self.points[self.order[others]] - origin
        distance = float((_lengths(a)[:, None] + _lengths(b) - 2 * (a @ b.T)).max())
        if distance > max(self.found):
            self.found.append(distance)


def _lengths(points: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.einsum("ij,ij->i", points, points))
