"""The greedy engine by its definitions: a gain is the objective after less the objective before."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.objective import GreedyObjective, OptimizerSettings
from rankcore._kernels.engine.rows import DenseRows, Rows
from rankcore._kernels.reference.hashing import row_draws, row_hashes

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

# Gains this close, relative to the best, differ by rounding alone, and count as tied.
TIE = 1e-11


def _values(objective: GreedyObjective, rows: Rows, listed: Indices) -> Floats:
    if isinstance(rows, DenseRows):
        cells = rows.rows(listed)
    else:
        cells = np.zeros((len(listed), objective.columns))
        for position, row in enumerate(listed):
            run = slice(rows.starts[row], rows.starts[row + 1])
            cells[position, rows.columns[run]] = rows.values[run]
    projections = (cells - cells[:, :1]) @ objective.basis.reshape(-1, objective.columns).T
    return np.hstack([cells, np.zeros((len(cells), 1)), projections])


def _increments(objective: GreedyObjective, rows: Rows, listed: Indices) -> Floats:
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


def gains(objective: GreedyObjective, totals: Floats, rows: Rows, listed: Indices | None) -> Floats:
    listed = np.arange(rows.examples) if listed is None else listed
    before, results = _term_values(objective, totals), np.empty(len(listed))
    step = max(1, 2**20 // totals.size)
    for start in range(0, len(listed), step):
        after = _term_values(objective, totals + _increments(objective, rows, listed[start : start + step]))
        results[start : start + step] = ((after - before) * objective.weights).sum((1, 2))
    return results


def add_rows(objective: GreedyObjective, totals: Floats, rows: Rows, listed: Indices) -> Floats:
    results = np.empty(len(listed))
    for position, row in enumerate(listed[:, None]):
        results[position] = gains(objective, totals, rows, row)[0]
        totals += _increments(objective, rows, row)[0]
    return results


def maximize(
    objective: GreedyObjective, totals: Floats, rows: Rows, settings: OptimizerSettings
) -> tuple[Indices, Floats, int]:
    """Lazy is naive here, since it must give the same picks."""
    everyone = np.arange(rows.examples)
    free = everyone.copy() if settings.excluded is None else everyone[~settings.excluded]
    costs = np.ones(rows.examples) if settings.costs is None else settings.costs
    keys = everyone if settings.seed is None else row_hashes(settings.seed, everyone)
    picks: list[int] = []
    rises: list[float] = []
    spent, draws = 0.0, 0
    stale = gains(objective, totals, rows, None) / costs
    while len(free):
        drawn = free
        if settings.optimizer == "approximate-lazy":
            drawn = free[np.lexsort((keys[free], -stale[free]))[:1]]
            merit = gains(objective, totals, rows, drawn)[0] / costs[drawn[0]]
            if spent + costs[drawn[0]] > settings.budget:
                free = free[free != drawn[0]]
                continue
            if merit < min(settings.share, 1) * stale[drawn[0]]:
                stale[drawn] = merit
                continue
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
    objective: GreedyObjective,
    sieves: Floats,
    totals: Floats,
    start: Floats,
    rows: Rows,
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
        after = totals[live] + _increments(objective, rows, np.array([row]))
        rises = ((_term_values(objective, after) - _term_values(objective, totals[live])) * objective.weights).sum(
            (1, 2)
        )
        bars = floors[live] + np.where(targets[live] > 0, (targets - values)[live] / (budget - spent[live]), 0)
        for position in np.flatnonzero(rises > bars * cost):
            sieve = live[position]
            accepted[sieve][row], totals[sieve] = rises[position], after[position]
            values[sieve] += rises[position]
            spent[sieve] += cost
    return [(np.array(list(each), np.int64), np.array(list(each.values())), rows.examples) for each in accepted]
