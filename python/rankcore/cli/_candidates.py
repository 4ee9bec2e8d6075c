"""Reading candidates' results for `score` and `compare`, and showing their scores."""

import math
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from typer import Argument, Option

from rankcore._coreset.candidates import Candidates as Matched
from rankcore._coreset.candidates import (
    finite_columns,
    joined_probabilities,
    on_the_subset,
    require_comparable,
    require_link,
)
from rankcore._coreset.coreset import Coreset
from rankcore._coreset.subset import Floats
from rankcore._matrix.direction import is_bare_measure
from rankcore._matrix.table import LossTable, rows_of
from rankcore._util.printing import printable
from rankcore.cli import options as shared
from rankcore.inputs.containers import naming
from rankcore.inputs.files import read_runs
from rankcore.inputs.formats import stem_of
from rankcore.inputs.metric_and_tasks import titled
from rankcore.inputs.opening import as_table
from rankcore.inputs.probabilities import with_probabilities

CoresetFile = Annotated[Path, Argument(metavar="CORESET", help="A file that `rankcore select` wrote.")]
Confidence = Annotated[float, Option(help="That of the intervals and calls.")]
Reference = Annotated[Path | None, Option(help="Full results of models that were no probes, to set the bar of calls.")]
RESULTS_HELP = "Logs of a harness, a table or an array, from a run of the subset or of the full set."


@dataclass
class PromptOptions:
    any_prompts: Annotated[
        bool, Option("--any-prompts", help="Accept runs whose prompts differ from those that the probes saw.")
    ] = False


@dataclass
class ProbabilityOptions:
    probabilities: Annotated[
        list[Path] | None,
        Option(
            help="A file of the models' probabilities for the right answer; one for each file of results, in order."
        ),
    ] = None
    no_probabilities: shared.NoProbabilities = None


@dataclass(frozen=True)
class Candidates:
    names: list[str]
    values: Floats
    """A row for each of the coreset's examples, and a column for each model."""
    left_out: list[str]
    probabilities: Floats | None = None
    sources: Sequence[tuple[str, Matched]] = ()
    """What each file gave, under its path."""

    @property
    def table(self) -> LossTable:
        return LossTable(self.values, probabilities=self.probabilities)

    def say_what_was_left_out(self) -> None:
        if self.left_out:
            print(printable(f"Left out: {'; '.join(self.left_out)}."), file=sys.stderr)


def read_candidates(coreset: Coreset, paths: list[Path], options: dict[str, Any]) -> Candidates:
    given = {name: value for name, value in options.items() if value is not None}
    named: list[tuple[str, Path]] = []
    ignored, files = shared.ignores_probabilities(given), probability_files(paths, given.pop("probabilities", None))
    parts, sources, left_out = [], [], list[str]()
    for path, table in read_runs(paths, coreset=coreset, **given):
        left_out += [each for each in table.left_out if each.endswith(")") or not each.startswith("column")]
        with naming(path):
            if path in files:
                require_link(coreset)
            found = _on_the_subset(coreset, table, False if ignored else files.pop(path, None))
            values = finite_columns(found.values)
        parts.append((values, found.probabilities))
        sources.append((str(path), found))
        named += [(name, path) for name in _names(table, path, values.shape[1])]
    for path in files:
        raise ValueError(f"{path}: several logs are read as one, so they take no --probabilities: leave it out")
    require_comparable(sources)
    counts = Counter(name for name, _ in named)
    names = [name if counts[name] == 1 else f"{name} ({path})" for name, path in named]
    joined = np.hstack([values for values, _ in parts], dtype=np.float64)
    return Candidates(names, joined, left_out, joined_probabilities(parts), sources)


def probability_files(results: list[Path], files: list[Path] | None) -> dict[Path, Path]:
    if files and len(files) != len(results):
        raise ValueError(
            f"there are {len(results):,} files of results, and {len(files):,} of probabilities: give --probabilities "
            "once for each, in the same order"
        )
    return dict(zip(results, files or (), strict=False))


def _on_the_subset(coreset: Coreset, table: LossTable, probabilities: Path | Literal[False] | None) -> Matched:
    """Probabilities are matched to the results' ids, or to the coreset if the results have none."""
    if probabilities and table.example_ids is None:
        own = _by_position(coreset, as_table(probabilities, allow_missing=True))
        return on_the_subset(coreset, _by_position(coreset, table), own)
    return on_the_subset(coreset, _by_position(coreset, with_probabilities(table, probabilities)))


def _by_position(coreset: Coreset, table: LossTable) -> LossTable:
    """The rows of a full run that no ids can match are those of the probes' file."""
    table = replace(table, left_out=())
    unmatched = table.example_ids is None or coreset.example_ids is None
    if not unmatched or np.shape(table.losses)[:1] != (coreset.n,):
        return table
    if len(coreset) == coreset.n and (np.diff(coreset.indices) < 0).any() and table.example_ids is None:
        raise ValueError("the coreset holds all examples in an order of its own, so the results need ids")
    if table.example_ids is not None and np.array_equal(np.sort(table.example_ids), np.arange(coreset.n)):
        return rows_of(table, np.argsort(table.example_ids)[coreset.indices])
    return rows_of(table, coreset.indices)


def _names(table: LossTable, path: Path, count: int) -> list[str]:
    """A lone column that is called "correct", or by the metric, belongs to the model that the file is named for."""
    names, metric = table.probe_names, table.source.record.get("metric") if table.source else None
    if count == 1 and (not names or titled([names[0]], metric) or is_bare_measure(names[0])):
        return [stem_of(path)]
    return list(names or (f"{stem_of(path)}[{column}]" for column in range(count)))


def is_perplexity(coreset: Coreset) -> bool:
    """The estimates are then of its logarithm."""
    return (coreset.source or {}).get("scale") == "perplexity"


def shown(coreset: Coreset, estimate: float) -> float | None:
    """On the harness's scale. None stands for no bound or no estimate, since JSON has no infinity."""
    with np.errstate(over="ignore"):
        value = float(np.exp(estimate) if is_perplexity(coreset) else estimate)
    return value if math.isfinite(value) else None


def described(coreset: Coreset, candidates: Candidates, scores: Floats, confidence: float) -> list[dict[str, Any]]:
    """A sharpened score can lie outside an interval of less than 95%, and is then shown at its end."""
    bounds = coreset.interval(candidates.values, confidence)
    figures = np.array([np.clip(scores, *bounds), *bounds])
    return [
        {"name": name, **{key: shown(coreset, each) for key, each in zip(("score", "low", "high"), own, strict=True)}}
        for name, own in zip(candidates.names, figures.T, strict=True)
    ]


def number(value: float | None, sign: str = "") -> str:
    return "-" if value is None else f"{value:{sign}#.4g}"


def print_table(rows: list[list[str]]) -> None:
    """The last column holds names, whose width on a terminal is not known."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(printable("  ".join(map(str.ljust, row, [*widths[:-1], 0]))))
