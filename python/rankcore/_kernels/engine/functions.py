"""The objectives that are not sums of terms: those on similarities, mixtures, and those written in Python."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray


class Objective(Protocol):
    @property
    def gain_unit(self) -> float:
        """A kernel's gain times this is in the user's units."""

    def empty_totals(self) -> NDArray[np.float64]: ...


class Scored(Protocol):
    """Rows of any kind."""

    @property
    def examples(self) -> int: ...


@dataclass(frozen=True)
class GraphObjective:
    """A function of rows of similarities, with one total for each column.

    | kind | total | a row's gain |
    |---|---|---|
    | facility | The largest similarity of a chosen row, or 0 | How far it raises the totals |
    | saturated | The chosen rows' sum, up to the column's constant | The same |
    | cut | Its start, plus twice the chosen rows' sum | Its constant, less the total of its own column |
    """

    kind: Literal["facility", "saturated", "cut"]
    columns: int
    constants: NDArray[np.float64] | None = None
    gain_unit: float = 1.0

    def empty_totals(self) -> NDArray[np.float64]:
        return np.zeros(self.columns)


@dataclass(frozen=True)
class MixtureObjective:
    """A weighted sum of the parts' gains, as the kernels give them. The parts' totals follow one another."""

    parts: tuple[Objective, ...]
    weights: NDArray[np.float64]
    gain_unit: float = 1.0

    def empty_totals(self) -> NDArray[np.float64]:
        return np.concatenate([part.empty_totals().ravel() for part in self.parts])


@dataclass(frozen=True)
class MixtureRows:
    parts: tuple[Scored, ...]

    @property
    def examples(self) -> int:
        return self.parts[0].examples


class PythonObjective:
    """A function that keeps its one subset itself, and so has no totals. The kernels call it from one thread."""

    gain_unit = 1.0

    def empty_totals(self) -> NDArray[np.float64]:
        return np.empty(0)

    def gains(self, listed: NDArray[np.int64]) -> NDArray[np.float64]:
        raise NotImplementedError

    def add(self, row: int) -> None:
        raise NotImplementedError
