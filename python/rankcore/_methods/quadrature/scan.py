"""One pass over the matrix, which keeps a few times more candidates than the pool needs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.pool_rule import PoolRule
from rankcore._methods.base import DIFFICULTY, SPREAD, UNSOLVED, Job
from rankcore._methods.sampling import chance_per_mass

PILOT_ROWS = 8192
OVERSAMPLING = 3
SAMPLE_ROWS = 4096  # For the moments of the rows; so also the least number of candidates.
INTEREST_SHARES = np.array([0.1, 0.6, 0.3])  # Of spread, frontier and unsolved.
BASE_INTEREST = 0.05
NEGLIGIBLE = 1e-30


@dataclass(frozen=True)
class Tilt:
    """How far the pool leans toward interesting rows."""

    strength: float
    """From 0, a stratified uniform sample, to 1."""
    mass_limit: float


@dataclass(frozen=True)
class Scan:
    rule: PoolRule
    candidates: NDArray[Any]
    """Records of row, draw, mass and stratum."""
    stratum_mass: NDArray[np.float64]
    units: NDArray[np.float64]
    """The means of spread, frontier and unsolved."""
    chance_per_mass: float
    """A row's chance to be in the pool is its mass times this, or 1 if that is more."""

    def sample(self, count: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """About `count` rows, and the share of the full set that each stands for."""
        mass = self.candidates["mass"].astype(np.float64)
        rate = min(self.rule.rate, count / self.stratum_mass.sum())
        drawn = np.flatnonzero(self.candidates["draw"] < rate * mass)
        shares = 1 / np.minimum(rate * mass[drawn], 1)
        return self.candidates["row"][drawn], shares / shares.sum()

    def interest(self, profiles: NDArray[np.float32]) -> NDArray[np.float64]:
        """A forecast of how much unseen models vary on each row. It averages about 1."""
        return np.asarray(_interest_weights(self.units) @ profiles[SPREAD : UNSOLVED + 1] + BASE_INTEREST)


def scan_for_pool(job: Job, size: int, tilt: Tilt, rng: "np.random.Generator") -> Scan:
    losses, n = job.losses, job.losses.examples
    count = min(n, PILOT_ROWS)
    pilot_rows = (np.arange(count) * n + rng.integers(n, size=count) * (count < n)) // count
    pilot = job.kernels.profile_rows(losses, losses.best_first, pilot_rows)
    units = pilot[SPREAD : UNSOLVED + 1].mean(1, dtype=np.float64)
    wanted = max(OVERSAMPLING * size, SAMPLE_ROWS)
    rule = _rule(units, pilot, wanted / n, tilt, job.seed)

    units_checked = False
    while True:
        candidates, stratum_mass, totals = job.kernels.scan_pool(losses, losses.best_first, rule)
        exact_units = totals / n
        if not units_checked and (np.maximum(units, exact_units) > 2 * np.minimum(units, exact_units)).any():
            # The pilot missed rare rows that matter, or met too many of them.
            rule, units_checked = _rule(exact_units, pilot, wanted / n, tilt, job.seed), True
            continue
        units_checked = True
        if len(candidates) >= size:
            factor = chance_per_mass(candidates["mass"], float(stratum_mass.sum()), size)
            if len(candidates) == n or rule.rate >= 2 * factor:
                return Scan(rule, candidates, stratum_mass, exact_units, factor)
        rule = replace(rule, rate=2 * rule.rate)


def _interest_weights(units: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(units > NEGLIGIBLE, INTEREST_SHARES / np.maximum(units, NEGLIGIBLE), 0)


def _rule(units: NDArray[np.float64], pilot: NDArray[np.float32], share: float, tilt: Tilt, seed: int) -> PoolRule:
    """The rule for these means of spread, frontier and unsolved, which keeps about `share` of the rows."""
    weights = tilt.strength * _interest_weights(units)
    typical_difficulty = float(np.maximum(pilot[DIFFICULTY], 0).mean(dtype=np.float64)) or 1
    return PoolRule(
        spread_weight=weights[0],
        frontier_weight=weights[1],
        unsolved_weight=weights[2],
        base_interest=BASE_INTEREST + 1 - tilt.strength,
        mass_limit=tilt.mass_limit,
        typical_difficulty=max(typical_difficulty, NEGLIGIBLE),
        rate=share / 0.8,  # Masses average about 0.8 on real losses; on others the pass may be repeated.
        seed=seed,
    )
