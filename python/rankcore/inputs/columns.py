"""Data frames and Arrow tables as loss tables. Arrow is imported on first use, to keep ``import rankcore`` light."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rankcore._matrix.arrays import pandas_ids
from rankcore._matrix.table import LossTable

if TYPE_CHECKING:
    import pyarrow as pa

    from rankcore.inputs.cells import Column
    from rankcore.inputs.roles import ColumnChoices

# Rows turned from columns into C order at a time: few enough to stay in cache, and off a power of two so
# that the columns fall in different cache sets.
_BLOCK_ROWS = 8208
# The title that pandas gives an unnamed index.
INDEX_TITLE = "Unnamed: 0"


def from_frame(frame: Any) -> LossTable:
    """Read a pandas or polars DataFrame or a pyarrow Table. A non-default pandas index gives the example ids."""
    from rankcore.inputs.roles import ColumnChoices

    return from_arrow(_to_arrow(frame), ColumnChoices())


def frame_entries(name: str, frame: Any, *, several: bool) -> tuple[Any, Any]:
    """What a DataFrame of labels, groups or gradients holds beside its id column, and that column if there is one."""
    from rankcore.inputs.cells import Column
    from rankcore.inputs.roles import Role, role_of_title

    table = _to_arrow(frame.reset_index(drop=True) if hasattr(frame, "iloc") else frame)
    columns = [Column(title, at, table.column(at)) for at, title in enumerate(table.column_names)]
    ids = next((column for column in columns if role_of_title(column.title) is Role.ID), None)
    if not several and len(columns) <= 2:
        ids = (ids or columns[0]) if len(columns) == 2 else None
    entries = [column for column in columns if column is not ids]
    if not entries or (len(entries) > 1 and not several):
        raise ValueError(f"{name} has {len(columns)} columns: keep only that of the {name}, and that of the ids")
    values = np.column_stack([each.numbers.to_numpy() for each in entries]) if several else entries[0].to_keys()
    return values, None if ids is None else ids.to_keys()


def _to_arrow(frame: Any) -> pa.Table:
    import pyarrow as pa

    if hasattr(frame, "iloc"):
        return _pandas_to_arrow(frame)
    return pa.table(frame) if isinstance(frame, pa.Table | pa.RecordBatch) else frame.to_arrow()


def classified(
    table: pa.Table, choices: ColumnChoices, decimal: str = "."
) -> tuple[list[Column], Column | None, Column | None]:
    """The probes, the id column and the label column."""
    from rankcore.inputs.cells import Column
    from rankcore.inputs.roles import classify

    if not table.num_rows or not table.num_columns:
        raise ValueError("the table is empty: it needs a row for each example and a column for each probe")
    table = _with_pandas_index_titled(table, keep=choices.id_column)
    titles = table.column_names
    columns = [Column(titles[position], position, cells, decimal) for position, cells in enumerate(table.columns)]
    return classify(columns, choices)


def probe_names(probes: list[Column]) -> tuple[str, ...] | None:
    return tuple(probe.name for probe in probes) if any(probe.title for probe in probes) else None


def from_arrow(table: pa.Table, choices: ColumnChoices, decimal: str = ".") -> LossTable:
    """Split a table into losses, ids and labels. ``decimal`` is the mark of numbers that are stored as text."""
    probes, ids, labels = classified(table, choices, decimal)
    losses = np.empty((table.num_rows, len(probes)), np.result_type(*{probe.loss_dtype() for probe in probes}))
    for start in range(0, len(losses), _BLOCK_ROWS):
        block = [probe.numbers.slice(start, _BLOCK_ROWS).to_numpy() for probe in probes]
        losses[start : start + _BLOCK_ROWS] = np.stack(block, dtype=losses.dtype, casting="unsafe").T
    return LossTable(
        losses,
        example_ids=None if ids is None else ids.to_keys(),
        probe_names=probe_names(probes),
        labels=None if labels is None else labels.to_keys(),
    )


def _pandas_to_arrow(frame: Any) -> pa.Table:
    """Column by column, since ``Table.from_pandas`` rejects repeated names and mixed cells without naming the row."""
    import pyarrow as pa

    def convert(values: Any) -> pa.Array:
        if values.dtype in (np.float32, np.float64) and len(values) and not np.isnan(values.to_numpy().min()):
            return pa.array(values.to_numpy())  # without a copy, and without Arrow's slow search for NaN
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError):
            return pa.array([str(value) for value in values])

    titles = [str(title) for title in frame.columns]
    arrays = [convert(series) for _, series in frame.items()]
    if (ids := pandas_ids(frame)) is None:
        return pa.table(arrays, titles)
    return pa.table([*arrays, pa.array(ids)], [*titles, _index_title(frame.index.name)])


def _with_pandas_index_titled(table: pa.Table, keep: str | None) -> pa.Table:
    """Give the index that pandas stored in a table a title that marks it as an id, whatever its own name."""
    titles = table.column_names
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, str):
            titles = [_index_title(title) if title == index != keep else title for title in titles]
        elif (index["start"], index["step"]) != (0, 1):
            ids = np.arange(index["start"], index["stop"], index["step"])
            if len(ids) == table.num_rows:  # slicing a table leaves this metadata stale
                table, titles = table.append_column(INDEX_TITLE, [ids]), [*titles, INDEX_TITLE]
    return table.rename_columns(titles)


def _index_title(name: object) -> str:
    from rankcore.inputs.roles import role_of_title

    if name is None:
        return INDEX_TITLE
    return str(name) if role_of_title(str(name)) else f"{name} index"
