"""The one place where a `losses` argument is opened."""

import os
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from rankcore._matrix.arrays import pandas_ids
from rankcore._matrix.ids import require_distinct
from rankcore._matrix.probe_losses import ProbeLosses
from rankcore._matrix.shards import Shards
from rankcore._matrix.source import Selected, choices_for
from rankcore._matrix.table import LossTable
from rankcore._util.workers import HERE, Workers
from rankcore.store.reader import LossStore

LossesLike: TypeAlias = ArrayLike | os.PathLike[str] | LossTable | LossStore
"""An array, tensor, DataFrame or list of rows; the path of a file or folder; or a table or store that is open."""


def as_table(
    losses: LossesLike, workers: Workers = HERE, *, coreset: Selected | None = None, allow_missing: bool = False
) -> LossTable:
    """Candidates for a `coreset` are read by its metric, and one may be unlike all others, as a broken model is."""
    table = _opened(losses, workers, coreset, allow_missing)
    # The reader of shards checks their ids itself, within a bound on memory.
    if table.example_ids is not None and not isinstance(table.example_ids, Shards):
        require_distinct("losses", table.example_ids)
    return table


def _opened(losses: Any, workers: Workers, coreset: Selected | None, allow_missing: bool) -> LossTable:
    if isinstance(losses, LossTable):
        return losses
    if isinstance(losses, ProbeLosses):
        return LossTable(
            losses,
            probe_names=losses.probe_names,
            loss_kind=losses.loss_kind,
            example_digests=losses.example_digests,
            probabilities=losses.probabilities,
        )
    if isinstance(losses, LossStore):
        return losses.table()
    if isinstance(losses, os.PathLike) or (isinstance(losses, str) and (workers.remote or os.path.exists(losses))):  # noqa: PTH110
        from rankcore.inputs.files import read_losses

        return read_losses(losses, workers=workers, coreset=coreset, allow_missing=allow_missing)
    if isinstance(losses, str):
        raise TypeError(f"losses must be an array of real numbers or a path, and there is no file {losses[:200]!r}")
    if hasattr(type(losses), "columns"):  # Asking a lazy frame for its columns would start work.
        from rankcore.inputs.columns import from_frame

        return from_frame(losses, allow_missing=allow_missing, **choices_for(coreset))
    # A Series of pandas or polars has a name, and so has an xarray.
    name = getattr(losses, "name", None)
    return LossTable(losses, pandas_ids(losses), value_name=None if name is None else str(name))
