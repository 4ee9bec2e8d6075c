"""The equal-weight form: from each random group of pool rows, the one that best balances those already taken."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._methods.base import Choice, Job
from rankcore._methods.quadrature.features import Features
from rankcore._methods.quadrature.scan import Tilt

BOLD_SIZE = 600
SPARE_ROWS_PER_PICK, MAX_SPARE_ROWS = 8, 2000
NOISE_AVERSION = 2  # No weight can turn a noisy row down.


def pool_plan(size: int, n: int) -> tuple[int, Tilt]:
    """The pool's spare rows and tilt. Both add bias, which pays only while sampling noise is large, so both fade."""
    boldness = min(1, BOLD_SIZE / size) * (1 - size / n) ** 4
    spare = min(int(SPARE_ROWS_PER_PICK * size * boldness), MAX_SPARE_ROWS, n * 15 // 100)
    return spare, Tilt(strength=boldness / 2, mass_limit=2)


def choose(job: Job, pool: NDArray[Any], features: Features, rng: "np.random.Generator") -> Choice:
    job.progress.stage("Picking examples")
    rows, edges = rng.permutation(pool["row"]), np.arange(job.size + 1) * len(pool) // job.size
    totals, picks = np.zeros(len(features.target) + 1), []
    step = max(1, job.losses.blocks(len(pool))[0].stop * job.size // len(pool))
    for start in range(0, job.size, step):
        bounds = edges[start : start + step + 1]
        offered = rows[bounds[0] : bounds[-1]]
        values, noise = features.of(offered)
        taken = job.kernels.balanced_selection(
            values.astype(np.float32), NOISE_AVERSION * noise, features.target, bounds - bounds[0], totals
        )
        picks.append(offered[taken])
        job.progress.report(start / job.size)
    # A fit on the probes would take the luck that the picks selected for as signal, and shrink unseen models' margins.
    reached = totals[:-1] @ features.target / (job.size * features.target @ features.target or 1)
    return Choice(np.sort(np.concatenate(picks)), scale=1 / float(reached) if reached > 0 else None)
