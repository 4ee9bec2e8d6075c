import hashlib
import json
import math
import os
from collections import Counter
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from rankcore._matrix.arranging import arrange
from rankcore._matrix.ids import rows_by_id
from rankcore._matrix.table import rows_of
from rankcore._race import one_call
from rankcore._race.losses import Evaluate
from rankcore._race.renaming import renamed
from rankcore._race.results import RaceResult
from rankcore._util.arguments import real_number
from rankcore._util.destinations import check_plot
from rankcore._util.printing import printable
from rankcore.cli import options as shared
from rankcore.cli._outside_command import OutsideCommand
from rankcore.inputs.containers import naming
from rankcore.inputs.files import read_amounts, read_labels, read_losses
from rankcore.inputs.matching import lined_up
from rankcore.inputs.text import decoding, open_text

COMMAND_HELP = (
    "Runs without a shell, with {candidate} filled in. It reads one example a line from standard input or the file "
    "{examples}, and gives one loss a line on standard output or in the file {output}."
)
STANDING_KEYS = ("name", "fate", "estimate", "low", "high", "evaluations", "calls", "cost", "error")


@dataclass
class RaceOptions:
    """Those that go to the race as they are."""

    confidence: Annotated[float, Option(help="The least chance that the winner is right.")] = 0.95
    tolerance: Annotated[float, Option(help="A winner may trail the best by this much.")] = 0.0
    top: Annotated[int, Option(help="How many winners there are.")] = 1
    budget: Annotated[int | None, Option(help="The most evaluations to make.")] = None
    call_cost: Annotated[float, Option(help="The fixed cost of one run of the command, in examples.")] = 0
    loss_range: Annotated[tuple[float, float] | None, Option(help="The lowest and highest possible loss.")] = None
    cost_weight: Annotated[float, Option(help="Each unit of --costs is as bad as this much loss.")] = 0.0
    max_cost: Annotated[float | None, Option(help="Evaluate no candidate that costs more.")] = None
    aggregate: Annotated[str, Option(help="micro, the mean over all examples, or macro, that of task means.")] = "micro"
    seed: shared.Seed = 0
    cluster: shared.Cluster = None
    gpus: Annotated[bool, Option("--gpus", help="On a cluster, run a call on each GPU, not each core.")] = False
    progress: shared.ShowProgress = None


@dataclass
class Field:
    """What is raced. `keys` and `label` are what a journal knows the candidates and the rest by."""

    evaluate: Evaluate[str]
    candidates: list[str]
    n: int
    keys: list[str]
    label: str
    terms: dict[str, Any] = field(default_factory=dict)


@shared.taking(RaceOptions, shared.FileOptions)
def race(
    candidates: Annotated[list[str] | None, Argument(help="Names or files; with --replay, by default all.")] = None,
    command: Annotated[str | None, Option(help=COMMAND_HELP)] = None,
    examples: Annotated[str | None, Option(help="How many there are, or a file with one id a line.")] = None,
    candidates_file: Annotated[Path | None, Option(help="More candidates, one a line.")] = None,
    timeout: Annotated[float | None, Option(help="A run of more seconds fails its candidate.")] = None,
    replay: Annotated[Path | None, Option(help="In place of --command: a file of known losses to look up.")] = None,
    higher_is_better: Annotated[
        bool | None, Option("--higher-is-better/--lower-is-better", help="By default lower, or as --replay says.")
    ] = None,
    probes: Annotated[Path | None, Option(help="A file of other models' losses, to steer the samples.")] = None,
    costs: Annotated[Path | None, Option(help="Each candidate's cost, one a line, alone or beside its name.")] = None,
    tasks: Annotated[Path | None, Option(help="Each example's task, one a line.")] = None,
    example_weights: Annotated[Path | None, Option(help="How much each example counts, one a line.")] = None,
    journal: Annotated[Path | None, Option(help="A file that records every loss, to resume from.")] = None,
    plot: Annotated[Path | None, Option(help="A .png, .svg or .pdf file for a picture of the race.")] = None,
    print_json: shared.Json = False,
    **given: Any,
) -> None:
    """Find the best candidate with few evaluations, by running a command on samples of the examples."""
    if plot is not None:
        check_plot(plot)
    terms = {each.name: given.pop(each.name) for each in fields(RaceOptions)}
    reading = {name: value for name, value in given.items() if value is not None}
    names = [*(candidates or ()), *(_lines(candidates_file) if candidates_file else ())]
    _refuse_repeats(names, "candidate")
    ids: list[Any] | None
    if replay is not None and command is None and examples is None:
        entered, ids = _replayed(replay, reading, names, higher_is_better)
    elif replay is None and command is not None and examples is not None:
        ids = None if examples.isdecimal() else _lines(Path(examples))
        entered = _commanded(command, names, ids, int(examples) if ids is None else len(ids), timeout, bool(journal))
        entered.terms["higher_is_better"] = bool(higher_is_better)
    else:
        raise ValueError("give --command with --examples, or else --replay")
    terms |= entered.terms
    if probes is not None:
        table = read_losses(probes, **reading)
        has_ids = ids is not None and table.example_ids is not None
        terms["probes"] = rows_of(table, rows_by_id("--probes", table.example_ids, ids)) if has_ids else table
    if tasks is not None:
        terms["tasks"] = lined_up("--tasks", read_labels(tasks), ids, entered.n)
    if example_weights is not None:
        terms["example_weights"] = lined_up("--example-weights", read_amounts(example_weights), ids, entered.n)
    if costs is not None:
        terms["cost"] = _costs(costs, entered.candidates).__getitem__
    result = one_call.race(
        entered.evaluate,
        entered.candidates,
        entered.n,
        journal=journal,
        names=entered.keys,
        label=entered.label,
        **terms,
    )
    result = renamed(result, entered.candidates, entered.candidates)
    print(_as_json(result) if print_json else "\n".join(map(printable, str(result).splitlines())))
    if plot is not None:
        result.plot(plot)


def _commanded(
    command: str, names: list[str], ids: list[str] | None, n: int, timeout: float | None, has_journal: bool
) -> Field:
    _refuse_repeats(ids or [], "example")
    evaluate = OutsideCommand(command, ids, None if timeout is None else real_number("--timeout", timeout))
    keys = [_with_content(name) for name in names] if has_journal else names
    listed = "" if ids is None else f" on the examples {_digest(json.dumps(ids).encode())}"
    # A command may hold a secret, such as a key to a service, so the journal gets only its hash.
    return Field(evaluate, names, n, keys, f"the command {_digest(json.dumps(evaluate.words).encode())}{listed}")


def _replayed(
    path: Path, reading: dict[str, Any], names: list[str], higher_is_better: bool | None
) -> tuple[Field, list[Any] | None]:
    table = read_losses(path, **reading)
    arrange(table.losses, None, None)
    losses = np.asarray(table.losses)
    columns = {str(name): place for place, name in enumerate(table.probe_names or range(losses.shape[1]))}
    if len(columns) < losses.shape[1]:
        _refuse_repeats(list(table.probe_names or ()), "model")
    if unknown := [name for name in names if name not in columns]:
        raise ValueError(f"{path} has no model {unknown[0]!r}: its first is {next(iter(columns))!r}")
    names = names or list(columns)
    terms = {
        "higher_is_better": table.higher_is_better(higher_is_better),
        "tasks": table.tasks,
        "example_weights": table.example_weights,
    }
    label = f"the losses {_digest(np.ascontiguousarray(losses).data)}"
    ids = None if table.example_ids is None else np.asarray(table.example_ids).tolist()
    return Field(lambda name, rows: losses[rows, columns[name]], names, len(losses), names, label, terms), ids


def _costs(path: Path, names: list[str]) -> dict[str, float]:
    amounts = read_amounts(path)
    if not isinstance(amounts, dict):
        if len(amounts) != len(names):
            raise ValueError(f"{path} has {len(amounts):,} costs: give one for each of the {len(names):,} candidates")
        return dict(zip(names, amounts.tolist(), strict=True))
    by_name = {str(name): cost for name, cost in amounts.items()}
    if missing := [name for name in names if name not in by_name]:
        raise ValueError(f"{path} has no cost for {missing[0]!r}")
    return by_name


def _with_content(name: str) -> str:
    """A checkpoint that is written again under its old name is another candidate."""
    if not os.path.isfile(name):  # noqa: PTH113  (Unlike Path's method, it takes a name of any length.)
        return name
    with Path(name).open("rb") as file:
        return f"{name} [{hashlib.file_digest(file, 'sha256').hexdigest()[:12]}]"


def _digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _lines(path: Path) -> list[str]:
    path.stat()  # Arrow's error for a missing file would be taken for damage.
    with naming(path), decoding(None), open_text(path, None) as file:
        return [line for line in map(str.strip, file) if line]


def _refuse_repeats(names: list[str], what: str) -> None:
    if len(set(names)) < len(names):
        raise ValueError(f"the {what} {Counter(names).most_common(1)[0][0]!r} stands twice: list each once")


def _as_json(result: RaceResult[str]) -> str:
    def plain(value: object) -> object:
        return None if isinstance(value, float) and not math.isfinite(value) else value

    keys = "best", "winners", "decided", "running", "confidence", "higher_is_better", "evaluations", "full_evaluations"
    standings = [{key: plain(getattr(each, key)) for key in STANDING_KEYS} for each in result.standings]
    return json.dumps({key: getattr(result, key) for key in keys} | {"saving": result.saving, "candidates": standings})
