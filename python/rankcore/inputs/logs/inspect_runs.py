"""Inspect's logs, through its own library. Transcripts are never loaded from an .eval file."""

import hashlib
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rankcore._matrix.arrays import as_sortable
from rankcore._matrix.direction import direction_of
from rankcore._util.extras import require
from rankcore.inputs.containers import reading, refusing_damage
from rankcore.inputs.logs.task_log import Results, TaskLog

# What Inspect's own metrics make of these. They count any other text as 0, which would hide a wrong choice of scorer.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_SPEED_SETTINGS = {"max_connections", "adaptive_connections", "max_retries", "timeout", "attempt_timeout"}


@dataclass(frozen=True, eq=False, kw_only=True)
class InspectLog(TaskLog):
    harness = "inspect"

    values: dict[str, dict[str, Any]]
    """For each metric, each sample's value over its epochs, in the order of the data set."""
    hashes: dict[str, int]
    tokens: dict[str, int]

    def results(self, metric: str) -> Results:
        values = self.values[metric]
        with reading(self.path):
            numbers = np.array([_number(value, metric) for value in values.values()], np.float64)
        return Results(
            ids=as_sortable(np.array(list(values), str)),
            values=numbers,
            document_hashes=np.array([self.hashes.get(each, 0) for each in values], np.uint64),
            prompt_hashes=np.zeros(len(values), np.uint64),
            tokens=np.array([self.tokens.get(each) or math.nan for each in values], np.float64),
        )


def inspect_log(path: Path) -> InspectLog:
    require("inspect_ai", extra="inspect")
    from inspect_ai.log import read_eval_log, read_eval_log_sample_summaries

    with reading(path), refusing_damage("a log of Inspect"):
        # The header of a .json log lacks the samples' values.
        log = read_eval_log(path.absolute(), header_only=path.suffix == ".eval")
        samples = [each.summary() for each in log.samples or ()]
        if path.suffix == ".eval":
            samples = read_eval_log_sample_summaries(path.absolute())
    spec, tokens = log.eval, dict[str, int]()
    for sample in samples:
        used = sum(usage.total_tokens for usage in sample.model_usage.values())
        tokens[str(sample.id)] = tokens.get(str(sample.id), 0) + used
    ids = [str(each) for each in spec.dataset.sample_ids or dict.fromkeys(sample.id for sample in samples)]
    values = dict(_values(log.reductions or [], ids))
    settings = {**spec.model_args, **spec.model_generate_config.model_dump(exclude_none=True), "solver": spec.solver}
    numerals = [each for each in ids if each.isdecimal()]
    return InspectLog(
        path=path,
        task=spec.task,
        groups=(),
        model=spec.model,
        settings={
            name: str(value) for name, value in settings.items() if value is not None and name not in _SPEED_SETTINGS
        },
        time=f"{spec.created} {log.stats.completed_at} {path.stat().st_mtime_ns}",
        size=spec.dataset.samples or len(ids),
        metrics={metric: direction_of(metric.partition(",")[0]) is not False for metric in values},
        rerun={
            "task": f"{spec.task_file}@{spec.task_registry_name}" if spec.task_file else spec.task_registry_name,
            "arguments": json.loads(json.dumps(spec.task_args_passed, default=str)),
            "epochs": spec.config.epochs,
            "alike_ids": len({each.lstrip("0") for each in numerals}) < len(numerals),
        },
        fault=_fault(log, bool(values)),
        values=values,
        hashes={str(sample.id): _hash(sample) for sample in samples},
        tokens=tokens,
    )


def _fault(log: Any, scored: bool) -> str | None:
    if log.status != "success":
        return (
            f"the run did not finish (its status is {log.status!r}): finish it with `inspect eval-retry`, or remove it"
        )
    if log.invalidated:
        return "some of its samples were marked invalid: run them again with `inspect eval-retry`"
    return None if scored else "it has no scores: add them with `inspect score`, or remove it"


def _values(reductions: list[Any], ids: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """A metric is named by its scorer, by its key if the scorer gives several values, and by how epochs are reduced."""
    for reduction in reductions:
        found = {str(sample.sample_id): sample.value for sample in reduction.samples}
        ordered = {each: found[each] for each in ids if each in found} | found
        reducer = reduction.reducer or "mean"
        keys = dict.fromkeys(key for value in found.values() if isinstance(value, dict) for key in value)
        for key in keys:
            parts = {each: value.get(key) for each, value in ordered.items() if isinstance(value, dict)}
            yield f"{reduction.scorer}.{key},{reducer}", parts
        if found and not keys:
            yield f"{reduction.scorer},{reducer}", ordered


def _number(value: Any, metric: str) -> float:
    try:
        if isinstance(value, str):
            value = _GRADES.get(value, _WORDS.get(value.lower(), value))
        return math.nan if value is None else float(value)
    except (ValueError, TypeError):
        raise ValueError(
            f"its {metric[:60]!r} has values such as {repr(value)[:60]}, which are no numbers: choose another --metric"
        ) from None


def _hash(sample: Any) -> int:
    """Shuffling a question's choices changes its target's letter, and leaves it the same question."""
    question = sample.input if isinstance(sample.input, str) else [message.text for message in sample.input]
    content = json.dumps([question, sorted(sample.choices) if sample.choices else sample.target])
    return int.from_bytes(hashlib.sha256(content.encode()).digest()[:8])
