from dataclasses import dataclass

import numpy as np

from rankcore._matrix.view import MatrixView
from rankcore._methods.base import Choice, Job, Method
from rankcore._methods.candidates import pool_features, pool_size


@dataclass
class Herding(Method):
    """Each pick brings the probes' margins on the subset, as a plain mean, closest to their true margins."""

    pool: int | None = None

    def check(self, view: MatrixView, size: int) -> None:
        checked = pool_size("herding", view, size, self.pool)
        self.pool = None if self.pool is None else checked

    def choose(self, job: Job) -> Choice:
        losses, n = job.losses, job.losses.examples
        if job.size == n:
            return Choice(np.arange(n))
        job.progress.stage("Drawing the pool")
        # In random order, since the first of tied rows wins.
        rows = np.random.default_rng(job.seed).choice(n, pool_size("herding", losses, job.size, self.pool), False)
        features = pool_features(losses, rows)
        features -= losses.means - losses.means.mean()
        job.progress.stage("Picking examples")
        return Choice(np.sort(rows[job.kernels.herding_selection(features, job.size)]))
