"""A loss matrix under experiment: selecting on some models, and ranking the others."""

import functools
import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore import metrics
from rankcore._coreset.coreset import Coreset
from rankcore._kernels.summary import finite_summary
from rankcore._matrix.arranging import ThirdAxis
from rankcore._matrix.arrays import numbers, without_objects
from rankcore._matrix.view import MatrixView
from rankcore._methods.request import Request
from rankcore._select.selection import select
from rankcore.assessment.forecasting import FRONTIER_SHARE, MIN_FRONTIER
from rankcore.assessment.groups import MIN_GROUPS, group_numbers
from rankcore.experiments.grid import GridPoint
from rankcore.experiments.plan import Design
from rankcore.inputs.matching import EntriesLike

TOPS = (1, 5, 10, 50)


class MatrixKeywords(TypedDict, total=False):
    """These say what a matrix's rows, columns and values are."""

    groups: EntriesLike | None
    labels: EntriesLike | None
    gradients: ArrayLike | None
    higher_is_better: bool | None
    example_axis: Literal[0, 1] | None
    third_axis: ThirdAxis | None


@dataclass(eq=False)
class Matrix:
    values: NDArray[Any]
    design: Design
    higher_is_better: bool = False
    threads: int | None = None
    high_fidelity: NDArray[np.float64] | None = None
    """The mean losses of the first few models after a longer training."""
    gradients_of: Callable[[NDArray[np.intp]], NDArray[Any]] | None = None
    """It computes gradients from the probes, in place of the design's fixed ones."""

    @functools.cached_property
    def means(self) -> NDArray[np.float64]:
        return np.asarray(self.values.mean(0, np.float64))

    def coreset(self, point: GridPoint) -> tuple[Coreset, float]:
        """The coreset of this grid point, and the seconds that selecting it took."""
        split, keywords = self.design.split(point), self.design.keywords(point.selector)
        if self.gradients_of and "gradients" in keywords:
            keywords["gradients"] = self.gradients_of(split.selecting)
        keywords |= {"seed": split.seed, "higher_is_better": self.higher_is_better, "threads": self.threads}
        probes, began = self.values.take(split.selecting, axis=1), time.perf_counter()
        return select(probes, point.size, progress=False, **keywords), time.perf_counter() - began

    def distortion(self, point: GridPoint) -> dict[str, float]:
        (coreset, seconds), ranked = self.coreset(point), self.design.split(point).ranked
        sign = -1 if self.higher_is_better else 1
        scores = sign * np.asarray(coreset.score(self.values[np.ix_(coreset.indices, ranked)]))
        truth = sign * self.means[ranked]
        best = np.argsort(truth, kind="stable")[: max(MIN_FRONTIER, len(ranked) // FRONTIER_SHARE)]
        figures: dict[str, Any] = {
            "ranked": len(ranked),
            "kendall_distance": metrics.kendall_distance(scores, truth),
            "kendall_tau": metrics.kendall_tau(scores, truth),
            "sign_accuracy": metrics.sign_accuracy(scores, truth),
            "frontier_distance": metrics.kendall_distance(scores[best], truth[best]),
            **{f"top_{k}_overlap": metrics.top_k_overlap(scores, truth, k) for k in TOPS if k < len(ranked)},
            "selection_seconds": seconds,
        }
        if self.high_fidelity is not None and (known := ranked < len(self.high_fidelity)).sum() > 1:
            high = self.high_fidelity[ranked[known]]
            figures["high_fidelity_distance"] = float(metrics.kendall_distance(scores[known], high))
        return figures


def checked_matrix(
    losses: Any,
    seed: int,
    threads: int | None,
    *,
    groups: Any = None,
    labels: Any = None,
    gradients: Any = None,
    higher_is_better: bool | None = None,
    example_axis: int | None = None,
    third_axis: Any = None,
) -> tuple[Matrix, dict[str, object]]:
    """The matrix, and the settings by which a folder of results tells it from another."""
    axes: dict[str, Any] = {"example_axis": example_axis, "third_axis": third_axis, "labels": labels}
    # Of all methods, "stratified" has a request keep the table's own labels.
    request = Request.checked(losses, method="stratified", higher_is_better=higher_is_better, threads=threads, **axes)
    groups = group_numbers(request, groups)
    if (count := groups.max() + 1) < MIN_GROUPS:
        raise ValueError(f"an experiment needs at least {MIN_GROUPS} groups, and has {count}: add unrelated models")
    values = np.asarray(request.view.values)
    view = MatrixView(values if values.ndim == 2 else values.mean(2, np.float64))
    if not np.ptp(finite_summary(view, request.placement.host_kernels())[0]):
        raise ValueError("all models have the same mean, so there is no ranking to preserve: add models that differ")
    labels = request.options["labels"]
    gradients = None if gradients is None else numbers("gradients", request.for_examples("gradients", gradients))
    design = Design(view.examples, groups, seed, {"labels": labels, "gradients": gradients})
    classes = None if labels is None else np.unique(without_objects(np.asarray(labels)), return_inverse=True)[1]
    subject: dict[str, object] = {
        "shape": list(view.values.shape),
        "higher_is_better": request.higher_is_better,
        **{"losses": _digest(view.values), "groups": _digest(groups)},
        **{"labels": _digest(classes), "gradients": _digest(gradients)},
    }
    return Matrix(view.values, design, request.higher_is_better, threads), subject


def _digest(values: NDArray[Any] | None) -> str | None:
    """The same for equal values of any type and in any order in memory."""
    if values is None:
        return None
    view, digest = MatrixView(values.reshape(len(values), -1)), hashlib.sha256()
    for block in view.blocks(view.examples):
        digest.update(view.raw_rows(block).astype("<f8", copy=False).data)
    return digest.hexdigest()[:16]
