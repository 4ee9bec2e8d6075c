"""CSV and TSV files."""

import re
from contextlib import suppress
from functools import reduce
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rankcore.inputs.cells import NUMBER
from rankcore.inputs.layout import TextLayout, find_layout
from rankcore.inputs.text import Source, decoding, open_text, open_utf8

_SAMPLE_CHARACTERS = 1 << 16
BLOCK_BYTES = 4 << 20  # No line can be longer.


class RawTable(NamedTuple):
    cells: pa.Table
    decimal: str = "."
    first_gap: int | None = None
    """The first row of empty cells that has data after it."""
    caption: str = ""
    """The text above the table, and its sheet's name."""


def read_delimited(
    source: Source,
    *,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> RawTable:
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    if delimiter is not None and not (len(delimiter) == 1 and delimiter.isascii()):
        raise ValueError(f"the delimiter must be one ASCII character or 'tab', not {delimiter!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    with decoding(encoding):
        with open_text(source, encoding) as file:
            lines = file.readlines(_SAMPLE_CHARACTERS) + list(islice(file, 8))
        layout = find_layout(lines, header, delimiter, decimal)
        table, first_gap = _without_empty_cells(_read_cells(source, layout, encoding))
    return RawTable(table, layout.decimal, first_gap, layout.preamble)


def _read_cells(source: Source, layout: TextLayout, encoding: str | None) -> pa.Table:
    keys = [str(position) for position in range(len(layout.titles))]  # Titles may be blank or repeated.
    ragged_rows = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(layout.delimiter, "").strip():
            return "skip"
        ragged_rows.append(row)
        return "error"

    def read(types: list[pa.DataType], careful: bool) -> pa.Table:
        return pyarrow.csv.read_csv(
            open_utf8(source, encoding),
            pyarrow.csv.ReadOptions(
                column_names=keys,
                skip_rows=layout.lines_before_data,
                block_size=BLOCK_BYTES,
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
    if any(decimal in cell for cell in cells) and all(re.match(NUMBER, cell) and "%" not in cell for cell in cells):
        return pa.float64()
    return pa.string()  # So are whole numbers, since an id may have leading zeros or overflow.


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
