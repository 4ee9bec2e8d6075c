"""The objectives on similarities, by their definitions."""

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.functions import GraphObjective
from rankcore._kernels.engine.points import PointRows

Floats = NDArray[np.float64]


def similarities(rows: PointRows, listed: NDArray[np.int64]) -> Floats:
    points = rows.exact.values.astype(np.float64)
    results = np.empty((len(listed), len(points)))
    for position, row in enumerate(listed):
        if rows.unit_vectors:
            results[position] = (points * points[row]).sum(1) ** 2
        else:
            results[position] = np.maximum(rows.ceiling - ((points - points[row]) ** 2).sum(1), 0)
        results[position, row] = rows.ceiling
    return results


def totals_after(objective: GraphObjective, totals: Floats, cells: Floats) -> Floats:
    """For each row of `cells`, the totals once it is chosen."""
    if objective.kind == "facility":
        return np.maximum(totals, cells)
    assert objective.constants is not None
    return np.minimum(totals + cells, objective.constants) if objective.kind == "saturated" else totals + 2 * cells


def gains(objective: GraphObjective, totals: Floats, cells: Floats, listed: NDArray[np.int64]) -> Floats:
    if objective.kind != "cut":
        return np.asarray((totals_after(objective, totals, cells) - totals).sum(1))
    assert objective.constants is not None
    return objective.constants[listed] - totals[listed]
