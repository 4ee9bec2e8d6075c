"""Turning what users pass into numpy arrays, without a copy where there is a way."""

import sys
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.device_array import gpu_of
from rankcore._matrix.shards import Shards

MOST_PADDING = 16  # These many characters take as much memory as a string object does.


def to_numpy(values: Any) -> NDArray[Any]:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(values, torch.Tensor):
        tensor = values.detach().cpu()
        if tensor.dtype != torch.bfloat16:
            return np.asarray(tensor.numpy(force=True))
        import ml_dtypes

        return np.asarray(tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16))
    if torch is not None and isinstance(values, list | tuple) and values and isinstance(values[0], torch.Tensor):
        return np.asarray([to_numpy(part) for part in values])
    return np.asarray(values.get() if gpu_of(values) is not None else values)  # CuPy copies only when asked.


def numbers(name: str, values: Any) -> NDArray[Any]:
    """An array of real numbers, in a type that the kernels read."""
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} must be dense: call .toarray() on a sparse matrix")
    if hasattr(values, "filled") and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked cells: fill them, or drop their rows")
    try:
        array = to_numpy(values)
    except ValueError:
        raise ValueError(f"{name} must be rectangular, but its rows differ in length") from None
    if array.dtype.kind == "O" and array.ndim and all(isinstance(cell, int | float | np.number) for cell in array.flat):
        array = array.astype(np.float64)
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        found = type(values).__name__ if array.ndim == 0 else f"{array.dtype.name} values"
        raise TypeError(f"{name} must be an array of real numbers, not {found}")
    if array.dtype.itemsize > 8:
        return array.astype(np.float64)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def annotation(name: str, values: Any, length: int, of: str) -> NDArray[Any]:
    """One number or string for each example or probe. Those in shards stay there."""
    if isinstance(values, list | tuple) and values and isinstance(values[0], str):
        values = as_sortable(np.array(values, object))
    array: NDArray[Any] = cast(Any, values) if isinstance(values, Shards) else to_numpy(values)
    if array.shape != (length,):
        found = f"has shape {array.shape}" if array.ndim else f"is one {type(values).__name__}: pass a list"
        raise ValueError(f"{name} must have one entry for each of the {length:,} {of}, but {found}")
    return array


def pandas_ids(values: Any) -> NDArray[Any] | None:
    """The index of a Series or DataFrame, unless it has no name and just counts the rows."""
    if not hasattr(values, "iloc"):
        return None
    index = values.index
    if index.name is None and (getattr(index, "start", None), getattr(index, "step", None)) == (0, 1):
        return None
    ids = as_sortable(np.asarray(index.map(lambda key: "/".join(map(str, key))) if index.nlevels > 1 else index))
    counts = index.name is None and ids.dtype.kind in "iu" and np.array_equal(ids, np.arange(len(ids)))
    return None if counts else ids


def unnamed_index(values: Any) -> NDArray[Any] | None:
    """The index of a Series or DataFrame if it has no name, in which case it may only number the rows."""
    is_unnamed = hasattr(values, "iloc") and values.index.nlevels == 1 and values.index.name is None
    return np.asarray(values.index) if is_unnamed else None


def row_numbers(name: str, rows: Any, n: int | None, *, distinct: bool = False) -> NDArray[np.int64]:
    """From one row number, several, a mask, or a coreset. `n` is the number of rows, where known."""
    if isinstance(getattr(rows, "indices", None), np.ndarray) and hasattr(rows, "n"):
        if n not in (None, rows.n):
            raise ValueError(f"{name} was selected from {rows.n:,} examples, and these losses have {n:,}")
        rows = rows.indices
    listed = np.atleast_1d(to_numpy(sorted(rows) if isinstance(rows, set | frozenset) else rows))
    if listed.dtype == bool and listed.ndim == 1 and n in (None, len(listed)):
        return np.flatnonzero(listed)
    if listed.ndim != 1 or (len(listed) and listed.dtype.kind not in "iu"):
        raise ValueError(f"{name} must be a list of row numbers, or a mask with one entry for each row")
    if n is not None and len(listed) and not 0 <= listed.min() <= listed.max() < n:
        raise ValueError(f"{name} must hold row numbers from 0 to {n - 1:,}")
    if distinct and len(np.unique(listed)) < len(listed):
        raise ValueError(f"{name} lists a row more than once")
    return listed.astype(np.int64)


def as_sortable(array: NDArray[Any]) -> NDArray[Any]:
    """The same entries as numbers or text. Text stays in objects if padding it to one width would waste memory."""
    if array.dtype.kind in "biufU":
        return array
    if array.dtype.kind == "S":
        return np.char.decode(array, "utf-8", "backslashreplace")
    if array.dtype.kind == "O" and all(isinstance(each, int | np.integer) and abs(int(each)) < 2**63 for each in array):
        return array.astype(np.int64)
    texts = array.tolist() if array.dtype.kind in "OT" else array.astype(str).tolist()
    if set(map(type, texts)) != {str}:
        texts = [each.decode("utf-8", "backslashreplace") if isinstance(each, bytes) else str(each) for each in texts]
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    return np.array(texts, object if _wastes_padding(lengths) else f"U{lengths.max(initial=1)}")


def as_text(cells: Any) -> NDArray[Any]:
    """What `as_sortable` gives for an Arrow column of long strings without nulls. ASCII takes no Python objects."""
    import pyarrow.compute as pc

    lengths = pc.binary_length(cells).to_numpy()
    if not lengths.any() or _wastes_padding(lengths) or not pc.all(pc.string_is_ascii(cells)).as_py():
        return as_sortable(cells.to_numpy())
    joined = cells.combine_chunks()
    start = np.frombuffer(joined.buffers()[1], np.int64)[joined.offset]
    padded = np.zeros((len(cells), width := int(lengths.max())), np.uint8)
    padded[np.arange(width) < lengths[:, None]] = np.frombuffer(joined.buffers()[2], np.uint8, lengths.sum(), start)
    return padded.astype(np.uint32).view(f"U{width}")[:, 0]


def _wastes_padding(lengths: NDArray[np.integer[Any]]) -> bool:
    return bool(len(lengths) and lengths.max() > 2 * lengths.mean() + MOST_PADDING)


def without_objects(array: NDArray[Any]) -> NDArray[Any]:
    """The same entries in a type that saves without a pickle."""
    array = as_sortable(array)
    return array.astype(str) if array.dtype.kind == "O" else array
