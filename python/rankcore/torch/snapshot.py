"""Undoing what a forward pass does to a model, such as caching tensors or updating statistics."""

import operator
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rankcore._util.memory import available_bytes

ALWAYS_COPIED_BYTES = 1 << 26
Container = dict[Any, Any] | list[Any] | set[Any] | deque[Any]


class Snapshot:
    """The attributes of a model's modules, with the containers, generators, tensors and arrays that they hold.

    It is restored in place, since optimizers and hooks refer to the model's own objects, which a copy would not have.
    """

    def __init__(self, model: nn.Module) -> None:
        self._containers: list[tuple[Any, list[Any]]] = []
        self._generators: list[tuple[torch.Generator, Tensor]] = []
        self._scripted_buffers: list[tuple[nn.Module, str, Tensor]] = []
        self._views: list[tuple[Tensor, Tensor]] = []
        self._arrays: list[tuple[NDArray[Any], bytes]] = []
        seen, waiting = set[int](), list[Any]([model])
        while waiting:
            if type(value := waiting.pop()) not in (str, int, float, bool) and id(value) not in seen:
                seen.add(id(value))
                waiting += self._record(value)
        self._values = _host_copies([view for _, view in self._views])

    def restore(self) -> bool:
        """Put everything back, and say whether anything had changed."""
        changed = False
        for container, held in self._containers:
            if (container or held) and not _are_same(_contents(container), held):
                _refill(container, held)
                changed = True
        for generator, state in self._generators:
            generator.set_state(state)
        for module, name, buffer in self._scripted_buffers:
            if getattr(module, name) is not buffer:
                setattr(module, name, buffer)
                changed = True
        for tensor, view in self._views:
            if tensor.data_ptr() != view.data_ptr() or tensor.shape != view.shape:
                tensor.data, changed = view, True
        # Values are compared, since a write through `.data` leaves a tensor's version as it was.
        for view, values in self._values:
            if not torch.equal(view.cpu(), values):
                view.data.copy_(values)
                changed = True
        for array, content in self._arrays:
            if array.tobytes() != content:
                array[...], changed = np.frombuffer(content, array.dtype).reshape(array.shape), True
        return changed

    def _record(self, value: Any) -> Iterable[Any]:
        """Returns what `value` holds."""
        if isinstance(value, (dict, list, set, deque)):
            self._containers.append((value, contents := _contents(value)))
            return contents
        if isinstance(value, tuple):
            return value
        if isinstance(value, Tensor):
            if type(value) in (Tensor, nn.Parameter) and value.layout == torch.strided and not value.is_meta:
                self._views.append((value, value.detach()))
        elif isinstance(value, np.ndarray):
            if value.flags.writeable and not value.dtype.hasobject and value.nbytes <= ALWAYS_COPIED_BYTES:
                self._arrays.append((value, value.tobytes()))
        elif isinstance(value, torch.Generator):
            self._generators.append((value, value.get_state()))
        elif isinstance(value, torch.jit.ScriptModule):  # Its attributes live in C++.
            self._scripted_buffers += [(value, *each) for each in value.named_buffers(recurse=False)]
            return [*value.parameters(recurse=False), *value.buffers(recurse=False), *value.children()]
        elif isinstance(value, nn.Module) or _holds_a_tensor(value):
            return [vars(value)]
        return ()


def _holds_a_tensor(value: object) -> bool:
    """Other objects, such as loggers and trainers, are not part of the model."""
    has_attributes = type(value).__dictoffset__ and not isinstance(value, type)
    return bool(has_attributes) and any(isinstance(each, Tensor) for each in vars(value).values())


def _contents(container: Container) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _are_same(one: list[Any], other: list[Any]) -> bool:
    return len(one) == len(other) and all(map(operator.is_, one, other))


def _refill(container: Container, contents: list[Any]) -> None:
    container.clear()
    if isinstance(container, dict):
        half = len(contents) // 2
        container.update(dict(zip(contents[:half], contents[half:], strict=True)))
    elif isinstance(container, set):
        container.update(contents)
    else:
        container.extend(contents)


def _host_copies(tensors: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """The smallest come first, as statistics are small, and the copies take at most a quarter of the free memory."""
    room = ALWAYS_COPIED_BYTES
    if sum(tensor.nbytes for tensor in tensors) > room:
        room = max(room, (available_bytes() or 4 << 30) // 4)
    copies = []
    for tensor in sorted(tensors, key=lambda each: each.nbytes):
        if (room := room - tensor.nbytes) < 0:
            break
        copies.append((tensor, tensor.to("cpu", copy=True)))
    return copies
