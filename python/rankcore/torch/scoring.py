"""One model's loss on each example of one batch."""

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from rankcore.torch.batches import fingerprint, placed
from rankcore.torch.borrowing import BorrowedModel
from rankcore.torch.calling import call, parts_of
from rankcore.torch.losses import cross_entropy, right_probability, top_error
from rankcore.torch.sigmoid import before_sigmoid, ends_in_sigmoid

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
        self._forward: Forward = forward or functools.partial(call, for_named_loss=not callable(loss))
        self._splits, self._is_named, self.autocast = forward is None, not callable(loss), autocast
        self._function: Callable[[Any, Any], Any]
        self.has_probabilities = isinstance(loss, str) and loss.endswith("error")
        if callable(loss):
            plain = loss.func if isinstance(loss, functools.partial) else loss
            code = code_fingerprint(loss)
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
        self._function = cross_entropy if loss == "cross_entropy" else functools.partial(top_error, k=k)
        self.kind, self.fingerprint = kind or ("error" if top and k == 1 else loss), ""

    def __call__(self, loan: BorrowedModel, batch: Any, size: int, with_probabilities: bool = False) -> Tensor:
        """The model gets a copy of the batch, which it may change in place.

        `with_probabilities` gives two columns: the losses, and the probabilities of the right answers.
        """
        with loan.running_batch():
            places, losses = [], []
            for rows, outputs, targets in self._runs(loan, batch, size):
                if self._is_named and loan.ends_in_sigmoid is None:
                    loan.ends_in_sigmoid = ends_in_sigmoid(
                        loan.model, outputs, lambda: next(self._runs(loan, batch, size))[1]
                    )
                if self._is_named and loan.ends_in_sigmoid:
                    outputs = before_sigmoid(outputs)
                if rows is None:
                    return self._losses(outputs, targets, size, with_probabilities)
                places.append(rows)
                losses.append(self._losses(outputs, targets, len(rows), with_probabilities))
                del outputs  # A language model's logits would stay in memory beside those of the next piece.
            return torch.cat(losses)[torch.cat(places).argsort()]

    def _runs(self, loan: BorrowedModel, batch: Any, size: int) -> Iterator[tuple[Tensor | None, Any, Any]]:
        """Each part's rows, outputs and targets."""
        batch = placed(batch, loan.device, fresh=True)
        for rows, part in parts_of(loan.model, batch, size, loan.device) if self._splits else [(None, batch)]:
            yield rows, *self._run(loan, part)

    def _run(self, loan: BorrowedModel, batch: Any) -> tuple[Any, Any]:
        with nullcontext() if self.autocast is None else torch.autocast(loan.device.type, self.autocast):
            return self._forward(loan.model, batch)

    def _losses(self, outputs: Any, targets: Any, size: int, with_probabilities: bool) -> Tensor:
        losses = torch.as_tensor(self._function(outputs, targets))
        if losses.shape[:1] != (size,) or losses.numel() != size:
            raise ValueError(
                f"the loss must give one value for each of the batch's {size} examples, not shape "
                f"{tuple(losses.shape)}: use reduction='none', and average over any further axes"
            )
        losses = losses.detach().reshape(size).to(torch.float32, copy=True)
        return torch.stack([losses, right_probability(outputs, targets).float()], 1) if with_probabilities else losses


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


def code_fingerprint(function: Any) -> str:
    """A hash of a function's code and plain settings."""
    plain = function.func if isinstance(function, functools.partial) else function
    return fingerprint([_code_of(plain), _settings_of(plain), getattr(function, "keywords", None)])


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
