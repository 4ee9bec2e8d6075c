"""Finding rows that are the sum or the mean of the others.

They are known by their values, up to rounding, whatever their ids. Those at the end of a table are left out. One that
stands elsewhere, above other statistics or below subtotals is refused, and so is a last row that is called "Total" or
"Mean" and is neither.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore.inputs.content import FEWEST_ROWS, FEWEST_ROWS_TO_COMPARE, Floats, rounding_error, sampled_rows

LAST_ROWS = 8  # This many rows of statistics are what pandas' describe() appends.
SEARCHED_COLUMNS = 4
BLOCK_ROWS = 1 << 16
FEWEST_COLUMNS = 4  # Fewer models can all earn partial credit on one example by chance.
MOST_CHANCE = 1e-4


@np.errstate(all="ignore")
def summaries_at_end(losses: NDArray[Any], totals: Floats) -> int:
    """How many of the last rows are sums or means. `totals` are the columns' sums.

    One that stands elsewhere is refused, since leaving it out would shift the numbers of the rows below it.
    """
    count = len(losses)
    for group, places in _suspects(losses, totals) if count > FEWEST_ROWS else ():
        sums, others = totals - losses[group].sum(0, dtype=np.float64), count - len(group)
        found = [row for row in group if others >= FEWEST_ROWS and _is_summary(losses, row, sums, others, places)]
        if found == list(range(others, count)):
            return len(found)
        if found:
            raise ValueError(
                f"row {found[0]} (counted from 0) is the sum or mean of other rows, so it is a summary and not an "
                "example: delete it, and any other rows of statistics"
            )
    if count > FEWEST_ROWS and _is_summary(losses, count - 1, (totals - losses[-1]) / 2, count - 1, 1):
        raise ValueError("the last row is half the sum of the others, as a grand total below subtotals is: delete them")
    _refuse_other_statistics(losses)
    return 0


def _refuse_other_statistics(losses: NDArray[Any]) -> None:
    """Percentages, counts and means by group are no sum or mean of all rows, but stand out at the ends of 0/1 rows."""
    if losses.shape[1] < FEWEST_COLUMNS or len(losses) < 2 * LAST_ROWS + FEWEST_ROWS_TO_COMPARE:
        return
    ends = np.r_[:LAST_ROWS, len(losses) - LAST_ROWS : len(losses)]
    odd = ends[(~_is_binary(losses[ends])).mean(1) > 0.5]
    parts = losses[sampled_rows(len(losses))], losses  # A sample mostly settles it.
    if len(odd) and all(np.count_nonzero(~_is_binary(part).all(1)) <= len(odd) for part in parts):
        raise ValueError(
            f"row {odd[0]} (counted from 0) holds other values than the examples' 0 and 1, so it looks like a "
            "summary: delete it, and any other rows of statistics; if it is an example, pass the losses as an array"
        )


def _is_binary(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((values == 0) | (values == 1))


def _suspects(losses: NDArray[Any], totals: Floats) -> Iterator[tuple[list[int], int]]:
    """Groups of rows that may summarise the rest, each with the number of places that it was chosen from."""
    count = len(losses)
    for length in range(1, min(LAST_ROWS, count) + 1):
        yield list(range(count - length, count)), length
    yield [0], 1
    yield [0, 1], 2

    def nearest(target: Floats) -> int:
        distances = np.zeros(count, np.result_type(losses.dtype, np.float32))
        for start in range(0, count, BLOCK_ROWS):
            for column, wanted in zip(losses[start : start + BLOCK_ROWS].T, target[:SEARCHED_COLUMNS], strict=False):
                gaps = column - np.float32(wanted)
                distances[start : start + BLOCK_ROWS] += np.abs(gaps, out=gaps)
        return int(np.argmin(distances))

    total = nearest(totals / 2)
    mean = nearest((totals - losses[total]) / (count - 1))
    for group in {total}, {mean}, {total, mean}:
        yield sorted(group), count


def _is_summary(losses: NDArray[Any], row: int, sums: Floats, others: int, places: int) -> bool:
    values = losses[row].astype(np.float64)
    error = rounding_error(values)
    # A sum may have been taken before its terms were rounded, unless they are whole numbers.
    for target, spread in (sums / others, 1.5), (sums, np.where(error < 0.5, 2 * np.sqrt(others), 1)):
        tolerance = error * spread + 1e-5 * np.abs(values)
        if not (np.abs(values - target) <= tolerance).all():
            continue
        rows = sampled_rows(len(losses))
        sample = losses[rows[rows != row]].astype(np.float64)
        near = np.abs(sample - target) <= tolerance
        chances = np.maximum(near.mean(0), np.fmin(2 * tolerance / sample.std(0), 1 / len(sample)))
        # No example has a value far beyond all others, or a fraction among whole numbers.
        fraction = (sample == sample.round()).all(0) & (error < 0.5)
        chances[(fraction | (np.abs(values) > 3 * np.abs(sample).max(0))) & ~near.any(0)] /= len(sample)
        # Twins are no further evidence, so only columns with different values count.
        chance = chances[np.unique(values, return_index=True)[1]].prod()
        if chance * places < MOST_CHANCE and not near.all(1).any():
            return True
    return False
