"""Runs of rows that can each be read alone."""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore import _native
from rankcore._util.workers import Nodes

BLOCK_ROWS = _native.CpuKernels.BLOCK_ROWS
PIECE_BYTES = 1 << 26
# Rows that lie closer together than this are cheaper to read in one sweep than one by one.
SWEEP_GAP_BYTES = 1 << 16


@dataclass(frozen=True)
class Piece(ABC):
    first: int
    """The number of its first row in the whole matrix."""
    rows: int
    nodes: Nodes

    @abstractmethod
    def chunks(self) -> Iterator[NDArray[Any]]:
        """All its rows in order, a bounded number at a time."""

    @abstractmethod
    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        """A copy of these rows, which are ascending and counted from the piece's start."""


@dataclass(frozen=True)
class ArrayPiece(Piece):
    """Rows from `start` on of an array, which may be a mapped file."""

    array: Callable[[], NDArray[Any]]
    start: int = 0

    def chunks(self) -> Iterator[NDArray[Any]]:
        array = self.array()
        with _advising(array, sweep=True):
            yield array[self.start : self.start + self.rows]

    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        array = self.array()
        with _advising(array, sweep=(rows[-1] - rows[0] + 1) * abs(array.strides[0]) < len(rows) * SWEEP_GAP_BYTES):
            return array[rows + self.start]


def cuts(first: int, rows: int, row_bytes: int) -> Iterator[tuple[int, int]]:
    """The start and length of each piece of a shard that begins at row `first`. No cut falls inside a block."""
    step = max(1, PIECE_BYTES // (row_bytes * BLOCK_ROWS)) * BLOCK_ROWS
    start = 0
    while start < rows:
        length = min(step - (first + start) % BLOCK_ROWS, rows - start)
        yield start, length
        start += length


def mapping_of(array: Any) -> mmap.mmap | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, mmap.mmap) else None


@contextmanager
def _advising(array: NDArray[Any], *, sweep: bool) -> Iterator[None]:
    """Without advice, the system would read megabytes around each scattered row."""
    mapping = mapping_of(array)
    if mapping is None or not hasattr(mapping, "madvise"):  # Windows takes none.
        yield
        return
    mapping.madvise(mmap.MADV_SEQUENTIAL if sweep else mmap.MADV_RANDOM)
    try:
        yield
    finally:
        mapping.madvise(mmap.MADV_NORMAL)
