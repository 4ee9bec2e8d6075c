"""The helpers that code written for apricot imports from `apricot.utils`."""

import heapq
import itertools
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from rankcore._kernels.backends import cpu_kernels, default_threads
from rankcore.apricot.features import Features
from rankcore.apricot.similarities import AS_GIVEN, Metric, Neighbors, SampledGraph, similarities


class PriorityQueue:
    """Gives out the item of the lowest weight, and among equals the one that came first."""

    def __init__(self, items: Iterable[Hashable] | None = None, weights: Iterable[float] | None = None) -> None:
        self.pq: list[tuple[float, int, Hashable]] = []
        self._turns: dict[Hashable, int] = {}
        self._counter = itertools.count()
        if items is not None and weights is not None:
            for item, weight in zip(items, weights, strict=True):
                self.add(item, weight)

    def add(self, item: Hashable, weight: float) -> None:
        self._turns[item] = next(self._counter)
        heapq.heappush(self.pq, (weight, self._turns[item], item))

    def remove(self, item: Hashable) -> None:
        del self._turns[item]

    def pop(self) -> tuple[float, Hashable]:
        while self.pq:
            weight, turn, item = heapq.heappop(self.pq)
            if self._turns.get(item) == turn:
                self.remove(item)
                return weight, item
        raise KeyError("the queue is empty")


def check_random_state(seed: Any) -> Any:
    """None stands for numpy's global generator."""
    if seed is None:
        return np.random
    return seed if hasattr(seed, "choice") else np.random.RandomState(seed)


def _calculate_pairwise_distances(
    X: Any, Y: Any = None, metric: Metric = "precomputed", n_neighbors: Neighbors = None
) -> Any:
    """Despite its name in apricot, the matrix of similarities."""
    if metric in AS_GIVEN:
        return X
    rows = host_features(X)
    if Y is None:
        return similarities(rows, metric, n_neighbors, default_threads()).stored().data
    return SampledGraph(rows, host_features(Y), metric, 1, 0).stored().data


def host_features(X: Any) -> Features:
    return Features(X, lambda view: (view, cpu_kernels()))
