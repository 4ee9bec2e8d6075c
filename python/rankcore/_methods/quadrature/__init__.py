"""The default method: a balanced sample in which every row has a known chance. docs/methods.md has its equations."""

import math
from dataclasses import dataclass

import numpy as np

from rankcore._matrix.view import MatrixView
from rankcore._methods.base import Choice, Job, Method, check_probes
from rankcore._methods.quadrature.drawing import draw_balanced, floored_chances
from rankcore._methods.quadrature.forecast import ProbeForecast
from rankcore._methods.quadrature.pool import draw_pool, pool_size
from rankcore._util.arguments import whole_number

MAX_POOL_CELLS = 1 << 28
# A row's odds of being chosen are at least this share of a uniform sample's. That bounds the variance for any model,
# and the damage that can go unseen. The share eases where a sample is too small to make calls, or has rows to spare.
LOWEST_ODDS, LOWEST_ODDS_WHEN_AMPLE = 0.55, 0.35
SIZE_FOR_CALLS, AMPLE_SIZE = 100, 1000
# Few probes leave few factors to sharpen the calls, so the chances must stay more even.
LOWEST_ODDS_WITH_FEW_PROBES, FEW_PROBES, ENOUGH_PROBES = 0.75, 8, 15


@dataclass
class Quadrature(Method):
    pool: int | None = None
    ignores_diverged_probes = True

    def check(self, view: MatrixView, size: int) -> None:
        check_probes("quadrature", view.probes)
        if self.pool is not None:
            largest = max(size, min(view.examples, MAX_POOL_CELLS // view.probes))
            self.pool = whole_number("pool", self.pool, size, largest)

    def gpu_columns(self, probes: int) -> int | None:
        return probes

    def choose(self, job: Job) -> Choice:
        n = job.losses.examples
        if job.size == n:
            return Choice(np.arange(n))
        rng = np.random.default_rng(job.seed)
        job.progress.stage("Drawing the pool")
        pool = draw_pool(job, self.pool or pool_size(job.size), rng)

        job.progress.stage("Picking examples")
        caution = math.sqrt(min(1, job.size / SIZE_FOR_CALLS))
        forecast = ProbeForecast(job, pool, caution)
        rows = forecast.of_pool
        if job.weighted:
            masses = np.sqrt(rows.variance) * rows.lean
            lowest = _lowest_chance(job.size, n, job.losses.probes, caution)
            from_pool = floored_chances(masses, pool.chances, job.size, lowest)
        else:
            from_pool = np.full(len(pool.rows), job.size / len(pool.rows))
        picks = draw_balanced(job, from_pool, rows.covariates, rows.lean / pool.chances, rows.lean, rng)
        chances = (pool.chances * from_pool)[picks] if job.weighted else np.full(job.size, job.size / n)
        return Choice(pool.rows[picks], chances=chances, forecast=forecast)


def _lowest_chance(size: int, n: int, probes: int, caution: float) -> float:
    by_size = np.interp(size, [SIZE_FOR_CALLS, AMPLE_SIZE], [LOWEST_ODDS, LOWEST_ODDS_WHEN_AMPLE])
    share = np.interp(probes, [FEW_PROBES, ENOUGH_PROBES], [LOWEST_ODDS_WITH_FEW_PROBES, by_size])
    odds = caution * float(share) * size / (n - size)
    return odds / (1 + odds)
