"""Reading losses and labels from files. Each format's library is imported on first use."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.direction import direction_of
from rankcore._matrix.table import LossTable, captioned
from rankcore._util.workers import HERE, Workers
from rankcore.inputs import containers
from rankcore.inputs.columns import from_arrow
from rankcore.inputs.formats import TABLE_SUFFIXES, TEXT_SUFFIXES, format_of, stem_of
from rankcore.inputs.npy_shards import open_npy_shards
from rankcore.inputs.shard_folder import ShardFile, files_below, find_shards
from rankcore.store.reader import LOSSES, MANIFEST, LossStore

LARGE_TABLE_CELLS = 1 << 27
_ARCHIVE_LOADERS = {
    ".npz": containers.load_npz,
    ".pt": containers.load_torch,
    ".pth": containers.load_torch,
    ".safetensors": containers.load_safetensors,
}
_SUFFIXES = (".npy", *_ARCHIVE_LOADERS, *TABLE_SUFFIXES)


def read_losses(
    path: str | os.PathLike[str],
    *,
    key: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    model_column: str | None = None,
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
        path: A .npy, .npz, .pt, .safetensors, .csv, .tsv, .jsonl, .xlsx or .parquet file, of which text may be
            compressed; a folder of .npy or .parquet shards, or of one table for each model; or a loss store.
        key: The array or sheet with the losses, in a file that holds several.
        id_column: The column of example ids.
        label_column: The column of class labels.
        model_column: In a table with a row for each example and model, the column that names the model.
        ignore_columns: Columns to leave out, by name or wildcard.
        probe_columns: The only columns that hold losses, by name or wildcard.
        header: Whether the first row of a text file or sheet holds names. It is detected by default.
        delimiter: A text file's separator. It is detected by default.
        decimal: A text file's decimal mark, "." or ",". It is detected by default.
        encoding: A text file's encoding, if it is not UTF-8 and has no byte-order mark.
        workers: Those of a cluster find and read shards on its nodes.

    Returns:
        The losses, with the ids, names and labels that the file gives, and a list of what was left out.

    Raises:
        ValueError: If the file is damaged or ambiguous, or an option does not apply to it.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = Path(folder, "errors.csv")
        ...     _ = path.write_text("id,resnet,vit\\nq1,0,1\\nq2,1,1\\nq3,0,0\\n")
        ...     table = read_losses(path)
        >>> table.losses.shape, table.probe_names
        ((3, 2), ('resnet', 'vit'))
    """
    path = Path(path)
    text = _given(header=header, delimiter=delimiter, decimal=decimal, encoding=encoding)
    columns = _given(id_column=id_column, label_column=label_column, model_column=model_column)
    columns |= _given(ignore_columns=ignore_columns or None, probe_columns=probe_columns or None)
    if (workers.remote or path.is_dir() or _is_large_parquet(path)) and (files := find_shards(path, workers)):
        _refuse(_given(key=key) | text, "text files and files of several arrays, not to shards")
        table = _read_shards(path, files, workers, columns)
        table = _captioned_by_files(table, [file.path for file in files])
    elif any((path / name).exists() for name in (MANIFEST, LOSSES)):
        store = LossStore(path)
        _refuse(_given(key=key) | text | columns, "files, not to a loss store")
        return store.table()
    elif path.is_dir():
        paths = files_below(path, TABLE_SUFFIXES)
        table = _captioned_by_files(_read_model_files(path, paths, columns, _given(key=key) | text), paths)
    else:
        with containers.reading(path):
            table = _read_file(path, key, columns, text)
    return captioned(table, stem_of(path))


def read_labels(path: str | os.PathLike[str]) -> NDArray[Any] | dict[Any, Any]:
    """Read labels or groups from a .npy file, or from text with one a line. Those beside ids come as a dict."""
    path = Path(path)
    with containers.reading(path):
        if format_of(path) == ".npy":
            return containers.as_keys(containers.load_npy(path), "the labels")
        from rankcore.inputs.label_files import read_label_lines

        return read_label_lines(path, format_of(path))


def _read_file(path: Path, key: str | None, columns: dict[str, Any], text: dict[str, Any]) -> LossTable:
    suffix = format_of(path)
    if suffix not in _SUFFIXES:
        raise ValueError(f"the format is unknown: the name must end in one of {', '.join(_SUFFIXES)}")
    if suffix not in TEXT_SUFFIXES:
        applying = {".xlsx": ("header", "decimal"), ".jsonl": ("encoding",)}.get(suffix, ())
        _refuse({name: text[name] for name in text if name not in applying}, "text files with separators")
    if suffix not in (*_ARCHIVE_LOADERS, ".xlsx"):
        _refuse(_given(key=key), "files of several arrays or sheets")
    if suffix not in TABLE_SUFFIXES:
        arrays = {"losses": containers.load_npy(path)} if suffix == ".npy" else _ARCHIVE_LOADERS[suffix](path)
        if key is not None or not containers.are_columns(arrays):
            _refuse(columns, "tables")
            return containers.pick_losses(arrays, key)

    import pyarrow as pa

    from rankcore.inputs.roles import ColumnChoices
    from rankcore.inputs.table_files import read_table

    if suffix in TABLE_SUFFIXES:
        return read_table(path, ColumnChoices(**columns), key=key, **text)
    with containers.refusing_damage(f"a {suffix} file of columns"):
        table = pa.table({name: _arrow_ready(array) for name, array in arrays.items()})
    return from_arrow(table, ColumnChoices(**columns))


def _read_shards(path: Path, files: list[ShardFile], workers: Workers, columns: dict[str, Any]) -> LossTable:
    if format_of(files[0].path) == ".npy":
        _refuse(columns, "tables")
        return open_npy_shards(files, workers)
    from rankcore.inputs.parquet_shards import open_parquet_shards
    from rankcore.inputs.roles import ColumnChoices

    table = open_parquet_shards(path.absolute(), files, ColumnChoices(**columns), workers)
    return table or _read_model_files(path.absolute(), [file.path for file in files], columns, {})


def _read_model_files(folder: Path, paths: list[Path], columns: dict[str, Any], options: dict[str, Any]) -> LossTable:
    if not paths:
        raise ValueError(
            f"{folder} holds no .npy or .parquet shards and no tables, and is not a loss store, which has a {MANIFEST}"
        )
    from rankcore.inputs.roles import ColumnChoices
    from rankcore.inputs.table_files import read_model_files

    return read_model_files(folder, paths, ColumnChoices(**columns), **options)


def _captioned_by_files(table: LossTable, paths: list[Path]) -> LossTable:
    return captioned(table, stem_of(paths[0])) if all(direction_of(stem_of(path)) for path in paths) else table


def _is_large_parquet(path: Path) -> bool:
    """Read whole, a table takes several times its cells' size."""
    if format_of(path) != ".parquet":
        return False
    import pyarrow.parquet

    with containers.reading(path), containers.refusing_damage("a .parquet file of columns"):
        metadata = pyarrow.parquet.read_metadata(path)
    return bool(metadata.num_rows * metadata.num_columns > LARGE_TABLE_CELLS)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _refuse(options: dict[str, Any], scope: str) -> None:
    for name in options:
        raise ValueError(f"{name} (--{name.replace('_', '-')}) applies only to {scope}: leave it out")


def _arrow_ready(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array  # Arrow has no bfloat16.
