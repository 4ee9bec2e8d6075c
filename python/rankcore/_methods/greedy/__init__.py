"""Greedy maximisation of a pairwise objective. `select` describes its options.

Votes are formed in registers, so the matrix of all rows' votes never exists. Gains are screened in float32 with a sure
error bound, and whatever could win is settled in float64. Equal rows, which are common with 0/1 losses, share one place
in the heap. Mean votes and principal directions come from 4,096 evenly spaced rows.

Places that a one-pass optimizer leaves open are filled greedily, from the other thresholds' rows and a random sample.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankcore._kernels.engine.objective import SUBMODULAR_SHAPES, Picks, Tally
from rankcore._kernels.engine.rows import require_few_enough
from rankcore._matrix.arrays import row_numbers
from rankcore._matrix.shards import Shards
from rankcore._matrix.view import MatrixView
from rankcore._methods.base import Choice, Job, Method, check_room
from rankcore._methods.greedy.one_pass import OnePass, pilot_length
from rankcore._methods.greedy.options import ObjectiveOptions, voting_rows
from rankcore._methods.greedy.search import Search
from rankcore._methods.greedy.two_rounds import AsRows, two_rounds
from rankcore._util.arguments import one_of, real_number

ONE_PASS = ("sieve", "threshold")
DEFAULT_EPSILON = {"stochastic": 0.01, "sieve": 0.05}
ROWS_PER_FEED, CELLS_PER_FEED = 1 << 18, 1 << 24


@dataclass
class Greedy(ObjectiveOptions, Method):
    optimizer: str | None = None
    epsilon: float | None = None
    threshold: float | None = None
    initial: Any = None

    def check(self, view: MatrixView, size: int) -> None:
        if _on_a_cluster(view):
            self.default_objective(submodular=True)
            self.require_submodular("two-round greedy, which runs on a cluster,", "Use objective='aligned' or 'split'")
        self.check_optimizer()
        if self.optimizer not in ONE_PASS and not _on_a_cluster(view):
            require_few_enough(view.examples)
            check_room(f"optimizer {self.optimizer!r}", view)
        self.check_objective(view.probes)
        if self.initial is not None:
            self.initial = row_numbers("initial", self.initial, view.examples, distinct=True)
            if len(self.initial) > size:
                raise ValueError(f"size counts the initial rows too, so it must be at least {len(self.initial):,}")

    def check_optimizer(self) -> None:
        self.default_objective(submodular=self.optimizer not in (None, "stochastic"))
        default = "lazy" if self.objective in SUBMODULAR_SHAPES else "stochastic"
        self.optimizer = one_of("optimizer", self.optimizer or default, ("naive", "lazy", "stochastic", *ONE_PASS))
        if self.optimizer not in ("naive", "stochastic"):
            self.require_submodular(f"optimizer {self.optimizer!r}", "Use optimizer='stochastic' or 'naive'")
        self.refuse_unless(self.optimizer in DEFAULT_EPSILON, "epsilon", "to the stochastic and sieve optimizers")
        self.refuse_unless(self.optimizer == "threshold", "threshold", "to optimizer='threshold'")
        if self.optimizer in DEFAULT_EPSILON:
            epsilon = DEFAULT_EPSILON[self.optimizer] if self.epsilon is None else self.epsilon
            self.epsilon = real_number("epsilon", epsilon, below=1)
        if self.threshold is not None:
            self.threshold = real_number("threshold", self.threshold, zero_allowed=True)

    def gpu_columns(self, probes: int) -> int | None:
        return None if self.optimizer in ONE_PASS else super().gpu_columns(probes)

    def recorded_options(self) -> dict[str, Any]:
        return self.as_json()

    def choose(self, job: Job) -> Choice:
        losses = job.losses
        objective = self.build(losses, job.size, job.seed, submodular=self.optimizer not in ("naive", "stochastic"))
        as_rows = functools.partial(voting_rows, low=losses.low, high=losses.high)
        tally, initial = Tally(objective, job.kernels), np.empty(0, np.int64) if self.initial is None else self.initial
        search = Search(str(self.optimizer), job.size - len(initial), self.epsilon, job.seed, initial)

        job.progress.stage("Picking examples")
        if self.optimizer in ONE_PASS or _on_a_cluster(losses):
            picks = tally.add(as_rows(objective, losses.values[initial]), np.arange(len(initial)))._replace(
                rows=initial
            )
            if search.budget and self.optimizer in ONE_PASS:
                picks = picks.then(self._one_pass(job, tally, as_rows, search))
            elif search.budget:
                picks = picks.then(two_rounds(job, tally, as_rows, search, self.concave))
        else:
            rows = as_rows(objective, losses.values)
            picks = tally.add(rows, initial)
            if search.budget:
                picks = picks.then(search.run(tally, rows))
        return Choice(picks.rows, gains=picks.gains, evaluations=picks.evaluations)

    def _one_pass(self, job: Job, start: Tally, as_rows: AsRows, search: Search) -> Picks:
        values, n = job.losses.values, job.losses.examples
        stream = OnePass(start, search.budget, self.epsilon, self.threshold, job.seed)
        step = max(min(ROWS_PER_FEED, CELLS_PER_FEED // job.losses.probes), pilot_length(search.budget))
        for first in range(0, n, step):
            job.progress.part(first / n, min(1, (first + step) / n))
            rows = as_rows(start.objective, values[first : first + step])
            stream.feed(job.kernels, rows, search.excluded(first, rows.examples))
        job.progress.stage("Filling open places")
        return stream.result(job.kernels, as_rows(start.objective, values[stream.held_rows()]))


def _on_a_cluster(view: MatrixView) -> bool:
    return isinstance(view.values, Shards) and view.values.workers.remote
