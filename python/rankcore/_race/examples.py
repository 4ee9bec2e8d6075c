"""The examples of a race in their random order, with their weights and what the probes say of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.backends import cpu_kernels
from rankcore._kernels.summary import normalise
from rankcore._matrix.arranging import arrange
from rankcore._matrix.arrays import numbers
from rankcore._matrix.diverged import without_diverged
from rankcore._matrix.shards import Shards
from rankcore._matrix.table import LossTable
from rankcore._matrix.view import LARGE_SAMPLE
from rankcore._util.blas import single_threaded_blas
from rankcore._util.memory import fits
from rankcore.inputs.example_weights import Aggregate, weighting_of
from rankcore.inputs.matching import EntriesLike
from rankcore.inputs.opening import LossesLike, as_table

COMPONENTS = 3
# Their principal components take time that grows with the square of their number.
MOST_PROBES = 64
# The order, the guide, and one candidate's losses on every example.
BYTES_PER_EXAMPLE = 64


@dataclass(frozen=True)
class Examples:
    n: int
    order: NDArray[np.int32]
    """The example behind each of the race's rows. Those of no weight are left out."""
    weights: NDArray[np.float64]
    """Of each row, averaging 1. Empty if all are equal."""
    probes: NDArray[np.float32]
    """For each row, the probes' mean, principal components and variance. Empty if there are no probes."""
    probe_evaluations: int


def examples_of(
    n: int,
    probes: LossesLike | None,
    higher_is_better: bool,
    seed: int,
    tasks: EntriesLike | None,
    aggregate: Aggregate,
    example_weights: EntriesLike | None,
) -> Examples:
    if not fits(n * BYTES_PER_EXAMPLE // 2):
        raise ValueError(
            f"a race on {n:,} examples needs {n * BYTES_PER_EXAMPLE / 2**30:.1f} GiB, and less is free: race on a "
            "random part of them"
        )
    table = LossTable(np.empty((n, 0))) if probes is None else as_table(probes)
    summary = None if probes is None else _summary(table, n, higher_is_better)
    index = getattr(probes, "index", None) if hasattr(probes, "iloc") else None
    tasks = table.tasks if tasks is None else tasks
    shares = weighting_of(n, table.example_ids, tasks, aggregate, example_weights, index).shares
    order = (np.arange(n, dtype=np.int32) if shares is None else np.flatnonzero(shares)).astype(np.int32, copy=False)
    np.random.default_rng(seed).shuffle(order)
    # The guide holds chances in single precision.
    weights = np.empty(0) if shares is None else np.maximum(shares[order] * len(order), 1e-20)
    columns = np.empty((0, 0), np.float32) if summary is None else summary.take(order, axis=0)
    return Examples(n, order, weights, columns, int(np.prod(np.shape(table.losses))))


def _summary(table: LossTable, n: int, higher_is_better: bool) -> NDArray[np.float32]:
    values: Any = table.losses if isinstance(table.losses, Shards) else numbers("probes", table.losses)
    if values.ndim not in (1, 2) or len(values) != n or not values.size:
        raise ValueError(f"probes must have shape ({n}, models), with a row for each example, not {values.shape}")
    if not higher_is_better and table.stated_direction():
        raise ValueError(
            "the probes' names say that higher values are better: set higher_is_better=True, or pass a plain array if "
            "the names mislead"
        )
    if values.size == n:
        values = np.broadcast_to(np.reshape(values, (n, 1)), (n, 2))
    matrix = without_diverged(normalise(arrange(values, 0, None), higher_is_better, cpu_kernels()))
    used = matrix.best_first[:MOST_PROBES]
    # The race is decided among strong models, so the better half says most about the rows.
    better = max(2, min(matrix.probes // 2, len(used)))
    with single_threaded_blas():
        sample = matrix.rows(matrix.spaced_rows(LARGE_SAMPLE))[:, used]
        sample -= sample[:, :better].mean(1, keepdims=True)
        sample -= sample.mean(0)
        axes = np.linalg.eigh(sample.T @ sample)[1][:, ::-1][:, : min(COMPONENTS, len(used) - 1)]
        mean = (np.arange(len(used)) < better) / better
        loadings = np.zeros((matrix.probes, 2 + COMPONENTS))
        np.add.at(loadings[:, : 1 + axes.shape[1]], used, np.column_stack([mean, axes - np.outer(mean, axes.sum(0))]))
        summary = np.empty((n, 2 + COMPONENTS), np.float32)
        for block in matrix.blocks(n, 1 << 16):
            rows = matrix.rows(block)
            projected = rows @ loadings
            projected[:, -1] = np.maximum(np.square(rows, out=rows) @ loadings[:, 0] - projected[:, 0] ** 2, 0)
            summary[block] = projected
    # The guide takes a value of more than a few such units for an outlier.
    centres = summary.mean(0, dtype=np.float64) * (np.arange(2 + COMPONENTS) <= COMPONENTS)
    summary -= centres.astype(np.float32)
    summary /= np.sqrt(np.einsum("ij,ij->j", summary, summary, dtype=np.float64) / n).clip(1e-6).astype(np.float32)
    return summary
