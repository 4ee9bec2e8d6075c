"""Reading losses and labels from files. Each format's library is imported on first use."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.table import LossTable
from rankcore._util.workers import HERE, Workers
from rankcore.inputs import containers
from rankcore.inputs.columns import from_arrow
from rankcore.inputs.npy_shards import open_npy_shards
from rankcore.inputs.shard_folder import ShardFile, find_shards
from rankcore.store.reader import LOSSES, MANIFEST, LossStore

LARGE_TABLE_CELLS = 1 << 27
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_ARCHIVE_LOADERS = {
    ".npz": containers.load_npz,
    ".pt": containers.load_torch,
    ".pth": containers.load_torch,
    ".safetensors": containers.load_safetensors,
}
_SUFFIXES = (".npy", *_ARCHIVE_LOADERS, *_TEXT_SUFFIXES, ".parquet")


def read_losses(
    path: str | os.PathLike[str],
    *,
    key: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    probe_columns: Sequence[str] = (),
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    workers: Workers = HERE,
) -> LossTable:
    """Read a loss matrix in the format that the file's suffix names.

    Args:
        path: A .npy, .npz, .pt, .safetensors, .csv, .tsv or .parquet file, a folder of .npy or .parquet shards, or a
            loss store.
        key: The array with the losses, in a file that holds several.
        id_column: The column of example ids.
        label_column: The column of class labels.
        ignore_columns: Columns to leave out, by name or wildcard.
        probe_columns: The only columns that are probes, by name or wildcard.
        header: Whether a text file's first row holds names. Detected by default.
        delimiter: A text file's separator. Detected by default.
        decimal: A text file's decimal mark, "." or ",". Detected by default.
        encoding: A text file's encoding, if not UTF-8.
        workers: Those of a cluster find and read shards on its nodes.

    Raises:
        ValueError: If the file is damaged or ambiguous, or an option does not apply to it.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    text_options: dict[str, Any] = {"header": header, "delimiter": delimiter, "decimal": decimal, "encoding": encoding}
    column_options: dict[str, Any] = {
        "id_column": id_column,
        "label_column": label_column,
        "ignore_columns": ignore_columns or None,
        "probe_columns": probe_columns or None,
    }
    if (workers.remote or path.is_dir() or _is_large_parquet(path)) and (files := find_shards(path, workers)):
        return _read_shards(files, workers, {"key": key, **text_options}, column_options)
    if path.is_dir():
        if not any((path / name).exists() for name in (MANIFEST, LOSSES)):
            raise ValueError(
                f"{path} holds no .npy or .parquet shards, and is not a loss store, which has a {MANIFEST}"
            )
        store = LossStore(path)
        _refuse_given({"key": key, **text_options, **column_options}, "files, not to a loss store")
        return store.table()
    with containers.reading(path):
        if suffix not in _SUFFIXES:
            raise ValueError(f"the format is unknown: the name must end in one of {', '.join(_SUFFIXES)}")
        if suffix not in _TEXT_SUFFIXES:
            _refuse_given(text_options, "text files")
        if suffix not in _ARCHIVE_LOADERS:
            _refuse_given({"key": key}, "files of several arrays")

        if suffix == ".npy" or suffix in _ARCHIVE_LOADERS:
            arrays = {"losses": containers.load_npy(path)} if suffix == ".npy" else _ARCHIVE_LOADERS[suffix](path)
            if key is not None or not containers.are_columns(arrays):
                _refuse_given(column_options, "tables")
                return containers.pick_losses(arrays, key)

        import pyarrow as pa
        import pyarrow.parquet

        from rankcore.inputs.delimited import read_delimited
        from rankcore.inputs.roles import ColumnChoices

        choices = ColumnChoices(id_column, label_column, ignore_columns, probe_columns)
        if suffix in _TEXT_SUFFIXES:
            return read_delimited(path, choices, **text_options)
        with containers.refusing_damage(f"a {suffix} file of columns"):
            if suffix == ".parquet":
                with pyarrow.parquet.ParquetFile(path) as file:
                    table = file.read()
            else:
                table = pa.table({name: _arrow_ready(array) for name, array in arrays.items()})
        return from_arrow(table, choices)


def read_labels(path: str | os.PathLike[str]) -> NDArray[Any]:
    """Read one class label for each example, from a .npy file or a text file with one label a line."""
    path = Path(path)
    with containers.reading(path):
        if path.suffix.lower() == ".npy":
            return containers.as_keys(containers.load_npy(path), "the labels")
        from rankcore.inputs.delimited import read_label_lines

        return read_label_lines(path)


def _read_shards(
    files: list[ShardFile], workers: Workers, others: dict[str, Any], column_options: dict[str, Any]
) -> LossTable:
    _refuse_given(others, "text files and files of several arrays, not to shards")
    if files[0].path.suffix.lower() == ".npy":
        _refuse_given(column_options, "tables")
        return open_npy_shards(files, workers)
    from rankcore.inputs.parquet_shards import open_parquet_shards
    from rankcore.inputs.roles import ColumnChoices

    given = {name: value for name, value in column_options.items() if value is not None}
    return open_parquet_shards(files, ColumnChoices(**given), workers)


def _is_large_parquet(path: Path) -> bool:
    """Read whole, a table takes several times its cells' size."""
    if path.suffix.lower() != ".parquet":
        return False
    import pyarrow.parquet

    with containers.reading(path), containers.refusing_damage("a .parquet file of columns"):
        metadata = pyarrow.parquet.read_metadata(path)
    return bool(metadata.num_rows * metadata.num_columns > LARGE_TABLE_CELLS)


def _refuse_given(options: dict[str, Any], scope: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"{name} (--{name.replace('_', '-')}) applies only to {scope}: leave it out")


def _arrow_ready(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array  # Arrow has no bfloat16
