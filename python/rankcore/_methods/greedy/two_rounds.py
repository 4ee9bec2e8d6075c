"""Distributed greedy: each part picks a subset of the full size where it lies, and a second round picks from those.

The best of all these subsets is the result. Margins and the scale of the votes come from the whole matrix. Parts are
runs of shards or of their pieces. There are up to min(64, sqrt(rows / size)), or more where a part would pass 256 MiB.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.concave import Concave, custom_concave
from rankcore._kernels.engine.objective import NO_PICKS, GreedyObjective, Picks, Tally
from rankcore._kernels.engine.rows import DenseRows
from rankcore._kernels.host import task_kernels
from rankcore._matrix.shards import TASK_BYTES, Batch, Shards
from rankcore._methods.base import Job
from rankcore._methods.greedy.search import Search

AsRows = Callable[[GreedyObjective, Any], DenseRows]

PARTS = 64
TASK_ROWS = 1 << 24


def part_count(shards: Shards, budget: int) -> int:
    """Set by the data and not the cluster, so that the picks are too. At the square root, both rounds are as long."""
    fewest = max(2 * shards.nbytes / TASK_BYTES, len(shards) / TASK_ROWS)
    return math.ceil(max(fewest, min(PARTS, math.sqrt(len(shards) / budget))))


def two_rounds(job: Job, start: Tally, as_rows: AsRows, search: Search, concave: Any) -> Picks:
    shards: Shards = job.losses.values
    batches = shards.batches(part_count(shards, search.budget))
    # A compiled function is valid only in its own process, so each task compiles the user's again.
    portable = replace(start.objective, concave=Concave("sqrt", 0)) if callable(concave) else start.objective
    work = functools.partial(_first_round, portable, concave, start.totals, as_rows, search)
    parts = []
    for part in shards.workers.map(work, batches, Batch.nodes):
        parts.append(part)
        job.progress.report(len(parts) / len(batches))
    if len(parts) == 1:
        return parts[0][0]

    job.progress.stage("Picking from the parts' picks")
    offered, values = np.concatenate([picks.rows for picks, _ in parts]), np.concatenate([rows for _, rows in parts])
    second = replace(search, taken=search.taken[:0]).run(start, as_rows(start.objective, values))
    finalists = [second._replace(rows=offered[second.rows])]
    finalists += [picks for picks, _ in parts if len(picks.rows) == search.budget]
    best = max(finalists, key=lambda picks: float(picks.gains.sum()))
    return best._replace(evaluations=second.evaluations + sum(picks.evaluations for picks, _ in parts))


def _first_round(
    objective: GreedyObjective, concave: Any, totals: NDArray[np.float64], as_rows: AsRows, search: Search, batch: Batch
) -> tuple[Picks, NDArray[Any]]:
    objective = replace(objective, concave=custom_concave(concave)) if callable(concave) else objective
    first, values = batch.pieces[0].first, batch.read()
    free = len(values) - int(search.excluded(first, len(values)).sum())
    if not free:
        return NO_PICKS, values[:0]
    tally = Tally(objective, task_kernels(), totals)
    picks = replace(search, budget=min(search.budget, free)).run(tally, as_rows(objective, values), first)
    return picks._replace(rows=picks.rows + first), values[picks.rows]
