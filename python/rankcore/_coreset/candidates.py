"""Opening candidates' losses, and making sure that they are the coreset's examples and its kind of loss."""

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.subset import Floats, Subset
from rankcore._kernels.backends import cpu_kernels
from rankcore._kernels.summary import finite_summary
from rankcore._matrix.arranging import arrange
from rankcore._matrix.arrays import numbers, pandas_ids, unnamed_index
from rankcore._matrix.digests import require_same_digests
from rankcore._matrix.ids import rows_by_id
from rankcore._matrix.shards import Shards
from rankcore._matrix.source import Source, require_same_run
from rankcore._matrix.table import LossTable
from rankcore._matrix.view import MatrixView
from rankcore.inputs.opening import LossesLike, as_table
from rankcore.inputs.probabilities import ProbabilitiesLike, with_probabilities
from rankcore.inputs.task_ids import task_ids


class Candidates(NamedTuple):
    values: NDArray[Any]
    """With a row for each of the coreset's examples, in its order."""
    names: tuple[str, ...] | None
    loss_kind: str | None
    unmatched_ids: Any
    """Their ids, if the coreset has nothing to match those with."""
    probabilities: NDArray[Any] | None
    """In the shape and order of `values`, if the coreset can use them."""


def on_the_subset(coreset: Subset, losses: LossesLike, probabilities: ProbabilitiesLike = None) -> Candidates:
    table = as_table(losses, coreset=coreset)
    require_same_measure(coreset, table, "losses")
    # Results go by position, so a caller must know of a column of numbers that has none. Those have a reason.
    if judged := [each for each in table.left_out if each.endswith(")")]:
        warnings.warn(f"left out {'; '.join(judged)}: pass a plain array to score every column", stacklevel=3)
    values = table.losses if isinstance(table.losses, Shards) else numbers("losses", table.losses)
    rows = coreset_rows(coreset, losses, table, "losses") if values.ndim in (1, 2) else None
    values = np.asarray(values if rows is None else values[rows])
    if values.ndim not in (1, 2) or len(values) != len(coreset):
        mend = ": pass losses[coreset.indices]" if values.shape[:1] == (coreset.n,) else ""
        raise ValueError(f"losses must have the coreset's {len(coreset):,} rows, not shape {values.shape}{mend}")
    require_same_examples(coreset, table, slice(None) if rows is None else rows, "losses")
    if rows is not None and table.probe_names and values.ndim == 2 and np.isnan(values).any():
        row, column = np.argwhere(np.isnan(values))[0]
        raise ValueError(
            f"the model {table.probe_names[column][:80]!r} has no result for the id "
            f"{str(np.asarray(table.example_ids)[rows[row]])[:80]!r}: evaluate it on all of the coreset's examples"
        )
    unmatched_ids = table.example_ids if rows is None else None
    given = _probabilities(coreset, losses, table, probabilities)
    given = given if given is None or rows is None else given[rows]
    return Candidates(values, table.probe_names, table.loss_kind, unmatched_ids, given)


def _probabilities(coreset: Subset, source: Any, table: LossTable, given: ProbabilitiesLike) -> NDArray[Any] | None:
    if given is not None and given is not False:
        require_link(coreset)
    if coreset.link is None:
        return None
    if table.example_ids is None and len(table.losses) == len(coreset):
        return with_probabilities(table, given, coreset.example_ids, row_numbers=coreset.indices).probabilities
    return with_probabilities(table, given, row_numbers=unnamed_index(source)).probabilities


def require_link(coreset: Subset) -> None:
    if coreset.link is None:
        raise ValueError(
            "this coreset was selected without probabilities, so it cannot tell what they say of the losses: select "
            "it with the probes' probabilities (--probabilities), which picks the same examples"
        )


def joined_probabilities(parts: Sequence[tuple[NDArray[Any], NDArray[Any] | None]]) -> NDArray[Any] | None:
    """The probabilities that go with these losses, side by side. They are NaN for losses that have none."""
    if all(given is None for _, given in parts):
        return None
    return np.column_stack([np.full(values.shape, np.nan) if given is None else given for values, given in parts])


def finite_columns(values: NDArray[Any]) -> NDArray[Any]:
    """The values with a column for each model. A cell that is not finite is refused by its place."""
    columns = values.reshape(len(values), -1)
    with np.errstate(invalid="ignore", over="ignore"):
        suspect = values.dtype.kind not in "biu" and not np.isfinite(np.abs(columns).sum(dtype=np.float64))
    if suspect:
        finite_summary(MatrixView(columns), cpu_kernels())
    return columns


def reference_losses(coreset: Subset, reference: LossesLike, confidence: float) -> tuple[Floats, Floats]:
    """The reference models' losses on the subset, and their sums over the full set."""
    table = as_table(reference, coreset=coreset)
    require_same_measure(coreset, table, "reference")
    if np.ndim(table.losses) != 2 or len(table.losses) != coreset.n:
        raise ValueError(f"reference must have shape ({coreset.n}, models), not {np.shape(table.losses)}")
    needed = math.ceil(0.5 + math.sqrt(0.25 + 4 / (1 - confidence)))
    if (models := np.shape(table.losses)[1]) < needed:
        raise ValueError(f"reference has {models} models, and a confidence of {confidence} needs at least {needed}")
    if probes := set(table.probe_names or ()) & set(coreset.probe_names or ()):
        raise ValueError(f"reference holds the probe {min(probes)!r}, which chose the subset: leave the probes out")
    rows = coreset_rows(coreset, reference, table, "reference")
    rows = coreset.indices if rows is None else rows
    require_same_examples(coreset, table, rows, "reference")
    view = arrange(table.losses, 0, None)
    full_sums = finite_summary(view, cpu_kernels(), "reference")[0]
    return view.raw_rows(rows), full_sums


def require_comparable(named: Sequence[tuple[str, Candidates]]) -> None:
    """Candidates can contradict each other where the coreset knows too little to tell which one is right."""
    kinds = [(name, each.loss_kind) for name, each in named if each.loss_kind is not None]
    for (first, kind), (second, other) in pairwise(kinds):
        if kind != other:
            raise ValueError(f"{first} holds {kind!r}, and {second} {other!r}: measure both alike")
    unmatched = [(name, each.unmatched_ids) for name, each in named if each.unmatched_ids is not None]
    for (first, ids), (second, other_ids) in pairwise(unmatched):
        with suppress(ValueError):
            if (np.diff(rows_by_id(second, other_ids, ids)) > 0).all():
                continue
        raise ValueError(
            f"{first} and {second} have other ids, or their ids in different orders, and the coreset has no ids: put "
            "a subset in the order of coreset.indices and a full set in the probes', or select from losses with ids"
        )


def coreset_rows(coreset: Subset, source: Any, table: LossTable, name: str) -> NDArray[np.int64] | None:
    """Where the coreset's examples are in the table, or None if only their positions can tell."""
    index = getattr(source, "index", None) if hasattr(source, "iloc") else None
    ids = pandas_ids(source) if table.example_ids is None else np.asarray(table.example_ids)
    if ids is None:
        return None
    # What `iloc` leaves of a default index is the rows' numbers in the full set.
    may_number_rows = index is not None and index.name is None and ids.dtype.kind in "iu" and index.isin(ids).all()
    if coreset.example_ids is not None:
        # The probes' ids may bear their tasks' names, which those of a subset, or of the only task, do not need.
        tasks = table.tasks
        if tasks is None and coreset.task_names is not None and len(coreset.task_names) == 1:
            tasks = np.repeat(coreset.task_names, len(ids))
        if tasks is not None and ":" in str(coreset.example_ids[0]):
            with suppress(ValueError):
                return rows_by_id(name, task_ids(tasks.tolist(), ids.tolist()), coreset.example_ids)
        try:
            return rows_by_id(name, ids, coreset.example_ids)
        except ValueError:
            if not (may_number_rows and len(ids) == len(coreset) and np.isin(ids, coreset.indices).all()):
                raise
    elif may_number_rows and ids.min() >= 0 and ids.max() < coreset.n:
        return rows_by_id(name, ids, coreset.indices)
    with suppress(ValueError):
        if len(ids) == len(coreset):
            return rows_by_id(name, ids, coreset.indices)
    if table.source is not None and "harness" in table.source.record:
        raise ValueError(f"the coreset has no ids to find in {name}: read the logs with read_losses(path, coreset=...)")
    return None


def require_same_examples(coreset: Subset, table: LossTable, rows: NDArray[np.int64] | slice, name: str) -> None:
    if table.example_digests is not None:
        require_same_digests(table.example_digests[rows], coreset.example_digests, name)
    if table.source is not None:
        require_same_run(table.source, coreset, rows, table.probe_names or (name,))


def require_same_measure(coreset: Subset, table: LossTable, name: str) -> None:
    """Refuses values that are tagged as another kind of loss, or named for the other direction."""
    if None not in (table.loss_kind, coreset.loss_kind) and table.loss_kind != coreset.loss_kind:
        raise ValueError(
            f"{name} holds {table.loss_kind!r}, and the coreset was selected for {coreset.loss_kind!r}: "
            "measure the candidates as the probes were measured"
        )
    # Names like the probes' own were overruled when the coreset was selected.
    probes = LossTable(np.empty(0), probe_names=coreset.probe_names, loss_kind=coreset.loss_kind)
    probes = replace(probes, source=Source(coreset.source or {}), value_name=(coreset.source or {}).get("metric"))
    said = _named_direction(table)
    if said not in (None, coreset.higher_is_better) and said != _named_direction(probes):
        theirs, own = ("higher", "lower") if said else ("lower", "higher")
        raise ValueError(
            f"the names in {name} say that {theirs} is better, and the coreset was selected with {own} as better: "
            "measure the candidates as the probes were measured, or pass a plain array if the names mislead"
        )


def _named_direction(table: LossTable) -> bool | None:
    try:
        return table.stated_direction()
    except ValueError:
        return True  # Only some of the names say so.
