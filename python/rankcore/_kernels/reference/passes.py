"""Passes over the matrix. Row statistics are float32 and summed left to right, to match the kernels bit for bit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.pool_rule import PoolRule
from rankcore._kernels.reference.hashing import row_draws, row_hashes
from rankcore._matrix.view import MatrixView

CANDIDATE = np.dtype([("row", "i8"), ("draw", "f8"), ("mass", "f4")])
single = np.float32


def summarize(view: MatrixView) -> tuple[NDArray[np.float64], float, float, int]:
    """Column sums, minimum, maximum, and the first row that is not finite, or -1."""
    sums, low, high = np.zeros(view.probes), np.inf, -np.inf
    with np.errstate(over="ignore", invalid="ignore"):
        for block in view.blocks(view.examples):
            rows = view.raw_rows(block)
            finite = np.isfinite(rows).all(1)
            if not finite.all():
                return sums, low, high, block.start + int(np.argmin(finite))
            sums, low, high = sums + rows.sum(0), min(low, float(rows.min())), max(high, float(rows.max()))
    return sums, low, high, -1


def profile_rows(view: MatrixView, best_first: NDArray[np.intp], rows: NDArray[np.int64]) -> NDArray[np.float32]:
    """Difficulty, spread, frontier, unsolved, and the mean and spread of the leaders: shape (6, rows)."""
    return np.hstack([_profile(view.rows(rows[block])[:, best_first]) for block in view.blocks(len(rows))])


def _profile(best_first: NDArray[np.float64]) -> NDArray[np.float32]:
    losses, probes = best_first.astype(single), best_first.shape[1]
    offsets = losses - losses[:, :1]
    sums, squares = offsets.cumsum(1), (offsets * offsets).cumsum(1)

    def mean(best: int) -> Any:
        best = max(best, 2)
        return (losses[:, 0] * best + sums[:, best - 1]) * (single(1) / single(best))

    def variance(best: int) -> Any:
        best = max(best, 2)
        return np.maximum(squares[:, best - 1] * best - sums[:, best - 1] ** 2, 0) * (single(1) / single(best * best))

    unsolved = np.maximum(mean(probes // 8), 0)
    leaders = mean(probes // 4), variance(probes // 4)
    return np.array([mean(probes), variance(probes), variance(probes // 2), unsolved, *leaders], single)


def scan_pool(
    view: MatrixView, best_first: NDArray[np.intp], rule: PoolRule
) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Candidates, and the totals of spread, frontier, unsolved and mass."""
    rows = np.arange(view.examples)
    spread, frontier, unsolved = profile_rows(view, best_first, rows)[1:4]
    interest = (
        spread * single(rule.spread_weight)
        + frontier * single(rule.frontier_weight)
        + unsolved * single(rule.unsolved_weight)
        + single(rule.base_interest)
    )
    mass = np.minimum(np.sqrt(interest), single(rule.mass_limit))
    draws = row_draws(rule.seed, rows)
    records = np.rec.fromarrays([rows, draws, mass], CANDIDATE)
    return (
        np.asarray(records[draws < rule.rate * mass.astype(np.float64)]),
        np.sum([spread, frontier, unsolved, mass], axis=1, dtype=np.float64),
    )


def offset_gram(
    view: MatrixView, probes: NDArray[np.intp], rows: NDArray[np.int64], shares: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The sum of the rows' outer products, each times its share, once the first probe's loss is taken from all."""
    losses = view.rows(rows)[:, probes]
    offsets = losses - losses[:, :1]
    return np.asarray(offsets.T * shares @ offsets)


def project_offsets(
    view: MatrixView,
    probes: NDArray[np.intp],
    rows: NDArray[np.int64],
    emphasis: NDArray[np.float64],
    directions: NDArray[np.float64],
) -> NDArray[np.float64]:
    """The first probe's loss, then the others' offsets from it: squared times `emphasis`, and along each direction."""
    losses = view.rows(rows)[:, probes]
    offsets = losses - losses[:, :1]
    return np.vstack([losses[:, 0], offsets**2 @ emphasis, directions @ offsets.T])


def top_rows(view: MatrixView, best_first: NDArray[np.intp], field: int, count: int, seed: int) -> NDArray[np.int64]:
    rows = np.arange(view.examples)
    return np.lexsort((row_hashes(seed, rows), -profile_rows(view, best_first, rows)[field]))[:count]
