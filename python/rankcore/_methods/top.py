import numpy as np

from rankcore._methods.base import DIFFICULTY, SPREAD, Choice, Job, Method


def _top(job: Job, field: int) -> Choice:
    job.progress.stage("Ranking examples")
    return Choice(np.sort(job.kernels.top_rows(job.losses, job.losses.best_first, field, job.size, job.seed)))


class TopLoss(Method):
    """The examples with the highest mean loss."""

    def choose(self, job: Job) -> Choice:
        return _top(job, DIFFICULTY)


class TopVariance(Method):
    """The examples on which the probes disagree most."""

    def choose(self, job: Job) -> Choice:
        return _top(job, SPREAD)
