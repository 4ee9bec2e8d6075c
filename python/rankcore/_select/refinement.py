"""A better coreset, once a search has met models that are worth adding to the probes."""

import dataclasses
from typing import Any

import numpy as np

from rankcore._coreset.coreset import Coreset
from rankcore._kernels.backends import cpu_kernels
from rankcore._kernels.summary import normalise
from rankcore._matrix.arranging import ThirdAxis, examples_first
from rankcore._matrix.arrays import annotation, numbers, pandas_ids, without_objects
from rankcore._matrix.diverged import without_diverged
from rankcore._matrix.table import LossTable, shared_ids
from rankcore._matrix.view import MatrixView
from rankcore._methods import option_names
from rankcore._methods.base import Choice
from rankcore._methods.calibration import calibrate
from rankcore._select.selection import select
from rankcore._util.arguments import flag, whole_number
from rankcore.inputs.opening import as_table

# Remembered options that lose their meaning when another one changes.
DEPENDENT_OPTIONS = {
    "objective": ("concave", "eta", "unit", "cap", "gamma", "optimizer", "epsilon", "threshold"),
    "concave": ("eta", "unit", "cap", "gamma"),
    "optimizer": ("epsilon", "threshold"),
    "pairs": ("pair_weights", "rank"),
    "rank": ("pairs", "pair_weights"),
}


def refine(
    coreset: Coreset,
    losses: Any,
    new_losses: Any = None,
    *,
    size: int | None = None,
    keep: bool = False,
    **options: Any,
) -> Coreset:
    """Select again by the coreset's method and options, from the old probes' losses and the new ones'.

    Args:
        coreset: The one in use.
        losses: The probes' losses on all examples.
        new_losses: Further probes' losses on all examples, shaped (examples,) or (examples, models).
        size: By default the coreset's own.
        keep: Keep its rows first, in their order, and add others. Models already evaluated then need only the new rows.
        **options: For `select`, in place of those that the coreset remembers.

    Scores from two coresets are not comparable: score every model with the new one.
    """
    example_axis, third_axis = options.pop("example_axis", None), options.pop("third_axis", None)
    tables = [_as_rows(each, example_axis, third_axis) for each in (losses, new_losses) if each is not None]
    table = _joined(coreset, tables, options.pop("example_ids", None))
    size = whole_number("size", len(coreset) if size is None else size, 1, coreset.n)
    method = options.pop("method", coreset.method)
    known = {"weighted", *(option_names(method) if method == coreset.method else ())} - {"initial", "pool"}
    known -= {name for changed in options for name in DEPENDENT_OPTIONS.get(changed, ())}
    remembered = {name: value for name, value in coreset.options.items() if name in known}
    inherited = {"higher_is_better": coreset.higher_is_better, "loss_kind": coreset.loss_kind, "seed": coreset.seed}
    options = {"method": method, "example_axis": 0, **inherited, **remembered, **options}
    if not flag("keep", keep):
        return select(table, size, **options)
    if size <= len(coreset):
        raise ValueError(f"with keep=True, size must be above the coreset's {len(coreset):,}")
    if "initial" in option_names(method):
        options["initial"] = coreset
        return select(table, size, **options)
    return _augmented(coreset, table, size, options)


def _as_rows(losses: Any, example_axis: int | None, third_axis: ThirdAxis | None) -> LossTable:
    """With a row for each example and a column for each probe. Unlike `arrange`, it takes a single probe."""
    if np.ndim(getattr(losses, "losses", losses)) == 1:
        return LossTable(numbers("losses", losses), pandas_ids(losses))
    table = as_table(losses)
    values = examples_first(numbers("losses", table.losses), example_axis, third_axis)
    if example_axis == 1:
        table = table.transposed()
    if values.ndim == 3 and third_axis == "seeds":
        values = values.mean(2, dtype=np.float64)
    return dataclasses.replace(
        table, losses=values, probe_names=None if third_axis == "fidelities" else table.probe_names
    )


def _joined(coreset: Coreset, tables: list[LossTable], ids: Any) -> LossTable:
    parts = [each.losses for each in tables]
    for part in parts:
        if part.ndim not in (1, 2) or len(part) != coreset.n:
            raise ValueError(f"probes need losses on all {coreset.n:,} examples, not of shape {part.shape}")
    known_ids = shared_ids(tables, "the old and new probes'")
    ids = known_ids if ids is None else annotation("example_ids", ids, coreset.n, "examples")
    comparable = ids is not None and coreset.example_ids is not None
    if comparable and not np.array_equal(
        without_objects(np.asarray(ids)[coreset.indices]), np.asarray(coreset.example_ids)
    ):
        raise ValueError("these losses are not in the order of the examples that the coreset was selected from")
    named = all(each.probe_names for each in tables)
    names = tuple(name for each in tables for name in each.probe_names or ()) if named else None
    joined = np.column_stack(parts) if len(parts) > 1 else parts[0]
    return dataclasses.replace(tables[0], losses=joined, example_ids=ids, probe_names=names)


def _augmented(old: Coreset, table: LossTable, size: int, options: dict[str, Any]) -> Coreset:
    """The mixture of the old coreset and a second, independent one, each in proportion to its size."""
    missing = drawn = size - len(old)
    options = options | {"seed": (options["seed"] + len(old)) % 2**64}
    while True:
        new = select(table, drawn, **options)
        fresh = np.flatnonzero(~np.isin(new.indices, old.indices))
        if len(fresh) >= missing:
            break
        drawn = min(size, drawn * (missing + 1) // max(len(fresh), 1) + 1)
    kept = np.sort(np.random.default_rng(options["seed"]).choice(fresh, missing, replace=False))
    indices = np.append(old.indices, new.indices[kept])

    weights = np.ones(size)
    if size < old.n and (np.ptp(old.weights) > 0 or np.ptp(new.weights) > 0) and options.get("weighted", True):
        # The rows that are kept stand in for the surplus ones.
        weights = np.append(old.weights * len(old), new.weights[kept] * drawn * len(fresh) / missing)
        _, in_old, in_new = np.intersect1d(old.indices, new.indices, return_indices=True)
        weights[in_old] += new.weights[in_new] * drawn
    # With few rows left out, a plain mean has less bias than the mixture has variance.
    plain = (size / old.n) ** 4
    weights = (1 - plain) * weights / weights.sum() + plain / size

    matrix = without_diverged(normalise(MatrixView(table.losses), new.higher_is_better, cpu_kernels()))
    # Each part stretches the margins by the inverse of its scale.
    stretch = np.average([1 / old.scale, 1 / new.scale], weights=[len(old), drawn])
    choice = Choice(indices, scale=float(1 / (1 + (1 - plain) * (stretch - 1))))
    offset, scale = calibrate(matrix, choice, weights)
    ids = None if table.example_ids is None else without_objects(table.example_ids[indices])
    return dataclasses.replace(
        new, indices=indices, weights=weights, offset=offset, scale=scale, example_ids=ids, seed=old.seed
    )
