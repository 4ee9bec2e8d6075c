"""Batches of token sequences: padding them to one length, and cutting them into pieces that need little padding."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import data

IGNORED = -100
"""The label of a token that does not count."""
LABEL_KEYS = ("labels", "label", "label_ids")
OTHER_INPUTS = ("pixel_values", "input_values", "input_features")


class Padded(dict[str, Any]):
    """A batch whose sequences were of several lengths."""


def collated(examples: Any) -> Any:
    """As PyTorch collates, except that Hugging Face's inputs may be lists, and its tokens of several lengths."""
    first = examples[0] if isinstance(examples, list) else None
    if not isinstance(first, Mapping) or not any(key in first for key in ("input_ids", *OTHER_INPUTS)):
        return data.default_collate(examples)
    has_tokens = "input_ids" in first
    batch = {key: _column(key, [each[key] for each in examples], has_tokens) for key in first}
    if not has_tokens or len(set(lengths := [len(each["input_ids"]) for each in examples])) == 1:
        return batch
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    return Padded({"attention_mask": mask.long()} | batch)


def is_divisible(batch: Any, size: int) -> bool:
    """Whether it is a batch of tokens in which every tensor has a row for each example."""
    if not isinstance(batch, Mapping) or not isinstance(ids := batch.get("input_ids"), Tensor) or ids.ndim != 2:
        return False
    if not all(isinstance(batch[key], Tensor) for key in ("attention_mask", *LABEL_KEYS) if key in batch):
        return False
    has_rows = all(each.shape[:1] == (size,) for each in batch.values() if isinstance(each, Tensor))
    return has_rows and batch.get("attention_mask", ids).shape == ids.shape


def pieces(batch: Mapping[str, Any], most_tokens: int, labels_follow_inputs: bool) -> Iterator[tuple[Tensor, Any]]:
    """Rows of like length, with their batches. What padding remains is on the right, where it shifts no token."""
    ids = batch["input_ids"]
    tensors = {key: value for key, value in batch.items() if isinstance(value, Tensor)}
    mask = tensors.get("attention_mask", torch.ones_like(ids)).cpu() != 0
    width, starts = ids.shape[1], mask.byte().argmax(1)
    lengths = torch.where(mask.any(1), width - mask.flip(1).byte().argmax(1) - starts, 1)

    def follows_inputs(key: str, value: Tensor) -> bool:
        if key in LABEL_KEYS and (value.is_floating_point() or not labels_follow_inputs):
            return False
        return value.shape[:2] == ids.shape and not key.startswith("decoder_")

    waiting = lengths.argsort(descending=True, stable=True)
    while len(waiting):
        longest = int(lengths[waiting[0]])
        count = max(1, most_tokens // longest)
        rows, waiting = waiting[:count], waiting[count:]
        tokens = rows[:, None], (starts[rows, None] + torch.arange(longest)) % width
        yield rows, {key: value[tokens if follows_inputs(key, value) else rows] for key, value in tensors.items()}


def _column(key: str, values: list[Any], has_tokens: bool) -> Any:
    try:
        if not isinstance(values[0], list | np.ndarray | Tensor):
            return data.default_collate(values)
        rows = [_tensor(each) for each in values]
        if not has_tokens or key in OTHER_INPUTS or rows[0].ndim == 0:
            return torch.stack(rows)
        # An empty list has no type, and a model needs at least one position.
        longest = max(rows, key=len)
        shape, fill = (len(rows), max(1, len(longest)), *longest.shape[1:]), IGNORED if key in LABEL_KEYS else 0
        padded = torch.full(shape, fill, dtype=longest.dtype if len(longest) else torch.int64, device=longest.device)
        for place, row in zip(padded, rows, strict=True):
            place[: len(row)] = row
        return padded
    except (TypeError, ValueError, RuntimeError) as error:
        if key in ("input_ids", "attention_mask", *LABEL_KEYS, *OTHER_INPUTS):
            raise ValueError(f"the examples' {key!r} cannot be made one tensor: {error}") from None
        return values  # A dataset's other columns, such as words or notes, are no input of a model.


def _tensor(values: Any) -> Tensor:
    return values if isinstance(values, Tensor) else torch.tensor(values)
