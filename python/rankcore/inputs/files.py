"""Reading losses and labels from files. Each format's library is imported on first use."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.direction import direction_of
from rankcore._matrix.source import Selected, choices_for
from rankcore._matrix.table import LossTable, captioned
from rankcore._util.workers import HERE, Workers
from rankcore.inputs import containers
from rankcore.inputs.columns import from_arrow
from rankcore.inputs.formats import TABLE_SUFFIXES, TEXT_SUFFIXES, format_of, stem_of
from rankcore.inputs.logs.finding import logs_at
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
# Formats that have no use for these choices do not refuse them.
_LENIENT = ("allow_missing", "any_model", "usual_metric")


def read_losses(
    path: str | os.PathLike[str],
    *,
    metric: str | Sequence[str] = (),
    only_tasks: str | Sequence[str] = (),
    allow_missing: bool = False,
    coreset: Selected | None = None,
    any_prompts: bool = False,
    key: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    model_column: str | None = None,
    task_column: str | None = None,
    cost_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    probe_columns: Sequence[str] = (),
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    workers: Workers = HERE,
) -> LossTable:
    """Read a loss matrix in the format that the file's suffix names.

    Arrays keep their dtype, and all columns of a matrix are probes. A table of 0 and 1 takes one byte for each cell.
    Fractions in text become float64, and percentages become fractions. A column without a name is called "column1",
    "column2" and so on, by its position.

    Blank lines are skipped, and so are columns with neither a name nor a value. A row of empty cells is skipped at the
    end of a file, or anywhere if the table has ids. Otherwise it is refused, since it may be an example.

    In a folder of shards, other suffixes and names that begin with "." or "_" are ignored, and types are promoted as by
    `numpy.concatenate`. A single Parquet file of more than 2^27 cells is read as a shard.

    In a folder, Parquet files without ids are shards if they are numbered, as "part-0" is, and otherwise one for each
    model. Logs of lm-evaluation-harness say whether higher is better. For Inspect it is, unless the scorer's name says
    otherwise.

    Args:
        path: A .npy, .npz, .pt, .safetensors, .csv, .tsv, .jsonl, .xlsx or .parquet file, of which text may be
            compressed; a folder of .npy or .parquet shards, or of one table for each model; a loss store; or
            logs of lm-evaluation-harness or Inspect, as a folder or a single file.
        metric: What to read where there is a choice: a column, a harness's metric or scorer such as "acc", or one with
            its filter or reducer, such as "exact_match,strict-match" or "match,max". A scorer that gives several
            values is named as "scorer.key". Of several metrics, a task takes the first that it has.
        only_tasks: The tasks to read from logs, by name, group or wildcard.
        allow_missing: Give NaN for a result that a model lacks, in place of refusing it.
        coreset: Read candidates' results for this coreset: by its metric, and checked against its hashes. A run then
            needs only the coreset's examples.
        any_prompts: Accept runs whose prompts differ from those that the coreset's probes saw.
        key: The array or sheet with the losses, in a file that holds several.
        id_column: The column of example ids.
        label_column: The column of class labels.
        model_column: In a table with a row for each example and model, the column that names the model.
        task_column: The column of the examples' tasks. By default, one that is called "task".
        cost_column: The column of the examples' costs, such as tokens. A long table's are averaged over the models.
        ignore_columns: Columns to leave out, by name or wildcard.
        probe_columns: The only columns that hold losses. A wildcard skips those that are named like ids or labels.
        header: Whether the first row of a text file or sheet holds names. It is detected by default.
        delimiter: A text file's separator, as one character or "tab". It is detected by default.
        decimal: A text file's decimal mark, "." or ",". It is detected, unless every number looks like 1,234.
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
    columns |= _given(task_column=task_column, cost_column=cost_column)
    metrics, tasks = ([each] if isinstance(each, str) else list(each) for each in (metric, only_tasks))
    if logs := logs_at(path):
        return _read_logs(
            logs, coreset, metrics, tasks, allow_missing, any_prompts, **_given(key=key), **text, **columns
        )
    _refuse(_given(only_tasks=tasks or None), "a harness's logs")
    if len(metrics) > 1:
        raise ValueError("only a harness's logs take several metrics (--metric): name one")
    columns |= _given(metric=metrics[0] if metrics else None)
    columns |= {"allow_missing": allow_missing, **choices_for(coreset)}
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


def read_runs(paths: Sequence[Path], **options: Any) -> list[tuple[Path, LossTable]]:
    """A table for each path, with the options of `read_losses`. Logs give one table, since a model may span several."""
    found = {path: logs_at(path) for path in paths}
    logs = [log for each in found.values() for log in each]
    tables = [(path, read_losses(path, **options)) for path in found if not found[path]]
    first = next((path for path in found if found[path]), None)
    return tables if first is None else [(first, _read_logs(logs, **options)), *tables]


def _read_logs(
    logs: list[Path],
    coreset: Selected | None = None,
    metric: Sequence[str] = (),
    only_tasks: Sequence[str] = (),
    allow_missing: bool = False,
    any_prompts: bool = False,
    **others: Any,
) -> LossTable:
    from rankcore.inputs.logs.reading import read_logs

    _refuse(others, "tables and arrays, not to a harness's logs")
    return read_logs(logs, coreset, metric, only_tasks, allow_missing=allow_missing, any_prompts=any_prompts)


def read_labels(path: str | os.PathLike[str]) -> NDArray[Any] | dict[Any, Any]:
    """Read labels or groups from a .npy file, or from text with one a line. Those beside ids come as a dict."""
    path = Path(path)
    with containers.reading(path):
        if format_of(path) == ".npy":
            return containers.as_keys(containers.load_npy(path), "the labels")
        from rankcore.inputs.label_files import read_label_lines

        return read_label_lines(path, format_of(path))


def read_amounts(path: str | os.PathLike[str]) -> NDArray[np.float64] | dict[Any, float]:
    """Read the examples' weights or costs from a file like one of labels."""
    entries = read_labels(path)
    try:
        values = np.array(list(entries.values()) if isinstance(entries, dict) else entries, np.float64)
    except ValueError:
        raise ValueError(f"{path}: give each line one number, such as 0.5, alone or beside its id") from None
    return dict(zip(entries, values.tolist(), strict=True)) if isinstance(entries, dict) else values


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
            "; logs of lm-eval or Inspect must keep the names that those gave them"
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
    for name in (name for name in options if name not in _LENIENT):
        raise ValueError(f"{name} (--{name.replace('_', '-')}) applies only to {scope}: leave it out")


def _arrow_ready(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array  # Arrow has no bfloat16.
