"""The default method: a balanced sample in which every row has a known chance.

These are its equations, for n rows, M probes and a subset of m. mean() is over all rows, and rel(x) is x / mean(x).
`rankcore._coreset.estimation` has those of the estimates.

**What the probes say of a row.**

- Its difficulty d is the probes' mean loss, and its unsolved loss u is that of the best eighth of the probes.
- Its disagreements q, h and a are the standard deviations over the best quarter, the better half and all probes.
- Its trend is how steadily the loss rises from better to weaker probes. A negative trend suggests a wrong label.
- Its factors are its coordinates on up to 24 principal directions of the centred losses, each shrunk by its share of
  noise. Probes count for less the further they trail the best, and at most 128 are used.
- Its residual variance r is what the factors leave of the probes' variance.

The bad loss b is how far a typical bad loss lies above a good one: 1 for errors, and otherwise about the 98th
percentile. The forecast v of an unseen model's variance on a row is in proportion to::

    0.8 rel(r) + 0.8 rel(h^2) + 1.2 u / b + 0.15

Three slopes forecast how fast the row's loss falls as models get better: among the best probes, beyond them, and among
all. They are fixed mixes of rel(u), rel(d), rel(q) and rel(a), and of their products with the trend.

**The lean** l is how much more than its share each row counts. Subject to l >= l0, it minimises the error that the
probes forecast for margins between unseen models::

    |mean(l x) - mean(x)|^2  +  3 s^2 mean(l sqrt(v))^2 / m^1.5  +  s^2 mean((l - 1)^2) / N

Here x holds the slopes, times the probes' range of skill, and the factors other than skill. s^2 is twice the mean
residual variance, and 1/N = 1/n + 1/100,000. The first term is the bias that the probes can see, the second is sampling
noise, and the third is the bias that they cannot see. So the lean is strong where a few rows follow skill with little
noise, and weak where those rows also carry other factors. The floor l0 = 1 / (1 + N / (50 m)) makes it fade as m grows.
The lean and the variance forecast count by (1 - 4 / M^2)^2, which is nothing for 2 probes and 88% for 8.

**A row's chance** is in proportion to l sqrt(v), up to 1. Its odds are never below 0.55 times those in a uniform
sample. That floor falls to 0.35 as m grows to 1,000, and rises to 0.75 as the probes fall from 15 to 8. Below 100 rows
few pairs can be called anyway, so this floor and the lean's are eased by sqrt(m / 100), in favour of the order.

**The draw** has two phases, and a row's chance is the product of its chances in each. One pass keeps a pool, in which
rows where the probes disagree or fail are likelier, and the steps above read only the pool. Each row's draw is a hash
of its number, so any split of the work gives the same coreset. The pass is repeated if a pilot of 8,192 rows misjudged
the scale of the losses. The cube method (Deville and Tille, Biometrika, 2004) then draws exactly m rows of the pool. It
balances them on difficulty and the factors, and spreads them along the rows' order.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.view import MatrixView
from rankcore._methods.base import Choice, Job, Method, RowForecast, check_probes
from rankcore._methods.budget import affordable_size
from rankcore._methods.quadrature.drawing import Floats, draw_balanced, draw_by_task, floored_chances
from rankcore._methods.quadrature.forecast import ProbeForecast
from rankcore._methods.quadrature.pool import Pool, draw_pool, draw_pool_by_design, pilot_rows, pool_size
from rankcore._methods.sampling import capped_chances
from rankcore._util.arguments import whole_number

MAX_POOL_CELLS = 1 << 28
# A row's odds of being chosen are at least this share of a uniform sample's. That bounds the variance for any model,
# and the damage that can go unseen. The share eases where a sample is too small to make calls, or has rows to spare.
LOWEST_ODDS, LOWEST_ODDS_WHEN_AMPLE = 0.55, 0.35
SIZE_FOR_CALLS, AMPLE_SIZE = 100, 1000
# Few probes leave few factors to sharpen the calls, so the chances must stay more even.
LOWEST_ODDS_WITH_FEW_PROBES, FEW_PROBES, ENOUGH_PROBES = 0.75, 8, 15
DESIGN_STREAM = 0x7A5C
STRONG_LEAN = 1.5  # The draw runs apart through the rows that are favoured this much.


@dataclass
class Quadrature(Method):
    pool: int | None = None
    ignores_diverged_probes = takes_shares = takes_budget = True

    def check(self, view: MatrixView, size: int) -> None:
        check_probes("quadrature", view.probes)
        if self.pool is not None:
            largest = max(size, min(view.examples, MAX_POOL_CELLS // view.probes))
            self.pool = whole_number("pool", self.pool, size, largest)

    def gpu_columns(self, probes: int) -> int | None:
        return probes

    def first_rows(self, examples: int, seed: int) -> NDArray[np.int64]:
        return pilot_rows(examples, np.random.default_rng(seed))

    def choose(self, job: Job) -> Choice:
        n = job.losses.examples
        if job.size == n:
            return Choice(np.arange(n))
        design = job.design
        # A design draws a number for every row, which must not repeat those that the caller drew with the same seed.
        rng = np.random.default_rng(job.seed if design.is_plain else [job.seed, DESIGN_STREAM])
        job.progress.stage("Drawing the pool")
        wanted = self.pool or pool_size(job.size)
        prior = None if design.is_plain else design.masses(n, job.weighted)
        pool = draw_pool(job, wanted, rng) if prior is None else draw_pool_by_design(job, prior, wanted, rng)

        job.progress.stage("Picking examples")
        caution = math.sqrt(min(1, job.size / SIZE_FOR_CALLS))
        forecast = ProbeForecast(job, pool, caution)
        rows = forecast.of_pool
        chances_at = _pool_chances(job, pool, rows, prior, caution)
        balanced, stands_for = rows.covariates, rows.lean * pool.relative_shares / pool.chances
        if design.costs is not None and design.budget is not None:
            costs = design.costs[pool.rows]
            job = replace(job, size=affordable_size(chances_at, costs, design.budget, min(len(costs), n - 1)))
        from_pool = chances_at(job.size)
        if design.costs is not None:
            # With its cost balanced too, a sample spends nearly what is expected.
            excess = from_pool * (costs - from_pool @ costs / job.size)
            balanced = np.column_stack([excess / stands_for, balanced])

        runs: NDArray[Any] = rows.lean > STRONG_LEAN
        if design.task_codes is not None and job.weighted:
            tasks = design.task_codes[pool.rows]
            picks, from_pool = draw_by_task(job, tasks, from_pool, balanced, stands_for, runs, rng)
            return Choice(pool.rows[picks], chances=pool.chances[picks] * from_pool, forecast=forecast)
        runs = runs if design.task_codes is None else design.task_codes[pool.rows]
        picks = draw_balanced(job, from_pool, balanced, stands_for, runs, rng)
        if job.weighted:
            chances = (pool.chances * from_pool)[picks]
        else:
            chances = np.minimum(np.full(job.size, job.size / n) * design.relative_shares(pool.rows[picks]), 1)
        return Choice(pool.rows[picks], chances=chances, forecast=forecast)


def _pool_chances(
    job: Job, pool: Pool, rows: RowForecast, prior: Floats | None, caution: float
) -> Callable[[int], Floats]:
    """The pool rows' chances of being chosen, for any size. `prior` holds all rows' masses under the design."""
    n, probes = job.losses.examples, job.losses.probes
    masses = np.sqrt(rows.variance) * rows.lean

    def chances(size: int) -> Floats:
        if prior is None and not job.weighted:
            return np.full(len(pool.rows), size / len(pool.rows))
        if prior is None:
            return floored_chances(masses, pool.chances, size, _lowest_chance(size, probes, caution, size, n - size))
        if not job.weighted:
            return capped_chances(prior[pool.rows] / pool.chances, size)
        blind = capped_chances(prior, size)[pool.rows]
        lowest = _lowest_chance(size, probes, caution, blind, np.maximum(1 - blind, 1e-12))
        return floored_chances(masses * prior[pool.rows], pool.chances, size, lowest)

    return chances


def _lowest_chance(size: int, probes: int, caution: float, taken: Floats | int, left: Floats | int) -> Floats | float:
    """A row's odds would be `taken` to `left` in a sample that knew nothing of the losses."""
    by_size = np.interp(size, [SIZE_FOR_CALLS, AMPLE_SIZE], [LOWEST_ODDS, LOWEST_ODDS_WHEN_AMPLE])
    share = np.interp(probes, [FEW_PROBES, ENOUGH_PROBES], [LOWEST_ODDS_WITH_FEW_PROBES, by_size])
    odds = caution * float(share) * taken / left
    return odds / (1 + odds)
