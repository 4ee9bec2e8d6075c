"""Matching rows by their ids. Arrow does the hashing, and is imported only once there are ids to compare."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.arrays import as_sortable, pandas_ids


def rows_by_id(name: str, ids: Any, wanted: Any) -> NDArray[np.int64]:
    """For each wanted id, the row of `ids` that has it. `7`, `7.0` and `"7"` are one id, and other rows are ignored.

    A wanted id that is missing, or that stands twice, is refused. `name` is what the message calls the rows' owner.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    present, asked = _keys(ids), _keys(wanted)
    if present.type != asked.type:
        present, asked = present.cast(pa.large_string()), asked.cast(pa.large_string())
    rows = pc.index_in(asked, value_set=present)
    if rows.null_count:
        raise ValueError(
            f"{name} has no row with the id {_shown(asked.filter(rows.is_null()))}, and lacks {rows.null_count:,} of "
            f"the {len(asked):,} ids in all: add them, or pass a plain array to match the rows by position"
        )
    require_distinct(name, present.filter(pc.is_in(present, value_set=asked)))
    return np.asarray(rows, np.int64)


def in_order_of(leader: Any, name: str, values: Any) -> Any:
    """`values` with its rows in the order of `leader`'s, if both are pandas objects with ids in their index."""
    wanted, ids = pandas_ids(leader), pandas_ids(values)
    if wanted is None or ids is None or np.array_equal(ids, wanted):
        return values
    return values.iloc[rows_by_id(name, ids, wanted)]


def located(subset: Any, ids: Any) -> Any:
    """The rows that hold a coreset's examples, if it has ids and so have the losses. Anything else stays as it is."""
    wanted = getattr(subset, "example_ids", None)
    return subset if wanted is None or ids is None else rows_by_id("losses", ids, wanted)


def require_distinct(name: str, ids: Any) -> None:
    """Refuses an id that stands twice, since its rows would count as two examples."""
    if isinstance(ids, np.ndarray) and surely_distinct(ids := as_sortable(ids)):
        return
    keys = _keys(ids)
    if len(keys.unique()) < len(keys):
        values, counts = keys.value_counts().flatten()
        repeated = values.take(np.flatnonzero(np.asarray(counts) > 1))
        raise ValueError(
            f"{name} has the id {_shown(repeated)} more than once: keep one row for each "
            "id, or give different examples different ids (for a pandas index, reset_index(drop=True))"
        )


def surely_distinct(ids: NDArray[Any]) -> bool:
    """A test of whole numbers and text that is many times faster than a hash table. False settles nothing."""
    if ids.ndim != 1 or ids.dtype.kind not in "iuU":
        return False
    if ids.dtype.kind == "U":
        characters = np.ascontiguousarray(np.char.strip(ids)).view(np.uint32).reshape(len(ids), -1 if len(ids) else 0)
        ids = np.einsum(
            "ij,j->i", characters, np.random.default_rng(0).integers(2**63, size=characters.shape[1], dtype=np.uint64)
        )
    return bool((ids[1:] > ids[:-1]).all() or np.diff(np.sort(ids)).all())


def _keys(ids: Any) -> Any:
    """The ids as an Arrow array of whole numbers or of text."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(ids, pa.Array | pa.ChunkedArray):
        return ids
    array = as_sortable(np.asarray(ids, object if isinstance(ids, list | tuple) else None))
    if array.dtype.kind == "f" and (np.abs(array) < 2**63).all() and (np.floor(array) == array).all():
        array = array.astype(np.int64)
    keys = pa.array(array.astype(array.dtype.newbyteorder("="), copy=False))
    if array.dtype.kind in "biu" and array.dtype != np.uint64:
        return keys.cast(pa.int64())
    return pc.utf8_trim_whitespace(keys.cast(pa.large_string()))


def _shown(keys: Any) -> str:
    return repr(keys[0].as_py())[:80]
