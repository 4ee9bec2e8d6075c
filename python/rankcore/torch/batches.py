"""Walking through a batch of any shape."""

import copy
import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray


def placed(batch: Any, device: torch.device, *, fresh: bool = False) -> Any:
    """The batch on `device`. With `fresh` it shares no memory with the original."""
    if isinstance(batch, torch.Tensor):
        return batch.to(device, copy=fresh)
    if hasattr(batch, "to"):
        return copy.deepcopy(batch).to(device)
    if isinstance(batch, dict):
        mapping = copy.copy(batch)
        mapping.update({key: placed(value, device, fresh=fresh) for key, value in batch.items()})
        return mapping
    if isinstance(batch, list | tuple):
        parts = [placed(part, device, fresh=fresh) for part in batch]
        return type(batch)(*parts) if hasattr(batch, "_fields") else type(batch)(parts)
    return copy.deepcopy(batch) if fresh else batch


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple):
        for part in value:
            yield from leaves(part)
    elif hasattr(value, "to") and hasattr(value, "__dict__") and not isinstance(value, torch.Tensor):
        yield from leaves(vars(value))
    else:
        yield value


def labels_of(batch: Any) -> NDArray[Any] | None:
    """The targets of an (inputs, targets) batch, if they are class numbers."""
    targets = batch[1] if isinstance(batch, list | tuple) and len(batch) == 2 else None
    if isinstance(targets, torch.Tensor) and targets.ndim == 1 and not targets.is_floating_point():
        return targets.numpy(force=True)
    return None


def fingerprint(values: Any) -> str:
    """A hash of the contents of each of `values`, which is the same in another process."""
    digest = hashlib.sha256()
    for value in values:
        for leaf in leaves(value):
            if isinstance(leaf, torch.Tensor):
                digest.update(f"{leaf.dtype}{tuple(leaf.shape)}".encode())
                digest.update(bytes_of(leaf).data)
            elif isinstance(leaf, np.ndarray) and not leaf.dtype.hasobject:
                digest.update(leaf.tobytes())
            else:
                digest.update(stable_repr(leaf).encode())
    return digest.hexdigest()


def bytes_of(tensor: torch.Tensor) -> NDArray[np.uint8]:
    """The values in row-major order, without a copy where they are stored so."""
    dense = (tensor.dequantize() if tensor.is_quantized else tensor.detach().to_dense()).cpu().contiguous()
    return dense.as_strided((dense.numel(),), (1,)).view(torch.uint8).numpy()


def stable_repr(value: object) -> str:
    """It has no memory address, and so is the same in another process."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
