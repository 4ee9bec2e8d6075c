"""From the paths of logs to a loss table."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rankcore._kernels.backends import default_threads
from rankcore._matrix.source import Selected, Source
from rankcore._matrix.table import LossTable
from rankcore.inputs.logs.checks import Standard, commonest
from rankcore.inputs.logs.choosing import chosen_metrics, listed, of_tasks
from rankcore.inputs.logs.finding import is_lm_eval
from rankcore.inputs.logs.grid import Grid
from rankcore.inputs.logs.inspect_runs import inspect_log
from rankcore.inputs.logs.lm_eval_runs import lm_eval_logs
from rankcore.inputs.logs.models import Model, models_of, names_of
from rankcore.inputs.logs.record import notes_on, record_of
from rankcore.inputs.logs.task_log import Results, TaskLog
from rankcore.inputs.task_ids import ids_in_harness, task_ids

# Each thread holds a block of a file, and more threads only wait for Python's lock.
MOST_THREADS = 8


def read_logs(
    paths: list[Path],
    coreset: Selected | None,
    metric: Sequence[str],
    only_tasks: Sequence[str],
    *,
    allow_missing: bool,
    any_prompts: bool,
) -> LossTable:
    """With a coreset, the runs need only its examples, and the table has the rows that all of them have."""
    logs, left_out = _headers(paths)
    remembered = (coreset.source or {}).get("tasks", {}) if coreset else {}
    logs = _of_coreset(of_tasks(logs, only_tasks), coreset, left_out)
    metrics = {task: each["metric"] for task, each in remembered.items()}
    metrics |= chosen_metrics(logs, metric) if metric or not remembered else {}
    results, faults = _read_all(logs, metrics)

    wanted = ids_in_harness(coreset, logs[0].harness, metrics) if coreset else []
    grid = Grid.of(models_of(logs), results, wanted)
    if coreset is None:
        standard = Standard.among(grid, allow_missing)
    else:
        standard = Standard.of(coreset, grid, task_ids(*zip(*wanted, strict=True)), any_prompts)
    columns = _sound_columns(grid, standard, faults, left_out)
    known = ~np.isnan(grid.values[:, columns])
    # A coreset from a table or an array has ids of its own, under which only its rows can stand.
    own_ids = coreset is not None and not remembered
    grid = grid.part(standard.rows if own_ids else known.all(1) if coreset else known.any(1), columns)

    record = record_of([log for model in grid.models for log in model.logs.values()], metrics)
    prompts = None if any_prompts else grid.prompt_hashes
    source = Source(record, commonest(grid.document_hashes), prompts, () if coreset else notes_on(grid, record))
    table = _table(grid, source, left_out)
    if coreset is None or not own_ids:
        return table
    return replace(table, example_ids=coreset.indices if coreset.example_ids is None else coreset.example_ids)


def _headers(paths: list[Path]) -> tuple[list[TaskLog], list[str]]:
    for path in paths:
        path.stat()
    others = [path for path in paths if not is_lm_eval(path)]
    if not others:
        logs, left_out = lm_eval_logs(paths)
        if not logs:
            raise ValueError(f"{paths[0]}: the run has no results for single documents: run it with --log_samples")
        return logs, left_out
    if len(others) < len(paths):
        raise ValueError(f"{others[0]}: logs of Inspect and of lm-eval are mixed: keep each in a folder of its own")
    return [inspect_log(path) for path in dict.fromkeys(paths)], []


def _of_coreset(logs: list[TaskLog], coreset: Selected | None, left_out: list[str]) -> list[TaskLog]:
    if coreset is None or not coreset.source or "tasks" not in coreset.source:
        return logs
    harness, tasks = coreset.source["harness"], coreset.source["tasks"]
    kept = [log for log in logs if log.task in tasks and log.harness == harness]
    if not kept:
        raise ValueError(
            f"{logs[0].path}: this is a run of {logs[0].task[:80]!r} by {logs[0].harness}, and the coreset is for "
            f"{listed(tasks, 3)} by {harness}: run the command that `rankcore export` prints"
        )
    models = {log.model for log in kept}
    left_out += {f"the model {log.model!r}, which ran other tasks": 0 for log in logs if log.model not in models}
    return kept


def _read_all(logs: list[TaskLog], metrics: dict[str, str]) -> tuple[dict[TaskLog, Results], dict[TaskLog, ValueError]]:
    def read(log: TaskLog) -> Results | ValueError:
        metric = metrics[log.task]
        if log.fault or metric not in log.metrics:
            lack = f"it has no metric {metric[:80]!r}, only {listed(log.metrics)}: score all runs alike"
            return ValueError(f"{log.path}: {log.fault or lack}")
        try:
            return log.results(metric)
        except ValueError as error:
            return error

    with ThreadPoolExecutor(min(default_threads(), MOST_THREADS)) as threads:
        outcomes = dict(zip(logs, threads.map(read, logs), strict=True))
    return (
        {log: each for log, each in outcomes.items() if isinstance(each, Results)},
        {log: each for log, each in outcomes.items() if isinstance(each, ValueError)},
    )


def _sound_columns(grid: Grid, standard: Standard, faults: dict[TaskLog, ValueError], left_out: list[str]) -> list[int]:
    """A model whose logs are unfit is refused, unless it was run again and those logs are fit."""
    unfit: dict[Model, ValueError] = {}
    for column, model in enumerate(grid.models):
        try:
            for log in filter(faults.__contains__, model.logs.values()):
                raise faults[log]
            standard.check(grid, column)
        except ValueError as error:
            unfit[model] = error
    # A file's own damage can be why the others seem wrong, so it is named first.
    for model in sorted(unfit, key=lambda model: unfit[model] not in faults.values()):
        if not any(other.replaces(model) for other in grid.models if other not in unfit):
            raise unfit[model]
        left_out.append(f"{model.newest.path}, which a later run replaces")
    return [column for column, model in enumerate(grid.models) if model not in unfit]


def _table(grid: Grid, source: Source, left_out: list[str]) -> LossTable:
    values, weights = grid.values, None if grid.denominators is None else _row_means(grid.denominators)
    if weights is not None:
        # A ratio of sums is the mean of the documents' own ratios, weighted by their denominators.
        values = values / np.where(weights > 0, weights, 1)[:, None]
    costs = None if grid.tokens is None else _row_means(grid.tokens)
    return LossTable(
        np.ascontiguousarray(values, np.uint8 if ((values == 0) | (values == 1)).all() else np.float64),
        example_ids=grid.ids,
        probe_names=names_of(grid.models),
        left_out=tuple(left_out),
        tasks=grid.tasks,
        costs=None if costs is None or np.isnan(costs).any() else costs,
        example_weights=weights,
        source=source,
        probabilities=None if grid.probabilities is None else np.ascontiguousarray(grid.probabilities),
    )


def _row_means(cells: Any) -> Any:
    with np.errstate(invalid="ignore"):
        return np.nansum(cells, 1) / (~np.isnan(cells)).sum(1)
