"""What `Coreset.compare` and `Coreset.rank` return."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Comparison:
    """The verdict on two candidates.

    Attributes:
        better: "first" or "second", or None if they are too close to call.
        margin: The first's score less the second's.
        z_score: How clear the difference is, as a standard normal deviate with the sign of the margin in losses.
        confidence: That of the call and the interval.
        interval: The lowest and highest value that the full set's margin can be.
        within_margin: True if the first is shown to be no worse than the second by more than the `margin` that
            `compare` was given, False if it is shown to be worse than that, and None if the subset cannot tell.
    """

    better: Literal["first", "second"] | None
    margin: float
    z_score: float
    confidence: float
    interval: tuple[float, float]
    within_margin: bool | None

    def __str__(self) -> str:
        verdict = "too close to call" if self.better is None else f"the {self.better} is better"
        margin = "margin {:+.4g}, from {:+.4g} to {:+.4g}".format(self.margin, *self.interval)
        return f"{verdict} at {self.confidence * 100:g}% confidence ({margin})"


@dataclass(frozen=True, eq=False)
class Ranking:
    """The verdict on all pairs of many candidates. Printed, it is a table of their bands and scores.

    Attributes:
        scores: Each candidate's score, in the order of the columns.
        z_scores: `z_scores[i, j]` is the `z_score` of comparing candidate i with j.
        calls: `calls[i, j]` is 1 if candidate i is better than j, -1 if it is worse, and 0 if it is too close to call.
        order: The candidates' columns, best score first.
        confidence: The least share of the calls that is right, on average.
        names: The candidates' names, in the order of the columns, if the losses had any.
    """

    scores: NDArray[np.float64]
    z_scores: NDArray[np.float64]
    calls: NDArray[np.int8]
    order: NDArray[np.intp]
    confidence: float
    names: tuple[str, ...] | None = None

    @property
    def bands(self) -> list[list[int | str]]:
        """Each band holds the best candidate left, and all others left that are too close to call against it.

        Candidates stand by their names where they have some, and otherwise by their columns.
        """
        return [[self._label(column) for column in band] for band in self._columns_by_band()]

    def __str__(self) -> str:
        lines = [
            f"{place:>4}  {self.scores[column]:<10.4g}  {self._label(column)}"
            for place, band in enumerate(self._columns_by_band(), 1)
            for column in band
        ]
        return "\n".join(["band  score       candidate", *lines])

    def _label(self, column: int) -> int | str:
        return column if self.names is None else self.names[column]

    def _columns_by_band(self) -> list[list[int]]:
        bands, left = [], self.order
        while len(left):
            beaten = self.calls[left[0], left] > 0
            bands.append(left[~beaten].tolist())
            left = left[beaten]
        return bands
