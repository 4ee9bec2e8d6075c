"""The first phase: one pass that keeps a few thousand rows, with more of those on which models may differ."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.pool_rule import PoolRule
from rankcore._methods.base import SPREAD, UNSOLVED, Job
from rankcore._methods.sampling import capped_chances, chance_per_mass

PILOT_ROWS = MIN_POOL = 8192
MAX_SPARE_ROWS = 1 << 15
INTEREST_SHARES = np.array([0.1, 0.4, 0.25])  # Of spread, frontier and unsolved. Every row has the rest.
BASE_INTEREST = 1 - float(INTEREST_SHARES.sum())
MASS_LIMIT = 65536
NEGLIGIBLE = 1e-30


@dataclass(frozen=True)
class Pool:
    rows: NDArray[np.int64]
    chances: NDArray[np.float64]
    """Each row's chance of being in the pool."""
    relative_shares: NDArray[np.float64] | float = 1.0

    @property
    def stands_for(self) -> NDArray[np.float64]:
        """How many average rows of the full set each one stands for."""
        return self.relative_shares / self.chances

    def thinned(self, count: int) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The positions of at most `count` of the rows, and the share of the full set that each stands for."""
        # A fixed stride could keep step with a period in the rows' order.
        kept = np.sort(np.random.default_rng(0).permutation(len(self.rows))[:count])
        shares = self.stands_for[kept]
        return kept, shares / shares.sum()


def pool_size(size: int) -> int:
    return max(MIN_POOL, size + max(min(2 * size, MAX_SPARE_ROWS), size // 4))


def draw_pool(job: Job, wanted: int, rng: "np.random.Generator") -> Pool:
    """About `wanted` rows, and never fewer than the job's size. Each is in by a draw of its own."""
    losses, n = job.losses, job.losses.examples
    wanted = max(wanted, job.size + math.ceil(6 * math.sqrt(job.size)))
    units = _pilot_means(job, rng) if job.weighted and wanted < n else None
    units_checked = units is None
    while True:
        rule = _rule(units, wanted / n, job.seed)
        candidates, totals = job.kernels.scan_pool(losses, losses.best_first, rule)
        exact_units, total_mass = totals[:-1] / n, float(totals[-1])
        if not units_checked and units is not None:
            units_checked = True
            if (np.maximum(units, exact_units) > 2 * np.minimum(units, exact_units)).any():
                # The pilot missed rare rows that matter, or met too many of them.
                units = exact_units
                continue
        if wanted >= n:
            return Pool(candidates["row"].copy(), np.ones(n))
        masses = candidates["mass"].astype(np.float64)
        chances = np.minimum(masses * min(chance_per_mass(masses, total_mass, wanted), rule.rate), 1)
        if np.count_nonzero(drawn := candidates["draw"] < chances) >= job.size:
            return Pool(candidates["row"][drawn], chances[drawn])
        wanted *= 2


def draw_pool_by_design(job: Job, masses: NDArray[np.float64], wanted: int, rng: "np.random.Generator") -> Pool:
    """The same, where the rows have masses before their losses are seen. It holds a few numbers for every row."""
    losses, n = job.losses, job.losses.examples
    wanted = max(wanted, job.size + math.ceil(6 * math.sqrt(job.size)))
    if job.weighted and wanted < n:
        clues = np.empty((len(INTEREST_SHARES), n), np.float32)
        for block in losses.blocks(n):
            rows = np.arange(block.start, block.stop)
            clues[:, block] = job.kernels.profile_rows(losses, losses.best_first, rows)[SPREAD : UNSOLVED + 1]
            job.progress.report(block.stop / n)
        units = np.einsum("ij,j->i", clues, masses) / masses.sum()
        interest = BASE_INTEREST + np.einsum("i,ij->j", _interest_factors(units), clues)
        masses = masses * np.minimum(np.sqrt(interest), MASS_LIMIT)
    while True:
        chances = capped_chances(masses, wanted)
        if len(rows := np.flatnonzero(rng.random(n) < chances)) >= job.size:
            return Pool(rows, chances[rows], job.design.relative_shares(rows))
        wanted *= 2


def pilot_rows(n: int, rng: "np.random.Generator") -> NDArray[np.int64]:
    """One from each of many equal runs."""
    count = min(n, PILOT_ROWS)
    return (np.arange(count) * n + rng.integers(n, size=count) * (count < n)) // count


def _pilot_means(job: Job, rng: "np.random.Generator") -> NDArray[np.float64]:
    """Of spread, frontier and unsolved."""
    losses, rows = job.losses, pilot_rows(job.losses.examples, rng)
    profiles = job.kernels.profile_rows(losses, losses.best_first, rows)
    return np.asarray(profiles[SPREAD : UNSOLVED + 1].mean(1, dtype=np.float64))


def _rule(units: NDArray[np.float64] | None, share: float, seed: int) -> PoolRule:
    """The rule that keeps at least `share` of the rows. Without `units`, all rows have the same mass."""
    if units is None:
        return PoolRule(0, 0, 0, base_interest=1, mass_limit=1, rate=share, seed=seed)
    spread, frontier, unsolved = _interest_factors(units)
    return PoolRule(spread, frontier, unsolved, BASE_INTEREST, MASS_LIMIT, share / math.sqrt(BASE_INTEREST), seed)


def _interest_factors(units: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(units > NEGLIGIBLE, INTEREST_SHARES / np.maximum(units, NEGLIGIBLE), 0)
