"""What an evaluation may return, and how one fails."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._matrix.arrays import numbers
from rankcore._matrix.direction import direction_of
from rankcore._race.results import C
from rankcore._race.rules import LARGEST_LOSS, Rules

Evaluate: TypeAlias = Callable[[C, NDArray[np.int64]], ArrayLike]


class CandidateError(NamedTuple):
    cause: BaseException | str


def described(error: BaseException | str) -> str:
    return error if isinstance(error, str) else f"{type(error).__name__}: {error}"


def checked_losses(losses: ArrayLike, count: int, higher_is_better: bool) -> NDArray[np.float64]:
    """What is wrong here is wrong with the caller's code, whatever the candidate, so it is raised."""
    name = getattr(losses, "name", None)
    if isinstance(name, str) and not higher_is_better and direction_of(name):
        raise ValueError(
            f"the values are named {name[:60]!r}, so higher seems better: set higher_is_better=True, or return a plain "
            "array if the name misleads"
        )
    values = numbers("the losses", losses)
    if values.shape not in ((count,), (count, 1)):
        found = "one number: do not average them" if values.ndim == 0 else f"shape {values.shape}"
        raise ValueError(f"a batch of {count:,} indices needs one loss for each, and got {found}")
    return values.reshape(count).astype(np.float64, copy=False)


def fault_in(losses: NDArray[np.float64], indices: NDArray[np.int64], rules: Rules) -> str | None:
    """Why a candidate with these losses has failed, if it has. A loss outside the stated range voids the whole race."""
    low, high = rules.loss_range or (-LARGEST_LOSS, LARGEST_LOSS)
    if not len(losses) or (low <= losses.min() and losses.max() <= high):
        return None
    if not (sound := np.abs(losses) <= LARGEST_LOSS).all():
        return f"its loss on example {indices[sound.argmin()]} is {losses[sound.argmin()]}"
    place = ((losses < low) | (losses > high)).argmax()
    raise ValueError(
        f"the loss on example {indices[place]} is {losses[place]}, outside loss_range {rules.loss_range}: widen the "
        "range, or leave it out"
    )
