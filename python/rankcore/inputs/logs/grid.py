"""Laying the logs' results side by side, with a row for each document of each task."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.arrays import as_sortable
from rankcore._matrix.source import Hashes
from rankcore.inputs.logs.models import Model
from rankcore.inputs.logs.task_log import Results, TaskLog
from rankcore.inputs.task_ids import task_ids

OPTIONAL = ("tokens", "denominators", "probabilities")


@dataclass(frozen=True)
class Grid:
    """The matrices have a column for each model. A cell without a result holds NaN, and hashes of 0."""

    models: list[Model]
    tasks: NDArray[Any]
    ids: NDArray[Any]
    values: NDArray[np.float64]
    document_hashes: Hashes
    prompt_hashes: Hashes
    tokens: NDArray[np.float64] | None
    denominators: NDArray[np.float64] | None
    probabilities: NDArray[np.float64] | None

    @classmethod
    def of(cls, models: list[Model], results: dict[TaskLog, Results], wanted: list[tuple[str, Any]]) -> Self:
        """Tasks are sorted by name, and documents as in the fullest run. `wanted` ids always get a row."""
        rows: dict[TaskLog, NDArray[np.intp]] = {}
        tasks: list[str] = []
        ids: list[Any] = []
        for task in sorted({log.task for log in results} | {task for task, _ in wanted}):
            logs = sorted((log for log in results if log.task == task), key=lambda log: -len(results[log].ids))
            asked = [own for of, own in wanted if of == task]
            own, places = _union([results[log].ids for log in logs] + [np.array(asked)] * bool(asked))
            rows |= {log: len(ids) + each for log, each in zip(logs, places, strict=False)}
            tasks += [task] * len(own)
            ids += own.tolist()

        def matrix(name: str, empty: Any) -> Any:
            if all(getattr(each, name) is None for each in results.values()) and name in OPTIONAL:
                return None
            cells = np.full((len(models), len(ids)), empty)
            for column, model in enumerate(models):
                for log in model.logs.values():
                    if log in results:
                        cells[column, rows[log]] = getattr(results[log], name)
            return cells.T

        return cls(
            models,
            as_sortable(np.array(tasks, str)),
            task_ids(tasks, ids),
            matrix("values", np.nan),
            matrix("document_hashes", np.uint64(0)),
            matrix("prompt_hashes", np.uint64(0)),
            *(matrix(name, np.nan) for name in OPTIONAL),
        )

    def part(self, rows: Any, columns: list[int]) -> Self:
        def cells(matrix: Any) -> Any:
            return None if matrix is None else matrix[:, columns][rows]

        matrices = self.values, self.document_hashes, self.prompt_hashes, *(getattr(self, name) for name in OPTIONAL)
        models = [self.models[column] for column in columns]
        return type(self)(models, self.tasks[rows], self.ids[rows], *map(cells, matrices))


def _union(lists: list[NDArray[Any]]) -> tuple[NDArray[Any], list[NDArray[np.intp]]]:
    """All ids in the order in which they first appear, and the places of each list's among them."""
    if all(np.array_equal(each, lists[0]) for each in lists):
        return lists[0], [np.arange(len(lists[0]))] * len(lists)
    distinct, first, places = np.unique(np.concatenate(lists), return_index=True, return_inverse=True)
    order = np.argsort(first)
    return distinct[order], np.split(np.argsort(order)[places], np.cumsum([len(each) for each in lists[:-1]]))
