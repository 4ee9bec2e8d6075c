"""CSV and TSV files."""

import csv
import re
from contextlib import suppress
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from rankcore._matrix.table import LossTable
from rankcore.inputs.cells import NUMBER, Column
from rankcore.inputs.columns import from_arrow
from rankcore.inputs.layout import Layout, find_layout
from rankcore.inputs.roles import ColumnChoices, role_of_title

_SAMPLE_CHARACTERS = 1 << 16
_BLOCK_BYTES = 4 << 20  # also the longest line


def read_delimited(
    path: Path,
    choices: ColumnChoices,
    *,
    header: bool | None,
    delimiter: str | None,
    decimal: str | None,
    encoding: str | None,
) -> LossTable:
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    if delimiter is not None and not (len(delimiter) == 1 and delimiter.isascii()):
        raise ValueError(f"the delimiter must be one ASCII character or 'tab', not {delimiter!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    try:
        with path.open(encoding=encoding or "utf-8-sig", newline="") as file:
            lines = file.readlines(_SAMPLE_CHARACTERS) + list(islice(file, 8))
        layout = find_layout(lines, header, delimiter, decimal)
        table = _read_cells(path, layout, encoding or "utf-8")
    except (UnicodeError, csv.Error, pa.ArrowInvalid):
        raise ValueError(
            f"this is not a table in {encoding or 'UTF-8'} text: save it as UTF-8 CSV, or name its encoding "
            "(--encoding, such as utf-16 or cp1252)"
        ) from None
    except LookupError:
        raise ValueError(f"there is no encoding {encoding!r}: try utf-8, utf-16 or cp1252") from None

    table, first_gap = _without_empty_cells(table)
    result = from_arrow(table, choices, layout.decimal)
    if result.example_ids is None and first_gap is not None:
        raise ValueError(
            f"row {first_gap} (counted from 0) has only empty cells, so it may be an example without losses: "
            "fill it in or delete it"
        )
    last_id = "" if result.example_ids is None else str(result.example_ids[-1])
    if re.fullmatch(r"(?i)(total|sum|mean|average)s?:?", last_id):
        raise ValueError(f"the last row, {last_id!r}, looks like a summary, not an example: delete it")
    return result


def read_label_lines(path: Path) -> NDArray[Any]:
    """One label or group a line, with or without a header."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, delimiter="," if path.suffix.lower() == ".csv" else "\t")
            rows = [row for row in reader if "".join(row).strip()]
    except (UnicodeError, csv.Error):
        raise ValueError("this is not UTF-8 text: save it as UTF-8, one a line, or as .npy") from None
    if any("".join(row[1:]).strip() for row in rows):
        raise ValueError("the file has several columns: keep only that of the labels or groups, one a line")
    labels = [row[0].strip() for row in rows]
    if labels and _starts_with_title(labels) and labels[0] not in labels[1:]:
        del labels[0]
    if not labels:
        raise ValueError("the file holds no labels or groups: write one a line")
    return Column("label", 0, pa.chunked_array([labels])).to_keys()


def _starts_with_title(cells: list[str]) -> bool:
    if role_of_title(cells[0]) or cells[0].lower() in ("group", "groups"):
        return True
    return len(cells) > 1 and not re.match(NUMBER, cells[0]) and all(re.match(NUMBER, cell) for cell in set(cells[1:]))


def _read_cells(path: Path, layout: Layout, encoding: str) -> pa.Table:
    keys = [str(position) for position in range(len(layout.titles))]  # titles may be blank or repeated
    ragged_rows = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(layout.delimiter, "").strip():
            return "skip"
        ragged_rows.append(row)
        return "error"

    def read(types: list[pa.DataType], careful: bool) -> pa.Table:
        return pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(
                column_names=keys,
                skip_rows=layout.lines_before_data,
                encoding=encoding,
                block_size=_BLOCK_BYTES,
                use_threads=not careful,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                invalid_row_handler=skip_if_blank if careful else None,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(keys, types, strict=True)),
                null_values=[""],
                strings_can_be_null=True,
                decimal_point=layout.decimal,
            ),
        ).rename_columns(layout.titles)

    likely_types = [_likely_type(cells, layout.decimal) for cells in zip(*layout.first_rows, strict=True)]
    with suppress(pa.ArrowInvalid):
        return read(likely_types, careful=False)
    try:
        # A later cell is unlike the first rows. As text it can be converted or reported, and one thread counts rows.
        return read([pa.string()] * len(keys), careful=True)
    except pa.ArrowInvalid:
        if not ragged_rows:
            raise
    row = ragged_rows[0]
    raise ValueError(
        f"line {row.number} ({row.text[:40]!r}) has {row.actual_columns} cells where the others have "
        f"{row.expected_columns}: complete or delete it, or name the separator (--delimiter)"
    )


def _likely_type(cells: tuple[str, ...], decimal: str) -> pa.DataType:
    if set(cells) <= {"0", "1"}:
        return pa.uint8()
    if set(cells) <= {"True", "False", "true", "false", "TRUE", "FALSE"}:
        return pa.bool_()
    if any(decimal in cell for cell in cells) and all(re.match(NUMBER, cell) for cell in cells):
        return pa.float64()
    return pa.string()  # also whole numbers: an id may have leading zeros or overflow


def _without_empty_cells(table: pa.Table) -> tuple[pa.Table, int | None]:
    """Drop the padding that spreadsheets leave. Also returns the first dropped row that had data after it."""
    titles = table.column_names
    table = table.select([at for at, cells in enumerate(table.columns) if titles[at] or cells.null_count < len(cells)])
    if not table.num_columns or not all(cells.null_count for cells in table.columns):
        return table, None
    filled = reduce(pc.or_, (cells.is_valid() for cells in table.columns))
    table = table.filter(filled)
    gaps = np.flatnonzero(~filled.to_numpy()[: table.num_rows])
    return table, int(gaps[0]) if len(gaps) else None
