"""The one place where a `losses` argument is opened."""

import os
from typing import Any

from rankcore._matrix.probe_losses import ProbeLosses
from rankcore._matrix.table import LossTable
from rankcore._util.workers import HERE, Workers
from rankcore.store.reader import LossStore


def as_table(losses: Any, workers: Workers = HERE) -> LossTable:
    if isinstance(losses, LossTable):
        return losses
    if isinstance(losses, ProbeLosses):
        return LossTable(losses, probe_names=losses.probe_names, loss_kind=losses.loss_kind)
    if isinstance(losses, LossStore):
        return losses.table()
    if isinstance(losses, os.PathLike) or (isinstance(losses, str) and (workers.remote or os.path.exists(losses))):  # noqa: PTH110
        from rankcore.inputs.files import read_losses

        return read_losses(losses, workers=workers)
    if isinstance(losses, str):
        raise TypeError(f"losses must be an array of real numbers or a path, and there is no file {losses[:200]!r}")
    if hasattr(losses, "columns"):
        from rankcore.inputs.columns import from_frame

        return from_frame(losses)
    return LossTable(losses)
