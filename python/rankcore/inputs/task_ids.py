"""Ids such as "gsm8k:7", for examples whose own ids start again in each task."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.arrays import as_sortable
from rankcore._matrix.source import Selected


def task_ids(tasks: Iterable[Any], ids: Iterable[Any]) -> NDArray[Any]:
    joined = [f"{task}:{own}" for task, own in zip(tasks, ids, strict=True)]
    return as_sortable(np.array(joined, object)) if joined else np.empty(0, str)


def ids_in_harness(coreset: Selected, harness: str, tasks: Collection[str]) -> list[tuple[str, Any]]:
    """Each chosen example's task, which is one of `tasks`, and its id there. lm-eval's ids are row numbers."""
    if coreset.example_ids is None and (harness != "lm-eval" or len(tasks) > 1):
        raise ValueError(
            f"the coreset has no example ids, so nothing says which samples of {harness} its rows are: select from the "
            "harness's logs, or from a table with the samples' ids"
        )
    ids = (coreset.indices if coreset.example_ids is None else coreset.example_ids).tolist()
    own_tasks = [None] * len(ids) if coreset.tasks is None else coreset.tasks.tolist()
    pairs = [_split(str(each), str(task), tasks) for each, task in zip(ids, own_tasks, strict=True)]
    if harness != "lm-eval":
        return pairs
    for _, own in pairs:
        if not (own.isdecimal() and len(own) < 19):
            raise ValueError(f"the coreset's id {own[:80]!r} is no doc_id of lm-eval: select from the harness's logs")
    return [(task, int(own)) for task, own in pairs]


def _split(joined: str, own_task: str, tasks: Collection[str]) -> tuple[str, str]:
    # Both parts may hold colons, so the task is the longest that fits.
    if named := max((task for task in tasks if joined.startswith(f"{task}:")), key=len, default=None):
        return named, joined[len(named) + 1 :]
    if own_task in tasks or len(tasks) == 1:
        return own_task if own_task in tasks else next(iter(tasks)), joined
    raise ValueError(
        f"nothing says which task the coreset's id {joined[:80]!r} belongs to: name the task (--task to export, "
        "--only-tasks to score), or select from the harness's logs"
    )
