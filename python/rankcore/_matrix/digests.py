"""Comparing examples by their digests, whose low bits cover the labels and whose high bits cover the inputs."""

import warnings

import numpy as np
from numpy.typing import NDArray

Digests = NDArray[np.uint64]
LABEL_BITS = 24


def other_examples(found: Digests, wanted: Digests) -> NDArray[np.bool_]:
    """The rows that surely hold another example. Other inputs alone prove nothing, since augmentation changes them."""
    differs, labels = found != wanted, np.uint64(2**LABEL_BITS - 1)
    if not differs.any() or not np.ptp(wanted & labels):
        return np.asarray(differs)
    return np.asarray(((found ^ wanted) & labels != 0) | (differs & np.isin(found, wanted)))


def require_same_digests(found: Digests | None, wanted: Digests | None, name: str) -> None:
    """Refuses losses that were collected on other examples, where both sides have digests."""
    if found is None or wanted is None or np.array_equal(found, wanted):
        return
    if count := np.count_nonzero(other_examples(found, wanted)):
        raise ValueError(
            f"{count:,} of the {len(wanted):,} rows of {name} were collected on other examples than the probes': use "
            "the probes' dataset in its order, or pass a plain array if the examples are meant to differ"
        )
    warnings.warn(
        f"{name} was collected on examples with the labels that the probes saw, but other inputs. That is right only "
        "if their augmentation or preprocessing differs; then pass a plain array",
        stacklevel=4,
    )
