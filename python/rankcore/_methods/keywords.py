"""The keywords of `select` and its relatives, for type checkers. `Request.checked` holds the defaults."""

from collections.abc import Set
from typing import Literal, TypeAlias, TypedDict

from numpy.typing import ArrayLike

from rankcore._coreset.coreset import Coreset
from rankcore._kernels.backends import Backend, Device
from rankcore._matrix.arranging import ThirdAxis
from rankcore._methods.greedy.options import ObjectiveKeywords
from rankcore.inputs.example_weights import Aggregate
from rankcore.inputs.matching import EntriesLike
from rankcore.inputs.probabilities import ProbabilitiesLike

RowsLike: TypeAlias = ArrayLike | Set[int] | Coreset
"""One row number or several, a mask with an entry for each row, or a coreset."""


class MatrixOptions(TypedDict, total=False):
    """These say what the losses mean, and where the work on them runs."""

    higher_is_better: bool | None
    example_axis: Literal[0, 1] | None
    third_axis: ThirdAxis | None
    seed: int
    threads: int | None
    device: Device
    backend: Backend


class DataOptions(MatrixOptions, total=False):
    weighted: bool
    example_ids: EntriesLike | None
    probe_names: ArrayLike | None
    loss_kind: str | None
    tasks: EntriesLike | None
    aggregate: Aggregate
    example_weights: EntriesLike | None
    allow_missing: bool
    probabilities: ProbabilitiesLike
    cluster: str | None


class BudgetOptions(TypedDict, total=False):
    costs: EntriesLike | None
    budget: float | None


class SharedOptions(DataOptions, BudgetOptions, total=False):
    progress: bool | None


class SelectOptions(SharedOptions, total=False):
    target_tau: float | None
    groups: EntriesLike | None


class _GreedyKeywords(ObjectiveKeywords, total=False):
    optimizer: Literal["lazy", "naive", "stochastic", "sieve", "threshold"]
    epsilon: float
    threshold: float
    initial: RowsLike


class GreedyOptions(SelectOptions, _GreedyKeywords, total=False):
    """These are the options of `select` with the greedy method."""


class MethodOptions(DataOptions, _GreedyKeywords, total=False):
    """These are the options of any method, apart from `labels`. Each method refuses those of the others."""

    pool: int | None
    mode: Literal["map", "sample"]
    ridge: float
    gradients: EntriesLike


class RequestOptions(MethodOptions, BudgetOptions, total=False):
    labels: EntriesLike | None


class SelectionOptions(RequestOptions, total=False):
    """These are the options that `refine` and `select_per_fidelity` hand on to `select`."""

    method: str
    progress: bool | None


class TrackerOptions(MatrixOptions, ObjectiveKeywords, total=False):
    """These are the options of `GainTracker`."""
