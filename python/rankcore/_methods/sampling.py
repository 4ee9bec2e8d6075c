"""Steps that the sampling methods share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def round_quotas(quotas: NDArray[np.float64], total: int, dither: float) -> NDArray[np.int64]:
    """Whole counts that sum to `total`, each its quota rounded up or down, and unbiased over a uniform `dither`."""
    whole = np.floor(quotas).astype(np.int64)
    left = total - whole.sum()
    edges = np.minimum(np.floor(np.cumsum(quotas - whole) + dither).astype(np.int64), left)
    edges[np.flatnonzero(quotas > whole)[-1:].sum() :] = left
    whole += np.diff(edges, prepend=0)
    return whole


def members_by_group(groups: NDArray[np.integer[Any]], counts: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """For each group, the positions that hold it."""
    narrow = groups.astype(np.min_scalar_type(len(counts)), copy=False)  # Narrow integers sort in linear time.
    return np.split(np.argsort(narrow, kind="stable"), np.cumsum(counts)[:-1])


def chance_per_mass(masses: NDArray[np.floating[Any]], total: float, size: float) -> float:
    """The factor at which the rows' chances, none above 1, sum to `size`. Certain rows are all among `masses`."""
    factor, others = size / total, masses.astype(np.float64)
    while (certain := others * factor >= 1).any():
        size, total, others = size - int(certain.sum()), total - float(others[certain].sum()), others[~certain]
        if size <= 0 or total <= 0:
            break
        factor = max(factor, size / total)
    return factor


def capped_chances(masses: NDArray[np.float64], size: float) -> NDArray[np.float64]:
    """Chances in proportion to the masses, up to 1, that sum to `size`."""
    if size >= len(masses):
        return np.ones(len(masses))
    return np.minimum(masses * chance_per_mass(masses, float(masses.sum()), size), 1)


def pareto_keys(draws: NDArray[np.float64], chances: NDArray[np.float64]) -> NDArray[np.float64]:
    """The rows with the lowest keys are a sample of fixed size with nearly these chances."""
    return np.asarray(draws / (1 - draws) * (1 - chances) / chances)
