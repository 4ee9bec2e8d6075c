"""Telling a single output that is a probability from one that is a logit.

Values cannot tell, since a weak model's logits may all lie between 0 and 1. So such a model is watched as it runs.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from rankcore.torch.losses import logits_in

SIGMOIDS = (torch.sigmoid, torch.sigmoid_, Tensor.sigmoid, Tensor.sigmoid_, torch.special.expit)
SIGMOID_OPERATORS = (torch.ops.aten.sigmoid.default, torch.ops.aten.sigmoid_.default)
# As in PyTorch's binary cross-entropy, a probability that was rounded to 0 or 1 costs no more than this.
LARGEST_LOGIT = 100


class _LastSigmoid:
    result: Tensor | None = None

    def watch(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if func in SIGMOIDS or func in SIGMOID_OPERATORS:
            self.result = result
        return result


class _InPython(_LastSigmoid, TorchFunctionMode):
    __torch_function__ = _LastSigmoid.watch


class _InTorchScript(_LastSigmoid, TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Only this kind of mode sees into TorchScript, but it keeps `torch.compile` from compiling."""

    __torch_dispatch__ = _LastSigmoid.watch


def ends_in_sigmoid(model: nn.Module, outputs: Any, run_again: Callable[[], Any]) -> bool:
    """Only a model with one output for each example, all from 0 to 1, is run again."""
    values = logits_in(outputs)
    if not isinstance(values, Tensor) or values.shape[1:] not in ((), (1,)) or ((values < 0) | (values > 1)).any():
        return False
    is_scripted = any(isinstance(each, torch.jit.ScriptModule) for each in model.modules())
    last = _InTorchScript() if is_scripted else _InPython()  # type: ignore[no-untyped-call]
    # A fused kernel would hide its sigmoid.
    with last, torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
        values = logits_in(run_again())
    return last.result is not None and torch.equal(last.result.flatten().to(values), values.flatten())


def before_sigmoid(outputs: Any) -> Tensor:
    return torch.logit(logits_in(outputs).float()).clamp(-LARGEST_LOGIT, LARGEST_LOGIT)
