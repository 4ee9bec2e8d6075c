"""How much each example counts in the full set's figure, from its task and its weight."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.arrays import annotation, as_sortable, numbers, without_objects
from rankcore._util.arguments import one_of
from rankcore.inputs.matching import EntriesLike, lined_up

Aggregate = Literal["micro", "macro"]


@dataclass(frozen=True)
class Weighting:
    shares: NDArray[np.float64] | None = None
    """Each example's share of the figure. They are at least 0 and sum to 1. None stands for the plain mean."""
    task_codes: NDArray[np.intp] | None = None
    """Each example's task, as a position in `task_names`."""
    task_names: NDArray[Any] | None = None
    """In ascending order."""
    aggregate: Aggregate = "micro"
    has_example_weights: bool = False


def weighting_of(
    n: int,
    ids: Any,
    tasks: EntriesLike | None,
    aggregate: Aggregate,
    example_weights: EntriesLike | None,
    index: Any = None,
) -> Weighting:
    """Checks the arguments of these names. Entries with ids are matched to `ids`, or to the pandas `index`."""
    if one_of("aggregate", aggregate, get_args(Aggregate)) == "macro" and tasks is None:
        raise ValueError("aggregate='macro' is the mean of task means, so it needs tasks: give each example's task")
    names, codes = (None, None) if tasks is None else _coded(lined_up("tasks", tasks, ids, n, index), n)
    shares = None if example_weights is None else amounts("example_weights", example_weights, n, ids, index)
    if shares is not None:
        shares /= shares.max()
    if aggregate == "macro" and names is not None and codes is not None:
        totals = np.bincount(codes, shares)
        if not totals.all():
            raise ValueError(
                f"example_weights is 0 for all of the task {str(names[np.argmin(totals)])[:80]!r}, which then has no "
                "mean: drop its examples, or give one a weight"
            )
        shares = (1 if shares is None else shares) / totals[codes]
    shares = shares / shares.sum() if shares is not None and np.ptp(shares) else None
    return Weighting(shares, codes, names, aggregate, example_weights is not None)


def amounts(name: str, values: EntriesLike, n: int, ids: Any, index: Any = None) -> NDArray[np.float64]:
    """A new array with a number for each example, such as its weight or cost. None is negative, and not all are 0."""
    entries = np.asarray(annotation(name, lined_up(name, values, ids, n, index), n, "examples"))
    checked = numbers(name, entries).astype(np.float64)
    if not (sound := np.isfinite(checked) & (checked >= 0)).all():
        row = int(np.argmin(sound))
        raise ValueError(
            f"{name} has {checked[row]} at row {row} (counting from 0): each must be finite and at least 0"
        )
    if not checked.any():
        raise ValueError(f"{name} is 0 for every example: at least one must be above 0")
    return checked


def _coded(tasks: Any, n: int) -> tuple[NDArray[Any], NDArray[np.intp]]:
    entries = np.asarray(tasks, object) if isinstance(tasks, list | tuple) else tasks
    entries = np.asarray(annotation("tasks", entries, n, "examples"))
    if entries.dtype.kind in "fO":
        # NaN differs from itself, and pandas' NA will not say.
        named = (each is not None and str(each == each) == "True" for each in entries.tolist())
        if (row := next((row for row, has_name in enumerate(named) if not has_name), None)) is not None:
            raise ValueError(f"tasks has no name at row {row} (counting from 0): give every example a task")
    names, codes = np.unique(as_sortable(entries), return_inverse=True)
    return without_objects(names), codes
