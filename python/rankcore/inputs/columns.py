"""Data frames and Arrow tables as loss tables. Arrow is imported on first use, to keep ``import rankcore`` light."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rankcore._kernels.backends import cpu_kernels
from rankcore._matrix.arrays import pandas_ids
from rankcore._matrix.ids import require_distinct
from rankcore._matrix.source import Source
from rankcore._matrix.table import LossTable, captioned, rows_of
from rankcore._matrix.view import MatrixView
from rankcore.inputs.summary_rows import summaries_at_end

if TYPE_CHECKING:
    import pyarrow as pa

    from rankcore.inputs.cells import Column
    from rankcore.inputs.roles import ColumnChoices, Roles

_PLAIN_TYPES = tuple(map(np.dtype, ["float32", "float64", "int64", "uint8", "bool"]))
# The title that pandas gives an unnamed index.
INDEX_TITLE = "Unnamed: 0"


def from_frame(frame: Any, **choices: Any) -> LossTable:
    """Read a pandas or polars DataFrame or a pyarrow Table. A non-default pandas index gives the example ids."""
    from rankcore.inputs.roles import ColumnChoices

    if hasattr(frame, "iloc") and frame.index.nlevels > 1 and _names_models(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    captions = map(str, frame.columns.names) if hasattr(frame, "iloc") else ()
    return captioned(from_arrow(_to_arrow(frame), ColumnChoices(**choices)), *captions)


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


def _names_models(titles: list[object]) -> bool:
    from rankcore.inputs.roles import Role, role_of_title

    return any(role_of_title(str(title)) is Role.MODEL for title in titles)


def _to_arrow(frame: Any) -> pa.Table:
    import pyarrow as pa

    if hasattr(frame, "iloc"):
        return _pandas_to_arrow(frame)
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return pa.table(frame)
    if not hasattr(frame, "to_arrow"):
        raise TypeError(
            f"a {type(frame).__name__} is not a table in memory: pass a DataFrame of pandas or polars (for a lazy one, "
            "the result of .collect()), or a pyarrow Table"
        )
    return frame.to_arrow()


def classified(table: pa.Table, choices: ColumnChoices, decimal: str = ".") -> Roles:
    from rankcore.inputs.cells import Column
    from rankcore.inputs.roles import classify

    if not table.num_rows or not table.num_columns:
        raise ValueError("the table is empty: it needs a row for each example and a column for each probe")
    table = with_pandas_index_titled(table, keep=choices.id_column)
    titles = table.column_names
    columns = [Column(titles[position], position, cells, decimal) for position, cells in enumerate(table.columns)]
    return classify(columns, choices)


def probe_names(probes: list[Column]) -> tuple[str, ...] | None:
    return tuple(probe.name for probe in probes) if any(probe.title for probe in probes) else None


def from_arrow(table: pa.Table, choices: ColumnChoices, decimal: str = ".") -> LossTable:
    """Split a table into losses, ids and labels. ``decimal`` is the mark of numbers that are stored as text."""
    from rankcore.inputs.metric_and_tasks import of_one_metric, with_tasks

    table, choices = with_tasks(*of_one_metric(with_pandas_index_titled(table, choices.id_column), choices))
    result = _without_summaries(table, choices, decimal)
    return replace(result, source=Source({"metric": choices.metric})) if choices.metric else result


def _without_summaries(table: pa.Table, choices: ColumnChoices, decimal: str) -> LossTable:
    from rankcore.inputs.long_tables import pivoted

    roles = classified(table, choices, decimal)
    # Candidates may have been run on the subset or in full.
    allow_missing = choices.allow_missing or (choices.any_model and roles.ids is not None)
    if roles.models is None:
        result = _wide(roles, allow_missing)
    else:
        result = captioned(pivoted(roles, allow_missing), *roles.metrics)
    count, ids = len(result.losses), None if result.example_ids is None else np.asarray(result.example_ids)
    totals = cpu_kernels().summarize(MatrixView(result.losses))[0]
    if roles.models is None and not np.isfinite(totals).all():
        for probe in roles.probes:
            probe.loss_dtype(allow_missing)
    if summaries := summaries_at_end(np.asarray(result.losses), totals):
        count -= summaries
        notes = [f"row {row} (the mean or sum of the others)" for row in range(count, count + summaries)]
        if roles.models is None:
            # Without those rows, ids may be numbers and losses 0 or 1, so the columns are judged again.
            result = _without_summaries(table[:count], choices, decimal)
        else:
            result = rows_of(result, np.arange(count))
        return replace(result, left_out=(*result.left_out, *notes))
    if ids is not None:
        require_distinct("the table", ids)
        # A weighted mean, or one over rows that were since deleted, is known only by its name.
        if re.fullmatch(r"(?i)(total|sum|mean|average)s?:?", last := str(ids[-1])):
            raise ValueError(f"the last row, {last!r}, looks like a summary, not an example: delete it")
    return result


def _wide(roles: Roles, allow_missing: bool) -> LossTable:
    """Columns of fractions are not yet checked for NaN and infinity, which their totals will show."""
    from rankcore.inputs.stacking import stacked

    probes = roles.probes
    dtype = np.result_type(*{probe.float_dtype() or probe.loss_dtype(allow_missing) for probe in probes})
    losses = stacked([probe.numbers for probe in probes], dtype)
    return LossTable(
        losses,
        example_ids=None if roles.ids is None else roles.ids.to_keys(),
        probe_names=probe_names(probes),
        labels=None if roles.labels is None else roles.labels.to_keys(),
        left_out=roles.left_out,
        tasks=None if roles.tasks is None else roles.tasks.to_keys(),
        costs=None if roles.costs is None else roles.costs.to_amounts(),
    )


def _pandas_to_arrow(frame: Any) -> pa.Table:
    """Column by column, since ``Table.from_pandas`` rejects repeated names and mixed cells without naming the row."""
    import pyarrow as pa

    from rankcore.inputs.cells import starts_with_fractions
    from rankcore.inputs.stacking import unstrided

    def convert(values: Any) -> pa.Array:
        # This avoids a copy, and Arrow's slow search for NaN. Among fractions, one is found later and at no cost.
        if isinstance(values, np.ndarray) and (starts_with_fractions(values) or not np.isnan(values.min(initial=0))):
            return pa.array(values)
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError):
            return pa.array([str(value) for value in values])

    titles = [str(title) for title in frame.columns]
    columns = [series.to_numpy() if series.dtype in _PLAIN_TYPES else series for _, series in frame.items()]
    for dtype in _PLAIN_TYPES:
        plain = (at for at, each in enumerate(columns) if isinstance(each, np.ndarray) and each.dtype == dtype)
        if strided := [at for at in plain if not columns[at].flags.contiguous]:
            for at, copy in zip(strided, unstrided([columns[at] for at in strided]), strict=True):
                columns[at] = copy
    arrays = list(map(convert, columns))
    is_text = frame.index.inferred_type == "string" and not frame.index.hasnans  # It may be in Arrow already.
    if (ids := frame.index.array if is_text else pandas_ids(frame)) is None:
        return pa.table(arrays, titles)
    return pa.table([*arrays, pa.array(ids)], [*titles, _index_title(frame.index.name)])


def with_pandas_index_titled(table: pa.Table, keep: str | None) -> pa.Table:
    """Give the index that pandas stored in a table a title that marks it as an id, whatever its own name."""
    titles = table.column_names
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, str):
            titles = [_index_title(title) if title == index != keep else title for title in titles]
        elif (index["start"], index["step"]) != (0, 1):
            ids = np.arange(index["start"], index["stop"], index["step"])
            if len(ids) == table.num_rows:  # Slicing a table leaves this metadata stale.
                table, titles = table.append_column(INDEX_TITLE, [ids]), [*titles, INDEX_TITLE]
    return table.rename_columns(titles).replace_schema_metadata()


def _index_title(name: object) -> str:
    from rankcore.inputs.roles import role_of_title

    if name is None:
        return INDEX_TITLE
    return str(name) if role_of_title(str(name)) else f"{name} index"
