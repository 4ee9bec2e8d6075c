"""How a coreset is spread over the classes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._coreset.coreset import Coreset
from rankcore._matrix.arrays import annotation, without_objects
from rankcore._matrix.view import BLOCK_CELLS
from rankcore._util import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_NAMED = 20
MAX_STEPS = 500


@dataclass(frozen=True, eq=False)
class ClassShares:
    """How the full set and a coreset are spread over the classes.

    Attributes:
        names: The classes, in ascending order.
        full: Each class's share of the full set.
        picked: Its share of the coreset's examples.
        weighted: Its share of the coreset's weight.
    """

    names: NDArray[Any]
    full: NDArray[np.float64]
    picked: NDArray[np.float64]
    weighted: NDArray[np.float64]

    @classmethod
    def of(cls, coreset: Coreset, labels: ArrayLike) -> Self:
        labels = annotation("labels", labels, coreset.n, "examples")
        blocks = (without_objects(labels[start : start + BLOCK_CELLS]) for start in range(0, coreset.n, BLOCK_CELLS))
        seen, tallies = zip(*(np.unique(block, return_counts=True) for block in blocks), strict=True)
        names, places = np.unique(np.concatenate(seen), return_inverse=True)
        counts = np.bincount(places, np.concatenate(tallies))
        chosen = np.searchsorted(names, without_objects(labels[coreset.indices]).astype(names.dtype))
        picked, weighted = (np.bincount(chosen, weights, len(names)) for weights in (None, coreset.weights))
        return cls(names, counts / coreset.n, picked / len(coreset), weighted.astype(np.float64))

    @classmethod
    def of_tasks(cls, coreset: Coreset) -> Self:
        """With each task's share of the full set's figure, which for the mean of task means is the same for all."""
        names, codes = np.asarray(coreset.task_names), coreset.task_codes
        picked, weighted = (np.bincount(codes, weights, len(names)) for weights in (None, coreset.weights))
        return cls(names, np.asarray(coreset.task_shares), picked / len(coreset), weighted.astype(np.float64))


def classes(coreset: Coreset, labels: ArrayLike) -> "Figure":
    """Plot each class's share of the full set, of the coreset's examples and of its weight.

    Args:
        coreset: The coreset to show.
        labels: The class of every example in the full set, in the order of its rows.

    Returns:
        A figure with bars for each class, or with sorted curves if there are more than 20 classes.
    """
    return draw_shares(ClassShares.of(coreset, labels))


def draw_shares(shares: ClassShares, one: str = "class", many: str = "classes") -> "Figure":
    series = {"full set": (shares.full, style.PALE), "coreset's examples": (shares.picked, style.CORESET)}
    if not np.allclose(shares.picked, shares.weighted):
        series["coreset's weight"] = shares.weighted, style.WARNING
    count = len(shares.names)
    if count <= MAX_NAMED:
        panel = style.new_panel("share", one, height=max(3.7, 1 + count / 4))
        thickness = 0.8 / len(series)
        for number, (label, (values, colour)) in enumerate(series.items()):
            panel.barh(
                np.arange(count) - 0.4 + number * thickness, values, thickness, align="edge", color=colour, label=label
            )
        panel.set_yticks(range(count), [style.shortened(name, 18) for name in shares.names], parse_math=False)
        panel.set_ylim(count - 0.5, -0.5)
        panel.grid(False, axis="y")
        style.percent_ticks(panel.xaxis)
    else:
        panel = style.new_panel(f"{many}, each line from largest to smallest", "share")
        ranks = np.unique(np.geomspace(1, count, MAX_STEPS).round().astype(int))
        for label, (values, colour) in series.items():
            panel.step(
                ranks, np.sort(values)[-ranks], color=colour, linewidth=3 if values is shares.full else 1.4, label=label
            )
        panel.set(xscale="log", ylim=(0, None))
        style.plain_log_ticks(panel.xaxis)
        style.percent_ticks(panel.yaxis)
    return style.finished(panel)
