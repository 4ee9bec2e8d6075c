"""The work of `rankcore probe`: trained probes' losses, in a file that says what each row and column is.

The .npz file has these keys. A probe that diverged is left out of it.

- `losses` is shaped (examples, probes), and `loss_kind` says what they are.
- `probabilities` has the same shape, and holds those of the right answers. It is there only if the losses are errors.
- `example_ids` holds each row's file, or its file and position. `select` copies the chosen ones into the coreset.
- `labels` holds each row's label, and `classes` each label's name.
- `probe_names` holds each column's architecture, which the space's `parse` reads, and `costs` its multiply-adds.

Row i is item i of `open_dataset(...).evaluation`, given the same data options and seed.
"""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rankcore._util.arguments import whole_number
from rankcore._util.atomic import replacing
from rankcore._util.destinations import check_destination
from rankcore.inputs.opening import as_table
from rankcore.search.spaces import named_space
from rankcore.torch.data import Splits
from rankcore.torch.faces import margin_softmax
from rankcore.torch.probes import train_probes
from rankcore.torch.training import Fidelity


@dataclass(frozen=True)
class Summary:
    output: str
    examples: int
    training_examples: int
    classes: tuple[str, ...]
    loss_kind: str
    probe_names: list[str]
    mean_losses: list[float]
    costs: list[int]
    diverged: list[str]


def check_output(output: Path, store: Path | None) -> None:
    """Refuse now what would otherwise fail after the training."""
    check_destination(output, [".npz"])
    if store is not None and store.resolve() == output.resolve():
        raise ValueError("--store is a folder and --output a file: give them different names")


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """PyTorch's threads spin while they wait, which stalls small networks when another program takes a core."""
    before = torch.get_num_threads()
    torch.set_num_threads(whole_number("threads", count, 1, 1024))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def write_probes(
    output: Path,
    splits: Splits,
    space: str,
    space_options: Mapping[str, object],
    count: int,
    fidelity: Fidelity,
    *,
    loss: str,
    margin_loss: str | None,
    threads: int,
    **options: Any,
) -> Summary:
    """Train probes, with the `options` of `train_probes`, and save those that did not diverge."""
    chosen = named_space(space, space_options)
    count = whole_number("count", count, 2, 2**16)
    train_loss = None if margin_loss is None else margin_softmax(kind=margin_loss)
    with using_threads(threads), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* diverged")  # The summary names them.
        probes = train_probes(
            chosen, splits.train, splits.evaluation, count, fidelity, loss=loss, train_loss=train_loss, **options
        )
    names, finite = np.array(probes.names), np.isfinite(probes.losses[0])
    if finite.sum() < 2:
        raise ValueError(f"{(~finite).sum()} of {count} probes diverged, and selecting needs 2: raise --count")
    losses, costs = np.asarray(probes.losses)[:, finite], probes.costs[finite]
    given = as_table(probes.losses).probabilities
    extra: dict[str, Any] = {} if given is None else {"probabilities": given[:, finite]}
    with replacing(output) as file:
        np.savez_compressed(
            file,
            losses=losses,
            loss_kind=loss,
            example_ids=splits.ids,
            labels=splits.labels,
            classes=splits.classes,
            probe_names=names[finite],
            costs=costs,
            **extra,
        )
    return Summary(
        output=str(output),
        examples=len(losses),
        training_examples=len(splits.train),  # type: ignore[arg-type]
        classes=splits.classes,
        loss_kind=loss,
        probe_names=names[finite].tolist(),
        mean_losses=losses.mean(0, dtype=np.float64).tolist(),
        costs=costs.tolist(),
        diverged=names[~finite].tolist(),
    )
