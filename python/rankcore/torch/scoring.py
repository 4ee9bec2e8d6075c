"""One model's loss on each example of one batch."""

import functools
import re
from collections.abc import Callable
from contextlib import nullcontext
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from rankcore.torch.batches import fingerprint, placed
from rankcore.torch.borrowing import BorrowedModel

Loss = str | Callable[[Any, Any], Any]
Forward = Callable[[Any, Any], tuple[Any, Any]]
Device = str | torch.device | None


class Scorer:
    """A kind of loss, with the way to run a model for it."""

    def __init__(self, loss: Loss, kind: str | None, forward: Forward | None, autocast: torch.dtype | None) -> None:
        if not isinstance(kind, str | None):
            raise TypeError(f"loss_kind must be a string, not {kind!r}")
        if autocast not in (None, torch.float16, torch.bfloat16):
            raise ValueError(f"autocast must be torch.bfloat16, torch.float16 or None, not {autocast!r}")
        self._forward, self.autocast = forward or _classify, autocast
        self._function: Callable[[Any, Any], Any]
        if callable(loss):
            plain = loss.func if isinstance(loss, functools.partial) else loss
            code = fingerprint([_code_of(plain), _settings_of(plain), getattr(loss, "keywords", None)])
            name = str(getattr(plain, "__name__", type(plain).__name__))
            self._function, self.kind = loss, kind or (f"<lambda {code[:8]}>" if name == "<lambda>" else name)
            self.fingerprint = "" if kind else code  # A kind that the user gives vouches for the function.
            return
        top = re.fullmatch(r"top([1-9]\d*)_error", loss) if isinstance(loss, str) else None
        if not top and loss not in ("cross_entropy", "error"):
            raise ValueError(
                f"loss must be 'cross_entropy', 'error', one like 'top5_error', or a callable, not {loss!r}"
            )
        k = int(top[1]) if top else 1
        self._function = _cross_entropy if loss == "cross_entropy" else functools.partial(_top_error, k=k)
        self.kind, self.fingerprint = kind or ("error" if top and k == 1 else loss), ""

    def __call__(self, loan: BorrowedModel, batch: Any, size: int) -> Tensor:
        """The model gets a copy of the batch, which it may change in place."""
        with loan.running_batch():
            with nullcontext() if self.autocast is None else torch.autocast(loan.device.type, self.autocast):
                outputs, targets = self._forward(loan.model, placed(batch, loan.device, fresh=True))
            losses = torch.as_tensor(self._function(outputs, targets))
            if losses.shape[:1] != (size,) or losses.numel() != size:
                raise ValueError(
                    f"the loss must give one value for each of the batch's {size} examples, not shape "
                    f"{tuple(losses.shape)}: use reduction='none', and average over any further axes"
                )
            return losses.detach().reshape(size).to(torch.float32, copy=True)


def usable(device: Device) -> torch.device | None:
    """The device with its index, as tensors report it."""
    if device == "auto":
        device = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
    try:
        found = None if device is None else torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device {device!r} cannot be used: {str(error).splitlines()[0]}") from None
    if found is not None and found.type == "meta":
        raise ValueError("device 'meta' holds no values: choose one such as 'cpu' or 'cuda'")
    return found


def _classify(model: nn.Module, batch: Any) -> tuple[Any, Any]:
    if not isinstance(batch, list | tuple) or len(batch) != 2:
        raise TypeError(
            "an example must be (input, target): for others, pass forward(model, batch) -> outputs, targets"
        )
    return model(batch[0]), batch[1]


def _cross_entropy(outputs: Any, targets: Any) -> Tensor:
    logits = _logits(outputs)
    soft = isinstance(targets, Tensor) and targets.is_floating_point() and targets.shape == logits.shape
    return nn.functional.cross_entropy(logits, targets if soft else class_numbers(targets, logits), reduction="none")


def _top_error(outputs: Any, targets: Any, k: int) -> Tensor:
    logits = _logits(outputs)
    if k > logits.shape[1]:
        raise ValueError(f"top{k}_error needs at least {k} classes, and the model has {logits.shape[1]}")
    best, guesses = logits.max(1, keepdim=True) if k == 1 else logits.topk(k)
    wrong = (guesses != class_numbers(targets, logits)[:, None]).all(1)
    return torch.where(best[:, 0].isfinite(), wrong, torch.nan)  # NaN sorts first, and would pass for a guess.


def _logits(outputs: Any) -> Tensor:
    logits = getattr(outputs, "logits", outputs)
    if not isinstance(logits, Tensor) or logits.ndim != 2 or logits.shape[1] < 2:
        found = f"shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else type(logits).__name__
        raise ValueError(f"this loss needs outputs of shape (batch, classes), not {found}: pass a callable as the loss")
    return logits if logits.dtype == torch.float64 else logits.float()


def class_numbers(targets: Any, logits: Tensor) -> Tensor:
    if not isinstance(targets, Tensor) or targets.is_floating_point() or targets.numel() != len(logits):
        raise ValueError("this loss needs one whole class number for each example: pass a callable as the loss")
    classes = targets.reshape(-1).long()
    # This waits for a GPU, where a class out of range would end the process or, as -100, give a loss of 0.
    numbers = classes.numpy(force=True)
    if not 0 <= numbers.min() <= numbers.max() < logits.shape[1]:
        raise ValueError(f"the targets must be from 0 to {logits.shape[1] - 1}, since the model has no other classes")
    return classes


def _settings_of(function: Any) -> list[Any]:
    """The plain values that a function closes over or defaults to, or that a module holds."""
    cells = [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
    held = [value for name, value in getattr(function, "__dict__", {}).items() if name != "training"]
    buffers = function.buffers() if isinstance(function, nn.Module) else ()
    values = chain(cells, getattr(function, "__defaults__", None) or (), held, buffers)
    return [value for value in values if isinstance(value, int | float | str | Tensor)]


def _code_of(function: Any) -> Any:
    code = getattr(function, "__code__", None)
    if code is None:
        return repr(function)
    return code.co_code, code.co_names, [each for each in code.co_consts if isinstance(each, int | float | str)]
