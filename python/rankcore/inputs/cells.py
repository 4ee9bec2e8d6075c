"""One column of a table: what its cells hold, and their conversion to numpy."""

import math
import re
from contextlib import suppress
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rankcore._matrix.arrays import as_text
from rankcore._matrix.ids import surely_distinct

NUMBER = r"(?i)^([-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+|[\s\xa0]?%)?|[-+]?(nan|inf|infinity)|true|false)$"
MISSING = r"(?i)^(|-+|\?|#?n/?a|<na>|nan|null|none)$"

HEAD_ROWS = 1024  # They settle most questions about a column, without a pass over it.
TABLE_BLOCK_ROWS = 1 << 16


class Kind(Enum):
    """The values complete the sentence "the column holds ..."."""

    BINARY = "only 0 and 1"
    WHOLE = "whole numbers"
    FRACTIONAL = "fractions"
    TEXT = "text"


class Column:
    """A named Arrow column. One without a name is called ``column1``, ``column2``, ... by its position."""

    def __init__(self, title: str, position: int, cells: pa.ChunkedArray, decimal: str = ".") -> None:
        self.title = title.strip()
        self.position = position
        self.name = self.title or f"column{position + 1}"
        self._source = cells
        self._decimal = decimal

    def __len__(self) -> int:
        return len(self._source)

    @cached_property
    def cells(self) -> pa.ChunkedArray:
        """The cells as integers, floats or trimmed text."""
        cells = self._source
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        if pa.types.is_boolean(cells.type):
            return cells.cast(pa.uint8())
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            return cells
        try:
            return pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
        except pa.ArrowException:
            raise ValueError(
                f"column {self.name!r} holds neither numbers nor text: give each probe a column of its own, "
                "or remove this one (--ignore-columns)"
            ) from None

    @cached_property
    def numbers(self) -> pa.ChunkedArray:
        """The cells as numbers, null where one is empty or not a number."""
        text = self.cells
        if not pa.types.is_large_string(text.type):
            return text
        if pc.any(pc.ends_with(text[:64], "%")).as_py() and pc.mean(is_share := pc.ends_with(text, "%")).as_py() > 0.5:
            # As an exponent, the sign gives the very number that the fraction would, which dividing may miss.
            text = pc.replace_substring_regex(pc.if_else(is_share, text, None), r"[\s\pZ]?%$", "e-2")
        for plain_type in (pa.int64(), pa.float64()) if self._decimal == "." else (pa.int64(),):
            with suppress(pa.ArrowInvalid):
                text[:64].cast(plain_type)  # A cast that fails is slow, so it should fail on few cells.
                return text.cast(plain_type)
        foreign_marks = "[,%]" if self._decimal == "." else "[.%]"
        readable = pc.and_not(pc.match_substring_regex(text, NUMBER), pc.match_substring_regex(text, foreign_marks))
        text = pc.utf8_lower(pc.if_else(readable, text, None))
        for written, plain in ((",", "."), ("true", "1"), ("false", "0")):
            text = pc.replace_substring(text, written, plain)
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.int64())
        return text.cast(pa.float64())

    @cached_property
    def kind(self) -> Kind:
        if self._starts_with_words() or self.numbers.null_count > self.cells.null_count:
            return Kind.TEXT
        if starts_with_fractions(self.numbers):
            return Kind.FRACTIONAL
        values = self.numbers.drop_null().to_numpy()
        if _is_binary(values):
            return Kind.BINARY
        if _has_fractions(values):
            return Kind.FRACTIONAL
        # A stray NaN is reported later, with its row.
        return Kind.BINARY if _is_binary(values[np.isfinite(values)]) else Kind.WHOLE

    def _starts_with_words(self) -> bool:
        """Whether the first cells hold text and no number, which saves trying to read all the others as numbers."""
        if len(self) <= HEAD_ROWS or not pa.types.is_large_string(self.cells.type):
            return False
        head = Column(self.title, self.position, self.cells[:HEAD_ROWS], self._decimal)
        return bool(head.cells.null_count < head.numbers.null_count == HEAD_ROWS)

    @cached_property
    def encoded(self) -> pa.DictionaryArray:
        """The distinct cells in the order in which they first appear, and each row's place among them."""
        if pa.types.is_integer(self.cells.type) and len(self) and not self.cells.null_count:
            values = self.cells.to_numpy()
            if 0 <= values.min() <= values.max() < len(values):
                return _encoded_by_table(values)
        return self.cells.dictionary_encode().combine_chunks()

    @cached_property
    def distinct_count(self) -> int:
        if pa.types.is_floating(self.cells.type):  # Arrow would tell 0 from -0, and NaN from an empty cell.
            return len(np.unique(self.cells.to_numpy(), return_counts=True)[1])
        return len(self.encoded.dictionary) + bool(self.cells.null_count)

    @property
    def is_empty(self) -> bool:
        return bool(self._source.null_count == len(self))

    @cached_property
    def is_distinct(self) -> bool:
        if pa.types.is_floating(self.cells.type):
            return self.distinct_count == len(self)
        # A column that repeats mostly does so in its first rows, or, as a long table's ids do, starts again.
        head = self.cells[:HEAD_ROWS]
        if len(head.unique()) < len(head) or (len(head) and pc.any(pc.equal(self.cells[1:], head[0])).as_py()):
            return False
        is_text = pa.types.is_large_string(self.cells.type)
        return surely_distinct(self._text if is_text else self.cells.to_numpy()) or self.distinct_count == len(self)

    @property
    def is_nested(self) -> bool:
        return bool(pa.types.is_nested(self._source.type))

    def pairs_with(self, other: "Column") -> bool:
        """Whether rows that are equal in this column are equal in the other too."""
        if other is self:
            return True
        pairs = pa.table([self.cells, other.cells], ["own", "other"]).group_by(["own", "other"]).aggregate([])
        return len(pairs) == self.distinct_count

    def sample(self, rows: NDArray[np.int64]) -> NDArray[np.float64]:
        return np.asarray(self.numbers.take(rows).to_numpy(), np.float64)

    def has_text_matching(self, pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(self.cells, pattern)).as_py())

    def float_dtype(self) -> np.dtype[Any] | None:
        """What `loss_dtype` gives for fractions if all are finite, and None for any other column."""
        return np.dtype(self.numbers[:1].to_numpy().dtype) if self.kind is Kind.FRACTIONAL else None

    def loss_dtype(self, allow_missing: bool = False) -> np.dtype[Any]:
        """The narrowest dtype that keeps every value. Refuses a cell that is neither a finite number nor a gap."""
        values: NDArray[Any] = self.numbers.to_numpy()  # Nulls become NaN.
        finite = np.isfinite(values)
        if not finite.all():
            if allow_missing:
                finite |= pc.match_substring_regex(self.cells.cast(pa.string()), MISSING).fill_null(True).to_numpy()
            if not finite.all():
                raise self.bad_cell(int(finite.argmin()))
            return values.dtype
        if self.kind is Kind.BINARY:
            return np.dtype(np.uint8)
        if values.dtype.kind == "f":
            return values.dtype
        return np.result_type(np.min_scalar_type(values.min()), np.min_scalar_type(values.max()))

    def to_amounts(self) -> NDArray[np.float64]:
        self.loss_dtype()
        return np.asarray(self.numbers.to_numpy(), np.float64)

    def to_keys(self) -> NDArray[Any]:
        """The cells as ids or labels: integers where that loses nothing (``007`` stays text)."""
        cells = self.cells
        is_text = pa.types.is_large_string(cells.type)
        if self.kind is not Kind.TEXT and not cells.null_count:
            values: NDArray[Any] = self.numbers.to_numpy()
            is_exact = values.dtype.kind != "f" or float(np.abs(values).max()) < 2**53
            is_padded = is_text and self.has_text_matching(r"^0[\dxX]")
            if self.kind is not Kind.FRACTIONAL and is_exact and not is_padded:
                return values if values.dtype == np.uint64 else values.astype(np.int64)
            if not is_text:
                return values
        return self.to_text()

    def to_text(self) -> NDArray[Any]:
        return self._text

    @cached_property
    def _text(self) -> NDArray[Any]:
        return as_text(self.cells.cast(pa.large_string()).fill_null(""))

    def bad_cell(self, row: int, row_in_file: int | None = None) -> ValueError:
        cell = self.cells[row].as_py()
        place = f"row {row if row_in_file is None else row_in_file} (counted from 0) of column {self.name!r}"
        is_nan = isinstance(cell, float) and math.isnan(cell)
        if cell is None or cell == "" or is_nan:
            return ValueError(
                f"{place} is empty{' (NaN)' * is_nan}: fill it in, or remove the column (--ignore-columns)"
            )
        if isinstance(cell, str) and re.fullmatch(r"[-+\d.,eE]*\d[.,]\d[\d.,eE+-]*", cell):
            mend = "write numbers with one decimal mark and no thousands separators, and name the mark (--decimal)"
        else:
            mend = "correct it, or if the column is no probe, call it 'id' or 'label' or remove it (--ignore-columns)"
        return ValueError(f"{place} holds {repr(cell)[:60]}, which does not read as a finite number: {mend}")


def _encoded_by_table(values: NDArray[Any]) -> pa.DictionaryArray:
    """Small whole numbers index a table, which is several times faster than hashing them."""
    firsts = np.full(int(values.max()) + 1, len(values))
    for start in range(0, len(values), TABLE_BLOCK_ROWS):
        block = values[start : start + TABLE_BLOCK_ROWS]
        np.minimum.at(firsts, block, np.arange(start, start + len(block)))
    distinct = values[np.sort(firsts[firsts < len(values)])]
    codes = np.empty(len(firsts), np.int32)
    codes[distinct] = np.arange(len(distinct))
    return pa.DictionaryArray.from_arrays(codes[values], distinct, safe=False)


def starts_with_fractions(numbers: NDArray[Any] | pa.ChunkedArray) -> bool:
    return _has_fractions(np.asarray(numbers[:HEAD_ROWS]))


def _has_fractions(values: NDArray[Any]) -> bool:
    return values.dtype.kind == "f" and bool((np.floor(values) < values).any())


def _is_binary(values: NDArray[Any]) -> bool:
    if values.dtype.kind in "iu":
        return bool(0 <= np.bitwise_or.reduce(values) <= 1)
    return bool(((values == 0) | (values == 1)).all())
