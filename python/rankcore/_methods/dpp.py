"""A determinantal point process of fixed size.

A subset with centred rows X has probability in proportion to det(I + XX'/ridge). Unlike det(XX'), that stays above 0
when the subset outgrows the rank, and it equals a determinant of only probes x probes.

The mode "map" adds, at each step, the row of a leverage-weighted pool that most raises the determinant, and gives equal
weights. The mode "sample" is an exact draw from all rows: a set of principal axes, then one row for each by a
projection DPP, then the rest uniformly. Its weights are the inverse chances given the axes. With `weighted=False` the
draw is the same, so its plain mean leans toward disputed rows. Both take time for the rows times the square of the
probes.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.view import MatrixView
from rankcore._methods.base import Choice, Job, Method, check_probes, check_room
from rankcore._methods.candidates import CandidatePool, pool_features
from rankcore._methods.leverage import draw_by_mass, leverage_masses
from rankcore._methods.subspace import centred_rows, leverage_scores, principal_axes
from rankcore._util.arguments import one_of, real_number

MIN_RIDGE, MAX_RIDGE = 1e-3, 1e3  # Beyond these, rounding would swamp the gains of the greedy loop.


@dataclass
class Dpp(Method):
    """Diverse examples: a subset of large volume, found greedily or drawn at random."""

    mode: Literal["map", "sample"] = "map"
    ridge: float = 1.0
    """In units of the centred rows' mean squared length."""
    pool: int | None = None

    def check(self, view: MatrixView, size: int) -> None:
        check_probes("dpp", view.probes)
        check_room("method 'dpp'", view)
        self.ridge = real_number("ridge", self.ridge, zero_allowed=True)
        if not MIN_RIDGE <= self.ridge <= MAX_RIDGE:
            raise ValueError(f"ridge must be from {MIN_RIDGE:g} to {MAX_RIDGE:g}, not {self.ridge:g}")
        if one_of("mode", self.mode, ("map", "sample")) == "map":
            checked = CandidatePool.checked("dpp", view, size, self.pool).rows
            self.pool = None if self.pool is None else checked
        elif self.pool is not None:
            raise ValueError("mode 'sample' draws from all examples, and does not use the option 'pool'")

    def choose(self, job: Job) -> Choice:
        n = job.losses.examples
        if job.size == n:
            return Choice(np.arange(n))
        job, rng = job.in_memory(), np.random.default_rng(job.seed)
        eigenvalues, axes = principal_axes(job)
        ridge = self.ridge * float(eigenvalues.sum()) / n or 1.0
        if self.mode == "sample":
            return _sample(job, axes[:, _draw_axes(eigenvalues / ridge, n, job.size, rng)], rng)

        pool = CandidatePool.checked("dpp", job.losses, job.size, self.pool)
        rows = np.arange(n) if pool.rows == n else draw_by_mass(job, leverage_masses(job, axes), pool.rows, rng)[0]
        rng.shuffle(rows)
        features = pool_features(job.losses, rows)
        features /= np.array([math.sqrt(ridge)])  # In float64, where the divisor cannot underflow.
        return Choice(np.sort(rows[pool.span(job, features)]))


def _sample(job: Job, axes: NDArray[np.float64], rng: "np.random.Generator") -> Choice:
    """det(I + K) sums det(K) over all subsets. So a draw is a core from the plain DPP, and a uniform rest."""
    n, rank = job.losses.examples, axes.shape[1]
    scores = leverage_scores(job, axes)
    core = np.sort(_draw_core(job, axes, scores, rng))
    rest = rng.choice(n - rank, job.size - rank, replace=False, shuffle=False)
    rest += np.searchsorted(core - np.arange(rank), rest, side="right")  # Steps over the core.
    rows = np.sort(np.concatenate([core, rest]))
    if not job.weighted:
        return Choice(rows)
    in_core = scores[rows].astype(np.float64)
    return Choice(rows, chances=np.minimum(in_core + (1 - in_core) * (job.size - rank) / (n - rank), 1))


def _draw_axes(eigenvalues: NDArray[np.float64], n: int, size: int, rng: "np.random.Generator") -> list[int]:
    """A set of k axes, with odds of its eigenvalues' product times the ways to add size - k of the other rows."""
    logs, most = np.log(eigenvalues), min(size, len(eigenvalues))
    # sums[i, k] is the log of the sum of all products of k of the first i eigenvalues.
    sums = np.full((len(logs) + 1, most + 1), -np.inf)
    sums[:, 0] = 0
    for i, log in enumerate(logs):
        sums[i + 1, 1:] = np.logaddexp(sums[i, 1:], sums[i, :-1] + log)
    ways = np.append(0, np.cumsum(np.log((size - np.arange(most)) / (n - np.arange(most)))))
    left = int(np.argmax(sums[-1] + ways + rng.gumbel(size=most + 1)))

    chosen = []
    for i in reversed(range(len(logs))):
        if left and rng.random() < math.exp(logs[i] + sums[i, left - 1] - sums[i + 1, left]):
            chosen.append(i)
            left -= 1
    return chosen


def _draw_core(
    job: Job, axes: NDArray[np.float64], scores: NDArray[np.float32], rng: "np.random.Generator"
) -> NDArray[np.int64]:
    """A projection DPP: each row in proportion to its squared distance from the span of those before it.

    Rows are proposed by leverage, which bounds that distance, so only about rank x log(rank) of them are read.
    """
    job.progress.stage("Drawing examples")
    rank, edges = axes.shape[1], scores.astype(np.float64)
    np.cumsum(edges, out=edges)
    core, spanned = np.empty(rank, np.int64), np.zeros((rank, rank))
    taken = 0
    while taken < rank:
        offered = np.searchsorted(edges, (1 - rng.random(rank // (rank - taken))) * edges[-1])
        points = centred_rows(job.losses, offered) @ axes
        away = points - points @ spanned[:taken].T @ spanned[:taken]
        accepted = rng.random(len(offered)) * (points**2).sum(1) < (away**2).sum(1)
        if accepted.any() and offered[first := np.argmax(accepted)] not in core[:taken]:
            core[taken], spanned[taken] = offered[first], away[first] / np.linalg.norm(away[first])
            taken += 1
        job.progress.report(taken / rank)
    return core
