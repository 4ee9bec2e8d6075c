"""Shards in .npy files as one table."""

import math
import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.pieces import ArrayPiece, cuts
from rankcore._matrix.shards import Shards
from rankcore._matrix.table import LossTable
from rankcore._util.workers import Workers
from rankcore.inputs.containers import load_npy, reading
from rankcore.inputs.shard_folder import ShardFile, read_headers, refuse_change


@dataclass(frozen=True)
class NpyFile:
    path: Path
    header: bytes
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def at(cls, path: Path) -> Self:
        array: Any = load_npy(path)
        if array.ndim < 2 or (array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16"):
            raise ValueError(
                f"a shard is a matrix of real numbers, and this holds {array.dtype} of shape {array.shape}: "
                "keep only the shards in the folder"
            )
        with path.open("rb") as file:
            return cls(path, file.read(array.offset or 0), array.shape, array.strides, array.dtype)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def mapped(self) -> NDArray[Any]:
        """Mapped anew for each piece, so that neither open files nor resident pages add up."""
        start = len(self.header)
        with reading(self.path), self.path.open("rb") as file:
            refuse_change(file.read(start) == self.header and file.seek(0, 2) >= start + self.shape[0] * self.row_bytes)
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.ndarray(self.shape, self.dtype, mapping, start, self.strides)


def open_npy_shards(files: list[ShardFile], workers: Workers) -> LossTable:
    shards = read_headers(NpyFile.at, files, workers)
    row_shape, dtype = shards[0].shape[1:], shards[0].dtype
    pieces, first = [], 0
    for file, shard in zip(files, shards, strict=True):
        if shard.shape[1:] != row_shape:
            raise ValueError(
                f"{file.path} has shape {shard.shape}, and {files[0].path.name} has {shards[0].shape}: "
                "every shard needs the same probes, as columns"
            )
        try:
            dtype = np.promote_types(dtype, shard.dtype)
        except TypeError:
            raise ValueError(f"{file.path} holds {shard.dtype}, and earlier shards {dtype}: save all alike") from None
        for start, rows in cuts(first, shard.shape[0], max(1, shard.row_bytes)):
            pieces.append(ArrayPiece(first + start, rows, file.nodes, shard.mapped, start))
        first += shard.shape[0]
    dtype = np.dtype(np.float64) if dtype.itemsize > 8 else dtype
    return LossTable(Shards(tuple(pieces), (first, *row_shape), dtype, workers))
