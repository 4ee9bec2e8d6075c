"""Parquet shards as one table. The columns' roles are judged on its first rows.

Shards need the same column names, in any order. They are decoded 4 million cells at a time. A single row costs its
whole row group, so the default method decodes the table twice. An id that stands twice is refused, but beyond 4
million rows only the first rows of each shard are compared.
"""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from rankcore._matrix.direction import is_bare_measure
from rankcore._matrix.ids import require_distinct
from rankcore._matrix.pieces import PIECE_BYTES, Piece
from rankcore._matrix.shards import Shards
from rankcore._matrix.table import LossTable
from rankcore._util.memory import fits
from rankcore._util.workers import ANYWHERE, Workers
from rankcore.inputs.cells import Column
from rankcore.inputs.columns import classified, probe_names
from rankcore.inputs.containers import naming, reading, refusing_damage
from rankcore.inputs.roles import ColumnChoices, Role, role_of_title
from rankcore.inputs.shard_folder import ShardFile, are_named_as_shards, partitions, read_headers, refuse_change

HEAD_CELLS = 1 << 22
CHUNK_CELLS = 1 << 22
# Comparing all ids would take memory that grows with the table.
COMPARED_IDS = 1 << 22
# A table that is read whole and pivoted takes about this many bytes for each of its cells.
PIVOT_BYTES = 32
_COST = np.dtype(np.float64)


@dataclass(frozen=True)
class Header:
    schema: pa.Schema
    group_rows: tuple[int, ...]


@dataclass(frozen=True)
class ParquetPiece(Piece):
    """Some row groups of a file, of which the first begins at its row `start`."""

    path: Path
    groups: tuple[int, ...]
    start: int
    names: tuple[str, ...]
    dtype: np.dtype[Any]

    def chunks(self) -> Iterator[NDArray[Any]]:
        with reading(self.path):
            for start, batch in self._batches():
                yield self._convert(batch, np.arange(start, start + len(batch)) + self.start)

    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        parts = []
        with reading(self.path):
            for start, batch in self._batches():
                if len(wanted := rows[slice(*np.searchsorted(rows, (start, start + len(batch))))]):
                    parts.append(self._convert(batch.take(wanted - start), wanted + self.start))
                if start + len(batch) > rows[-1]:
                    break
        return np.concatenate(parts)

    def _batches(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        start, size = 0, max(1024, CHUNK_CELLS // len(self.names))
        with refusing_damage("a .parquet file of columns"), _open(self.path) as file:
            for batch in file.iter_batches(size, self.groups, self.names):
                if start + len(batch) <= self.rows:
                    yield start, batch
                start += len(batch)
        refuse_change(start == self.rows)

    def _convert(self, batch: pa.RecordBatch, rows_in_file: NDArray[np.int64]) -> NDArray[Any]:
        columns = np.empty((len(self.names), len(batch)), self.dtype)
        for position, name in enumerate(self.names):
            column = _column(batch, name)
            if column.numbers.null_count:
                row = int(np.argmax(column.numbers.is_null().to_numpy()))
                raise column.bad_cell(row, int(rows_in_file[row]))
            columns[position] = column.numbers.to_numpy()
        return columns.T


@dataclass(frozen=True)
class KeyPiece(ParquetPiece):
    """One column of ids or labels."""

    def _convert(self, batch: pa.RecordBatch, rows_in_file: NDArray[np.int64]) -> NDArray[Any]:
        column = _column(batch, self.names[0])
        if self.dtype.kind == "U":
            return column.to_text()
        if self.dtype.kind != "O" and column.cells.null_count:
            raise ValueError(f"column {column.name!r} has empty cells: fill them in, or remove it (--ignore-columns)")
        return column.to_keys()


@dataclass(frozen=True)
class RangePiece(Piece):
    """A pandas index that the file holds only as its start and step."""

    start: int
    step: int

    def chunks(self) -> Iterator[NDArray[Any]]:
        yield self.take(np.arange(self.rows))

    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        return self.start + self.step * rows


@dataclass(frozen=True)
class PartitionPiece(Piece):
    """The label that all rows of a hive partition share."""

    label: Any

    def chunks(self) -> Iterator[NDArray[Any]]:
        yield self.take(np.arange(self.rows))

    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        return np.full(len(rows), self.label, object)


def open_parquet_shards(
    folder: Path, files: list[ShardFile], choices: ColumnChoices, workers: Workers
) -> LossTable | None:
    """None if the rows are pairs of an example and a model. Those cannot be read in pieces."""
    headers = read_headers(_header, files, workers)
    shards = [(file, header) for file, header in zip(files, headers, strict=True) if sum(header.group_rows)]
    if not shards:
        raise ValueError(f"the shards in {files[0].path.parent} are empty: they need a row for each example")
    names = shards[0][1].schema.names
    for file, header in shards:
        _require_same_columns(file.path, header.schema.names, shards[0][0].path, names)
    n = sum(sum(header.group_rows) for _, header in shards)
    head, in_path = _head(shards, names, workers), partitions(folder, shards[0][0].path)
    label_key = next((key for key in in_path if _has_role(key, choices.label_column, Role.LABEL)), None)
    can_pivot = not workers.remote and fits(n * len(names) * PIVOT_BYTES)
    with naming(folder):
        unclaimed = {*in_path, *names} - {choices.id_column, choices.label_column, *choices.ignore_columns}
        is_long = any(_has_role(key, choices.model_column, Role.MODEL) for key in unclaimed)
        if (is_long or choices.metric not in (None, *names)) and can_pivot:
            return None
        if (metric := choices.metric or choices.usual_metric) in names:
            choices = dataclasses.replace(choices, probe_columns=[str(metric)])
        roles = classified(head, dataclasses.replace(choices, label_column=None) if label_key else choices)
        if roles.models or (is_long and any(_has_role(key, choices.model_column, Role.MODEL) for key in in_path)):
            if can_pivot:
                return None
            raise ValueError("a long table is pivoted only in this machine's memory: give each probe a column")
    probes, ids, labels = roles.probes, roles.ids, roles.labels

    def column_of(kind: type[ParquetPiece], columns: list[Column], dtype: np.dtype[Any]) -> tuple[Piece, ...]:
        return tuple(_pieces(shards, kind, tuple(names[column.position] for column in columns), dtype))

    def keys(column: Column) -> Shards:
        as_text, dtype = pa.types.is_large_string(column.cells.type), column.to_keys().dtype
        dtype = np.dtype(str) if dtype.kind == "O" else dtype
        # Text such as "7" becomes a number where it can. Strings have no one width, so they are held as objects.
        dtype = np.dtype(object) if as_text and dtype.kind != "U" else dtype
        return Shards(
            column_of(KeyPiece, [column], dtype), (n,), np.dtype(object) if dtype.kind == "U" else dtype, workers
        )

    types = {header.schema.field(names[probe.position]).type for _, header in shards for probe in probes}
    dtype = np.result_type(*map(_loss_dtype, types))
    stored_ids = ids is not None and ids.position < len(names)
    example_ids = keys(ids) if ids is not None and stored_ids else _range_ids(shards, n)
    of_one_model = len(probes) == 1 or any(is_bare_measure(probe.title) for probe in probes)
    may_be_models = can_pivot and len(files) > 1 and of_one_model
    if may_be_models and example_ids is None and not are_named_as_shards(folder, [file.path for file in files]):
        return None
    try:
        if example_ids is not None:
            require_distinct(str(folder), example_ids[_first_of_each(shards)])
    except ValueError:
        # The same ids in every file, beside one model's values, are one file for each model.
        if may_be_models:
            return None
        raise
    return LossTable(
        Shards(column_of(ParquetPiece, probes, dtype), (n, len(probes)), dtype, workers),
        example_ids=example_ids,
        probe_names=probe_names(probes),
        labels=keys(labels) if labels else _partition_labels(folder, shards, label_key) if label_key else None,
        left_out=roles.left_out,
        tasks=np.asarray(keys(roles.tasks)) if roles.tasks else None,
        costs=np.asarray(Shards(column_of(ParquetPiece, [roles.costs], _COST), (n, 1), _COST, workers))[:, 0]
        if roles.costs
        else None,
    )


def _has_role(title: str, chosen: str | None, role: Role) -> bool:
    return role_of_title(title) is role if chosen is None else title == chosen


def _first_of_each(shards: list[tuple[ShardFile, Header]]) -> NDArray[np.int64]:
    """All rows if they are few enough, and otherwise the first of each shard, where a repeated run would show."""
    lengths = np.array([sum(header.group_rows) for _, header in shards])
    taken = lengths if lengths.sum() <= COMPARED_IDS else np.minimum(lengths, COMPARED_IDS // len(shards))
    return np.concatenate(
        [first + np.arange(count) for first, count in zip(lengths.cumsum() - lengths, taken, strict=True)]
    )


def _partition_labels(folder: Path, shards: list[tuple[ShardFile, Header]], key: str) -> Shards:
    texts = [partitions(folder, file.path).get(key, "") for file, _ in shards]
    pieces, first = [], 0
    for (_, header), label in zip(shards, Column(key, 0, pa.chunked_array([texts])).to_keys().tolist(), strict=True):
        pieces.append(PartitionPiece(first, sum(header.group_rows), ANYWHERE, label))
        first += pieces[-1].rows
    return Shards(tuple(pieces), (first,), np.dtype(object))


def _open(path: Path) -> pq.ParquetFile:
    return pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)  # Or a whole row group would be read at once.


def _column(batch: pa.RecordBatch, name: str) -> Column:
    return Column(name, 0, pa.chunked_array([batch.column(name)]))


def _header(path: Path) -> Header:
    with refusing_damage("a .parquet file of columns"), _open(path) as file:
        groups = tuple(file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
        return Header(file.schema_arrow, groups)


def _require_same_columns(path: Path, names: list[str], first_path: Path, first_names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise ValueError(f"{path} has two columns of one name: rename one")
    if odd := sorted(set(names) ^ set(first_names)):
        raise ValueError(f"only one of {path} and {first_path.name} has a column {odd[0]!r}: shards need the same ones")


def _head(shards: list[tuple[ShardFile, Header]], names: list[str], workers: Workers) -> pa.Table:
    """The first rows, from as many shards as it takes."""
    wanted, missing = [], max(1024, HEAD_CELLS // len(names))
    for file, header in shards:
        if missing > 0:
            wanted.append((file, missing))
            missing -= sum(header.group_rows)
    tables = workers.map(functools.partial(_first_rows, names), wanted, lambda each: each[0].nodes)
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        folder = shards[0][0].path.parent
        raise ValueError(f"the shards in {folder} need the same column types: {error}") from None


def _first_rows(names: list[str], wanted: tuple[ShardFile, int]) -> pa.Table:
    path, count = wanted[0].path, wanted[1]
    with reading(path), refusing_damage("a .parquet file of columns"), _open(path) as file:
        table = pa.Table.from_batches([next(file.iter_batches(count, columns=names))])
        return table.replace_schema_metadata(file.schema_arrow.metadata)


def _loss_dtype(stored: pa.DataType) -> np.dtype[Any]:
    stored = stored.value_type if pa.types.is_dictionary(stored) else stored
    is_plain = pa.types.is_integer(stored) or pa.types.is_floating(stored) or pa.types.is_boolean(stored)
    return np.dtype(pa.array([], stored).to_numpy(zero_copy_only=False).dtype if is_plain else np.float64)


def _pieces(
    shards: list[tuple[ShardFile, Header]], kind: type[ParquetPiece], names: tuple[str, ...], dtype: np.dtype[Any]
) -> Iterator[Piece]:
    first, enough = 0, PIECE_BYTES // (len(names) * max(dtype.itemsize, 1))
    for file, header in shards:
        piece = kind(first, 0, file.nodes, file.path, (), 0, names, dtype)
        for group, rows in enumerate(header.group_rows):
            if piece.rows and piece.rows + rows > enough:
                yield piece
                piece = dataclasses.replace(piece, first=first, rows=0, groups=(), start=piece.start + piece.rows)
            if rows:
                piece, first = (
                    dataclasses.replace(piece, rows=piece.rows + rows, groups=(*piece.groups, group)),
                    first + rows,
                )
        yield piece


def _range_ids(shards: list[tuple[ShardFile, Header]], n: int) -> Shards | None:
    """The shards' pandas indexes, unless they only count the rows of each shard or of all."""
    pieces, first = [], 0
    for _, header in shards:
        rows, indexes = sum(header.group_rows), (header.schema.pandas_metadata or {}).get("index_columns", ())
        index = next((each for each in indexes if isinstance(each, dict)), None)
        if index is None or len(range(index["start"], index["stop"], index["step"])) != rows:
            return None
        pieces.append(RangePiece(first, rows, ANYWHERE, index["start"], index["step"]))
        first += rows
    counts = all(piece.step == 1 and piece.start in (0, piece.first) for piece in pieces)
    return None if counts else Shards(tuple(pieces), (n,), np.dtype(np.int64))
