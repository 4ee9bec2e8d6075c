"""The functions on which the drop-in and its peers can be timed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

ON_VOTES = "feature-based"


@dataclass(frozen=True)
class Function:
    selector: Callable[..., Any]
    """Takes apricot or the drop-in, the size and options."""
    on_pairs: bool = False
    """Whether apricot and submodlib store the similarities of all pairs for it."""
    in_submodlib: Callable[[Any, NDArray[Any]], Any] | None = None


def _named(name: str) -> Callable[..., Any]:
    return lambda library, size, **options: getattr(library, f"{name}Selection")(size, **options)


def _mixture(library: Any, size: int, **options: Any) -> Any:
    parts = [library.FacilityLocationSelection(size), library.GraphCutSelection(size)]
    return library.MixtureSelection(size, parts, np.array([1, 0.3]), **{"metric": "euclidean", **options})


def _custom(library: Any, size: int, **options: Any) -> Any:
    return library.CustomSelection(size, lambda rows: np.sqrt(rows.sum(0)).sum(), **options)


def _facility_location(library: Any, rows: NDArray[Any]) -> Any:
    return library.FacilityLocationFunction(len(rows), "dense", data=rows, metric="euclidean")


def _graph_cut(library: Any, rows: NDArray[Any]) -> Any:
    return library.GraphCutFunction(len(rows), "dense", 1, data=rows, metric="euclidean")


def _set_cover(library: Any, rows: NDArray[Any]) -> Any:
    return library.SetCoverFunction(len(rows), [set(np.flatnonzero(row).tolist()) for row in rows], rows.shape[1])


FUNCTIONS = {
    ON_VOTES: Function(_named("FeatureBased")),
    "facility-location": Function(_named("FacilityLocation"), True, _facility_location),
    "graph-cut": Function(_named("GraphCut"), True, _graph_cut),
    "saturated-coverage": Function(_named("SaturatedCoverage"), True),
    "sum-redundancy": Function(_named("SumRedundancy"), True),
    "max-coverage": Function(_named("MaxCoverage"), False, _set_cover),
    "mixture": Function(_mixture, True),
    "custom": Function(_custom),
}
