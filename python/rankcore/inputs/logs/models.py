"""Which logs belong to one model, and what it is called. A folder is no model: runs with other settings share one."""

import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from rankcore.inputs.logs.task_log import TaskLog

_SECRET = re.compile(r"(?i)(.*[_-])?(key|token|secret|password|credentials?|headers?)")


@dataclass(eq=False)
class Model:
    """A log for each task, from runs with the same settings. A repeat of those runs is another `Model`."""

    name: str
    settings: dict[str, str]
    logs: dict[str, TaskLog] = field(default_factory=dict)

    @property
    def newest(self) -> TaskLog:
        return max(self.logs.values(), key=lambda log: log.time)

    def replaces(self, other: "Model") -> bool:
        """Whether it ran all the other's tasks again, later and into the same folder."""
        return (self.name, self.settings) == (other.name, other.settings) and all(
            (own := self.logs.get(task)) and own.time > log.time and own.path.parent == log.path.parent
            for task, log in other.logs.items()
        )


def models_of(logs: list[TaskLog]) -> list[Model]:
    """The newest logs of a folder go together, so that a task that was run again takes its earlier run's place."""
    alike: dict[tuple[str, str], list[Model]] = {}
    for log in sorted(logs, key=lambda log: (log.path.parent, log.time), reverse=True):
        settings = {name: value for name, value in sorted(log.settings.items()) if not _SECRET.fullmatch(name)}
        repeats = alike.setdefault((log.model, str(settings)), [])
        model = next((each for each in repeats if log.task not in each.logs), None)
        if model is None:
            repeats.append(model := Model(log.model, settings))
        model.logs[log.task] = log
    return [model for _, repeats in sorted(alike.items()) for model in reversed(repeats)]


def names_of(models: list[Model]) -> tuple[str, ...]:
    """A model's own name, with as much of its settings, folder and time as sets it apart from its namesakes."""
    names = {model: model.name for model in models}
    for detail in _own_settings, _own_folder, _own_time, _own_number:
        for name, count in Counter(names.values()).items():
            if count > 1:
                _extend(names, [model for model in models if names[model] == name], detail)
    return tuple(names.values())


def _extend(names: dict[Model, str], namesakes: list[Model], detail: Callable[[Model, list[Model]], str]) -> None:
    details = [detail(model, namesakes) for model in namesakes]
    if len(set(details)) > 1:
        for model, text in zip(namesakes, details, strict=True):
            names[model] += f" ({text})" * bool(text)


def _own_settings(model: Model, namesakes: list[Model]) -> str:
    own = (
        name for name, value in model.settings.items() if any(each.settings.get(name) != value for each in namesakes)
    )
    return ", ".join(f"{name}={model.settings[name][:60]}" for name in own)


def _own_folder(model: Model, namesakes: list[Model]) -> str:
    folders = {each: each.newest.path.absolute().parent for each in namesakes}
    return "/".join(folders[model].parts[len(Path(os.path.commonpath(list(folders.values()))).parts) :])


def _own_time(model: Model, _: list[Model]) -> str:
    return model.newest.time[:19]


def _own_number(model: Model, namesakes: list[Model]) -> str:
    return f"run {namesakes.index(model) + 1}"
