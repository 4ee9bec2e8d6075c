"""The losses that have names, for classes, for a single logit, and for sequences of tokens.

Cross-entropy also takes probabilities as targets. A single logit is that of class 1, and its targets must be 0 or 1. A
sequence's loss is the mean over its tokens whose label is not -100, or 0 if it has none.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from rankcore.torch.sequences import IGNORED

MEND = "pass a callable as the loss"


def cross_entropy(outputs: Any, targets: Any) -> Tensor:
    logits = _logits(outputs)
    soft = isinstance(targets, Tensor) and targets.is_floating_point() and targets.shape == logits.shape
    if not soft or logits.ndim != 2 or logits.shape[1] == 1:
        return _by_example(outputs, logits, targets, _cross_entropies)
    if hasattr(outputs, "logits") and ((targets.sum(1) - 1).abs() > 0.05).any():
        raise ValueError(f"the targets do not sum to 1, so an example seems to have several labels: {MEND}")
    return _cross_entropies(logits, targets)


def top_error(outputs: Any, targets: Any, k: int) -> Tensor:
    def errors(logits: Tensor, classes: Tensor) -> Tensor:
        if k > logits.shape[1]:
            raise ValueError(f"top{k}_error needs at least {k} classes, and the model has {logits.shape[1]}")
        best, guesses = logits.max(1, keepdim=True) if k == 1 else logits.topk(k)
        wrong = (guesses != classes[:, None]).all(1)
        return torch.where(best[:, 0].isfinite(), wrong, torch.nan)  # NaN sorts first, and would pass for a guess.

    return _by_example(outputs, _logits(outputs), targets, errors)


def right_probability(outputs: Any, targets: Any) -> Tensor:
    """NaN for a sequence, which has many right answers."""
    logits = _logits(outputs).detach()
    if logits.ndim == 3:
        return logits.new_full(logits.shape[:1], torch.nan)
    return torch.exp(-_by_example(outputs, logits, targets, _cross_entropies))


def predicts_next_tokens(outputs: Any) -> bool:
    """Each of transformers' causal language models has an output class of such a name, whatever wraps the model."""
    return "CausalLM" in type(outputs).__name__


def logits_in(outputs: Any) -> Any:
    return outputs.get("logits", outputs) if isinstance(outputs, Mapping) else getattr(outputs, "logits", outputs)


def class_numbers(targets: Any, logits: Tensor) -> Tensor:
    if not isinstance(targets, Tensor) or targets.is_floating_point() or targets.numel() != len(logits):
        raise ValueError(f"this loss needs one whole class number for each example: {MEND}")
    classes = targets.reshape(-1).long()
    # This waits for a GPU, where a class out of range would end the process or, as -100, give a loss of 0.
    numbers = classes.numpy(force=True)
    if not 0 <= numbers.min() <= numbers.max() < logits.shape[1]:
        raise ValueError(f"the targets must be from 0 to {logits.shape[1] - 1}, since the model has no other classes")
    return classes.to(logits.device)


def _cross_entropies(logits: Tensor, targets: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits, targets, reduction="none")


def _by_example(outputs: Any, logits: Tensor, targets: Any, loss: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    if logits.ndim == 3:
        return _by_sequence(logits, _token_labels(outputs, logits, targets), loss)
    if logits.shape[1] == 1:
        if not isinstance(targets, Tensor) or ((targets != 0) & (targets != 1)).any():
            raise ValueError(f"a single output is taken as a logit, which needs targets of 0 or 1: otherwise {MEND}")
        logits, targets = nn.functional.pad(logits, (1, 0)), targets.long()
    return loss(logits, class_numbers(targets, logits))


def _by_sequence(logits: Tensor, labels: Tensor, loss: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """The mean over the tokens that count. A sequence with none has a loss of 0, for every model alike."""
    counted, logits = (labels != IGNORED).to(logits.device), logits.flatten(0, 1)
    losses = loss(logits, class_numbers(labels.masked_fill(labels == IGNORED, 0), logits)).view(labels.shape)
    return torch.where(counted, losses, 0).sum(1) / counted.sum(1).clamp(min=1)


def _token_labels(outputs: Any, logits: Tensor, targets: Any) -> Tensor:
    """The label that each position's logits are meant for."""
    if not isinstance(targets, Tensor) or targets.shape != logits.shape[:2] or targets.is_floating_point():
        raise ValueError(
            f"outputs of shape {tuple(logits.shape)} are taken as (batch, tokens, classes), which needs a whole class "
            f"number for each token: otherwise {MEND}"
        )
    if isinstance(outputs, Tensor) and logits.shape[1] == logits.shape[2]:
        raise ValueError(f"either axis of outputs of shape {tuple(logits.shape)} could hold the classes: {MEND}")
    labels = targets.long()
    return nn.functional.pad(labels[:, 1:], (0, 1), value=IGNORED) if predicts_next_tokens(outputs) else labels


def _logits(outputs: Any) -> Tensor:
    logits = logits_in(outputs)
    if not isinstance(logits, Tensor) or logits.ndim > 3 or (logits.ndim == 3 and logits.shape[2] < 2):
        found = f"shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else type(logits).__name__
        raise ValueError(f"this loss needs outputs of shape (batch, classes), not {found}: {MEND}")
    logits = logits.reshape(-1, 1) if logits.ndim < 2 else logits
    return logits if logits.dtype == torch.float64 else logits.float()
