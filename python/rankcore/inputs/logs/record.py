"""What a coreset remembers of its probes' logs, and what a reader of the same logs should be told."""

from collections import Counter
from typing import Any

import numpy as np

from rankcore._matrix.source import UNKNOWN, shared_prompts
from rankcore.inputs.logs.grid import Grid
from rankcore.inputs.logs.task_log import TaskLog


def record_of(logs: list[TaskLog], metrics: dict[str, str]) -> dict[str, Any]:
    """Of the settings for running a task again, those are kept that all runs share."""
    tasks: dict[str, dict[str, Any]] = {}
    for log in logs:
        own = {"metric": metrics[log.task], "size": log.size, **log.rerun}
        known = tasks.setdefault(log.task, own)
        tasks[log.task] = {name: value for name, value in known.items() if own.get(name) == value}
        tasks[log.task] |= {name: True for name in ("random_shots", "alike_ids") if own.get(name) or known.get(name)}
    return {"harness": logs[0].harness, **_meaning(logs, metrics), "tasks": dict(sorted(tasks.items()))}


def _meaning(logs: list[TaskLog], metrics: dict[str, str]) -> dict[str, Any]:
    kinds = {}
    for log in logs:
        metric = metrics[log.task]
        scale = log.scale(metric)
        # Perplexities by word and by byte are on different scales.
        kinds[log.metrics[metric] and not scale, scale, scale and metric.rpartition(",")[0]] = log
    if len(kinds) > 1:
        first, second = (f"{metrics[log.task][:60]!r} of {log.task[:60]!r}" for log in list(kinds.values())[:2])
        raise ValueError(
            f"{first} and {second} differ in direction or scale, and so have no common mean: choose alike metrics "
            "(--metric), or fewer tasks (--only-tasks)"
        )
    [(higher_is_better, scale, _)] = kinds
    return {"higher_is_better": bool(higher_is_better), "scale": scale}


def notes_on(grid: Grid, record: dict[str, Any]) -> tuple[str, ...]:
    notes, tasks = [], record["tasks"]
    if unrun := sum(task["size"] for task in tasks.values()) - len(grid.ids):
        notes.append(f"No run has the tasks' other {unrun:,} documents, so scores will say nothing of those.")
    if ((shared_prompts(grid.prompt_hashes) == UNKNOWN) & np.any(grid.prompt_hashes, 1)).any():
        notes.append("The runs' prompts differ, so those of later runs will not be checked.")
    groups = Counter(group for task in tasks.values() for group in task.get("macro_groups", ()))
    notes += [
        f"The harness scores {group[:80]!r} by the mean of task means, which is --aggregate macro."
        for group, count in groups.items()
        if count == len(tasks) > 1
    ]
    return tuple(notes)
