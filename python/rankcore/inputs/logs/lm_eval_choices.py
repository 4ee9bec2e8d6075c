"""A model's probability for the right answer, from the log-likelihoods that lm-evaluation-harness logs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MAX_CHOICES = 16
LENGTHS: dict[str, Callable[[Any], Any] | None] = {
    "acc": None,
    "acc_norm": pc.utf8_length,
    "acc_bytes": pc.binary_length,
}
"""The metrics that have a probability, each with the length by which it divides a choice's log-likelihood."""
FIELDS = [
    pa.field("target", pa.string()),
    pa.field("filtered_resps", pa.list_(pa.list_(pa.string()))),
    pa.field("arguments", pa.struct({f"gen_args_{k}": pa.struct({"arg_1": pa.string()}) for k in range(MAX_CHOICES)})),
]


def probabilities_of(samples: pa.Table, metric: str, delimiter: str) -> NDArray[np.float64]:
    """NaN where the log does not tell. `delimiter` is what the harness put before each choice's text."""
    counts = pc.list_value_length(samples["filtered_resps"]).fill_null(0).to_numpy()
    responses = pc.list_flatten(samples["filtered_resps"])
    if not 0 < (width := counts.max(initial=0)) <= MAX_CHOICES:
        return np.full(len(counts), np.nan)
    offered = np.arange(width) < counts[:, None]
    logits = np.full(offered.shape, -np.inf)
    logits[offered] = pc.list_element(responses, 0).cast(pa.float64()).to_numpy()
    texts = [_without(delimiter, pc.struct_field(samples["arguments"], [k, 0])) for k in range(width)]

    with np.errstate(all="ignore"):
        # A lone continuation is right if greedy decoding gives it, so its own likelihood is the probability.
        alone = np.exp(np.minimum(logits[:, 0], 0))
        if (length := LENGTHS[metric]) is not None:
            lengths = np.column_stack([length(each).fill_null(0).to_numpy() for each in texts])
            # The mean length restores the scale, or all choices would seem about equally likely.
            logits = np.where(offered, logits / lengths * (lengths.sum(1) / counts)[:, None], -np.inf)
        shares = np.exp(logits - logits.max(1, keepdims=True))
        right = _right_choices(samples, texts, counts, logits.argmax(1), samples[metric].to_numpy() == 1)
        chosen = np.where(right >= 0, shares[np.arange(len(right)), right] / shares.sum(1), np.nan)
    return np.where(counts == 1, alone, chosen)


def _without(delimiter: str, texts: Any) -> Any:
    return pc.if_else(pc.starts_with(texts, delimiter), pc.utf8_slice_codeunits(texts, len(delimiter)), texts)


def _right_choices(
    samples: pa.Table, texts: list[Any], counts: NDArray[Any], picks: NDArray[np.intp], was_right: NDArray[np.bool_]
) -> NDArray[np.intp]:
    """-1 where it is unknown. A target is a choice's number or its text, and some tasks log neither."""
    right = np.where(counts == 2, 1 - picks, -1)
    for names in texts, [pa.scalar(str(k)) for k in range(len(texts))]:
        named = np.column_stack([pc.equal(samples["target"], each).fill_null(False).to_numpy() for each in names])
        first = named.argmax(1)
        right = np.where((named.sum(1) == 1) & (first != picks) & (first < counts), first, right)
    return np.where(was_right, picks, right)
