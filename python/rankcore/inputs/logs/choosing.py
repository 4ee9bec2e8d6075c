"""Which tasks of the logs are read, and by which metric. What is open is listed, never guessed."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from rankcore.inputs.logs.task_log import TaskLog


def of_tasks(logs: list[TaskLog], patterns: Sequence[str]) -> list[TaskLog]:
    """A pattern is a task, a group of tasks, or a wildcard."""
    kept = set()
    for pattern in patterns:
        matches = [log for log in logs if any(_matches(name, pattern) for name in (log.task, *log.groups))]
        if not matches:
            names = listed(name for log in logs for name in (*log.groups, log.task))
            raise ValueError(f"the logs have no task {pattern[:80]!r}: choose from {names} (--only-tasks)")
        kept |= {log.task for log in matches}
    return [log for log in logs if log.task in kept or not patterns]


def chosen_metrics(logs: list[TaskLog], patterns: Sequence[str]) -> dict[str, str]:
    """Each task's metric, by the first pattern that it has. A pattern such as "acc" may leave the filter open."""
    offers: dict[str, dict[str, None]] = {}
    for log in logs:
        offers.setdefault(log.task, {}).update(dict.fromkeys(log.metrics))
    chosen = {}
    for task, offered in sorted(offers.items()):
        matching = ([each for each in offered if pattern in (each, each.rpartition(",")[0])] for pattern in patterns)
        fits = next(filter(None, matching), []) if patterns else list(offered)
        if not offered:
            log = next(log for log in logs if log.task == task)
            raise ValueError(f"{log.path}: {log.fault or 'it has no metric: run the task with one'}")
        if len(fits) != 1:
            lack = f"{len(fits)} metrics that could be meant" if fits else f"no metric {listed(patterns)}"
            other = ", or leave the task out (--only-tasks)" if len(offers) > 1 else ""
            raise ValueError(
                f"the task {task[:80]!r} has {lack}: choose among {listed(_shortest(fits or list(offered), offered))} "
                f"(--metric, which may be repeated){other}"
            )
        chosen[task] = fits[0]
    return chosen


def listed(names: Iterable[str], most: int = 20) -> str:
    shown = [repr(name[:80]) for name in dict.fromkeys(names)]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _shortest(metrics: list[str], offered: Iterable[str]) -> list[str]:
    names = [each.rpartition(",")[0] for each in offered]
    return [name if names.count(name := each.rpartition(",")[0]) == 1 else each for each in metrics]
