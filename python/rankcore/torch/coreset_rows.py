"""Reading a coreset's examples from a dataset, and making sure that they are the ones that were selected."""

import warnings
from typing import Any

import numpy as np
import torch

from rankcore._coreset.coreset import Coreset
from rankcore._matrix.digests import Digests, other_examples
from rankcore.torch.batches import placed
from rankcore.torch.examples import Examples, ids_of
from rankcore.torch.randomness import generators_restored

# A search that expects to meet this many of the moved examples misses them all once in 500 million times.
EXPECTED_SIGHTINGS = 20
MEND = (
    "pass the dataset in the order, and with the seed, that the probes had. "
    "If it holds the same examples in another form, pass verify=False"
)


def rows_of(coreset: Coreset, n: int) -> list[int]:
    if not isinstance(coreset, Coreset):
        raise TypeError(f"coreset must come from rankcore.select or rankcore.load, not be a {type(coreset).__name__}")
    if n != coreset.n:
        raise ValueError(f"the coreset was selected from {coreset.n:,} examples, not {n:,}: pass that full set")
    return [int(index) for index in coreset.indices]


def read_coreset(examples: Examples, coreset: Coreset, device: torch.device, verify: bool) -> list[tuple[int, Any]]:
    """Each batch's size, with a copy of it on `device`. `verify` compares the examples with the coreset's digests."""
    rows = rows_of(coreset, len(examples))
    wanted = None if _has_the_same_ids(examples, coreset, rows) or not verify else coreset.example_digests
    batches, found = [], []
    with generators_restored():
        for run, batch, digests in examples.digested_batches(rows, wanted is not None):
            batches.append((len(run), placed(batch, device, fresh=True)))
            found.append(digests)
        if wanted is not None:
            _compare(examples, rows, np.concatenate(found), np.asarray(wanted))
    return batches


def _has_the_same_ids(examples: Examples, coreset: Coreset, rows: list[int]) -> bool:
    """False if a side has no ids. Other ids are refused."""
    if coreset.example_ids is None or (ids := ids_of(examples.dataset, rows)) is None:
        return False
    for row, found, wanted in zip(rows, ids, coreset.example_ids, strict=True):
        if found != wanted and str(found) != str(wanted):
            raise ValueError(
                f"example {row:,} is {str(found)!r} in this dataset and {str(wanted)!r} in the coreset: "
                "open the dataset with the seed and the options that the probes had"
            )
    return True


def _compare(examples: Examples, rows: list[int], found: Digests, wanted: Digests) -> None:
    if not (differs := found != wanted).any():
        return
    if (others := other_examples(found, wanted)).any():
        raise ValueError(f"example {rows[others.argmax()]:,} is not the one that the coreset was selected from: {MEND}")
    if (row := _search(examples, wanted[differs])) is not None:
        raise ValueError(f"the dataset is in another order, with one of the coreset's examples in row {row:,}: {MEND}")
    warnings.warn(
        f"{differs.sum():,} of the coreset's {len(rows):,} examples have the labels that the probes saw, but other "
        "inputs. That is right only if their augmentation or preprocessing differs; then pass verify=False",
        stacklevel=4,
    )


def _search(examples: Examples, missing: Digests) -> int | None:
    """A row that holds one of these examples, as a shuffle within classes would leave it."""
    n = len(examples)
    sample = np.random.default_rng(0).choice(n, min(n, EXPECTED_SIGHTINGS * n // len(missing)), replace=False)
    for run, _, digests in examples.digested_batches(sample.tolist()):
        if (hits := np.isin(digests, missing)).any():
            return run[int(hits.argmax())]
    return None
