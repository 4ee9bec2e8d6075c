"""The runs in lm-eval's output: a results file, and a samples file for each task, joined by their time."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rankcore._matrix.direction import direction_of
from rankcore.inputs.containers import reading, refusing_damage
from rankcore.inputs.logs.finding import LM_EVAL_RESULTS, LM_EVAL_SAMPLES
from rankcore.inputs.logs.lm_eval_samples import read_samples, task_hash
from rankcore.inputs.logs.task_log import Results, TaskLog

# These aggregations start from log-likelihoods. Each is also the name, or ends the name, of a metric that uses it.
_SCALES = {"perplexity": "perplexity", "weighted_perplexity": "perplexity", "bits_per_byte": "bits"}
_DEFAULT_AGGREGATIONS = {
    "perplexity": "perplexity",
    "word_perplexity": "weighted_perplexity",
    "byte_perplexity": "weighted_perplexity",
    "bits_per_byte": "bits_per_byte",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class LmEvalLog(TaskLog):
    harness = "lm-eval"

    documents_run: int
    task_hash: str | None
    figures: Mapping[str, Any]
    aggregations: Mapping[str, str]
    delimiter: str | None
    """What stands before each choice's text. None if the responses are not the choices' log-likelihoods."""

    def results(self, metric: str) -> Results:
        name, _, filter_name = metric.rpartition(",")
        aggregation = self._aggregation(metric)
        with reading(self.path):
            pairs = aggregation in _SCALES.keys() - {"perplexity"}
            results = read_samples(self.path, name, filter_name, pairs=pairs, delimiter=self.delimiter)
            # Under --samples, older versions such as 0.4.9 count the whole task.
            if len(results.ids) != self.documents_run and task_hash(self.path) != self.task_hash:
                raise ValueError(
                    f"it has {len(results.ids):,} documents, and its results file counts {self.documents_run:,}: it is "
                    "cut short or was edited; copy it again, or run the task again"
                )
            if aggregation in _SCALES:
                return replace(results, values=-results.values / (math.log(2) if aggregation == "bits_per_byte" else 1))
            # A task's own function may well be a mean, or one in percent.
            mean, figure = _mean(results), self.figures[metric]
            if aggregation not in ("mean", "nanmean") and not np.isclose([mean, 100 * mean], figure).any():
                raise ValueError(f"its {name[:60]!r} is not the mean of the documents' values: choose another --metric")
        return results

    def scale(self, metric: str) -> str | None:
        return _SCALES.get(self._aggregation(metric))

    def _aggregation(self, metric: str) -> str:
        name = metric.rpartition(",")[0]
        return self.aggregations.get(name) or _DEFAULT_AGGREGATIONS.get(name, "mean")


def _delimiter(task: Mapping[str, Any], figures: Mapping[str, Any]) -> str | None:
    # Mutual information logs each choice a second time, without its prompt.
    if task.get("output_type") == "generate_until" or any(key.startswith("acc_mutual_info,") for key in figures):
        return None
    return str(task.get("target_delimiter", " "))


def _mean(results: Results) -> float:
    return float(
        results.values.sum() / np.sum(len(results.ids) if results.denominators is None else results.denominators)
    )


def lm_eval_logs(paths: list[Path]) -> tuple[list[TaskLog], list[str]]:
    """The runs' tasks, and what was left out. A results file stands for its run, and a samples file for one task."""
    given, logs, left_out = set(paths), list[TaskLog](), []
    files = {file for folder in {path.parent for path in paths} for file in folder.iterdir()} | given
    runs = {(file.parent, found["time"]): file for file in files if (found := LM_EVAL_RESULTS.fullmatch(file.name))}
    samples: dict[tuple[Path, str], dict[str, Path]] = {}
    for file in sorted(files):
        if found := LM_EVAL_SAMPLES.fullmatch(file.name):
            samples.setdefault((file.parent, found["time"]), {})[found["task"]] = file
            if file in given and (file.parent, found["time"]) not in runs:
                raise ValueError(
                    f"{file}: there is no results_{found['time']}.json beside it, which names the model and shows that "
                    "the run finished: put that file back, or remove this one"
                )
    for (folder, time), path in sorted(runs.items()):
        own = samples.get((folder, time), {})
        if path not in given and given.isdisjoint(own.values()):
            continue
        with reading(path), refusing_damage("a results file of lm-eval"):
            run = json.loads(path.read_bytes())
            if not own and run.get("task_hashes") == {}:
                left_out.append(f"{path}, a run without --log_samples")
            else:
                logs += [log for log in _tasks_of(run, path, time, own) if path in given or log.path in given]
    return logs, left_out


def _tasks_of(run: dict[str, Any], path: Path, time: str, samples: dict[str, Path]) -> Iterator[LmEvalLog]:
    config, members = run.get("config", {}), run.get("group_subtasks", {})
    settings = _arguments(config.get("model_args")) | _arguments(config.get("gen_kwargs"))
    settings |= {"harness model": str(config.get("model"))}
    settings |= {
        name: run[f"{name}_sha"][:8] for name in ("chat_template", "system_instruction") if run.get(f"{name}_sha")
    }
    leaves = {group: set(_leaves(group, members)) for group in members if members[group]}
    averaged = [group for group in leaves if _is_mean_of_task_means(run, group, leaves[group])]
    for task, counts in run["n-samples"].items():
        own, directions = run.get("configs", {}).get(task, {}), run.get("higher_is_better", {}).get(task, {})
        figures = {key: value for key, value in run["results"][task].items() if "," in key and "_stderr," not in key}
        yield LmEvalLog(
            path=samples.get(task, path),
            task=task,
            groups=tuple(group for group in leaves if task in leaves[group]),
            model=str(run.get("model_name") or path.absolute().parent.name),
            settings=settings,
            time=time,
            size=int(counts["original"]),
            metrics={key: _is_higher_better(key.rpartition(",")[0], directions) for key in figures},
            rerun=_rerun(run, task, own) | {"macro_groups": [group for group in averaged if task in leaves[group]]},
            fault=None if task in samples else f"its samples_{task}_{time}.jsonl is missing: run with --log_samples",
            documents_run=int(counts["effective"]),
            task_hash=run.get("task_hashes", {}).get(task),
            figures={key: value if isinstance(value, int | float) else math.nan for key, value in figures.items()},
            delimiter=_delimiter(own, figures),
            aggregations={
                str(each.get("metric")): str(each["aggregation"])
                for each in own.get("metric_list") or ()
                if each.get("aggregation")
            },
        )


def _arguments(given: str | Mapping[str, Any] | None) -> dict[str, str]:
    """The harness logs them as they were given: as a mapping, or as "name=value,name=value"."""
    pairs = [each.partition("=")[::2] for each in given.split(",") if each] if isinstance(given, str) else given
    return {name: str(value) for name, value in dict(pairs or {}).items()}


def _is_higher_better(name: str, directions: Mapping[str, bool | None]) -> bool:
    return direction_of(name) is not False if directions.get(name) is None else bool(directions[name])


def _leaves(name: str, members: Mapping[str, list[str]]) -> list[str]:
    return [leaf for each in members[name] for leaf in _leaves(each, members)] if members.get(name) else [name]


def _is_mean_of_task_means(run: dict[str, Any], group: str, tasks: set[str]) -> bool:
    """A group's `weight_by_size` is not logged, but its figure shows it."""
    for key, figure in run["results"].get(group, {}).items():
        parts = [run["results"].get(task, {}).get(key) for task in tasks]
        if "," in key and "_stderr," not in key and all(isinstance(each, float) for each in (figure, *parts)):
            sizes = [run["n-samples"][task]["effective"] for task in tasks]
            return math.isclose(figure, np.mean(parts)) and not math.isclose(figure, np.average(parts, weights=sizes))
    return False


def _rerun(run: dict[str, Any], task: str, own: dict[str, Any]) -> dict[str, Any]:
    shots = run.get("n-shot", {}).get(task)
    definition = Path((own.get("metadata") or {}).get("config_source") or "lm_eval")
    return {
        "model": run.get("config", {}).get("model"),
        "include_path": str(definition.parent) if definition.suffix and "lm_eval" not in definition.parts else None,
        "shots": shots,
        "random_shots": bool(shots) and (own.get("fewshot_config") or {}).get("sampler", "default") != "first_n",
        "chat_template": bool(run.get("chat_template")),
        "system_instruction": run.get("system_instruction"),
    }
