from dataclasses import dataclass

import numpy as np

from rankcore._matrix.view import MatrixView
from rankcore._methods.base import Choice, Job, Method
from rankcore._methods.candidates import CandidatePool, pool_features


@dataclass
class Herding(Method):
    """Each pick brings the probes' margins on the subset, as a plain mean, closest to their true margins."""

    pool: int | None = None

    def check(self, view: MatrixView, size: int) -> None:
        checked = CandidatePool.checked("herding", view, size, self.pool).rows
        self.pool = None if self.pool is None else checked

    def choose(self, job: Job) -> Choice:
        losses, n = job.losses, job.losses.examples
        if job.size == n:
            return Choice(np.arange(n))
        job.progress.stage("Drawing the pool")
        pool = CandidatePool.checked("herding", losses, job.size, self.pool)
        rows = np.random.default_rng(job.seed).choice(n, pool.rows, False)
        features = pool_features(losses, rows)
        features -= losses.means - losses.means.mean()
        return Choice(np.sort(rows[pool.herd(job, features)]))
