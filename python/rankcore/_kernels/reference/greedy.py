"""The greedy engine by its definitions: a gain is the objective after less the objective before."""

import heapq
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.functions import GraphObjective, MixtureObjective, Objective, PythonObjective, Scored
from rankcore._kernels.engine.objective import GreedyObjective, OptimizerSettings
from rankcore._kernels.engine.points import PointRows
from rankcore._kernels.engine.rows import DenseRows
from rankcore._kernels.reference import graph
from rankcore._kernels.reference.hashing import row_draws, row_hashes

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

# Gains this close, relative to the best, differ by rounding alone, and count as tied.
TIE = 1e-11


def _cells(rows: Any, columns: int, listed: Indices) -> Floats:
    if isinstance(rows, DenseRows):
        return rows.rows(listed)
    if isinstance(rows, PointRows):
        return graph.similarities(rows, listed)
    cells = np.zeros((len(listed), columns))
    for position, row in enumerate(listed):
        run = slice(rows.starts[row], rows.starts[row + 1])
        cells[position, rows.columns[run]] = rows.values[run]
    return cells


def _parts(objective: MixtureObjective, totals: Floats, rows: Any) -> Iterator[tuple[Objective, Floats, Scored]]:
    """Each part with a view of its own totals."""
    for part, part_rows in zip(objective.parts, rows.parts, strict=True):
        empty = part.empty_totals()
        yield part, totals[: empty.size].reshape(empty.shape), part_rows
        totals = totals[empty.size :]


def _values(objective: GreedyObjective, rows: Scored, listed: Indices) -> Floats:
    cells = _cells(rows, objective.columns, listed)
    projections = (cells - cells[:, :1]) @ objective.basis.reshape(-1, objective.columns).T
    return np.hstack([cells, np.zeros((len(cells), 1)), projections])


def _increments(objective: GreedyObjective, rows: Scored, listed: Indices) -> Floats:
    """What each row adds to the totals: shape (rows, sides, terms)."""
    values = _values(objective, rows, listed)
    votes = (values[:, objective.second] - values[:, objective.first])[:, None]
    if objective.shape == "split":
        return np.maximum(np.hstack([votes, -votes]), 0)
    return np.maximum(votes, 0) if objective.shape == "aligned" else votes


def _term_values(objective: GreedyObjective, totals: Floats) -> Any:
    parameter = objective.concave.parameter
    functions: dict[str, Callable[[Floats], Any]] = {
        "sqrt": lambda u: np.sqrt(u + parameter),
        "log": lambda u: np.log1p(u / parameter),
        "cap": lambda u: np.minimum(u, parameter),
        "sigmoid": lambda u: u / (parameter + u),
        "custom": lambda u: np.vectorize(objective.concave.function.ctypes, otypes="d")(u),
    }
    return functions[objective.concave.name](np.abs(totals) if objective.shape == "absolute" else totals)


def gains(objective: Any, totals: Floats, rows: Scored, listed: Indices | None) -> Floats:
    listed = np.arange(rows.examples) if listed is None else listed
    if isinstance(objective, PythonObjective):
        return objective.gains(listed)
    if isinstance(objective, MixtureObjective):
        parts = np.array([gains(*part, listed) for part in _parts(objective, totals, rows)])
        return np.asarray((objective.weights[:, None] * parts).sum(0))
    results, step = np.empty(len(listed)), max(1, 2**20 // totals.size)
    for start in range(0, len(listed), step):
        some = listed[start : start + step]
        if isinstance(objective, GraphObjective):
            results[start : start + step] = graph.gains(objective, totals, _cells(rows, objective.columns, some), some)
        else:
            results[start : start + step] = _rises(objective, totals, _increments(objective, rows, some))
    return results


def _rises(objective: GreedyObjective, totals: Floats, increments: Floats) -> Any:
    change = _term_values(objective, totals + increments) - _term_values(objective, totals)
    return (change * objective.weights).sum((1, 2))


def _add(objective: Any, totals: Floats, rows: Scored, row: Indices) -> None:
    if isinstance(objective, PythonObjective):
        objective.add(int(row[0]))
    elif isinstance(objective, MixtureObjective):
        for part in _parts(objective, totals, rows):
            _add(*part, row)
    elif isinstance(objective, GraphObjective):
        totals[:] = graph.totals_after(objective, totals, _cells(rows, objective.columns, row))[0]
    else:
        totals += _increments(objective, rows, row)[0]


def add_rows(objective: Objective, totals: Floats, rows: Scored, listed: Indices) -> Floats:
    results = np.empty(len(listed))
    for position, row in enumerate(listed[:, None]):
        results[position] = gains(objective, totals, rows, row)[0]
        _add(objective, totals, rows, row)
    return results


def _first_come(
    objective: Objective, totals: Floats, rows: Scored, settings: OptimizerSettings, free: Indices, costs: Floats
) -> tuple[Indices, Floats, int]:
    """The textbook's lazy greedy, whose ties follow from the order in which rows joined the queue."""
    turns = itertools.count()
    queue = [
        (-gain / costs[row], next(turns), row, 0)
        for row, gain in zip(free, gains(objective, totals, rows, free), strict=True)
    ]
    heapq.heapify(queue)
    picks: list[int] = []
    rises: list[float] = []
    spent = 0.0
    while queue:
        key, _, row, computed_at = heapq.heappop(queue)
        if spent + costs[row] > settings.budget:
            continue
        stale, merit = -key, gains(objective, totals, rows, np.array([row]))[0] / costs[row]
        near_enough = settings.optimizer == "approximate-lazy" and merit >= min(stale, settings.share * stale)
        if computed_at == len(picks) or near_enough or merit == stale == 0:
            picks.append(row)
            rises.append(add_rows(objective, totals, rows, np.array([row]))[0])
            spent += costs[row]
        else:
            heapq.heappush(queue, (-merit, next(turns), row, len(picks)))
    return np.array(picks, np.int64), np.array(rises), next(turns)


def maximize(
    objective: Objective, totals: Floats, rows: Scored, settings: OptimizerSettings
) -> tuple[Indices, Floats, int]:
    """Lazy is naive here, since it must give the same picks."""
    everyone = np.arange(rows.examples)
    free = everyone.copy() if settings.excluded is None else everyone[~settings.excluded]
    costs = np.ones(rows.examples) if settings.costs is None else settings.costs
    if settings.optimizer in ("first-come", "approximate-lazy"):
        return _first_come(objective, totals, rows, settings, free, costs)
    keys = everyone if settings.seed is None else row_hashes(settings.seed, everyone)
    picks: list[int] = []
    rises: list[float] = []
    spent, draws = 0.0, 0
    while len(free):
        drawn = free
        if settings.optimizer == "stochastic" and settings.sample < len(free):
            uniforms = row_draws(2**64 - 1 - (settings.seed or 0), draws + np.arange(settings.sample))
            drawn = free[(uniforms * len(free)).astype(np.int64)]
        draws += len(drawn)
        drawn = drawn[spent + costs[drawn] <= settings.budget]
        if not len(drawn):
            break
        merits = gains(objective, totals, rows, drawn) / costs[drawn]
        tied = drawn[merits >= merits.max() - TIE * abs(merits.max())]
        best = tied[np.argmin(keys[tied])]
        picks.append(best)
        rises.append(add_rows(objective, totals, rows, np.array([best]))[0])
        spent += costs[best]
        free[free == best] = free[-1]
        free = free[:-1]
    return np.array(picks, np.int64), np.array(rises), draws


def feed_sieves(
    objective: Objective,
    sieves: Floats,
    totals: Floats,
    start: Floats,
    rows: Scored,
    budget: float,
    costs: Floats | None,
    excluded: NDArray[np.bool_] | None,
) -> list[tuple[Indices, Floats, int]]:
    """`sieves` holds a target, a floor, a value and the cost spent for each; it and `totals` are updated."""
    targets, floors, values, spent = sieves.T
    accepted: list[dict[int, float]] = [{} for _ in sieves]
    for row in range(rows.examples) if excluded is None else np.flatnonzero(~excluded).tolist():
        cost = 1 if costs is None else costs[row]
        live = np.flatnonzero(spent + cost <= budget)
        listed = np.array([row])
        if isinstance(objective, GreedyObjective):
            rises = _rises(objective, totals[live], _increments(objective, rows, listed))
        else:
            rises = np.array([gains(objective, totals[sieve], rows, listed)[0] for sieve in live])
        bars = floors[live] + np.where(targets[live] > 0, (targets - values)[live] / (budget - spent[live]), 0)
        for position in np.flatnonzero(rises > bars * cost):
            sieve = live[position]
            accepted[sieve][row] = rises[position]
            _add(objective, totals[sieve], rows, listed)
            values[sieve] += rises[position]
            spent[sieve] += cost
    return [(np.array(list(each), np.int64), np.array(list(each.values())), rows.examples) for each in accepted]
