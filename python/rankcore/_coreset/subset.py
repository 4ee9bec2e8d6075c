"""The data of a coreset, and its checks. `Coreset` describes the fields, and adds what users do with them."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.link import Link
from rankcore._util.arguments import whole_number

Floats = NDArray[np.float64]

PER_ROW_FIELDS = (
    "indices",
    "weights",
    "example_ids",
    "gains",
    "chances",
    "example_digests",
    "document_hashes",
    "prompt_hashes",
    "leaning_weights",
    "covariates",
    "shares",
    "tasks",
    "costs",
)
PER_TASK_FIELDS = ("task_names", "task_shares", "task_covariates")


@dataclass(frozen=True, eq=False, repr=False)
class Subset:
    indices: NDArray[np.int64]
    weights: Floats
    n: int
    offset: float = 0.0
    scale: float = 1.0
    method: str = "custom"
    options: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    higher_is_better: bool = False
    loss_kind: str | None = None
    example_ids: NDArray[np.generic] | None = None
    probe_names: tuple[str, ...] | None = None
    gains: Floats | None = None
    evaluations: int | None = field(default=None, compare=False)
    chances: Floats | None = None
    example_digests: NDArray[np.uint64] | None = None
    covariates: Floats | None = None
    leaning_weights: Floats | None = None
    leaning_offset: float = 0.0
    bad_loss: float = 0.0
    loss_range: tuple[float, float] | None = None
    shares: Floats | None = None
    aggregate: str = "micro"
    tasks: NDArray[np.generic] | None = None
    task_names: NDArray[np.generic] | None = None
    task_shares: Floats | None = None
    task_covariates: Floats | None = None
    costs: Floats | None = None
    budget: float | None = None
    source: dict[str, Any] | None = None
    document_hashes: NDArray[np.uint64] | None = None
    prompt_hashes: NDArray[np.uint64] | None = None
    link: Link | None = None

    def __post_init__(self) -> None:
        indices, weights = np.asarray(self.indices), np.asarray(self.weights, np.float64)
        if indices.ndim != 1 or indices.dtype.kind not in "iu" or weights.shape != indices.shape or not len(indices):
            raise ValueError("a coreset needs a list of whole indices, and one weight for each")
        whole_number("a coreset's n", self.n, 1, 2**63 - 1)
        ascending = indices if (indices[1:] > indices[:-1]).all() else np.sort(indices)
        if ascending[0] < 0 or ascending[-1] >= self.n or (ascending[1:] == ascending[:-1]).any():
            raise ValueError(f"a coreset's indices must be distinct, and from 0 to {self.n - 1:,}")
        if not (weights >= 0).all() or not math.isclose(weights.sum(), 1, rel_tol=1e-6):
            raise ValueError("a coreset's weights must be at least 0, and sum to 1")
        if not (math.isfinite(self.offset) and 0 < self.scale < math.inf):
            raise ValueError("a coreset's offset must be finite, and its scale positive")
        for name in PER_ROW_FIELDS:
            values, axes = getattr(self, name), 2 if name == "covariates" else 1
            if values is not None and (np.ndim(values) != axes or len(values) != len(indices)):
                raise ValueError(f"a coreset's {name} must have one entry for each index")
        self._check_design()
        self._check_tasks()
        object.__setattr__(self, "indices", indices.astype(np.int64, copy=False))
        object.__setattr__(self, "weights", weights)

    def _check_design(self) -> None:
        for name in "chances", "covariates", "leaning_weights", "shares", "task_covariates":
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, np.asarray(values, np.float64))
                if self.chances is None or not np.isfinite(values).all():
                    raise ValueError(f"a coreset's {name} must be finite, and go with its chances")
        if self.chances is not None and not (1e-100 < self.chances.min() <= self.chances.max() <= 1):
            raise ValueError("a coreset's chances must be above 0, and at most 1")
        low, high = self.loss_range or (0, 0)
        if not (low <= high and 0 <= self.bad_loss < math.inf and math.isfinite(self.leaning_offset)):
            raise ValueError("a coreset's loss_range, bad_loss and leaning_offset must be finite, and in order")

    def _check_tasks(self) -> None:
        for name in "shares", "task_shares", "costs":
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, values := np.asarray(values, np.float64))
                if not (np.isfinite(values) & (values >= 0)).all():
                    raise ValueError(f"a coreset's {name} must be finite, and at least 0")
        if self.tasks is None:
            return
        names = np.asarray(self.task_names)
        if names.ndim != 1 or (names[1:] <= names[:-1]).any() or not np.isin(self.tasks, names).all():
            raise ValueError("a coreset's task_names must be in ascending order, and hold all its tasks")
        shape = names.shape + np.shape(self.covariates if self.covariates is not None else ())[1:]
        means_fit = self.task_covariates is None or self.task_covariates.shape == shape
        if self.task_shares is None or self.task_shares.shape != names.shape or not means_fit:
            raise ValueError("a coreset's task_shares and task_covariates must have one entry for each task")

    @property
    def task_codes(self) -> NDArray[np.intp]:
        """Each chosen example's task, as a position in `task_names`."""
        if self.tasks is None or self.task_names is None:
            raise ValueError("this coreset knows no tasks: select it with tasks=, which names each example's task")
        return np.searchsorted(self.task_names, self.tasks)

    def __len__(self) -> int:
        return len(self.indices)
