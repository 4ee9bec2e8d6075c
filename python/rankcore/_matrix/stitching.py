"""Cutting a stream of rows where the kernels' blocks begin, so that shards of any length give the same sums.

The kernels sum fixed blocks of 4,096 rows, and the blocks' sums are added in order. Histograms hold integers, and a
row's random draw is a hash of the seed and its number in the whole matrix. Only beyond about 8 billion rows may
histograms differ in their last bit between cuts.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.pieces import BLOCK_ROWS

R = TypeVar("R")
Work = Callable[[NDArray[Any], int], R]
"""Takes a run of rows, and the number of the first."""


@dataclass(frozen=True)
class Rows:
    first: int
    values: NDArray[Any]


@dataclass(frozen=True)
class Done(Generic[R]):
    end: int
    result: R


def stitched(parts: Iterable[Rows | Done[R]], work: Work[R], total: int) -> Iterator[Rows | Done[R]]:
    """Does the work on all whole blocks among consecutive parts, and passes on the ends that make no whole block.

    Stitching those results again, with their neighbours', finishes the job. The last of `total` rows ends a block too.
    """
    held: list[Rows] = []
    for part in parts:
        if isinstance(part, Done):
            yield part
            continue
        first, values = part.first, part.values
        end = first + len(values)
        start = min(first + -first % BLOCK_ROWS, end)
        stop = end if end == total else max(start, end - end % BLOCK_ROWS)
        if start > first:
            held.append(Rows(first, np.array(values[: start - first])))
            if start % BLOCK_ROWS == 0 or start == total:
                seam, held = _joined(held), []
                yield seam if seam.first % BLOCK_ROWS else Done(start, work(seam.values, seam.first))
        if stop > start:
            yield Done(stop, work(values[start - first : stop - first], start))
        if end > stop:
            held = [Rows(stop, np.array(values[stop - first :]))]
    if held:
        yield _joined(held)


def _joined(parts: list[Rows]) -> Rows:
    return Rows(parts[0].first, np.concatenate([part.values for part in parts]))
