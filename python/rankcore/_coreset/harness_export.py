"""A coreset as the list of samples that a harness runs, with the command that runs them."""

import json
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankcore._coreset.subset import Subset
from rankcore._util.atomic import replacing
from rankcore.inputs.task_ids import ids_in_harness

RUNS_FOLDER = "subset-runs"
# Linux passes no longer argument to a program.
LONGEST_ARGUMENT = 131_000

Chosen = dict[str, list[Any]]
Settings = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class HarnessExport:
    content: str
    command: str
    """Words in capitals stand for what the coreset cannot know."""
    notes: tuple[str, ...] = ()
    prompts_will_differ: bool = False


def write_for_harness(coreset: Subset, harness: str, path: Path, task: str | None = None) -> HarnessExport:
    """`task` is needed if the coreset was selected from a table or array that names no tasks."""
    source = coreset.source or {}
    if source.get("harness", harness) != harness:
        raise ValueError(f"the coreset was selected from logs of {source['harness']}: export it for that harness")
    settings: Settings = source.get("tasks", {})
    if task is not None and settings:
        raise ValueError("the coreset knows its tasks from the logs: leave out the task (--task)")
    known = [] if coreset.task_names is None else [str(name) for name in coreset.task_names]
    tasks = [task] if task else list(settings) or known or ["TASK"] * (harness == "inspect")
    if not tasks:
        raise ValueError("the coreset was not selected from logs, and lm-eval needs its task's name: give it (--task)")
    chosen: Chosen = {}
    for name, own in sorted(ids_in_harness(coreset, harness, tasks)):
        chosen.setdefault(name, []).append(own)
    export = HARNESSES[harness](chosen, {name: settings.get(name, {}) for name in chosen}, path)
    with replacing(path) as file:
        file.write(f"{export.content}\n".encode())
    return export


def _for_lm_eval(chosen: Chosen, settings: Settings, path: Path) -> HarnessExport:
    """The harness mislabels an unsorted list. It runs a task in full if that has no list, or only its group has one."""
    if path.suffix != ".json":
        raise ValueError(f"cannot write {path}: for lm-eval, its name must end in .json")
    words = ["lm-eval", *_option("--model", _shared(settings, "model") or "hf"), "--model_args", "MODEL_ARGS"]
    words += _option("--tasks", ",".join(chosen))
    if folders := [folder for each in settings.values() if (folder := each.get("include_path"))]:
        above = folders[0], *Path(folders[0]).parents
        common = next((each for each in above if all(Path(own).is_relative_to(each) for own in folders)), None)
        words += _option("--include_path", common)
    words += _option("--num_fewshot", _shared(settings, "shots"))
    words += _option("--system_instruction", _shared(settings, "system_instruction"))
    words += ["--apply_chat_template"] * bool(_shared(settings, "chat_template"))
    words += [*_option("--samples", path), "--log_samples", "--output_path", RUNS_FOLDER]
    notes = ["Add no other tasks, --limit or --cache_requests. The score that lm-eval prints is not the estimate."]
    if drawn := [name for name, each in settings.items() if each.get("random_shots")]:
        notes.append(
            f"The few-shot examples of {drawn[0][:80]!r} are drawn at random, so a subset gets other prompts than a "
            "full run, and some results flip. Compare subset runs only with each other, or set the task's "
            "fewshot_config.sampler to first_n and run the probes again."
        )
    return HarnessExport(json.dumps(chosen), shlex.join(words), tuple(notes), bool(drawn))


def _for_inspect(chosen: Chosen, settings: Settings, path: Path) -> HarnessExport:
    """A .json file is a run configuration. Any other holds the value of --sample-id."""
    selectors = []
    for task, ids in chosen.items():
        alike = settings[task].get("alike_ids", False)
        # An id that starts with its task's name and a colon would lose them.
        named = len(chosen) > 1 or any(each.lower().startswith(f"{task.lower()}:") for each in ids)
        selectors += [f"{task}:" * named + _literal(each, alike) for each in ids]
    words = ["inspect", "eval", *(_not_an_option(each.get("task") or task) for task, each in settings.items())]
    words += ["--model", "MODEL", "--log-dir", RUNS_FOLDER]
    for name, value in (_shared(settings, "arguments") or {}).items():
        words += _option("-T", f"{name}={json.dumps(value)}")
    words += _option("--epochs", epochs if (epochs := _shared(settings, "epochs")) != 1 else None)
    notes = ("Add no --limit and no --sample-shuffle. The score that Inspect prints is not the estimate.",)
    if path.suffix in (".json", ".yaml"):
        content = json.dumps({"eval_config": {"sample_id": selectors}}, ensure_ascii=False)
        return HarnessExport(content, shlex.join(words + _option("--run-config", path)), notes)
    content = ",".join(selectors)
    if content.count(",") >= len(selectors) or len(content.encode()) > LONGEST_ARGUMENT:
        raise ValueError("the ids hold commas or are too many for --sample-id: export to a name that ends in .json")
    return HarnessExport(
        content, f'{shlex.join(words)} --sample-id "$(cat {shlex.quote(_not_an_option(path))})"', notes
    )


def _literal(sample_id: str, alike_ids: bool) -> str:
    """A pattern that matches only this id. Inspect reads wildcards, strips spaces, and takes 7 for 007."""
    special = r"[*?[]|^\s|\s$" + r"|^\d(?=\d*$)" * alike_ids
    return re.sub(special, r"[\g<0>]", sample_id)


def _shared(settings: Settings, name: str) -> Any:
    first, *others = (each.get(name) for each in settings.values())
    return first if all(other == first for other in others) else None


def _option(name: str, value: object) -> list[str]:
    return [] if value is None else [f"{name}={value}"] if str(value).startswith("-") else [name, str(value)]


def _not_an_option(path: object) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


HARNESSES: dict[str, Callable[[Chosen, Settings, Path], HarnessExport]] = {
    "lm-eval": _for_lm_eval,
    "inspect": _for_inspect,
}
