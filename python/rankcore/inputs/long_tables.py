"""Turning a table with a row for each example and model into a loss matrix."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rankcore._matrix.table import LossTable
from rankcore.inputs.cells import Column
from rankcore.inputs.content import sampled_rows, summary_column
from rankcore.inputs.roles import Roles, refuse_predictions

Codes = NDArray[np.int32]


def pivoted(roles: Roles, allow_missing: bool) -> LossTable:
    """Examples and models keep the order in which they first appear."""
    assert roles.ids is not None and roles.models is not None
    [values] = roles.probes
    (ids, rows), (names, columns) = _numbered(roles.ids), _numbered(roles.models)
    has_gaps = _has_gaps(ids, rows, names, columns, allow_missing)
    shape, dtype = (len(ids), len(names)), values.loss_dtype(allow_missing)
    losses = np.full(shape, np.nan, np.result_type(dtype, np.float32)) if has_gaps else np.empty(shape, dtype)
    losses[rows, columns] = values.numbers.to_numpy()
    labels, tasks = (
        None if each is None else each.to_keys()[_first_places(rows)] for each in (roles.labels, roles.tasks)
    )
    costs = None if roles.costs is None else np.bincount(rows, roles.costs.to_amounts()) / np.bincount(rows)

    sampled, left_out = sampled_rows(len(ids)), roles.left_out
    sample = losses[sampled].astype(np.float64)
    refuse_predictions(sample, None if labels is None else labels[sampled], [values.name])
    if (summary := summary_column(sample)) and len(summary[1]) == len(names) - 1:
        left_out += (f"model {str(names[summary[0]])!r} (the mean or sum of the others)",)
        losses, names = losses[:, summary[1]], names[summary[1]]
    return LossTable(
        losses,
        ids,
        tuple(map(str, names)),
        labels,
        value_name=values.title,
        left_out=left_out,
        tasks=tasks,
        costs=costs,
    )


def _has_gaps(ids: NDArray[Any], rows: Codes, names: NDArray[Any], columns: Codes, allow_missing: bool) -> bool:
    """Refuses a cell that stands twice, and one that is missing unless that is allowed."""
    if len(rows) == len(ids) * len(names):
        seen = np.zeros((len(ids), len(names)), bool)
        seen[rows, columns] = True
        if seen.all():
            return False
    cells, counts = np.unique(rows.astype(np.int64) * len(names) + columns, return_counts=True)
    if not (repeated := counts.max() > 1) and allow_missing:
        return True
    cell = cells[counts.argmax()] if repeated else np.argmax(np.append(cells, -1) != np.arange(len(cells) + 1))
    row, column = divmod(int(cell), len(names))
    raise ValueError(
        f"the model {str(names[column])[:80]!r} has {'several rows' if repeated else 'no row'} with the id "
        f"{str(ids[row])[:80]!r}: give every model one row for each example"
        + ("" if repeated else ", or pass --allow-missing")
    )


def _first_places(codes: Codes) -> NDArray[np.intp]:
    """Codes count up in the order in which they first appear."""
    highest = np.maximum.accumulate(codes)
    return np.searchsorted(highest, np.arange(highest[-1] + 1, dtype=codes.dtype))


def _numbered(column: Column) -> tuple[NDArray[Any], Codes]:
    """The column's distinct keys, and each row's place among them."""
    if column.cells.null_count:
        raise column.bad_cell(int(np.argmax(column.cells.is_null().to_numpy())))
    keys = Column(column.title, column.position, pa.chunked_array([column.encoded.dictionary])).to_keys()
    return keys, column.encoded.indices.to_numpy()
