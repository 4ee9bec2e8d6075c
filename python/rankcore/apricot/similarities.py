"""apricot's similarities: a squared cosine or correlation, or else the largest distance less the distance."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.points import PointRows, centred, point_rows
from rankcore._kernels.engine.rows import exact_in_single
from rankcore._matrix.view import MatrixView
from rankcore._util.arguments import whole_number
from rankcore._util.blas import single_threaded_blas
from rankcore._util.extras import require
from rankcore._util.memory import available_bytes
from rankcore.apricot.diameter import squared_diameter
from rankcore.apricot.features import Data, Features, Place

Metric: TypeAlias = str | Callable[..., float]
AS_GIVEN, ANGULAR, SQUARED = ("precomputed", "ignore"), ("cosine", "corr", "correlation"), ("euclidean", "sqeuclidean")
LARGEST_SPREAD = 1e140  # Its square can still be summed over all pairs.


class NeighborSearch(Protocol):
    """Such as scikit-learn's `KNeighborsTransformer`."""

    def fit_transform(self, X: Any) -> Any: ...


Neighbors: TypeAlias = int | NeighborSearch | None


class PointGraph(Data):
    """The similarities under a metric that comes from dot products. The kernels compute them as they go."""

    low = 0.0

    def __init__(self, points: NDArray[Any], unit_vectors: bool, ceiling: float, like: "Features | PointGraph") -> None:
        self.points, self.unit_vectors, self.ceiling = points, unit_vectors, ceiling
        self.count = self.columns = len(points)
        self.kernels = like.kernels
        self.place: Place = like.place

    @cached_property
    def _rows(self) -> PointRows:
        with single_threaded_blas():
            return point_rows(self.points, self.unit_vectors, self.ceiling)

    @cached_property
    def _stored(self) -> Features:
        matrix = _distances_of_points(self.points, self.points, self.unit_vectors)
        np.fill_diagonal(matrix, 0)
        return Features(_below(self.ceiling, matrix), self.place)

    def rows(self) -> PointRows:
        return self._rows

    def stored(self) -> Features:
        return self._stored

    def part(self, listed: NDArray[np.int64], columns_too: bool) -> "PointGraph":
        return PointGraph(self.points[listed], self.unit_vectors, self.ceiling, self)

    def row_sums(self) -> NDArray[np.float64]:
        return self._rows.sums

    def diagonal(self) -> NDArray[np.float64]:
        return np.full(self.count, self.ceiling)


class SampledGraph(Data):
    """Similarities to a sample of a stream, which stands for the `population` of all its rows."""

    low = 0.0

    def __init__(self, features: Features, sample: Features, metric: Metric, population: int, ceiling: float) -> None:
        self._features, self._sample, self._metric = features, sample, metric
        self.count, self.columns, self.kernels = features.count, sample.count, features.kernels
        self.cover_unit, self.pair_unit = 1 / sample.count, 1 / population
        distances = _distances(features, sample, metric)
        self.ceiling = 1.0 if metric in ANGULAR else max(ceiling, float(distances.max()))
        self._stored = Features(_below(self.ceiling, distances), features.place)

    def stored(self) -> Features:
        return self._stored

    def part(self, listed: NDArray[np.int64], columns_too: bool) -> "SampledGraph":
        population = round(1 / self.pair_unit)
        return SampledGraph(self._features.part(listed, False), self._sample, self._metric, population, self.ceiling)

    def rows(self) -> Any:
        return self._stored.rows()

    def row_sums(self) -> NDArray[np.float64]:
        return self._stored.row_sums() * self.cover_unit / self.pair_unit

    def column_worths(self) -> NDArray[np.float64]:
        return _all_pairs(self._sample, self._metric, self.ceiling).row_sums() * self.cover_unit / self.pair_unit

    def pairs(self) -> Data:
        return _all_pairs(self._features, self._metric, self.ceiling)


def similarities(features: Features, metric: Metric, n_neighbors: Neighbors, threads: int) -> Data:
    if metric in AS_GIVEN:
        if metric == "precomputed" and features.count != features.columns:
            raise ValueError(f"precomputed similarities must be square, not {features.count:,} x {features.columns:,}")
        return features
    if n_neighbors is not None:
        return Features(_to_neighbors(features, metric, n_neighbors), features.place)
    if metric not in SQUARED:
        return _all_pairs(features, metric, 1.0 if metric in ANGULAR else None)
    points = _points(features, metric)
    with single_threaded_blas():
        return PointGraph(points, False, squared_diameter(points, threads), features)


def _all_pairs(features: Features, metric: Metric, ceiling: float | None) -> Data:
    if ceiling is not None and metric in ANGULAR + SQUARED:
        return PointGraph(_points(features, metric), metric in ANGULAR, ceiling, features)
    distances = _distances(features, features, metric)
    return Features(_below(distances.max() if ceiling is None else ceiling, distances), features.place, "the metric")


def _dense(features: Features) -> Any:
    if features.sparse:
        raise ValueError(
            "a metric needs dense features: call .toarray(), or pass similarities with metric='precomputed'"
        )
    return features.data


def _points(features: Features, metric: Metric) -> NDArray[Any]:
    """The rows as the kernels take them. Under an angular metric, they have length 1."""
    data = _dense(features)
    if metric not in ANGULAR:
        if (spread := features.high - features.low) and not 1 / LARGEST_SPREAD < spread < LARGEST_SPREAD:
            raise ValueError(f"{features.name} is too large or too small for its squared distances: rescale it")
        return np.require(data, np.float32 if exact_in_single(data) else np.float64, ["C", "A", "E"])
    points, view = np.empty(data.shape), MatrixView(data)
    for rows in view.blocks(len(data), 1 << 16):
        block = view.raw_rows(rows)
        if metric != "cosine":
            if (constant := block.min(1) == block.max(1)).any():
                raise ValueError(
                    f"row {rows.start + constant.argmax()} of {features.name} is constant, so it has no correlation: "
                    "drop it, or use metric='cosine'"
                )
            block -= block.mean(1, keepdims=True)
        largest = np.abs(block).max(1, keepdims=True)
        block /= np.where(largest > 0, largest, 1)  # Squares of the values themselves could overflow.
        points[rows] = block / np.maximum(np.sqrt(np.einsum("ij,ij->i", block, block)), 1)[:, None]
    return points


def _distances(features: Features, others: Features, metric: Metric) -> NDArray[np.float64]:
    if metric in ANGULAR + SQUARED:
        return _distances_of_points(_points(features, metric), _points(others, metric), metric in ANGULAR)
    _require_room(features.count, others.count)
    pairwise_distances = require("sklearn.metrics", extra="apricot").pairwise_distances
    return np.asarray(pairwise_distances(_dense(features), None if others is features else _dense(others), metric))


def _distances_of_points(points: NDArray[Any], others: NDArray[Any], unit_vectors: bool) -> NDArray[np.float64]:
    _require_room(len(points), len(others))
    if unit_vectors:
        products = points @ others.T
        return _below(1, np.square(products, out=products))
    centre = centred(others)[0]
    points, others = points - centre, others - centre
    distances: NDArray[np.float64] = points @ (-2 * others.T)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    distances += np.einsum("ij,ij->i", others, others)
    return np.maximum(distances, 0, out=distances)


def _below(ceiling: float, distances: NDArray[Any]) -> NDArray[Any]:
    """How far each lies below the ceiling, in place."""
    np.subtract(ceiling, distances, out=distances)
    return np.asarray(np.maximum(distances, 0, out=distances))


def _require_room(rows: int, columns: int) -> None:
    if (free := available_bytes()) is not None and 8 * rows * columns > free:
        raise ValueError(
            f"{rows:,} x {columns:,} similarities need {8 * rows * columns / 2**30:,.1f} GiB, and "
            f"{free / 2**30:,.1f} GiB is available: set n_neighbors, or use a built-in function with the euclidean, "
            "cosine or corr metric, which stores none"
        )


def _to_neighbors(features: Features, metric: Metric, n_neighbors: int | NeighborSearch) -> Any:
    """Each row keeps itself and its nearest others. As in apricot, a Euclidean distance is not squared here."""
    if hasattr(n_neighbors, "fit_transform"):
        given = _distances(features, features, metric) if metric in ANGULAR else _dense(features)
        graph = n_neighbors.fit_transform(given).tocsr()
    elif metric in ANGULAR:
        graph = _nearest_directions(_points(features, metric), _neighbor_count(n_neighbors, features) + 1)
    else:
        transformer = require("sklearn.neighbors", extra="apricot").KNeighborsTransformer
        search = transformer(n_neighbors=_neighbor_count(n_neighbors, features), metric=metric)
        graph = search.fit_transform(_dense(features))
    graph.data = _below(graph.data.max(), graph.data)
    return graph


def _neighbor_count(n_neighbors: object, features: Features) -> int:
    return whole_number("n_neighbors", n_neighbors, 1, features.count - 1)


def _nearest_directions(points: NDArray[np.float64], count: int) -> Any:
    """1 less the largest squared cosines, which are those with the nearest of the points and their opposites."""
    rows, zero = np.flatnonzero(points.any(1)), np.flatnonzero(~points.any(1))
    starts, ends, distances = zero, zero, np.zeros(len(zero))
    if len(rows):
        search = require("sklearn.neighbors", extra="apricot").NearestNeighbors(n_neighbors=min(count, len(rows)))
        chords, found = search.fit(np.vstack([points[rows], -points[rows]])).kneighbors(points[rows])
        starts = np.append(starts, np.repeat(rows, found.shape[1]))
        ends = np.append(ends, rows[found.ravel() % len(rows)])
        distances = np.append(distances, 1 - np.square(1 - chords.ravel() ** 2 / 2))
    # A point at a right angle is as near as its opposite, so both may have been found.
    once = np.unique(starts * len(points) + ends, return_index=True)[1]
    cells = np.where(starts == ends, 0, distances)[once], (starts[once], ends[once])
    return require("scipy.sparse", extra="apricot").csr_matrix(cells, (len(points), len(points)))
