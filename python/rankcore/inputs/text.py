"""The text of a file that may be compressed, in another encoding, or a workbook."""

import csv
import io
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from rankcore.inputs.containers import refusing_damage

Source: TypeAlias = Path | pa.Buffer


def open_utf8(source: Source, encoding: str | None) -> pa.NativeFile:
    """Arrow decompresses by the suffix, and the standard library reads the byte-order mark."""
    with pa.input_stream(source) as stream:
        encoding = encoding or json.detect_encoding(stream.read(4)).removesuffix("-sig")
    return pa.transcoding_input_stream(pa.input_stream(source), encoding, "utf-8")


def open_text(source: Source, encoding: str | None) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_utf8(source, encoding), "utf-8-sig", newline="")


@contextmanager
def decoding(encoding: str | None) -> Iterator[None]:
    """Turns what the libraries raise on text that they cannot read into one line."""
    try:
        yield
    except (UnicodeError, csv.Error, pa.ArrowInvalid):
        raise ValueError(
            f"this is not a table in {encoding or 'UTF-8'} text: save it as UTF-8 CSV, or name its encoding "
            "(--encoding, such as cp1252)"
        ) from None
    except LookupError:
        raise ValueError(f"there is no encoding {encoding!r}: try utf-8, utf-16 or cp1252") from None
    except OSError as error:
        raise ValueError(f"the file is cut short or damaged ({error}): save it again") from None


def sheet_as_csv(path: Path, name: str | None) -> tuple[str, pa.Buffer]:
    """The sheet's name and text. It has titles, headers and empty rows as a CSV file does, and so the same reader."""
    import openpyxl

    texts = {}
    with refusing_damage("an .xlsx workbook"), closing(openpyxl.load_workbook(path, True, data_only=True)) as book:
        for sheet in book.worksheets:
            if name in (None, sheet.title):
                sheet.reset_dimensions()  # Some programs store wrong ones, which would cut the table short.
                rows, text = list(sheet.values), io.StringIO()
                width = max(map(len, rows), default=0)
                csv.writer(text).writerows([*row, *[None] * (width - len(row))] for row in rows)
                if text.getvalue().strip(',"\r\n'):
                    texts[sheet.title] = text.getvalue()
    if len(texts) != 1:
        raise ValueError(f"name one sheet that holds a table (--key): the workbook has {str(book.sheetnames)[1:-1]}")
    title, content = texts.popitem()
    return title, pa.py_buffer(content.encode())
