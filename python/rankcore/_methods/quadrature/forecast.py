"""What the probes forecast of unseen models on each row. It decides where to look, and never what is true."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankcore._methods.base import DIFFICULTY, FRONTIER, LEADER_SPREAD, SPREAD, UNSOLVED, Job, RowForecast
from rankcore._methods.quadrature.factors import Factors
from rankcore._methods.quadrature.lean import CACHED_ROWS, Lean
from rankcore._methods.quadrature.pool import MIN_POOL, NEGLIGIBLE, Pool

Floats = NDArray[np.float64]

MAX_FACTORS, MAX_FACTOR_CELLS = 24, 1 << 21
CLUE_ROWS = 1 << 14  # Enough for the usual pool. A larger one is read in blocks of this many rows.
# A row's variance, from its residual, the better half's variance, its unsolved loss, and a constant.
VARIANCE_MIX = np.array([0.8, 0.8, 1.2, 0.15])
# Three slopes, by which a row's loss falls as models get better. Their sizes say how firmly the lean keeps each.
SLOPE_MIX = np.array(
    [
        # Unsolved, difficulty, the top quartile's disagreement, and all probes'; then each of them times the trend.
        [-1.5, 0, 2.6, 0, 0, 0, 0, 0],  # Among the best probes.
        [7, 3.5, 2.5, 0, 8, 4, 0, -4],  # Beyond them.
        [0, 0, 0, 0.5, 0, 0, 0, 0],  # Among all probes.
    ]
)
TREND_SOFTNESS = 3
NOISE_WEIGHT = 3
LEAN_ROWS_PER_PICK = 50  # No row loses more than half its weight, unless there are this many rows for each pick.
MAX_EFFECTIVE_ROWS = 100_000  # A lean's bias does not vanish in a larger set, since models have more than skill.


class _Clues(NamedTuple):
    """What the probes' losses say of some rows."""

    sizes: Floats
    """Residual variance, the better half's variance, and the four clues of `SLOPE_MIX`, shaped (6, rows)."""
    rise: Floats
    spread: Floats
    difficulty: Floats
    root_cost: Floats
    factors: Floats

    def at(self, rows: NDArray[np.intp] | slice) -> "_Clues":
        return _Clues(self.sizes[:, rows], *(each[rows] for each in self[1:]))


class ProbeForecast:
    def __init__(self, job: Job, pool: Pool, caution: float) -> None:
        """`caution` is 1 for a sample that is large enough to make calls, and less for a smaller one."""
        self._job, self._pool, losses = job, pool, job.losses
        # Unequal shares make the full set's figure as noisy as the plain mean of fewer rows.
        own = job.design.shares
        self._examples = losses.examples if own is None else 1 / float(own @ own)
        sample, shares = pool.thinned(MIN_POOL)
        self._factors = Factors(job, pool.rows[sample], shares, min(MAX_FACTORS, MAX_FACTOR_CELLS // len(pool.rows)))
        pool_clues = self._clues(pool.rows)
        self._units = np.maximum(pool_clues.sizes[:, sample] @ shares, NEGLIGIBLE)
        self._mean_spread = max(float(pool_clues.spread[sample] @ shares), NEGLIGIBLE)
        # Two probes say too little to rely on, and eight say nearly enough.
        self._reliance = (1 - (2 / losses.probes) ** 2) ** 2
        # The unsolved loss counts as it is, and not against its mean: it is the room that better models have.
        mix = VARIANCE_MIX * [1, 1, min(self._units[2] / losses.bad_loss, 1), 1]
        self._variance_mix = self._reliance * mix[:3] / mix.sum()

        leans = job.weighted and self._reliance and self._units[0] > NEGLIGIBLE
        self._lean = self._fitted_lean(pool_clues.at(sample), shares, caution) if leans else None
        self.of_pool = self._forecast(pool_clues)

    def of(self, rows: NDArray[np.int64]) -> RowForecast:
        places = np.searchsorted(self._pool.rows, rows)
        if np.array_equal(self._pool.rows.take(places, mode="clip"), rows):
            return RowForecast(*(each[places] for each in self.of_pool))
        return self._forecast(self._clues(rows))

    def task_covariates(self) -> Floats:
        design, stands_for = self._job.design, self._pool.stands_for
        assert design.task_codes is not None
        assert design.task_names is not None
        codes, count = design.task_codes[self._pool.rows], len(design.task_names)
        sums = np.column_stack([np.bincount(codes, stands_for * each, count) for each in self.of_pool.covariates.T])
        return sums / np.maximum(np.bincount(codes, stands_for, count), NEGLIGIBLE)[:, None]

    def _fitted_lean(self, clues: _Clues, shares: Floats, caution: float) -> Lean:
        features = self._features(clues)
        effective_rows = 1 / (1 / self._examples + 1 / MAX_EFFECTIVE_ROWS)
        floor = 1 / (1 + effective_rows / (LEAN_ROWS_PER_PICK * caution * self._job.size))
        return Lean(features, shares, np.append((shares @ features)[:-1], 0), effective_rows, floor)

    def _forecast(self, clues: _Clues) -> RowForecast:
        lean = np.ones(len(clues.rise))
        if self._lean is not None:
            for start in range(0, len(lean), CACHED_ROWS):
                block = slice(start, start + CACHED_ROWS)
                lean[block] += self._reliance * (self._lean.of(self._features(clues.at(block))) - 1)
                self._job.progress.report(start / len(lean))
        return RowForecast(self._covariates(clues), self._variance(clues), lean)

    def _clues(self, rows: NDArray[np.int64]) -> _Clues:
        blocks = [self._block_clues(rows[start : start + CLUE_ROWS]) for start in range(0, len(rows), CLUE_ROWS)]
        sizes, *others = zip(*blocks, strict=True)
        return blocks[0] if len(blocks) == 1 else _Clues(np.hstack(sizes), *map(np.concatenate, others))

    def _block_clues(self, rows: NDArray[np.int64]) -> _Clues:
        losses = self._job.losses
        profiles = self._job.kernels.profile_rows(losses, losses.best_first, rows).astype(np.float64)
        difficulty, rise, factors, residual = self._factors.split(rows)
        sizes = [residual, profiles[FRONTIER], profiles[UNSOLVED], np.maximum(profiles[DIFFICULTY], 0)]
        sizes += [np.sqrt(profiles[LEADER_SPREAD]), np.sqrt(profiles[SPREAD])]
        root_cost = np.ones(len(rows)) * self._job.design.root_costs(rows)
        return _Clues(np.array(sizes), rise, profiles[SPREAD].copy(), difficulty, root_cost, factors)

    def _variance(self, clues: _Clues) -> Floats:
        return np.asarray((self._variance_mix / self._units[:3]) @ clues.sizes[:3] + 1 - self._variance_mix.sum())

    def _covariates(self, clues: _Clues) -> Floats:
        """In units of the noise. Difficulty is tripled, so that the ridge hardly shrinks its coefficient."""
        factors = self._factors
        covariates = np.column_stack([clues.difficulty, clues.factors])
        covariates -= np.append(factors.mean_difficulty, factors.mean_factors)
        covariates[:, 0] *= 3
        covariates /= math.sqrt(0.6 * max(self._mean_spread, 1e-12))
        return covariates

    def _features(self, clues: _Clues) -> Floats:
        """What the lean must keep the mean of, and last the noise, which it should bring down to 0."""
        noise, margins, size = 2 * float(self._units[0]), self._factors.mean_factors, self._job.size
        # Unseen models differ in skill as much as the probes do, and by no less than the full set's own noise.
        skill_range = math.sqrt(margins @ margins + noise / self._examples)
        # Positive where better probes do better. Where it is negative, the row may be mislabelled.
        trend = 3 * clues.rise / np.sqrt(clues.spread + TREND_SOFTNESS * self._mean_spread)
        trend += np.maximum(trend, 0) ** 2
        relative = clues.sizes[2:] / self._units[2:, None]
        # Filled in place and feature by feature, since fresh memory costs more than the arithmetic.
        features = np.empty((len(SLOPE_MIX) + len(margins) + 1, len(trend)))
        slope_mix = SLOPE_MIX * (skill_range / math.sqrt(noise))
        np.matmul(slope_mix, np.vstack([relative, relative * trend]), out=features[: len(SLOPE_MIX)])
        besides_skill = (np.eye(len(margins)) - np.outer(margins, margins / skill_range**2)) / math.sqrt(noise)
        np.matmul(besides_skill, clues.factors.T, out=features[len(SLOPE_MIX) : -1])
        features[-1] = np.sqrt(NOISE_WEIGHT * self._variance(clues) / size**1.5) * clues.root_cost
        return features.T
