"""Keeping decoded examples for a job that reads other rows in every call."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rankcore._util.memory import available_bytes
from rankcore.torch.examples import Examples


class DecodedOnce:
    """It keeps examples that are tuples of equally shaped tensors, if all fit in a quarter of the free memory."""

    def __init__(self, examples: Examples) -> None:
        self._examples, self._keeps = examples, examples.collates_by_default
        self._tensors: list[torch.Tensor] = []
        self._is_kept = np.zeros(len(examples), bool)

    def batches(self, rows: NDArray[np.int64] | None) -> Iterator[tuple[int, Any]]:
        """Each batch with its size. None stands for all rows."""
        examples = self._examples
        if self._keeps and not examples.in_memory:
            wanted = np.arange(len(examples)) if rows is None else rows
            missing = wanted[~self._is_kept[wanted]].tolist()
            self._keeps = not missing or all(self._keep(list(run), batch) for run, batch in examples.batches(missing))
            if self._keeps:
                runs = torch.split(torch.tensor(wanted), examples.batch_size)
                return ((len(run), [tensor[run] for tensor in self._tensors]) for run in runs)
            self._tensors = []
        listed = range(len(examples)) if rows is None else rows.tolist()
        return ((len(run), batch) for run, batch in examples.batches(listed))

    def _keep(self, rows: list[int], batch: Any) -> bool:
        if type(batch) is not list or not all(map(_is_plain, batch)):
            return False
        if not self._tensors:
            if sum(part[0].nbytes for part in batch) * len(self._is_kept) > (available_bytes() or 4 << 30) // 4:
                return False
            self._tensors = [part.new_empty(len(self._is_kept), *part.shape[1:]) for part in batch]
        if [(part.shape[1:], part.dtype) for part in batch] != [(each.shape[1:], each.dtype) for each in self._tensors]:
            return False
        for tensor, part in zip(self._tensors, batch, strict=True):
            tensor[rows] = part.detach()
        self._is_kept[rows] = True
        return True


def _is_plain(part: object) -> bool:
    return type(part) is torch.Tensor and part.is_cpu and part.layout == torch.strided and not part.is_quantized
