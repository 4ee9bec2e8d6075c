from dataclasses import dataclass
from typing import Any

import numpy as np

from rankcore._kernels.backends import cpu_kernels
from rankcore._kernels.summary import finite_summary
from rankcore._matrix.arrays import numbers
from rankcore._matrix.view import MatrixView
from rankcore._methods.base import MAX_GRAM_COLUMNS, Choice, Job, Method
from rankcore._methods.candidates import CandidatePool


@dataclass
class GradientMatching(Method):
    """A baseline from training coresets: a subset whose mean gradient is the full set's. Losses only calibrate it.

    It runs matching pursuit with a ridge, or herding with `weighted=False`.
    """

    gradients: Any = None
    pool: int | None = None

    def check(self, view: MatrixView, size: int) -> None:
        if self.gradients is None:
            raise ValueError("method 'gradient-matching' needs gradients: see rankcore.torch.last_layer_gradients")
        self.gradients = numbers("gradients", self.gradients)
        shape = self.gradients.shape
        if len(shape) != 2 or shape[0] != view.examples or not 1 <= shape[1] <= MAX_GRAM_COLUMNS:
            raise ValueError(f"gradients must have shape ({view.examples}, at most {MAX_GRAM_COLUMNS}), not {shape}")
        checked = CandidatePool.checked("gradient-matching", MatrixView(self.gradients), size, self.pool).rows
        self.pool = None if self.pool is None else checked

    def recorded_options(self) -> dict[str, Any]:
        return {"pool": self.pool}

    def choose(self, job: Job) -> Choice:
        gradients, n = MatrixView(self.gradients), job.losses.examples
        if job.size == n:
            return Choice(np.arange(n))
        mean = finite_summary(gradients, cpu_kernels(), "gradients")[0] / n
        pool = CandidatePool.checked("gradient-matching", gradients, job.size, self.pool)
        rows = np.random.default_rng(job.seed).choice(n, pool.rows, False)
        deviations = gradients.raw_rows(rows) - mean
        deviations /= np.abs(deviations).max() or 1
        deviations /= np.sqrt((deviations**2).sum(1).mean()) or 1
        if not job.weighted:
            return Choice(np.sort(rows[pool.herd(job, deviations.astype(np.float32))]))

        # Matching pursuit with a ridge: the deviations should cancel, while the weights sum to one.
        features, target = np.column_stack([np.ones(len(rows)), deviations]), np.eye(1, gradients.probes + 1)[0]
        picks = pool.span(job, features.astype(np.float32), target)
        picks = picks[np.argsort(rows[picks])]
        chosen = features[picks]
        weights = np.maximum(chosen @ np.linalg.solve(np.eye(len(target)) + chosen.T @ chosen, target), 0)
        return Choice(rows[picks], weights)
