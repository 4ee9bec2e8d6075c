"""Putting several tables of the same examples in one order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rankcore._matrix.digests import require_same_digests
from rankcore._matrix.ids import rows_by_id
from rankcore._matrix.table import LossTable, rows_of


def in_one_order(tables: list[LossTable], sources: Sequence[Any], whose: str) -> list[LossTable]:
    """The tables with their rows in the order of the first table that has ids.

    Tables without ids are taken to be in that order already. Each result has the ids, digests and tasks of any.
    """
    tables = _with_row_numbers(tables, sources)
    ids = next((np.asarray(table.example_ids) for table in tables if table.example_ids is not None), None)
    ordered = []
    for table in tables:
        if ids is not None and table.example_ids is not None and not np.array_equal(table.example_ids, ids):
            rows = rows_by_id(f"one of {whose} tables", table.example_ids, ids)
            table = rows_of(table, rows)
        ordered.append(table)
    if len(lengths := {len(table.losses) for table in ordered}) > 1:
        raise ValueError(f"{whose} losses must be on the same examples, but their numbers are {sorted(lengths)}")
    known = [table.example_digests for table in ordered if table.example_digests is not None]
    for digests in known[1:]:
        require_same_digests(digests, known[0], f"one of {whose} tables")
    tasks = next((table.tasks for table in ordered if table.tasks is not None), None)
    return [replace(table, example_ids=ids, example_digests=next(iter(known), None), tasks=tasks) for table in ordered]


def _with_row_numbers(tables: list[LossTable], sources: Sequence[Any]) -> list[LossTable]:
    """Beside a shuffled default pandas index, one that is still in order gives ids too, as it does in pandas."""
    numbers = np.arange(len(tables[0].losses))
    unnamed = [hasattr(source, "iloc") and source.index.name is None for source in sources]
    ids = [np.asarray(each.example_ids) for each, is_pandas in zip(tables, unnamed, strict=True) if is_pandas]
    if not any(each.dtype.kind in "iu" and np.array_equal(np.sort(each), numbers) for each in ids):
        return tables
    return [
        replace(each, example_ids=np.arange(len(each.losses))) if is_pandas and each.example_ids is None else each
        for each, is_pandas in zip(tables, unnamed, strict=True)
    ]
