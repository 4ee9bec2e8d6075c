"""How a sample's size, its level and its variance go together under one guide."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

RUNGS = 64


class Ladder:
    """At level t, a row's chance is min(1, t * lean). `classes` has the rows, lean and variance of each class."""

    def __init__(self, classes: Floats) -> None:
        rows, leans, variances = classes.T
        levels = np.geomspace(1 / (rows @ leans), 1 / leans.min(), RUNGS)
        chances = np.minimum(1, np.outer(levels, leans))
        self._levels, self._sizes = np.log(levels), np.log(chances @ rows)
        self._information = -np.log((1 / chances - 1) @ variances / variances.sum() + 1e-12)

    def levels(self, sizes: Floats) -> Floats:
        return np.exp(np.interp(np.log(sizes), self._sizes, self._levels))

    def grown(self, sizes: Floats, factors: Floats) -> Floats:
        """The sizes at which the variances are smaller by these factors."""
        information = np.interp(np.log(sizes), self._sizes, self._information) + np.log(factors)
        return np.asarray(np.exp(np.interp(information, self._information, self._sizes)))
