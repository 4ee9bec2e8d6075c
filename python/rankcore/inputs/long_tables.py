"""Turning a table with a row for each example and model into a loss matrix."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rankcore._matrix.table import LossTable
from rankcore.inputs.cells import Column
from rankcore.inputs.content import sampled_rows, summary_column
from rankcore.inputs.roles import Roles, refuse_predictions


def pivoted(roles: Roles) -> LossTable:
    """Examples and models keep the order in which they first appear."""
    assert roles.ids is not None and roles.models is not None
    [values] = roles.probes
    (ids, rows), (names, columns) = _numbered(roles.ids), _numbered(roles.models)
    cells, counts = np.unique(rows * len(names) + columns, return_counts=True)
    if counts.max() > 1 or len(cells) < len(ids) * len(names):
        repeated = counts.max() > 1
        cell = cells[counts.argmax()] if repeated else np.argmax(np.append(cells, -1) != np.arange(len(cells) + 1))
        row, column = divmod(int(cell), len(names))
        raise ValueError(
            f"the model {str(names[column])[:80]!r} has {'several rows' if repeated else 'no row'} with the id "
            f"{str(ids[row])[:80]!r}: give every model one row for each example"
        )
    losses = np.empty((len(ids), len(names)), values.loss_dtype())
    losses[rows, columns] = values.numbers.to_numpy()
    labels = None if roles.labels is None else roles.labels.to_keys()[np.unique(rows, return_index=True)[1]]

    sampled, left_out = sampled_rows(len(ids)), roles.left_out
    sample = losses[sampled].astype(np.float64)
    refuse_predictions(sample, None if labels is None else labels[sampled], [values.name])
    if (summary := summary_column(sample)) and len(summary[1]) == len(names) - 1:
        left_out += (f"model {str(names[summary[0]])!r} (the mean or sum of the others)",)
        losses, names = losses[:, summary[1]], names[summary[1]]
    return LossTable(losses, ids, tuple(map(str, names)), labels, value_name=values.title, left_out=left_out)


def _numbered(column: Column) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The column's distinct keys, and each row's place among them."""
    if column.cells.null_count:
        raise column.bad_cell(int(np.argmax(column.cells.is_null().to_numpy())))
    encoded = column.cells.combine_chunks().dictionary_encode()
    keys = Column(column.title, column.position, pa.chunked_array([encoded.dictionary])).to_keys()
    return keys, encoded.indices.to_numpy().astype(np.int64)
