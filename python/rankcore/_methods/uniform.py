import numpy as np

from rankcore._methods.base import Choice, Job, Method


class Uniform(Method):
    """A simple random sample."""

    def choose(self, job: Job) -> Choice:
        drawn = np.random.default_rng(job.seed).choice(job.losses.examples, job.size, replace=False, shuffle=False)
        return Choice(np.sort(drawn), chances=np.full(job.size, job.size / job.losses.examples))
