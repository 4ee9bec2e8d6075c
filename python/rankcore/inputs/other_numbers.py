"""Columns of numbers that are no probes: summaries of the probes, and other measures such as latency."""

import re

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.direction import words_of
from rankcore.inputs import content
from rankcore.inputs.cells import Column, Kind

# Values cannot tell these from a model at chance, so the name decides for a column that is unrelated to the others.
_MEASURE_WORD = re.compile(r"(weight|latency|cost|price|time(stamp)?|duration|seconds|tokens|length)s?")


class OtherNumbers:
    """Sorts out the columns that are certainly no probes, and those that probably are none, each with the reason."""

    def __init__(self, columns: list[Column]) -> None:
        self.certain: dict[Column, str] = {}
        self.doubtful: dict[Column, str] = {}
        if len(columns) < 3:
            return
        rows = content.sampled_rows(len(columns[0]))
        sample = np.column_stack([column.sample(rows) for column in columns])
        self._columns, self._sample = list(columns), sample[np.isfinite(sample).all(1)]
        self._leave_out_summaries()
        # In a table that is wider than long, the columns are probably examples, and those may differ in any way.
        if len(self._sample) >= content.FEWEST_ROWS_TO_COMPARE and len(columns) <= len(columns[0]):
            self._leave_out_those_unlike_binary()
            self._leave_out_summaries()
            self._doubt_other_measures()

    def _leave_out(self, places: NDArray[np.intp], reason: str) -> None:
        for at in sorted(places, reverse=True):
            self.doubtful.pop(self._columns[at], None)
            self.certain[self._columns.pop(at)] = reason
        self._sample = np.delete(self._sample, places, axis=1)

    def _leave_out_summaries(self) -> None:
        while len(self._sample) >= content.FEWEST_ROWS and (summary := content.summary_column(self._sample)):
            place, covered = summary
            for column in np.delete(np.array(self._columns, object), [place, *covered]):
                if column.kind is not Kind.WHOLE:
                    self.doubtful[column] = f"is not among those that {self._columns[place].name!r} summarises"
            self._leave_out(np.array([place]), "the mean or sum of other columns")

    def _leave_out_those_unlike_binary(self) -> None:
        if self._is_binary().sum() > max(3, len(self._columns) / 2):
            # Whole numbers may be ids or labels, which are worth asking about.
            unlike = content.unlike_binary(self._sample) & self._holds(Kind.FRACTIONAL)
            self._leave_out(np.flatnonzero(unlike), "unlike the probes' 0 and 1")

    def _doubt_other_measures(self) -> None:
        agreement = content.agreement_on_difficulty(self._sample)
        unlike = content.unlike_the_rest(self._sample, agreement) & ~self._is_binary()
        named = np.array([any(map(_MEASURE_WORD.fullmatch, words_of(column.title))) for column in self._columns])
        unlike |= named & (agreement < content.RELATED) & (named.mean() <= 0.5) & self._is_unlike_errors()
        # Among other kinds of values, whole numbers are judged by the rules for ids and labels.
        unlike &= ~self._holds(Kind.WHOLE) | (self._holds(Kind.WHOLE).mean() > 0.5)
        for at in np.flatnonzero(unlike):
            self.doubtful[self._columns[at]] = "is unlike the other probes' losses"

    def _is_binary(self) -> NDArray[np.bool_]:
        return np.asarray(((self._sample == 0) | (self._sample == 1)).all(0))

    def _is_unlike_errors(self) -> NDArray[np.bool_]:
        return np.asarray(~self._is_binary() | (np.ptp(self._sample, axis=0) == 0))

    def _holds(self, kind: Kind) -> NDArray[np.bool_]:
        return np.array([column.kind is kind for column in self._columns])
