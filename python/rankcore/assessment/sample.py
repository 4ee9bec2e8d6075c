"""The rows that the splits select from."""

import itertools
import math
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.view import MatrixView
from rankcore._methods.design import Design
from rankcore._methods.sampling import capped_chances, round_quotas

MIN_ROWS = 1 << 15
UNSAMPLED_ROWS = 2 * MIN_ROWS
ROWS_PER_PICK = 8
MAX_BYTES_IN_MEMORY = 1 << 28
# They pick the most extreme rows, and a sample's are less extreme, so they get as many rows as memory allows.
EXTREME_METHODS = ("greedy", "top-loss", "top-variance")
INDEX_BYTES = 24  # For each row: its number, its place in a shuffle, and a running sum.
ROWS_PER_DRAW = 1 << 17
UNIFORM_DRAWS, DRAWS_AT_ONCE = 48, 8
DENSE_SHARE = 1 / 32
SHUFFLED_CELLS = 1 << 22


def rows_needed(view: MatrixView, method: str, size: int) -> int:
    """Sampling adds the error of a uniform sample this large, which is small beside a coreset's own."""
    wanted = MIN_ROWS + ROWS_PER_PICK * size
    if view.examples <= UNSAMPLED_ROWS:
        return view.examples
    if method in EXTREME_METHODS:
        wanted = max(wanted, MAX_BYTES_IN_MEMORY // (view.probes * _stored_type(view).itemsize + INDEX_BYTES))
    return min(wanted, view.examples)


class RowSample:
    """A uniform sample, stored probe by probe, so that swapping a few probes makes any set of them one view.

    Where examples count unequally, "uniform" means that their chances follow their shares.
    """

    def __init__(self, view: MatrixView, count: int, rng: "np.random.Generator", design: Design) -> None:
        if design.shares is None:
            rows, shares = _draw(view.examples, count, rng), None
        else:
            rows, shares = next(_draws_by_share(design, np.array([count]), rng))
        self.rows: NDArray[np.int64] = rows
        self.design, count = design.at(rows, shares), len(rows)
        self._values = _allocate((view.probes, count), _stored_type(view))
        self._places = np.arange(view.probes)
        for block in view.blocks(count):
            self._values[:, block] = view.raw_rows(self.rows[block]).T

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, probes: NDArray[np.intp]) -> NDArray[Any]:
        """These probes' columns, in some order. The view is valid until the next call."""
        inside, wanted = self._places < len(probes), np.isin(np.arange(len(self._places)), probes)
        for pair in np.column_stack([np.flatnonzero(wanted & ~inside), np.flatnonzero(inside & ~wanted)]):
            places = self._places[pair]
            self._values[places] = self._values[places[::-1]]
            self._places[pair] = places[::-1]
        return self._values[: len(probes)].T

    def take(self, rows: NDArray[np.int64], probes: NDArray[np.intp]) -> NDArray[Any]:
        """A copy of these cells. `rows` are positions in the sample."""
        return np.array([self._values[place].take(rows) for place in self._places[probes]]).T

    def uniform_means(self, sizes: NDArray[np.int64], rng: "np.random.Generator") -> NDArray[np.float64]:
        """The probes' means on uniform samples, shaped (sizes, draws, probes).

        Any run of shuffled rows, which may wrap around, is a uniform sample. So running sums give all sizes at once.
        """
        if self.design.shares is not None:
            batches = range(UNIFORM_DRAWS // DRAWS_AT_ONCE)
            return np.concatenate([self._means_by_share(sizes, rng) for _ in batches], axis=1)[..., self._places]
        shuffles = min(max(SHUFFLED_CELLS // self._values.size, 1), 16)
        runs, count = math.ceil(UNIFORM_DRAWS / shuffles), len(self)
        starts = np.arange(runs) * count // runs
        laps, ends = np.divmod(starts + sizes[:, None], count)
        # Only the sums up to these cuts are needed, and summing between them is much faster than a running sum.
        cuts = np.union1d(starts, ends)
        starts, ends = np.searchsorted(cuts, starts), np.searchsorted(cuts, ends)
        sums, running = np.empty((len(sizes), shuffles, runs, len(self._places))), np.zeros(len(cuts) + 1)
        for shuffle in range(shuffles):
            order = rng.permutation(count)
            for probe, place in enumerate(self._places):
                np.cumsum(np.add.reduceat(self._values[place].take(order).astype(np.float64), cuts), out=running[1:])
                sums[:, shuffle, :, probe] = laps * running[-1] + (running[ends] - running[starts])
        return sums.reshape(len(sizes), shuffles * runs, -1) / sizes[:, None, None]

    def _means_by_share(self, sizes: NDArray[np.int64], rng: "np.random.Generator") -> NDArray[np.float64]:
        """For a few draws. One product with all rows is faster than fetching those of each large sample."""
        means, large = np.empty((len(sizes), DRAWS_AT_ONCE, len(self._places))), sizes > DENSE_SHARE * len(self)
        dense, places = np.zeros((large.sum(), DRAWS_AT_ONCE, len(self))), np.cumsum(large) - 1
        for draw in range(DRAWS_AT_ONCE):
            for at, (rows, weights) in enumerate(_draws_by_share(self.design, sizes, rng)):
                if large[at]:
                    dense[places[at], draw, rows] = weights
                else:
                    means[at, draw] = self._values.take(rows, axis=1) @ weights
        flat, columns = dense.reshape(-1, len(self)), MatrixView(self._values.T)
        sums = sum(flat[:, block] @ self._values[:, block].astype(np.float64).T for block in columns.blocks(len(self)))
        means[large] = np.reshape(sums, (-1, *means.shape[1:]))
        return means


def _draw(examples: int, count: int, rng: "np.random.Generator") -> NDArray[np.int64]:
    """Ascending rows. Many are drawn from equal runs in proportion, or numpy would list all the examples first."""
    runs = math.ceil(count / ROWS_PER_DRAW)
    rows = np.empty(count, np.int64)
    for start, end in itertools.pairwise(examples * run // runs for run in range(runs + 1)):
        share = rows[start * count // examples : end * count // examples]
        share[:] = start + np.sort(rng.choice(end - start, len(share), replace=False, shuffle=False))
    return rows


def _draws_by_share(
    design: Design, sizes: NDArray[np.int64], rng: "np.random.Generator"
) -> Iterator[tuple[NDArray[np.int64], NDArray[np.float64]]]:
    """For each size, ascending rows with their weights. Each task gets its part, and is sampled at random."""
    assert design.shares is not None
    order = rng.permutation(len(design.shares))
    if design.task_codes is not None:
        places = rng.permutation(tasks := design.task_codes.max() + 1).astype(np.min_scalar_type(tasks))
        order = order[np.argsort(places[design.task_codes[order]], kind="stable")]
    masses = np.asarray(design.relative_shares(order))
    for size in sizes:
        chances = capped_chances(masses, size)
        picks = np.flatnonzero(round_quotas(chances, size, rng.random()))
        picks = picks[np.argsort(order[picks])]
        weights = design.shares[order[picks]] / chances[picks]
        yield order[picks], weights / weights.sum()


def _stored_type(view: MatrixView) -> np.dtype[Any]:
    return np.dtype(view.values.dtype if view.values.ndim == 2 else np.float64)


def _allocate(shape: tuple[int, int], dtype: np.dtype[Any]) -> NDArray[Any]:
    needed = math.prod(shape) * dtype.itemsize
    if needed <= MAX_BYTES_IN_MEMORY:
        return np.empty(shape, dtype)
    if needed > shutil.disk_usage(folder := tempfile.gettempdir()).free:
        raise ValueError(
            f"this assessment needs {needed / 2**30:.1f} GiB of room in {folder}: "
            "assess a smaller size, or set TMPDIR to a larger disk"
        )
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)
