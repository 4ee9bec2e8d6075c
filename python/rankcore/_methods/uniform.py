import math

import numpy as np

from rankcore._methods.base import Choice, Job, Method


class Uniform(Method):
    """A simple random sample."""

    takes_shares = takes_budget = True

    def choose(self, job: Job) -> Choice:
        n, size, costs, budget = job.losses.examples, job.size, job.design.costs, job.design.budget
        if costs is not None and budget is not None:
            # It will be cut to the budget, so it is drawn large enough to spend that nearly always.
            expected = min(budget / costs.mean(), n)
            size = min(math.ceil(expected + 3 * math.sqrt(expected) * costs.std() / costs.mean()), n)
        drawn = np.random.default_rng(job.seed).choice(n, size, replace=False, shuffle=False)
        return Choice(np.sort(drawn), chances=np.full(size, size / n))
