"""Lining up what comes with the losses, such as labels and groups, with their examples or probes."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rankcore._matrix.arrays import as_sortable, pandas_ids, to_numpy
from rankcore._matrix.ids import rows_by_id
from rankcore._matrix.table import LossTable

EntriesLike: TypeAlias = ArrayLike | Mapping[Any, Any]
"""One entry for each example or probe: in their order, or under their ids in a Series, DataFrame or dict."""


def lined_up(name: str, values: Any, ids: Any, count: int, index: Any = None) -> Any:
    """`values` in the order of `ids` where both sides have ids, and otherwise in their own order.

    `count` is the number of rows that are wanted, and `index` their pandas index, if the losses were a DataFrame.
    """
    own_index: Any = values.index if hasattr(values, "iloc") else None
    by_row_number = isinstance(values, Mapping)
    values, own_ids, ids_are_a_column = _with_ids(name, values)
    # An unnamed pandas index may only number the rows. Two of them are matched as pandas would, where that works.
    unnamed = index is not None and own_index is not None and own_index.name is None and not ids_are_a_column
    if unnamed and index.equals(own_index):
        return values
    if own_ids is not None and ids is not None:
        try:
            return to_numpy(values)[rows_by_id(name, own_ids, ids)]
        except ValueError:
            if not (unnamed and len(own_index) == count and own_index.is_unique and index.isin(own_index).all()):
                raise
    with suppress(ValueError):
        if unnamed and (index.name is None or own_ids is not None):
            return to_numpy(values)[rows_by_id(name, own_index, index)]
        if by_row_number:
            return values[rows_by_id(name, own_ids, np.arange(count))]
    return values


def _with_ids(name: str, values: Any) -> tuple[Any, Any, bool]:
    """The values, their ids, and whether those come from elsewhere than a pandas index."""
    index_ids = pandas_ids(values)
    if isinstance(values, Mapping):
        entries = np.array(list(values.values()), object)
        fractions = any(isinstance(each, float | np.floating) for each in entries)
        numeric = fractions and all(isinstance(each, int | float | np.number) for each in entries)
        return entries.astype(np.float64) if numeric else as_sortable(entries), list(values), True
    if isinstance(values, LossTable):
        return values.losses, values.example_ids, True
    if not hasattr(values, "columns"):
        return values, index_ids, False
    from rankcore.inputs.columns import frame_entries

    entries, column_ids = frame_entries(name, values, several=name == "gradients")
    return entries, index_ids if column_ids is None else column_ids, column_ids is not None
