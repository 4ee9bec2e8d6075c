"""A better coreset, once a search has met models that are worth adding to the probes."""

import dataclasses
from typing import Any, Unpack

import numpy as np

from rankcore._coreset.candidates import joined_probabilities, require_same_examples, require_same_measure
from rankcore._coreset.coreset import Coreset
from rankcore._matrix.arranging import ThirdAxis, examples_first
from rankcore._matrix.arrays import annotation, numbers
from rankcore._matrix.direction import direction_of
from rankcore._matrix.ids import rows_by_id
from rankcore._matrix.table import LossTable
from rankcore._methods import option_names
from rankcore._methods.extending import extend
from rankcore._methods.keywords import SelectionOptions
from rankcore._methods.request import Request
from rankcore._select.joining import in_one_order
from rankcore._select.selection import select
from rankcore._util.arguments import flag, optional_text, seed_number, whole_number
from rankcore._util.blas import single_threaded_blas
from rankcore._util.progress import Progress
from rankcore.inputs.opening import LossesLike, as_table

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
    losses: LossesLike,
    new_losses: LossesLike | None = None,
    *,
    size: int | None = None,
    keep: bool = False,
    **changes: Unpack[SelectionOptions],
) -> Coreset:
    """Select again by the coreset's method and options, from the old probes' losses and the new ones'.

    With `keep`, "greedy" continues from the old rows, and other methods add a random part of a second subset. If the
    old coreset has chances, the result is a probability sample too, by Des Raj's estimator. If it has none, its rows
    stand only for themselves and the estimate rests on the added ones, so add many.

    Args:
        coreset: The one in use.
        losses: The probes' losses on all examples.
        new_losses: Further probes' losses on all examples, shaped (examples,) or (examples, models).
        size: By default the coreset's own, or as many as its budget buys.
        keep: Keep its rows first, in their order, and add others. Models already evaluated then need only the new rows.
        **changes: For `select`, in place of those that the coreset remembers. It does not remember all examples'
            `tasks`, `example_weights` and `costs`, so pass those again unless they come with the losses.

    Returns:
        A new coreset. Scores from two coresets do not share their noise, so score every model with the new one.

    Example:
        >>> errors = np.random.default_rng(0).random((2000, 10)) < np.linspace(0.1, 0.5, 10)
        >>> first = rankcore.select(errors[:, 2:], 50)
        >>> second = rankcore.refine(first, errors[:, 2:], errors[:, :2], size=80, keep=True)
        >>> bool((second.indices[:50] == first.indices).all())
        True
    """
    options: dict[str, Any] = dict(changes)
    example_axis, third_axis = options.pop("example_axis", None), options.pop("third_axis", None)
    sources = [losses] if new_losses is None else [losses, new_losses]
    reader, gaps = coreset if coreset.source else None, flag("allow_missing", options.get("allow_missing", False))
    tables = [
        _as_rows(as_table(each, coreset=reader, allow_missing=gaps), example_axis, third_axis) for each in sources
    ]
    if not options.keys() & {"loss_kind", "higher_is_better"}:
        for each in tables:
            require_same_measure(coreset, each, "a table of probes")
    table = _joined(coreset, tables, sources, options.pop("example_ids", None))
    options = _remembered_design(coreset, table, size, options) | options
    has_budget = options.get("budget") is not None
    method = options.pop("method", coreset.method)
    known = {"weighted", *(option_names(method) if method == coreset.method else ())} - {"initial", "pool"}
    known -= {name for changed in options for name in DEPENDENT_OPTIONS.get(changed, ())}
    remembered = {name: value for name, value in coreset.options.items() if name in known}
    inherited = {"seed": coreset.seed, **_meaning(coreset, options)}
    options = {"method": method, "example_axis": 0, **inherited, **remembered, **options}
    if has_budget and not flag("keep", keep):
        return select(table, size, **options)
    size = whole_number("size", len(coreset) if size is None else size, 1, coreset.n)
    if not flag("keep", keep):
        return select(table, size, **options)
    if has_budget:
        raise ValueError("keep=True adds a number of rows, and cannot keep to a budget: give size, and no budget")
    if size <= len(coreset):
        raise ValueError(f"with keep=True, size must be above the coreset's {len(coreset):,}")
    if "initial" in option_names(method):
        options["initial"] = coreset
        return select(table, size, **options)
    return _extended(coreset, table, size, options)


def _remembered_design(coreset: Coreset, table: LossTable, size: int | None, changes: dict[str, Any]) -> dict[str, Any]:
    """The coreset keeps only its own examples' tasks and weights, so those of all examples must be given again."""
    if coreset.tasks is not None and table.tasks is None and "tasks" not in changes:
        raise ValueError("this coreset was selected with tasks: pass tasks= again, or tasks=None to do without")
    if coreset.options.get("example_weights") and table.example_weights is None and "example_weights" not in changes:
        raise ValueError("this coreset was selected with example_weights: pass them again, or None to do without")
    return {"aggregate": coreset.aggregate, "budget": coreset.budget if size is None else None}


def _meaning(coreset: Coreset, changes: dict[str, Any]) -> dict[str, Any]:
    """The coreset's direction and kind of loss. A change to one of them can make the other wrong."""
    said = direction_of(optional_text("loss_kind", changes.get("loss_kind")))
    turned = changes.get("higher_is_better") not in (None, coreset.higher_is_better)
    return {
        "higher_is_better": coreset.higher_is_better if said is None else said,
        "loss_kind": None if turned else coreset.loss_kind,
    }


def _as_rows(table: LossTable, example_axis: int | None, third_axis: ThirdAxis | None) -> LossTable:
    """With a row for each example and a column for each probe. Unlike `arrange`, it takes a single probe."""
    if np.ndim(table.losses) == 1:
        return dataclasses.replace(table, losses=numbers("losses", table.losses))

    def arranged(values: Any) -> Any:
        values = examples_first(numbers("losses", values), example_axis, third_axis)
        return values.mean(2, dtype=np.float64) if values.ndim == 3 and third_axis == "seeds" else values

    table = table.transposed() if example_axis == 1 else table
    return dataclasses.replace(
        table,
        losses=arranged(table.losses),
        probe_names=None if third_axis == "fidelities" else table.probe_names,
        probabilities=None if table.probabilities is None else arranged(table.probabilities),
    )


def _joined(coreset: Coreset, tables: list[LossTable], sources: list[LossesLike], ids: Any) -> LossTable:
    for at, each in enumerate(tables):
        # Later tables may have further rows, which their ids rule out.
        fits = len(each.losses) == coreset.n or (at > 0 and each.example_ids is not None)
        if each.losses.ndim not in (1, 2) or not fits:
            raise ValueError(f"probes need losses on all {coreset.n:,} examples, not of shape {each.losses.shape}")
    tables = in_one_order(tables, sources, "the old and new probes'")
    parts = [each.losses for each in tables]
    ids = tables[0].example_ids if ids is None else annotation("example_ids", ids, coreset.n, "examples")
    # The result's indices must mean what the old coreset's do, and only its own rows say what that is.
    comparable = ids is not None and coreset.example_ids is not None
    if comparable and not np.array_equal(rows_by_id("losses", ids, coreset.example_ids), coreset.indices):
        raise ValueError("these losses are not in the order of the examples that the coreset was selected from")
    require_same_examples(coreset, tables[0], coreset.indices, "losses")
    named = all(each.probe_names for each in tables)
    names = tuple(name for each in tables for name in each.probe_names or ()) if named else None
    joined = np.column_stack(parts) if len(parts) > 1 else parts[0]
    given = joined_probabilities([(np.asarray(each.losses), each.probabilities) for each in tables])
    return dataclasses.replace(tables[0], losses=joined, example_ids=ids, probe_names=names, probabilities=given)


def _extended(old: Coreset, table: LossTable, size: int, options: dict[str, Any]) -> Coreset:
    # The second draw must be independent of the first.
    seed, progress = seed_number(options.pop("seed")), options.pop("progress", None)
    request = Request.checked(table, seed=(seed + len(old)) % 2**64, **options)
    with Progress(progress) as bar, single_threaded_blas():
        probes, new, origin = request.choose(size, bar)
        choice = extend(old, new, request.weighted, np.random.default_rng([request.seed, 1]))
        return request.finished(probes, choice, dataclasses.replace(origin, seed=seed))
