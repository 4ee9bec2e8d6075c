"""Files that hold a table, alone or as a folder with one for each model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from rankcore._matrix.direction import direction_of, is_bare_measure, speaks_only_of_accuracy
from rankcore._matrix.table import LossTable, captioned
from rankcore.inputs.columns import INDEX_TITLE, from_arrow, with_pandas_index_titled
from rankcore.inputs.containers import naming, reading, refusing_damage
from rankcore.inputs.delimited import BLOCK_BYTES, RawTable, read_delimited
from rankcore.inputs.formats import format_of, stem_of
from rankcore.inputs.metric_and_tasks import titled
from rankcore.inputs.roles import ColumnChoices, Role, role_of_title
from rankcore.inputs.shard_folder import partitions
from rankcore.inputs.text import open_utf8, sheet_as_csv


def read_table(path: Path, choices: ColumnChoices, **options: Any) -> LossTable:
    cells, decimal, first_gap, caption = _read_cells(path, **options)
    table = from_arrow(cells, choices, decimal)
    if table.example_ids is None and first_gap is not None:
        raise ValueError(
            f"row {first_gap} (counted from 0) has only empty cells, so it may be an example without losses: "
            "fill it in or delete it"
        )
    return captioned(table, caption) if speaks_only_of_accuracy(caption) else table


def read_model_files(folder: Path, paths: list[Path], choices: ColumnChoices, **options: Any) -> LossTable:
    """Joins the files into one long table. Where no column or partition names a file's model, its path does."""
    tables, marks = [], set()
    own_folders = len({stem_of(path) for path in paths}) == 1 < len(paths)
    for path in paths:
        with reading(path):
            cells, decimal, *_ = _read_cells(path, **options)
        cells, constants = with_pandas_index_titled(cells, choices.id_column), partitions(folder, path)
        titles = [*cells.column_names, *constants]
        if choices.model_column is None and Role.MODEL not in map(role_of_title, titles):
            place = path.relative_to(folder).parent
            constants["model"] = (place if own_folders else place / stem_of(path)).as_posix()
        for title, value in constants.items():
            cells = cells.append_column(title, pa.repeat(value, len(cells)))
        tables.append(cells)
        marks.add(decimal)
    if all(titled(table.column_names, choices.metric or choices.usual_metric) for table in tables):
        tables = _without_private_columns(tables)
    by_position = all(_have_only_values(table, choices) for table in tables)
    if by_position:
        tables = _numbered(paths, tables)
    with naming(folder):
        table = from_arrow(_stacked(paths, tables), choices, "," if "," in marks else ".")
    return replace(table, example_ids=None) if by_position else table


def _without_private_columns(tables: list[pa.Table]) -> list[pa.Table]:
    """Once the values are named, a column that only some files have does not matter, unless it holds ids."""
    shared = set.intersection(*(set(table.column_names) for table in tables))
    return [
        table.select([at for at, title in enumerate(table.column_names) if title in shared or role_of_title(title)])
        for table in tables
    ]


def _have_only_values(table: pa.Table, choices: ColumnChoices) -> bool:
    """Whether nothing beside the model's name could be an id, so that only their order matches the files' rows."""
    titles = [title for title in table.column_names if role_of_title(title) is not Role.MODEL]
    fields = (field for field in table.schema if field.name in titles)
    numbers = all(pa.types.is_floating(field.type) or direction_of(field.name) is not None for field in fields)
    keys = choices.id_column or choices.model_column or any(map(role_of_title, titles))
    return not keys and (len(titles) == 1 or (numbers and any(map(is_bare_measure, titles))))


def _numbered(paths: list[Path], tables: list[pa.Table]) -> list[pa.Table]:
    for path, table in zip(paths, tables, strict=True):
        if len(table) != len(tables[0]):
            raise ValueError(
                f"{path} has {len(table):,} rows and {paths[0].name} has {len(tables[0]):,}, and no ids say which "
                "belong together: give each file a column 'id'"
            )
    return [table.append_column("row", [np.arange(len(table))]) for table in tables]


def _stacked(paths: list[Path], tables: list[pa.Table]) -> pa.Table:
    if any(INDEX_TITLE in table.column_names for table in tables):
        # A pandas index that counts from 0 gives no column of its own.
        tables = [
            table if INDEX_TITLE in table.column_names else table.append_column(INDEX_TITLE, [np.arange(len(table))])
            for table in tables
        ]
    titles = tables[0].column_names
    for path, table in zip(paths, tables, strict=True):
        if sorted(table.column_names) != sorted(set(titles)):
            raise ValueError(
                f"one table for each model needs a header with the same distinct names, but {path.name} has "
                f"{str(table.column_names)[:80]} and {paths[0].name} has {str(titles)[:80]}"
            )
    columns = []
    for title in titles:
        parts = [table.column(title) for table in tables]
        if len({part.type for part in parts}) > 1:
            # A file's types follow from its own values. As text, all are judged together.
            nested = any(pa.types.is_nested(part.type) for part in parts)
            parts = [pa.chunked_array([pa.nulls(len(part))]) if nested else part.cast(pa.string()) for part in parts]
        columns.append(pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type))
    return pa.table(columns, titles)


def _read_cells(path: Path, key: str | None = None, **text: Any) -> RawTable:
    suffix = format_of(path)
    if suffix == ".parquet":
        with refusing_damage("a .parquet file of columns"), pyarrow.parquet.ParquetFile(path) as file:
            return RawTable(file.read())
    if suffix == ".jsonl":
        with refusing_damage("a .jsonl file with one object a line, and one type for each key"):
            options = pyarrow.json.ReadOptions(block_size=BLOCK_BYTES)
            return RawTable(pyarrow.json.read_json(open_utf8(path, text.get("encoding")), options))
    if suffix == ".xlsx":
        name, content = sheet_as_csv(path, key)
        sheet = read_delimited(content, delimiter=",", **text)
        return sheet._replace(caption=f"{name} {sheet.caption}")
    return read_delimited(path, **text)
