"""The second phase: the pool rows' chances of being chosen, and a balanced draw with those chances."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._methods.base import Job
from rankcore._methods.sampling import capped_chances, chance_per_mass, members_by_group, pareto_keys, round_quotas

Floats = NDArray[np.float64]

GRID = 16  # Chances are first rounded at random to whole numbers of this part, which leaves the cube few rows.
# The cube takes time for the square of its features on each row. A large sample is nearly balanced by chance.
CUBE_WORK, MIN_BALANCED = 1 << 22, 2
LEVELS_PER_DEVIATION = 2
LARGE_QUOTA = 8
COUNTS_FOR_NOTHING = 1e-6


def floored_chances(masses: Floats, pool_chances: Floats, size: int, lowest: Floats | float) -> Floats:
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
    job: Job, chances: Floats, covariates: Floats, stands_for: Floats, runs: NDArray[Any], rng: "np.random.Generator"
) -> NDArray[np.intp]:
    """Ascending positions of rows, drawn with these chances, whose weighted covariates add up to the pool's.

    The draw takes the rows with equal `runs` one after the other, so each such run gets about its part.
    """
    # On a grid, rounding errors in the input change nothing that the cube sees, and so leave the sample alone.
    parts = np.floor(GRID * chances)
    rest = np.maximum(GRID * chances - parts, 1e-300)
    if missing := GRID * job.size - int(parts.sum()):
        with np.errstate(over="ignore"):
            parts[np.argpartition(pareto_keys(rng.random(len(rest)), rest), missing - 1)[:missing]] += 1

    # Files are often sorted by task or class, so the draw keeps to the rows' order.
    rows = np.flatnonzero(parts)
    rows = rows[np.argsort(runs[rows], kind="stable")]
    balanced = min(job.size // 2, max(math.isqrt(CUBE_WORK // len(rows)), MIN_BALANCED))
    features = covariates[rows, :balanced] * (stands_for[rows] / chances[rows])[:, None]
    features *= LEVELS_PER_DEVIATION / np.maximum(np.sqrt(parts[rows] @ features**2 / parts.sum()), 1e-300)
    levels = np.clip(np.rint(features), -127, 127).astype(np.int8)
    return np.sort(rows[job.kernels.balanced_sample(parts[rows] / GRID, levels, int(rng.integers(2**63)))])


def draw_by_task(
    job: Job,
    tasks: NDArray[np.intp],
    chances: Floats,
    covariates: Floats,
    stands_for: Floats,
    runs: NDArray[Any],
    rng: "np.random.Generator",
) -> tuple[NDArray[np.intp], Floats]:
    """A balanced draw that leaves no task out, if the size allows. Also gives the picks' chances."""
    # A large task needs no draw of its own to be in the sample, and one draw through all such tasks balances better.
    strata = np.where(np.bincount(tasks, chances)[tasks] < LARGE_QUOTA, tasks, -1)
    # Certain rows stand apart, or rounding their stratum's quota down would put them in doubt.
    present, strata = np.unique(np.where(chances < 1, strata, -2), return_inverse=True)
    # In random order, or neighbouring tasks would be rounded in step with each other.
    strata = rng.permutation(len(present))[strata]
    quotas = _quotas(strata, chances, stands_for, job.size)
    counts, runs = round_quotas(quotas, job.size, rng.random()), 2 * tasks + runs

    picks, final = [], np.zeros(len(chances))
    for rows, count, quota in zip(members_by_group(strata, np.bincount(strata)), counts, quotas, strict=True):
        if count:
            within = capped_chances(chances[rows], count)
            part = replace(job, size=int(count))
            picks.append(rows[draw_balanced(part, within, covariates[rows], stands_for[rows], runs[rows], rng)])
            # Chances that average over the quota's rounding give more even weights. They hold unless one could reach 1.
            averaged = quota < 1 or chances[rows].max() * math.ceil(quota) < chances[rows].sum()
            final[rows] = within * (quota / count if averaged else 1)
    ordered = np.sort(np.concatenate(picks))
    return ordered, final[ordered]


def _quotas(strata: NDArray[np.intp], chances: Floats, stands_for: Floats, size: int) -> Floats:
    """The strata's expected picks. Those below 1 are raised to it, if that takes at most half the sample."""
    quotas, rows = np.bincount(strata, chances).astype(np.float64), np.bincount(strata)
    short = np.where(np.bincount(strata, stands_for) > COUNTS_FOR_NOTHING * rows, np.maximum(1 - quotas, 0), 0)
    spare = np.where(quotas < rows, np.maximum(quotas - 1, 0), 0)
    if not 0 < short.sum() <= min(spare.sum() + 1e-9, size / 2):
        return quotas
    return np.where(short > 0, 1, quotas - spare * short.sum() / max(spare.sum(), short.sum()))
