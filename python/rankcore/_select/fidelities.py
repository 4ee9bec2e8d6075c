"""Subsets for a search that compares models at several fidelities."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.coreset import Coreset
from rankcore._kernels.backends import Placement
from rankcore._kernels.summary import normalise
from rankcore._matrix.arranging import arrange
from rankcore._matrix.arrays import annotation, numbers
from rankcore._matrix.diverged import without_diverged
from rankcore._matrix.table import shared_ids
from rankcore._methods.base import Choice
from rankcore._methods.calibration import calibrate
from rankcore._methods.sampling import chance_per_mass, round_quotas
from rankcore._select.selection import select
from rankcore._util.arguments import flag, one_of, whole_number
from rankcore.inputs.opening import as_table

Combine = Literal["sum", "worst"]

SAMPLE_ROWS = 16_384


class _Fidelity:
    def __init__(
        self, losses: Any, size: int, example_axis: int | None, higher_is_better: bool, threads: int | None
    ) -> None:
        self.as_read = table = as_table(losses)
        kernels = Placement(None, "native", "cpu", threads).host_kernels()
        self.matrix = without_diverged(normalise(arrange(table.losses, example_axis, None), higher_is_better, kernels))
        self.table = table.transposed() if example_axis == 1 else table
        self.margins = self.matrix.means - self.matrix.means.mean()
        # Errors count against the margins that they could flip. Margins too small for any subset of this size to
        # resolve must not draw all the effort.
        rows = self.matrix.rows(self.matrix.spaced_rows(SAMPLE_ROWS))
        variance = float(((rows - rows.mean(1, keepdims=True) - self.margins) ** 2).sum(1).mean())
        self.margin_size = float(max(np.linalg.norm(self.margins), np.sqrt(variance / size))) or 1.0
        self.row_variance = variance / self.margin_size**2

    def calibrated(self, shared: Coreset, higher_is_better: bool) -> Coreset:
        offset, scale = calibrate(self.matrix, Choice(shared.indices), shared.weights)
        names = self.table.probe_names
        return dataclasses.replace(
            shared, offset=offset, scale=scale, higher_is_better=higher_is_better, probe_names=names
        )


def select_shared(
    losses: Sequence[Any],
    size: int,
    *,
    combine: Combine = "sum",
    importance: Any = None,
    weighted: bool = True,
    higher_is_better: bool = False,
    example_axis: Literal[0, 1] | None = None,
    example_ids: Any = None,
    loss_kind: str | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> list[Coreset]:
    """One subset for all fidelities, by the default method.

    `losses` holds one (examples, probes) matrix for each fidelity. "sum" minimises the sum of the fidelities' errors,
    each times its `importance`; "worst" minimises the largest. The coresets share their indices and weights, and each
    scores on the scale of its own fidelity.
    """
    fidelities, given = _checked(losses, size, combine, importance, example_axis, higher_is_better, threads)
    example_ids = fidelities[0].table.example_ids if example_ids is None else example_ids
    shares = given
    if combine == "worst":
        # A fidelity's part of the rows grows with the root of its share times its variance. That part must be its need.
        needs = given * [each.row_variance for each in fidelities]
        shares = given * needs / needs.max() if needs.any() else given
    shared = select(
        _side_by_side(fidelities, shares),
        size,
        example_axis=0,
        weighted=weighted,
        example_ids=example_ids,
        loss_kind=loss_kind or fidelities[0].table.loss_kind,
        seed=seed,
        threads=threads,
    )
    options = {**shared.options, "combine": combine, "importance": given.tolist()}
    return [each.calibrated(dataclasses.replace(shared, options=options), higher_is_better) for each in fidelities]


def select_per_fidelity(
    losses: Sequence[Any], total_size: int, *, combine: Combine = "sum", importance: Any = None, **options: Any
) -> list[Coreset]:
    """A subset for each fidelity, with `total_size` examples in all. Noisier fidelities get more of them.

    `combine` and `importance` are as for `select_shared`; other options go to `select`.
    """
    fidelities, given = _checked(
        losses,
        total_size,
        combine,
        importance,
        options.get("example_axis"),
        options.get("higher_is_better", False),
        options.get("threads"),
    )
    count, n = len(fidelities), fidelities[0].matrix.examples
    spare = whole_number("total_size", total_size, count, count * n) - count
    # A fidelity's error is its variance over its size. That settles the sizes for either goal.
    needs = given * [each.row_variance for each in fidelities]
    needs = np.maximum((needs / (needs.max() or 1)) ** (0.5 if combine == "sum" else 1), 1e-6)
    factor = chance_per_mass(needs, float(needs.sum()), spare / (n - 1))
    sizes = 1 + round_quotas(np.minimum(needs * factor, 1) * (n - 1), spare, 0.5)
    return [select(each.as_read, int(size), **options) for each, size in zip(fidelities, sizes, strict=True)]


def _checked(
    losses: Sequence[Any],
    size: int,
    combine: Combine,
    importance: Any,
    example_axis: int | None,
    higher_is_better: bool,
    threads: int | None,
) -> tuple[list[_Fidelity], NDArray[np.float64]]:
    size = whole_number("size", size, 1, 2**62)
    one_of("combine", combine, ("sum", "worst"))
    if not isinstance(losses, list | tuple) or not losses:
        raise TypeError("losses must be a list with one (examples, probes) matrix for each fidelity")
    given = np.ones(len(losses)) if importance is None else numbers("importance", importance)
    given = annotation("importance", given, len(losses), "fidelities").astype(np.float64)
    if not np.isfinite(given).all() or given.min() < 0 or not given.any():
        raise ValueError("importance must be finite, at least 0, and not all 0")
    fidelities = [
        _Fidelity(each, size, example_axis, flag("higher_is_better", higher_is_better), threads) for each in losses
    ]
    if len(lengths := {each.matrix.examples for each in fidelities}) > 1:
        raise ValueError(f"every fidelity needs the same examples, but their numbers are {sorted(lengths)}")
    shared_ids((each.table for each in fidelities), "the fidelities'")
    return fidelities, given


def _side_by_side(fidelities: list[_Fidelity], shares: NDArray[np.float64]) -> NDArray[np.float32]:
    """One matrix whose squared margin error is the fidelities' weighted sum. No margin lies between two fidelities."""
    factors = np.sqrt(shares) / [each.margin_size for each in fidelities]
    parts = [(each.matrix, factor) for each, factor in zip(fidelities, factors / factors.max(), strict=True) if factor]
    first = parts[0][0]
    joined = np.empty((first.examples, sum(matrix.probes for matrix, _ in parts)), np.float32)
    columns = np.split(joined, np.cumsum([matrix.probes for matrix, _ in parts[:-1]], dtype=int), axis=1)
    for block in first.blocks(first.examples):
        # Folding the factor into the scale saves a pass over each block.
        scaled = [dataclasses.replace(m, scale=m.scale * by, shift=m.shift * by).rows(block) for m, by in parts]
        sums = [np.einsum("ij->i", rows) for rows in scaled]
        difficulty = sum(sums) / joined.shape[1]
        for rows, total, out in zip(scaled, sums, columns, strict=True):
            np.add(rows, (difficulty - total / rows.shape[1])[:, None], out=out[block], casting="same_kind")
    return joined
