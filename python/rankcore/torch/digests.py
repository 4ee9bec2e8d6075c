"""A 64-bit hash of each example, by which a store or a coreset recognises its rows.

The low bits cover the example's single numbers, such as its class. The high bits cover the rest, such as its pixels, so
that other preprocessing can be told from other examples. Stored files hold these hashes, so they must not change.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor
from xxhash import xxh3_64_intdigest

from rankcore._matrix.digests import LABEL_BITS, Digests
from rankcore.torch.batches import bytes_of, stable_repr

GOLDEN_RATIO = 0x9E3779B97F4A7C15


def digest_examples(examples: Iterable[Any]) -> Digests:
    """Examples are hashed before they are collated, since padding depends on the rest of the batch."""
    hashes, labels = [], []
    for example in examples:
        content: list[Any] = []
        labels.append(numbers := list[float]())
        _split(example, content, numbers)
        hashes.append(xxh3_64_intdigest(b"".join(content)))
    return _joined(hashes, list(itertools.zip_longest(*labels, fillvalue=0.0)))


def digest_rows(tensors: Sequence[Tensor]) -> Digests:
    """What `digest_examples` gives for the rows of these tensors, without making an example of each."""
    size = len(tensors[0])
    labels = [each.cpu().double().numpy(force=True).ravel() for each in tensors if _are_labels(each, size)]
    parts = [bytes_of(each).reshape(size, -1) for each in tensors if not _are_labels(each, size)]
    content = parts[0] if len(parts) == 1 else np.hstack([np.empty((size, 0), np.uint8), *parts])
    return _joined(list(map(xxh3_64_intdigest, content)), labels)


def _are_labels(tensor: Tensor, count: int) -> bool:
    return tensor.numel() == count and not (tensor.is_complex() or tensor.is_quantized or tensor.is_sparse)


def _split(value: Any, content: list[Any], labels: list[float]) -> None:
    if isinstance(value, Tensor):
        if _are_labels(value, 1):
            labels.append(value.item())
        else:
            content.append(bytes_of(value))
    elif isinstance(value, int | float):
        labels.append(value)
    elif isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            _split(part, content, labels)
    elif isinstance(value, str | bytes):
        content.append(value if isinstance(value, bytes) else value.encode(errors="surrogatepass"))
    elif hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        array = np.asarray(value)
        if array.dtype.kind in "OUS" or (array.size == 1 and array.dtype.kind in "biuf"):
            _split(array.tolist(), content, labels)
        else:
            content.append(array.tobytes())
    elif dataclasses.is_dataclass(value):
        _split([getattr(value, field.name) for field in dataclasses.fields(value)], content, labels)
    elif isinstance(value, SimpleNamespace):
        _split(vars(value), content, labels)
    elif hasattr(value, "to_dict"):
        _split(value.to_dict(), content, labels)
    else:
        _split(stable_repr(sorted(value, key=repr) if isinstance(value, set | frozenset) else value), content, labels)


def _joined(hashes: list[int], label_columns: Sequence[Any]) -> Digests:
    """A label of 0 adds nothing, so it can stand for those that a shorter example lacks."""
    bits = np.array(label_columns, np.float64).reshape(-1, len(hashes)).view(np.uint64)
    multipliers = np.full(len(bits), GOLDEN_RATIO, np.uint64).cumprod()
    mixed = multipliers @ (bits ^ (bits >> np.uint64(32)))
    digests: Digests = np.array(hashes, np.uint64) << np.uint64(LABEL_BITS) | mixed >> np.uint64(64 - LABEL_BITS)
    return digests
