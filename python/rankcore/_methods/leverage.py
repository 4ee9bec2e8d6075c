"""Sampling by leverage scores.

One pass sums the Gram matrix of the probes, and a second gives every row's score. Directions with under 1e-11 of the
largest eigenvalue count as rounding. The draw is a Pareto sample, which has no repeats, and meets the chances closely
but not exactly. With `weighted=False` it is a proportional sample from strata of leverage. Scores and draw take under
20 bytes a row, and time for the rows times the square of the probes.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.view import CACHED_CELLS, MatrixView
from rankcore._methods.base import Choice, Job, Method, check_probes, check_room
from rankcore._methods.sampling import chance_per_mass, pareto_keys
from rankcore._methods.stratified import Stratified
from rankcore._methods.subspace import leverage_scores, principal_axes

UNIFORM_SHARE = 0.1  # Bounds the weights, and reaches rows on which the probes agree but an unseen model may not.
STRATA_PER_OCTAVE = 4


class Leverage(Method):
    """A sample with chances that rise with leverage, and weights that undo them."""

    def check(self, view: MatrixView, size: int) -> None:
        check_probes("leverage", view.probes)
        check_room("method 'leverage'", view)

    def choose(self, job: Job) -> Choice:
        if job.size == job.losses.examples:
            return Choice(np.arange(job.size))
        job = job.in_memory()
        axes = principal_axes(job)[1]
        if not job.weighted:
            # A plain mean is unbiased only under equal chances, so leverage can do no more than spread the sample.
            strata = (STRATA_PER_OCTAVE * np.log2(2 * leverage_masses(job, axes) / UNIFORM_SHARE)).astype(np.uint8)
            return Stratified(strata).choose(job)
        rows, chances = draw_by_mass(job, leverage_masses(job, axes), job.size, np.random.default_rng(job.seed))
        return Choice(rows, chances=chances)


def leverage_masses(job: Job, axes: NDArray[np.float64]) -> NDArray[np.float32]:
    """Leverage mixed with a uniform share. Masses average 1, unless there are no axes."""
    masses = leverage_scores(job, axes)
    masses *= (1 - UNIFORM_SHARE) * len(masses) / max(axes.shape[1], 1)
    masses += UNIFORM_SHARE
    return masses


def draw_by_mass(
    job: Job, masses: NDArray[np.float32], size: int, rng: "np.random.Generator"
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """A Pareto sample of fewer than all rows, in row order, and their chances: in proportion to mass, or else 1."""
    job.progress.stage("Drawing examples")
    # Chances sum to `size` and no mass is below the uniform share, so a lighter row than this cannot be certain.
    heavy = masses.compress(masses >= UNIFORM_SHARE * len(masses) / size)
    factor = chance_per_mass(heavy, float(masses.sum(dtype=np.float64)), size)
    # The sample's highest key is close to 1. Should it be above the cutoff, the same draws are gone through again.
    cutoff, start = 1 + 6 / math.sqrt(size), rng.bit_generator.state
    while len((low := _low_keys(job, masses, factor, cutoff, rng))[0]) < size:
        cutoff, rng.bit_generator.state = 4 * cutoff, start
    rows = low[0][np.sort(low[1].argpartition(size - 1)[:size])]
    return rows, np.minimum(masses[rows].astype(np.float64) * factor, 1)


def _low_keys(
    job: Job, masses: NDArray[np.float32], factor: float, cutoff: float, rng: "np.random.Generator"
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The rows whose Pareto keys are at most `cutoff`, which is 1 or more, and those keys."""
    rows, keys = [], []
    for start in range(0, len(masses), CACHED_CELLS):
        block = masses[start : start + CACHED_CELLS]
        draws = rng.random(len(block))
        # Where draw / chance is above 1, the key is higher still, so most rows need none. The margin covers rounding.
        near = np.flatnonzero(draws <= block * (1.001 * factor * cutoff))
        found = pareto_keys(draws[near], np.minimum(block[near].astype(np.float64) * factor, 1))
        rows.append(start + near[found <= cutoff])
        keys.append(found[found <= cutoff].astype(np.float32))
        job.progress.report(start / len(masses))
    return np.concatenate(rows), np.concatenate(keys)
