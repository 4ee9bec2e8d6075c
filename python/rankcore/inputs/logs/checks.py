"""Why a model's logs cannot stand beside the others', or beside the probes of a coreset."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.ids import rows_by_id
from rankcore._matrix.source import UNKNOWN, Hashes, Selected, require_same_documents, require_same_prompts
from rankcore.inputs.logs.grid import Grid


@dataclass(frozen=True)
class Standard:
    """The rows of a grid that each model must have, with their hashes, and each task's full size."""

    rows: NDArray[np.int64]
    documents: Hashes
    prompts: Hashes | None
    sizes: dict[str, int]
    of_coreset: bool
    allow_missing: bool = False

    @classmethod
    def among(cls, grid: Grid, allow_missing: bool) -> Self:
        """Probes must agree with most of the others."""
        counts = Counter((log.task, log.size) for model in grid.models for log in model.logs.values())
        sizes = {task: size for (task, size), _ in reversed(counts.most_common())}
        return cls(np.arange(len(grid.ids)), commonest(grid.document_hashes), None, sizes, False, allow_missing)

    @classmethod
    def of(cls, coreset: Selected, grid: Grid, ids: NDArray[Any], any_prompts: bool) -> Self:
        """`ids` are those of the coreset's examples in the grid."""
        rows = rows_by_id("the logs", grid.ids, ids)
        sizes = {task: each["size"] for task, each in (coreset.source or {}).get("tasks", {}).items()}
        if coreset.example_ids is None:
            sizes = {str(grid.tasks[0]): coreset.n}
        documents = coreset.document_hashes
        documents = commonest(grid.document_hashes[rows]) if documents is None else documents
        return cls(rows, documents, None if any_prompts else coreset.prompt_hashes, sizes, True)

    def check(self, grid: Grid, column: int) -> None:
        model, tasks, ids = grid.models[column], grid.tasks[self.rows], grid.ids[self.rows]
        for task, log in model.logs.items():
            if log.size != self.sizes.get(task, log.size):
                raise ValueError(
                    f"{log.path}: its task {task[:80]!r} has {log.size:,} documents in full, and that of the probes "
                    f"{self.sizes[task]:,}: run it on the same data set"
                )
        documents, prompts = (each[self.rows, column] for each in (grid.document_hashes, grid.prompt_hashes))
        require_same_documents(documents, self.documents, ids, self._namer(grid, column), model.newest.harness)
        if not self.allow_missing and (gaps := np.isnan(grid.values[self.rows, column])).any():
            raise ValueError(self._gap_message(grid, column, gaps, tasks, ids))
        if self.prompts is not None:
            require_same_prompts(prompts, self.prompts, ids, self._namer(grid, column))

    def _namer(self, grid: Grid, column: int) -> Callable[[int], str]:
        return lambda row: f"{grid.models[column].logs[grid.tasks[self.rows[row]]].path}: it"

    def _gap_message(
        self, grid: Grid, column: int, gaps: NDArray[np.bool_], tasks: NDArray[Any], ids: NDArray[Any]
    ) -> str:
        model, task = grid.models[column], str(tasks[gaps.argmax()])
        if task not in model.logs:
            mend = (
                "" if self.of_coreset else ", choose tasks that all models ran (--only-tasks), or pass --allow-missing"
            )
            return f"{model.newest.path}: its model has no run of the task {task[:80]!r}: run that too{mend}"
        whose = "the coreset's" if self.of_coreset else "the"
        mend = (
            "with the samples that `rankcore export` gives" if self.of_coreset else "in full, or pass --allow-missing"
        )
        return (
            f"{model.logs[task].path}: it has no result for {np.count_nonzero(gaps & (tasks == task)):,} of {whose} "
            f"{np.count_nonzero(tasks == task):,} documents of its task, such as {str(ids[gaps.argmax()])[:80]!r}, as "
            f"after --limit, another subset or a failed sample: run it again {mend}"
        )


def commonest(hashes: Hashes) -> Hashes:
    """Each row's commonest hash, so that the run which differs from the rest is the one that is named."""
    usual: Hashes = hashes.max(1, initial=UNKNOWN)
    for row in np.flatnonzero(((hashes != usual[:, None]) & (hashes != UNKNOWN)).any(1)):
        usual[row] = Counter(hashes[row][hashes[row] != UNKNOWN].tolist()).most_common(1)[0][0]
    return usual
