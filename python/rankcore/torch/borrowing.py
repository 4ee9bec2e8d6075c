"""Running a user's model in eval mode, and giving it back as it was.

This holds for every call that evaluates a model, also after an error.

- Training flags, the device and gradients are restored.
- Weights, buffers and the modules' other attributes are restored in place. Those include caches, counters, containers,
  `torch.Generator`s and objects that hold a tensor.
- The observers of a quantisation-aware model are off during the call, unless the quantisation is dynamic.

The model's tensors are copied to host memory for the length of the call, smallest first, up to a quarter of the free
memory. Writes into a tensor beyond that, into a sparse tensor or a numpy array, and state outside the model are not
undone.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from rankcore._util.generators import generator_lock
from rankcore.torch.snapshot import Snapshot


class BorrowedModel:
    """A model in eval mode, with the device on which its input belongs."""

    def __init__(self, model: nn.Module, device: torch.device) -> None:
        self.model, self.device, self.snapshot = model, device, Snapshot(model)
        self._may_change = True
        self.ends_in_sigmoid: bool | None = None  # Its first batch tells.

    @contextmanager
    def running_batch(self) -> Iterator[None]:
        """A model that a batch changes is reset, so that no loss depends on earlier batches.

        One that comes through its first batch unchanged is checked again only at the end.
        """
        if self._may_change:
            _freeze_observers(self.model)
        # In inference mode, a tensor that the model's code caches anywhere could never be trained with.
        with torch.no_grad():
            yield
        if self._may_change:
            self._may_change = self.snapshot.restore()


@contextmanager
def borrowed(models: Sequence[nn.Module], device: torch.device | None) -> Iterator[list[BorrowedModel]]:
    """Put the models in eval mode, on `device` if one is given. Undo both, and whatever running them changed."""
    with generator_lock.held(), ExitStack() as undo:  # Another thread's call could reset a model meanwhile.
        # Models can refer to each other, so none gets its snapshot before all are ready.
        devices = [_prepare(model, device, undo) for model in models]
        loans = list(map(BorrowedModel, models, devices))
        for loan in loans:
            undo.callback(loan.snapshot.restore)
        yield loans


def _prepare(model: nn.Module, device: torch.device | None, undo: ExitStack) -> torch.device:
    """Returns where the model's input belongs."""
    homes = list(dict.fromkeys(tensor.device for tensor in tensors_of(model)))
    if device is not None and any(home != device for home in homes):
        if len(homes) > 1:
            raise ValueError("a model that spans several devices cannot be moved: leave device out")
        undo.callback(model.to, homes[0])
        model.to(device)
    undo.callback(_set_modes, [(module, module.training) for module in model.modules()])
    model.eval()
    undo.callback(_set_gradients, [(parameter, parameter.grad) for parameter in model.parameters()])
    model.zero_grad()  # A model that adapts at test time must not add to a training step's gradients.
    return device or (homes[0] if homes else torch.device("cpu"))


def check_model(label: str, model: nn.Module) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"{label} must be a torch.nn.Module, not {type(model).__name__}")
    for module in model.modules():
        kind = type(module).__name__
        if isinstance(module, nn.modules.lazy.LazyModuleMixin) and any(map(nn.parameter.is_lazy, tensors_of(module))):
            raise ValueError(f"{label} has a {kind} without weights: load them, or run it on a batch first")
        if isinstance(module, nn.modules.batchnorm._BatchNorm) and module.running_mean is None:
            warnings.warn(
                f"{label} has a {kind} without running statistics, so an example's loss depends on its batch",
                stacklevel=4,
            )
            return


def tensors_of(model: nn.Module) -> Iterator[Tensor]:
    return chain(model.parameters(), model.buffers())


def _freeze_observers(model: nn.Module) -> None:
    """Fake quantisation ignores eval mode, and fits its range to a batch before it quantises that very batch."""
    module: Any
    for module in model.modules():
        if hasattr(module, "disable_observer") and hasattr(module, "observer_enabled"):
            # Dynamic quantisation does the same once it is deployed.
            observer = getattr(module, "activation_post_process", module)
            if not getattr(observer, "is_dynamic", False):
                module.disable_observer()


def _set_modes(modes: list[tuple[nn.Module, bool]]) -> None:
    for module, training in modes:  # Parents come first. Some modules do work in train(), such as unmerging.
        if module.training != training:
            module.train(training)


def _set_gradients(gradients: list[tuple[nn.Parameter, Tensor | None]]) -> None:
    for parameter, gradient in gradients:
        parameter.grad = gradient
