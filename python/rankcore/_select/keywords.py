"""The keywords of `select` and its relatives, for type checkers. `Request.checked` holds the defaults."""

from typing import Any, Literal, TypedDict

from rankcore._kernels.backends import Backend, Device
from rankcore._matrix.arranging import ThirdAxis
from rankcore._methods.greedy.options import ObjectiveKeywords


class MatrixOptions(TypedDict, total=False):
    """What the losses mean, and where the work on them runs."""

    higher_is_better: bool
    example_axis: Literal[0, 1] | None
    third_axis: ThirdAxis | None
    seed: int
    threads: int | None
    device: Device
    backend: Backend


class SharedOptions(MatrixOptions, total=False):
    weighted: bool
    example_ids: Any
    probe_names: Any
    loss_kind: str | None
    cluster: str | None
    progress: bool | None


class SelectOptions(SharedOptions, total=False):
    target_tau: float | None
    groups: Any


class GreedyOptions(SelectOptions, ObjectiveKeywords, total=False):
    optimizer: Literal["lazy", "naive", "stochastic", "sieve", "threshold"]
    epsilon: float
    threshold: float
    initial: Any


class TrackerOptions(MatrixOptions, ObjectiveKeywords, total=False):
    """Those of `GainTracker`."""
