"""The second phase: the pool rows' chances of being chosen, and a balanced draw with those chances."""

import math

import numpy as np
from numpy.typing import NDArray

from rankcore._methods.base import Job
from rankcore._methods.sampling import chance_per_mass, pareto_keys

Floats = NDArray[np.float64]

GRID = 16  # Chances are first rounded at random to whole numbers of this part, which leaves the cube few rows.
# The cube takes time for the square of its features on each row. A large sample is nearly balanced by chance.
CUBE_WORK, MIN_BALANCED = 1 << 22, 2
LEVELS_PER_DEVIATION = 2
STRONG_LEAN = 1.5


def floored_chances(masses: Floats, pool_chances: Floats, size: int, lowest: float) -> Floats:
    """Chances from the pool that sum to `size`. Over both phases they follow the masses, from `lowest` up to 1."""
    wanted, floors = masses / pool_chances, np.minimum(lowest / pool_chances, 1)
    # A pool that happens to be large has too many light rows to give each the whole floor.
    floors *= min(1, 0.95 * size / floors.sum())
    raised = np.zeros(len(masses), bool)
    # Raising some rows to the floor lowers the others' chances, which can take more below it.
    while True:
        free = wanted[~raised]
        factor = chance_per_mass(free, float(free.sum()), size - float(floors[raised].sum()))
        if not (below := ~raised & (wanted * factor < floors)).any():
            return np.where(raised, floors, np.minimum(wanted * factor, 1))
        raised |= below


def draw_balanced(
    job: Job, chances: Floats, covariates: Floats, stands_for: Floats, lean: Floats, rng: "np.random.Generator"
) -> NDArray[np.intp]:
    """Ascending positions of rows, drawn with these chances, whose weighted covariates add up to the pool's."""
    # On a grid, rounding errors in the input change nothing that the cube sees, and so leave the sample alone.
    parts = np.floor(GRID * chances)
    rest = np.maximum(GRID * chances - parts, 1e-300)
    if missing := GRID * job.size - int(parts.sum()):
        with np.errstate(over="ignore"):
            parts[np.argpartition(pareto_keys(rng.random(len(rest)), rest), missing - 1)[:missing]] += 1

    # Files are often sorted by task or class, so the draw runs along the rows' order; and apart for the favoured rows.
    rows = np.flatnonzero(parts)
    rows = rows[np.argsort(lean[rows] > STRONG_LEAN, kind="stable")]
    balanced = min(job.size // 2, max(math.isqrt(CUBE_WORK // len(rows)), MIN_BALANCED))
    features = covariates[rows, :balanced] * (stands_for[rows] / chances[rows])[:, None]
    features *= LEVELS_PER_DEVIATION / np.maximum(np.sqrt(parts[rows] @ features**2 / parts.sum()), 1e-300)
    levels = np.clip(np.rint(features), -127, 127).astype(np.int8)
    return np.sort(rows[job.kernels.balanced_sample(parts[rows] / GRID, levels, int(rng.integers(2**63)))])
