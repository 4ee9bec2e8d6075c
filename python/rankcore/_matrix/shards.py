"""An array that is never in memory as a whole, with as much of numpy's interface as input checks and methods use.

The default method holds up to two pieces of 64 MiB, its pool, and up to 128 MiB of the pool's rows, which it puts aside
during the pass. `top-loss`, `top-variance` and the one-pass optimizers also make two sequential passes. `uniform`,
`herding` and `gradient-matching` make one, and then fetch rows. `stratified` holds all labels in memory.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.pieces import PIECE_BYTES, ArrayPiece, Piece, cuts
from rankcore._matrix.shape_mixin import ShapeMixin
from rankcore._matrix.stitching import Done, Rows, Work, stitched
from rankcore._util.memory import fits
from rankcore._util.workers import ANYWHERE, HERE, Nodes, Workers

R = TypeVar("R")
Kept = tuple[NDArray[np.int64], NDArray[Any]]
"""Ascending row numbers, and those rows."""

TASK_BYTES = 1 << 29


@dataclass(frozen=True)
class Batch:
    """Consecutive pieces that one task reads."""

    pieces: tuple[Piece, ...]
    row_shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def nodes(self) -> Nodes:
        return self.pieces[0].nodes

    def chunks(self) -> Iterator[Rows]:
        for piece in self.pieces:
            first = piece.first
            for chunk in piece.chunks():
                yield Rows(first, self._alike(chunk))
                first += len(chunk)

    def read(self) -> NDArray[Any]:
        start = self.pieces[0].first
        values = np.empty((sum(piece.rows for piece in self.pieces), *self.row_shape), self.dtype)
        for chunk in self.chunks():
            values[chunk.first - start :][: len(chunk.values)] = chunk.values
        return values

    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        parts = np.split(rows, np.searchsorted(rows, [piece.first for piece in self.pieces[1:]]))
        wanted = zip(self.pieces, parts, strict=True)
        return np.concatenate([self._alike(piece.take(part - piece.first)) for piece, part in wanted if len(part)])

    def _alike(self, rows: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(rows, self.dtype).reshape(len(rows), *self.row_shape)


@dataclass(frozen=True, eq=False, repr=False)
class Shards(ShapeMixin):
    pieces: tuple[Piece, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    workers: Workers = HERE
    whole: NDArray[Any] | None = None
    """The array that the pieces were cut from, if there is one."""
    kept: dict[str, Kept] = field(default_factory=dict, init=False)
    """Rows that a pass has put aside, by purpose. Fetching them again would take most of another pass."""
    needed_next: list[NDArray[np.int64]] = field(default_factory=list, init=False)
    """Rows for the first pass to put aside."""

    @classmethod
    def of_array(cls, array: NDArray[Any], workers: Workers = HERE) -> Self:
        pieces = tuple(
            ArrayPiece(start, rows, ANYWHERE, workers.share(array[start : start + rows]))
            for start, rows in cuts(0, len(array), array[:1].nbytes)
        )
        return cls(pieces, array.shape, array.dtype, workers, array)

    def __repr__(self) -> str:
        return f"<Shards: {self.dtype.name}, shape {self.shape}>"

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def reshape(self, *_: int) -> Self:
        """As a matrix with the same rows."""
        return dataclasses.replace(self, shape=(len(self), math.prod(self.shape[1:])))

    def swapaxes(self, *_: int) -> NoReturn:
        raise ValueError(
            "each shard must have a row for each of its examples: save them so, and leave example_axis at 0"
        )

    def batches(self, count: int | None = None) -> list[Batch]:
        """About `count` of like length, where the pieces allow it. By default, as suits the workers."""
        if count is None:
            cores = self.workers.cores()
            count = cores * math.ceil(self.nbytes / (cores * TASK_BYTES)) if self.workers.remote else len(self)
        groups = itertools.groupby(
            self.pieces, lambda piece: ((piece.first + piece.rows // 2) * count // len(self), piece.nodes)
        )
        return [Batch(tuple(pieces), self.shape[1:], self.dtype) for _, pieces in groups]

    def sweep(self, work: Work[R], report: Callable[[float], None] | None = None, here: Workers = HERE) -> Iterator[R]:
        """One sequential pass. Yields what `work` makes of each run of whole blocks, in row order.

        `here` runs the tasks unless a cluster does.
        """
        workers = self.workers if self.workers.remote else here
        parts = workers.map(functools.partial(_sweep, work, len(self)), self.batches(), Batch.nodes)
        for part in stitched(itertools.chain.from_iterable(parts), work, len(self)):
            assert isinstance(part, Done)
            yield part.result
            if report:
                report(part.end / len(self))

    def __getitem__(self, rows: NDArray[np.int64] | slice) -> NDArray[Any]:
        """A copy of these rows."""
        listed = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.asarray(rows)
        if listed.ndim != 1 or listed.dtype.kind not in "iu" or ((listed < 0) | (listed >= len(self))).any():
            raise IndexError(f"shards take a slice, or a list of row numbers from 0 to {len(self) - 1:,}")
        values, missing = np.empty((len(listed), *self.shape[1:]), self.dtype), np.arange(len(listed))
        for kept in list(self.kept.values()):
            missing = _fill(values, listed, missing, kept)
        if len(missing):
            wanted = listed[missing]
            wanted = wanted if (wanted[1:] > wanted[:-1]).all() else np.unique(wanted)
            ahead = PIECE_BYTES // 4 * len(self) // self.nbytes
            in_order = isinstance(rows, slice) and len(listed) < ahead
            if in_order:  # The next slice will follow this one.
                wanted = np.union1d(wanted, np.arange(wanted[0], min(wanted[0] + ahead, len(self))))
            fetched = wanted, self._fetch(wanted)
            _fill(values, listed, missing, fetched)
            if len(wanted) <= ahead:
                self.kept["latest"] = fetched
        return values

    def _fetch(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        batches = self.batches()
        parts = np.split(rows, np.searchsorted(rows, [batch.pieces[0].first for batch in batches[1:]]))
        wanted = [(batch, part) for batch, part in zip(batches, parts, strict=True) if len(part)]
        return np.concatenate(list(self.workers.map(_take, wanted, lambda each: each[0].nodes())))

    def require_room(self, who: str = "this") -> None:
        """Refuse unless the whole array can be had."""
        if self.whole is None and not fits(self.nbytes):
            raise ValueError(
                f"{who} needs all rows at once, and the shards hold {self.nbytes / 2**30:,.1f} GiB, more than half the "
                "free memory: select by the default method or with optimizer='sieve', which work out of core"
            )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if self.whole is not None:
            return np.asarray(self.whole, dtype)
        self.require_room()
        whole, batches = np.empty(self.shape, self.dtype), self.batches()
        for batch, values in zip(batches, self.workers.map(Batch.read, batches, Batch.nodes), strict=True):
            whole[batch.pieces[0].first :][: len(values)] = values
        return np.asarray(whole, dtype)


def joined(parts: Iterable[Kept]) -> Kept:
    rows, values = zip(*parts, strict=True)
    return np.concatenate(rows), np.concatenate(values)


def _fill(values: NDArray[Any], listed: NDArray[np.int64], missing: NDArray[np.intp], kept: Kept) -> NDArray[np.intp]:
    """Copies the missing rows that are among the kept, and returns the positions still missing."""
    rows, source = kept
    if not len(rows):
        return missing
    places = np.minimum(np.searchsorted(rows, listed[missing]), len(rows) - 1)
    found = rows[places] == listed[missing]
    values[missing[found]] = source[places[found]]
    return np.asarray(missing[~found])


def _sweep(work: Work[R], total: int, batch: Batch) -> list[Rows | Done[R]]:
    return list(stitched(batch.chunks(), work, total))


def _take(wanted: tuple[Batch, NDArray[np.int64]]) -> NDArray[Any]:
    return wanted[0].take(wanted[1])
