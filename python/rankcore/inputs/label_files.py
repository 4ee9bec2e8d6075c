"""Text files of labels or groups: one a line, alone or beside its id.

Lines at the top are skipped if they end in a name such as "label", "group" or "task", are text above numbers, or stand
above a blank line. Case matters, and a value such as "NaN" or "n/a" is refused.
"""

import csv
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from rankcore._matrix.ids import require_distinct
from rankcore.inputs.cells import NUMBER, Column
from rankcore.inputs.layout import DELIMITERS
from rankcore.inputs.roles import role_of_title
from rankcore.inputs.text import decoding, open_text, sheet_as_csv

MOST_TITLE_LINES = 3


def read_label_lines(path: Path, suffix: str) -> NDArray[Any] | dict[Any, Any]:
    with decoding(None), open_text(sheet_as_csv(path, None)[1] if suffix == ".xlsx" else path, None) as file:
        lines = [line.strip() for line in file]
        # In a plain text file, commas and spaces may be part of a label, as in "tench, a fish".
        separators = "\t;," if suffix in (".csv", ".xlsx") else "\t;"
        splits = {mark: _rows(lines, mark) for mark in DELIMITERS}
    for mark, rows in splits.items():
        start = next((at for at, row in enumerate(rows[: MOST_TITLE_LINES + 1]) if len(row) > 1), len(rows))
        widths = {len(row) for row in rows[start + 1 :] if row}
        if widths == {2}:
            pairs = [row for row in rows[start:] if len(row) == 2]
            if mark in separators or len({row[0] for row in pairs}) == len(pairs) > len({row[1] for row in pairs}):
                return _by_id(pairs)
        elif mark in separators and max(widths, default=0) > 1:
            raise ValueError("the file has several columns: give each line one label or group, alone or beside its id")
    cells = [row[0] if row else "" for row in splits["," if "," in separators else "\t"]]
    # A blank line sets a title apart.
    start = max((at for at, cell in enumerate(cells[:MOST_TITLE_LINES]) if not cell and any(cells[at:])), default=0)
    labels = [cell for cell in cells[start:] if cell]
    if not (labels := labels[_title_lines(labels) :]):
        raise ValueError("the file holds no labels or groups: write one a line")
    return _keys(labels)


def _rows(lines: list[str], delimiter: str) -> list[list[str]]:
    return [[cell.strip() for cell in row if cell.strip()] for row in csv.reader(lines, delimiter=delimiter)]


def _by_id(pairs: list[list[str]]) -> dict[Any, Any]:
    ids, labels = (list(column) for column in zip(*pairs, strict=True))
    if len(set(ids)) < len(set(labels)):
        ids, labels = labels, ids
    start = max(_title_lines(labels), _title_lines(ids))
    require_distinct("the file", ids[start:])
    return dict(zip(_keys(ids[start:]).tolist(), _keys(labels[start:]).tolist(), strict=True))


def _title_lines(cells: list[str]) -> int:
    """How many of the first cells are a title or header: those down to a name for the column, or text above numbers."""
    for count in range(min(MOST_TITLE_LINES, len(cells)), 0, -1):
        last, below = cells[count - 1], set(cells[count:])
        is_name = role_of_title(last) or last.lower() in ("group", "groups", "task", "tasks")
        above_numbers = below and not re.match(NUMBER, last) and all(re.match(NUMBER, cell) for cell in below)
        is_title = not any(re.match(NUMBER, cell) or cell in below for cell in cells[:count])
        if is_title and (is_name or above_numbers):
            return count
    return 0


def _keys(cells: list[str]) -> NDArray[Any]:
    return Column("label", 0, pa.chunked_array([cells], pa.string())).to_keys()
