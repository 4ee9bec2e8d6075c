"""What the readers of both harnesses give: one model's run of one task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.source import Hashes


@dataclass(frozen=True)
class Results:
    """An entry for each document that has a result. The values of a ratio are its numerators."""

    ids: NDArray[Any]
    values: NDArray[np.float64]
    document_hashes: Hashes
    prompt_hashes: Hashes
    tokens: NDArray[np.float64] | None = None
    denominators: NDArray[np.float64] | None = None
    probabilities: NDArray[np.float64] | None = None


@dataclass(frozen=True, eq=False)
class TaskLog(ABC):
    """What a log's header says. The results stay on disk until a metric is chosen."""

    harness: ClassVar[str]

    path: Path
    task: str
    groups: tuple[str, ...]
    """The names that stand for this task and others."""
    model: str
    settings: Mapping[str, str]
    """Whatever else sets this model apart from others of its name."""
    time: str
    size: int
    """How many documents the task has in full."""
    metrics: Mapping[str, bool]
    """Each choice, such as "acc,none", and whether higher is better."""
    rerun: Mapping[str, Any] = field(default_factory=dict)
    """What an export needs to know to have the task run again."""
    fault: str | None = None
    """Why the log cannot be used, unless a later run makes up for it."""

    @abstractmethod
    def results(self, metric: str) -> Results: ...

    def scale(self, metric: str) -> str | None:
        """How the harness turns the mean of the results into its figure, if it does."""
        return None
