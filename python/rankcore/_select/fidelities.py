"""Subsets for a search that compares models at several fidelities."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._coreset.coreset import Coreset
from rankcore._kernels.backends import Placement
from rankcore._kernels.summary import normalise
from rankcore._matrix.arranging import arrange
from rankcore._matrix.arrays import annotation, numbers
from rankcore._matrix.diverged import without_diverged
from rankcore._matrix.gaps import without_gaps
from rankcore._matrix.table import LossTable
from rankcore._methods.finishing import finish
from rankcore._methods.keywords import SelectionOptions
from rankcore._methods.request import Request
from rankcore._methods.sampling import chance_per_mass, round_quotas
from rankcore._select.joining import in_one_order
from rankcore._select.selection import select
from rankcore._util.arguments import flag, one_of, optional_text, whole_number
from rankcore._util.blas import single_threaded_blas
from rankcore._util.progress import Progress
from rankcore.inputs.example_weights import Aggregate
from rankcore.inputs.matching import EntriesLike
from rankcore.inputs.opening import LossesLike, as_table

Combine = Literal["sum", "worst"]

SAMPLE_ROWS = 16_384


class _Fidelity:
    def __init__(self, table: LossTable, size: int, higher_is_better: bool, threads: int | None) -> None:
        """`table` has a row for each example."""
        self.table, self.higher_is_better = table, higher_is_better
        kernels = Placement(None, "native", "cpu", threads).host_kernels()
        self.matrix = without_diverged(normalise(arrange(table.losses, 0, None), higher_is_better, kernels))
        self.margins = self.matrix.means - self.matrix.means.mean()
        # Errors count against the margins that they could flip. Margins too small for any subset of this size to
        # resolve must not draw all the effort.
        rows = self.matrix.rows(self.matrix.spaced_rows(SAMPLE_ROWS))
        variance = float(((rows - rows.mean(1, keepdims=True) - self.margins) ** 2).sum(1).mean())
        self.margin_size = float(max(np.linalg.norm(self.margins), np.sqrt(variance / size))) or 1.0
        self.row_variance = variance / self.margin_size**2


def select_shared(
    losses: Sequence[LossesLike],
    size: int,
    *,
    combine: Combine = "sum",
    importance: ArrayLike | None = None,
    weighted: bool = True,
    higher_is_better: bool | None = None,
    example_axis: Literal[0, 1] | None = None,
    example_ids: EntriesLike | None = None,
    loss_kind: str | None = None,
    tasks: EntriesLike | None = None,
    aggregate: Aggregate = "micro",
    example_weights: EntriesLike | None = None,
    allow_missing: bool = False,
    seed: int = 0,
    threads: int | None = None,
) -> list[Coreset]:
    """Pick one subset for all fidelities, by the default method.

    A fidelity's error is its expected squared error of margins, relative to its probes' margins or to the smallest that
    the size could resolve, times its importance. The default method runs on the centred and rescaled matrices side by
    side, in a float32 copy. With "worst", each is also weighted by its error under uniform sampling.

    Args:
        losses: One (examples, probes) matrix for each fidelity, over the same examples. The probes may differ.
        size: How many examples to pick.
        combine: "sum" minimises the sum of the fidelities' errors, and "worst" the largest.
        importance: A factor on each fidelity's error. By default they are equal.
        weighted: As for `select`.
        higher_is_better: As for `select`.
        example_axis: As for `select`.
        example_ids: As for `select`.
        loss_kind: As for `select`.
        tasks: As for `select`.
        aggregate: As for `select`.
        example_weights: As for `select`.
        allow_missing: As for `select`.
        seed: As for `select`.
        threads: As for `select`.

    Returns:
        A coreset for each fidelity. They share their indices, chances and weights, and each scores on its own scale.

    Example:
        >>> errors = np.random.default_rng(0).random((2, 2000, 6)) < np.linspace(0.1, 0.5, 6)
        >>> short, long = rankcore.select_shared(list(errors), 50)
        >>> bool((short.indices == long.indices).all())
        True
    """
    meaning = example_axis, higher_is_better, threads, loss_kind, allow_missing
    fidelities, given = _checked(losses, size, combine, importance, *meaning)
    shares = given
    if combine == "worst":
        # A fidelity's part of the rows grows with the root of its share times its variance. That part must be its need.
        needs = given * [each.row_variance for each in fidelities]
        shares = given * needs / needs.max() if needs.any() else given
    first = fidelities[0].table
    joined = LossTable(
        _side_by_side(fidelities, shares), first.example_ids, tasks=first.tasks, example_weights=first.example_weights
    )
    request = Request.checked(
        joined,
        method="quadrature",
        example_axis=0,
        weighted=weighted,
        example_ids=example_ids,
        tasks=tasks,
        aggregate=aggregate,
        example_weights=example_weights,
        seed=seed,
        threads=threads,
    )
    with Progress(None) as bar, single_threaded_blas():
        _, choice, origin = request.choose(size, bar)
        options = {**origin.options, "combine": combine, "importance": given.tolist()}
        origins = [
            dataclasses.replace(
                origin,
                options=options,
                higher_is_better=each.higher_is_better,
                loss_kind=each.table.loss_kind,
                probe_names=each.table.probe_names,
                example_digests=each.table.example_digests,
                source=each.table.source,
            )
            for each in fidelities
        ]
        matrices = (request.design.with_figures(each.matrix) for each in fidelities)
        return [finish(matrix, choice, own) for matrix, own in zip(matrices, origins, strict=True)]


def select_per_fidelity(
    losses: Sequence[LossesLike],
    total_size: int,
    *,
    combine: Combine = "sum",
    importance: ArrayLike | None = None,
    **options: Unpack[SelectionOptions],
) -> list[Coreset]:
    """Pick a subset for each fidelity. Noisier fidelities get more of the examples.

    Sizes go by the square root of each fidelity's relative variance times its importance, or with `combine="worst"` by
    that product itself.

    Args:
        losses: One (examples, probes) matrix for each fidelity, over the same examples.
        total_size: The sum of the subsets' sizes.
        combine: As for `select_shared`.
        importance: As for `select_shared`.
        **options: For `select`.

    Returns:
        A coreset for each fidelity. Their indices all count in the order of the first matrix that has ids.
    """
    rest: dict[str, Any] = dict(options)
    axis, direction = rest.pop("example_axis", None), rest.pop("higher_is_better", None)
    if rest.get("budget") is not None:
        raise ValueError("total_size is a number of examples, so a budget does not apply: select for each fidelity")
    others = rest.get("threads"), rest.get("loss_kind"), rest.pop("allow_missing", False)
    fidelities, given = _checked(losses, total_size, combine, importance, axis, direction, *others)
    count, n = len(fidelities), fidelities[0].matrix.examples
    spare = whole_number("total_size", total_size, count, count * n) - count
    # A fidelity's error is its variance over its size. That settles the sizes for either goal.
    needs = given * [each.row_variance for each in fidelities]
    needs = np.maximum((needs / (needs.max() or 1)) ** (0.5 if combine == "sum" else 1), 1e-6)
    factor = chance_per_mass(needs, float(needs.sum()), spare / (n - 1))
    sizes = 1 + round_quotas(np.minimum(needs * factor, 1) * (n - 1), spare, 0.5)
    return [
        select(each.table, int(size), example_axis=0, higher_is_better=each.higher_is_better, **rest)
        for each, size in zip(fidelities, sizes, strict=True)
    ]


def _checked(
    losses: Sequence[Any],
    size: int,
    combine: Combine,
    importance: Any,
    example_axis: int | None,
    higher_is_better: bool | None,
    threads: int | None,
    loss_kind: str | None,
    allow_missing: bool,
) -> tuple[list[_Fidelity], NDArray[np.float64]]:
    size = whole_number("size", size, 1, 2**62)
    one_of("combine", combine, ("sum", "worst"))
    if not isinstance(losses, list | tuple) or not losses:
        raise TypeError("losses must be a list with one (examples, probes) matrix for each fidelity")
    given = np.ones(len(losses)) if importance is None else numbers("importance", importance)
    given = annotation("importance", given, len(losses), "fidelities").astype(np.float64)
    if not np.isfinite(given).all() or given.min() < 0 or not given.any():
        raise ValueError("importance must be finite, at least 0, and not all 0")
    fidelities = []
    tables = [_examples_first(each, example_axis, flag("allow_missing", allow_missing)) for each in losses]
    for table in in_one_order(tables, losses, "the fidelities'"):
        table = dataclasses.replace(table, loss_kind=optional_text("loss_kind", loss_kind) or table.loss_kind)
        fidelities.append(_Fidelity(table, size, table.higher_is_better(higher_is_better), threads))
    return fidelities, given


def _examples_first(losses: LossesLike, example_axis: int | None, allow_missing: bool) -> LossTable:
    table = as_table(losses, allow_missing=allow_missing)
    view = arrange(table.losses, example_axis, None)
    values = (without_gaps(view) if allow_missing else view).values
    return dataclasses.replace(table.transposed() if example_axis == 1 else table, losses=values)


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
