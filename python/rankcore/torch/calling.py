"""Calling a model on a batch, where the user has given no `forward`.

Of a dict, the model gets each tensor that its own `forward` names, and the targets are under "labels", "label" or
"label_ids". Sequences run in pieces of like length, of up to 512 tokens on a CPU and 8,192 on an accelerator. A causal
model's labels are by default its `input_ids`. The named losses shift them as transformers does, and a callable loss
gets them unshifted.
"""

import inspect
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from rankcore.torch.losses import logits_in, predicts_next_tokens
from rankcore.torch.pretrained import pretrained_in
from rankcore.torch.sequences import IGNORED, LABEL_KEYS, Padded, is_divisible, pieces

# A language model's logits take up to a megabyte for each token, so a whole batch of texts would not fit.
CPU_TOKENS, ACCELERATOR_TOKENS = 512, 8192
# A masked model's label repeats its input one time in ten, so fewer could all do so by chance.
TELLING_LABELS = 8
MEND = "pass forward(model, batch) -> (outputs, targets)"


def parts_of(model: nn.Module, batch: Any, size: int, device: torch.device) -> Iterator[tuple[Tensor | None, Any]]:
    """The batches to call the model on, with their rows. None stands for all rows."""
    if (inner := pretrained_in(model)) is not None:
        batch = _as_mapping(batch)
    if inner is None or not _takes_mask(inner) or not is_divisible(batch, size):
        yield None, batch
    else:
        most_tokens = CPU_TOKENS if device.type == "cpu" else ACCELERATOR_TOKENS
        yield from pieces(batch, 1 if _takes_one_text(inner) else most_tokens, not _has_decoder(inner))


def call(model: nn.Module, batch: Any, *, for_named_loss: bool) -> tuple[Any, Any]:
    """The outputs, and the targets."""
    if isinstance(batch, Mapping):
        outputs, targets = _call_by_keywords(model, batch)
        if for_named_loss and _may_need_shifting(outputs, batch.get("input_ids"), targets):
            raise ValueError(
                "the labels repeat the input_ids, and the outputs do not say whether they predict the next tokens: "
                f"return transformers' own output, shift the labels, or {MEND}"
            )
        return outputs, targets
    if not isinstance(batch, list | tuple) or len(batch) != 2:
        raise TypeError(f"an example must be (input, target), or a dict with 'labels': for others, {MEND}")
    inputs, targets = batch
    outputs = model(inputs)
    if for_named_loss and predicts_next_tokens(outputs) and _are_shifted(inputs, targets):
        outputs = SimpleNamespace(logits=outputs.logits)  # The loss must not shift them again.
    return outputs, targets


def _call_by_keywords(model: nn.Module, batch: Mapping[str, Any]) -> tuple[Any, Any]:
    inner = pretrained_in(model)
    owner = model if inner is None else inner
    names, takes_any = _parameters_of(owner)
    takes_any &= inner is None
    tensors = {key: value for key, value in batch.items() if isinstance(value, Tensor) and key not in LABEL_KEYS}
    inputs: dict[str, Any] = {key: value for key, value in tensors.items() if takes_any or key in names}
    if not inputs:
        raise TypeError(
            f"the model takes none of the batch's entries {list(batch)}: tokenise any text, name the entries as the "
            f"model's arguments, or {MEND}"
        )
    if isinstance(batch, Padded) and "attention_mask" not in inputs:
        raise ValueError(
            "the sequences differ in length, and the model takes no attention_mask, so padding would change their "
            "losses: pad them to one length, or pass batch_size=1"
        )
    ids, mask = batch.get("input_ids"), batch.get("attention_mask")
    padding = mask == 0 if isinstance(ids, Tensor) and isinstance(mask, Tensor) and mask.shape == ids.shape else None
    targets = next((batch[key] for key in LABEL_KEYS if key in batch), None)
    has_decoder = inner is not None and _has_decoder(inner)
    if inner is not None:
        # A decoder that classifies finds the end of a sequence by this token, and ignores the mask.
        if padding is not None and (token := getattr(inner.config, "pad_token_id", None)) is not None and token >= 0:
            inputs["input_ids"] = inputs["input_ids"].masked_fill(padding, token)
        inputs |= {"use_cache": False} if "use_cache" in names else {}
        inputs |= {} if inner.config.return_dict else {"return_dict": True}
        inputs |= {"labels": targets} if has_decoder else {}
    outputs = model(**inputs)
    if predicts_next_tokens(outputs):
        targets = batch.get("labels", ids)  # A "label" is the class of a whole text.
    if targets is None:
        raise ValueError(f"the batch has no 'labels' or 'label' among {list(batch)}: rename the targets, or {MEND}")
    if padding is not None and not has_decoder and _has_a_label_for_each_token(outputs, targets, padding):
        targets = targets.masked_fill(padding, IGNORED)
    return outputs, targets


def _as_mapping(batch: Any) -> Any:
    """Tokens alone, or a tokeniser's output with its targets, in the form that transformers uses."""
    parts = batch if isinstance(batch, list | tuple) else [batch]
    if len(parts) == 1 and isinstance(parts[0], Tensor):
        return {"input_ids": parts[0]}
    return {**parts[0], "labels": parts[1]} if len(parts) == 2 and isinstance(parts[0], Mapping) else batch


def _has_a_label_for_each_token(outputs: Any, targets: Any, padding: Tensor) -> bool:
    logits = getattr(outputs, "logits", outputs)
    return getattr(logits, "ndim", 0) == 3 and getattr(targets, "shape", None) == padding.shape


def _are_shifted(inputs: Any, targets: Any) -> bool:
    """Labels that transformers would shift repeat the inputs, wherever they count."""
    are_alike = isinstance(inputs, Tensor) and isinstance(targets, Tensor) and targets.shape == inputs.shape
    return are_alike and bool(((targets != inputs) & (targets != IGNORED)).any())


def _may_need_shifting(outputs: Any, ids: Any, targets: Any) -> bool:
    """Bare logits of a causal model would be scored for copying each token, where they predict the next."""
    logits = logits_in(outputs)
    tells_its_kind = hasattr(outputs, "to_tuple") or predicts_next_tokens(outputs)  # As those of transformers do.
    if tells_its_kind or not all(isinstance(each, Tensor) for each in (logits, ids, targets)):
        return False
    if logits.ndim != 3 or not logits.shape[:2] == ids.shape == targets.shape or _are_shifted(ids, targets):
        return False
    return int((targets != IGNORED).sum()) >= TELLING_LABELS


def _has_decoder(model: Any) -> bool:
    """Such a model makes its decoder's inputs from the labels, which have a length of their own."""
    return bool(model.config.is_encoder_decoder and model.can_generate())


def _takes_one_text(model: Any) -> bool:
    """Without a padding token, a decoder that classifies refuses a batch of several texts."""
    classifies = type(model).__name__.endswith("ForSequenceClassification")
    return classifies and getattr(model.config.get_text_config(), "pad_token_id", None) is None


def _takes_mask(model: nn.Module) -> bool:
    return "attention_mask" in _parameters_of(model)[0]


def _parameters_of(model: nn.Module) -> tuple[frozenset[str], bool]:
    """The names of its arguments, and whether it takes any other."""
    if isinstance(model, torch.jit.ScriptModule):
        return frozenset(each.name for each in model.forward.schema.arguments), False  # type: ignore[attr-defined]
    parameters = inspect.signature(model.forward).parameters
    return frozenset(parameters), any(each.kind is each.VAR_KEYWORD for each in parameters.values())
