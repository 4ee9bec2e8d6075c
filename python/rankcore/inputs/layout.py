"""Where the table in a text file starts and how it is written, judged from the file's first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from rankcore.inputs.cells import MISSING, NUMBER
from rankcore.inputs.columns import INDEX_TITLE
from rankcore.inputs.roles import role_of_title

Row = list[str]

# The comma comes after those that are used with decimal commas.
DELIMITERS = ("\t", ";", ",", "|", " ")
_is_number = re.compile(NUMBER).match
_is_missing = re.compile(MISSING).match


@dataclass(frozen=True)
class TextLayout:
    delimiter: str
    decimal: str
    lines_before_data: int
    titles: Row  # A column without a title has "".
    first_rows: list[Row]
    preamble: str  # The titles and notes above the table.


def find_layout(lines: list[str], header: bool | None, delimiter: str | None, decimal: str | None) -> TextLayout:
    delimiter = delimiter or next((mark for mark in DELIMITERS if _usual_width(_split(lines, mark)) > 1), ",")
    numbered = _split(lines, delimiter)
    if not numbered:
        raise ValueError("the file is empty: it needs a row for each example and a column for each probe")
    width = _usual_width(numbered)
    rows = [row for _, row in numbered]

    # Titles and notes fill fewer cells than the table's rows; a header may leave the index's cell blank.
    usual_filled = Counter(_filled(row) for row in reversed(rows)).most_common(1)[0][0]
    start = next(at for at, row in enumerate(rows) if _filled(row) >= max(usual_filled - 1, min(usual_filled, 2)))
    first, below = rows[start], [row for row in rows[start + 1 :] if len(row) == width]
    titles = _as_titles(first, below, width)
    if header is None:
        header = _is_header(titles, below, line=numbered[start][0] + 1)
    if not header:
        # With no header to mark where the table starts, a sparse row could be damaged data.
        has_text_ids = not _is_number(first[0])
        start = next(
            (at for at, row in enumerate(rows[:start]) if _could_be_data(row, width, has_text_ids)),
            start,
        )
        titles = [""] * width
    elif not titles[0] and any(row[0] for row in below):
        titles[0] = INDEX_TITLE
    preamble = " ".join(cell for row in rows[:start] for cell in row)
    start += header
    if start == len(rows):
        raise ValueError("the file has a header but no rows below it: it needs a row for each example")
    first_rows = [row for row in rows[start:] if len(row) == width]
    return TextLayout(delimiter, decimal or _decimal_mark(first_rows), numbered[start][0], titles, first_rows, preamble)


def _split(lines: list[str], delimiter: str) -> list[tuple[int, Row]]:
    """The rows that are not empty, each with the number of lines before it."""
    reader = csv.reader(lines, delimiter=delimiter)
    rows, lines_before = [], 0
    for cells in reader:
        row = [cell.strip() for cell in cells]
        if any(row):
            rows.append((lines_before, row))
        lines_before = reader.line_num
    return rows


def _usual_width(numbered: list[tuple[int, Row]]) -> int:
    widths = Counter(len(row) for _, row in reversed(numbered))
    return max(widths, key=lambda width: widths[width], default=0)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _could_be_data(row: Row, width: int, has_text_ids: bool) -> bool:
    return not row[0].startswith("#") and (any(map(_is_number, row)) or (has_text_ids and len(row) == width))


def _as_titles(row: Row, below: list[Row], width: int) -> Row:
    titles = [re.sub(r"^#\s+", "", row[0]), *row[1:]]  # numpy.savetxt writes its header as a comment
    if row[0] == "#":
        titles = titles[1:] if len(row) > width else ["", *titles[1:]]
    if len(titles) == width - 1 and any(cells[-1] for cells in below):
        return ["", *titles]  # R leaves out the cell above its row names
    if any(titles[width:]):
        raise ValueError(
            f"the first row has {len(row)} cells, but those below it have {width}: "
            "give every row the same columns, or name the separator (--delimiter)"
        )
    return (titles + [""] * width)[:width]


def _is_header(first: Row, below: list[Row], line: int) -> bool:
    """Tell names from data. A wrong answer would shift every row number, so doubt is an error."""
    if not below:
        return not any(map(_is_number, first))
    # Only the columns of numbers can tell: each of their first cells, with the cells under it.
    columns = [
        (cell, cells)
        for cell, *cells in zip(first, *below, strict=True)
        if 2 * sum(bool(_is_number(value)) for value in cells) > len(cells)
    ]
    words = [cell for cell, _ in columns if not _is_number(cell) and not _is_missing(cell)]
    numbers = [(cell, cells) for cell, cells in columns if _is_number(cell)]
    values = [cell for cell, _ in numbers]
    unlike_data = sum(_stands_out(cell, cells) for cell, cells in numbers)
    counts_up = len(values) > 1 and any(values == [str(n + start) for n in range(len(values))] for start in (0, 1))

    if not columns or (words and not values and not all(re.fullmatch(r"[\W\d]+", word) for word in words)):
        return True
    names_a_role = any(role_of_title(cell) and cell not in cells for cell, *cells in zip(first, *below, strict=True))
    if (names_a_role and (words or unlike_data or counts_up)) or (counts_up and (unlike_data or not first[0])):
        return True
    could_be_names = len(set(values)) == len(values) > 1 and (2 * unlike_data >= len(values) or not first[0])
    if words or names_a_role or counts_up or could_be_names:
        shown = ", ".join(first)[:60]
        raise ValueError(f"line {line} ({shown!r}) could be a header or data: say which (--header or --no-header)")
    return False


def _stands_out(cell: str, cells: Row) -> bool:
    zero_or_one = re.compile(r"(?i)[01]([.,]0*)?(e\+?0+)?|true|false").fullmatch
    if not zero_or_one(cell) and all(map(zero_or_one, cells)):
        return True
    return cell.isdigit() and not any(value.lstrip("-").isdigit() for value in cells)


def _decimal_mark(rows: list[Row]) -> str:
    # "1,234" proves nothing: that comma may separate thousands.
    proves_comma = re.compile(r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d*,\d+([eE][-+]?\d+|\s?%)?").fullmatch
    return "," if any(proves_comma(cell) for row in rows for cell in row) else "."
