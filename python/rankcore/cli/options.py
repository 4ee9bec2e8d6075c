"""Options that several commands share."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from rankcore._cluster import workers_for
from rankcore._matrix.source import metrics_of
from rankcore._matrix.table import LossTable
from rankcore._methods import METHODS
from rankcore._util.arguments import option_value
from rankcore._util.printing import printable
from rankcore.inputs.files import read_amounts, read_labels, read_losses
from rankcore.inputs.formats import TABLE_SUFFIXES, format_of

Command = Callable[..., None]

Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Size = Annotated[int, Option(help="How many examples to pick.")]

Losses = Annotated[
    Path,
    Argument(
        help="Logs of lm-eval or Inspect; a .npy, .npz, .pt, .safetensors, .csv, .tsv, .jsonl, .xlsx or .parquet file; "
        "or a folder."
    ),
]
Groups = Annotated[Path | None, Option(help="Each probe's group of related probes, one a line, if LOSSES has none.")]
HigherIsBetter = Annotated[
    bool | None,
    Option("--higher-is-better/--lower-is-better", help="By default, as the names in LOSSES say, or else lower."),
]
ExampleAxis = Annotated[int | None, Option(help="0 if examples are rows, 1 if they are columns.")]
ThirdAxis = Annotated[str | None, Option(help="A 3-D array's last axis: seeds or fidelities.")]
Labels = Annotated[Path | None, Option(help="For stratified: classes, if LOSSES has none.")]
Gradients = Annotated[Path | None, Option(help="For gradient-matching: a file with a row for each example.")]
Cluster = Annotated[str | None, Option(help="Run on Ray: local, auto or HOST:PORT.")]
NoProbabilities = Annotated[
    bool | None, Option("--no-probabilities", help="Ignore the probabilities that come with the results.")
]
ShowProgress = Annotated[bool | None, Option(help="By default, a bar shows on a terminal.")]


@dataclass
class MatrixOptions:
    """What the losses mean, and how the work on them runs."""

    groups: Groups = None
    seed: Seed = 0
    higher_is_better: HigherIsBetter = None
    example_axis: ExampleAxis = None
    third_axis: ThirdAxis = None
    labels: Labels = None
    gradients: Gradients = None
    threads: Annotated[int | None, Option(help="By default OMP_NUM_THREADS, or else one for each core.")] = None
    progress: ShowProgress = None


@dataclass
class FigureOptions:
    """Which figure of the full set is estimated, and from what."""

    tasks: Annotated[Path | None, Option(help="Each example's task, one a line, if LOSSES has none.")] = None
    aggregate: Annotated[
        str | None, Option(help="micro, the mean over all examples (the default), or macro, the mean of task means.")
    ] = None
    example_weights: Annotated[Path | None, Option(help="How much each example counts, one a line.")] = None
    allow_missing: Annotated[bool | None, Option("--allow-missing", help="Accept probes that lack some results.")] = (
        None
    )
    probabilities: Annotated[
        Path | None, Option(help="A file like LOSSES with each probe's probability for the right answer.")
    ] = None
    no_probabilities: NoProbabilities = None


@dataclass
class BudgetOptions:
    budget: Annotated[float | None, Option(help="In place of --size: the most that the examples may cost.")] = None
    costs: Annotated[Path | None, Option(help="Each example's cost, one a line, if LOSSES has none.")] = None


@dataclass
class MethodOptions:
    method: Annotated[str, Option(help=f"One of: {', '.join(METHODS)}.")] = "quadrature"
    weighted: Annotated[bool, Option("--weighted/--equal-weights", help="Equal weights suit a plain mean.")] = True
    pool: Annotated[int | None, Option(help="For quadrature, dpp, herding: how many rows to pick from.")] = None
    option: Annotated[list[str] | None, Option(help="A method's option as NAME=VALUE; repeatable.")] = None
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto"
    backend: Annotated[str, Option(help="native, or the slow reference.")] = "native"


@dataclass
class FileOptions:
    metric: Annotated[
        list[str] | None, Option(help="A metric, scorer or column; with a filter, NAME,FILTER. Repeatable for logs.")
    ] = None
    only_tasks: Annotated[list[str] | None, Option(help="A task, group or wildcard in logs; repeatable.")] = None
    key: Annotated[str | None, Option(help="The array or sheet with the losses, in a file of several.")] = None
    id_column: Annotated[str | None, Option(help="The column of example ids.")] = None
    label_column: Annotated[str | None, Option(help="The column of class labels.")] = None
    model_column: Annotated[str | None, Option(help="The column that names the model, in a long table.")] = None
    task_column: Annotated[str | None, Option(help="The column of tasks, if it is not called task.")] = None
    cost_column: Annotated[str | None, Option(help="The column of the examples' costs, such as tokens.")] = None
    ignore_columns: Annotated[list[str] | None, Option(help="A name or wildcard to leave out; repeatable.")] = None
    probe_columns: Annotated[list[str] | None, Option(help="A name or wildcard of the probes; repeatable.")] = None
    header: Annotated[bool | None, Option(help="Whether a text file's first row holds names.")] = None
    delimiter: Annotated[str | None, Option(help="A text file's separator.")] = None
    decimal: Annotated[str | None, Option(help="A text file's decimal mark.")] = None
    encoding: Annotated[str | None, Option(help="A text file's encoding, if not UTF-8.")] = None


def taking(*sets: Callable[..., object]) -> Callable[[Command], Command]:
    """Gives a command the fields of these dataclasses as options, in its `**given`. Its own parameters come first."""

    def extended(command: Command) -> Command:
        parameters: dict[str, inspect.Parameter] = {}
        for source in command, *sets:
            for name, parameter in inspect.signature(source).parameters.items():
                if parameter.kind is not parameter.VAR_KEYWORD:
                    parameters.setdefault(name, parameter)
        vars(command)["__signature__"] = inspect.Signature(list(parameters.values()))
        command.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
        return command

    return extended


SELECTING = MethodOptions, FigureOptions, MatrixOptions, FileOptions


def read_selection(losses: Path, **given: Any) -> tuple[LossTable, dict[str, Any]]:
    """The losses, and the keywords of `select` or `assess`, from a command's shared options."""
    options = {name: value for name, value in given.items() if value is not None}
    reading = {field.name: options.pop(field.name) for field in fields(FileOptions) if field.name in options}
    reading["allow_missing"] = options.get("allow_missing", False)
    table = read_losses(losses, workers=workers_for(options.get("cluster")), **reading)
    options |= {name: read_labels(options[name]) for name in ("labels", "groups", "tasks") if name in options}
    options |= {name: read_amounts(options[name]) for name in ("example_weights", "costs") if name in options}
    if ignores_probabilities(options):
        table = replace(table, probabilities=None)
    if "gradients" in options:
        every_column = ["*"] if format_of(options["gradients"]) in TABLE_SUFFIXES else []
        options["gradients"] = read_losses(options["gradients"], probe_columns=every_column)
    settings = named_values(options.pop("option", []))
    return table, options | settings


def ignores_probabilities(options: dict[str, Any]) -> bool:
    """Takes --no-probabilities out of the options."""
    ignored = bool(options.pop("no_probabilities", False))
    if ignored and options.get("probabilities"):
        raise ValueError("give either --probabilities or --no-probabilities, and not both")
    return ignored


def say_what_was_read(table: LossTable, options: dict[str, Any], beside_json: bool) -> None:
    """Call it once the work is done, so that a refusal stays one line. JSON keeps standard output to itself."""
    examples, probes = table.losses.shape[:2]
    if options.get("example_axis") == 1:
        examples, probes, table = probes, examples, table.transposed()
    table = replace(table, loss_kind=options.get("loss_kind") or table.loss_kind)
    direction = "higher" if table.higher_is_better(options.get("higher_is_better")) else "lower"
    names = f" ({_first_few([repr(name[:40]) for name in table.probe_names], 3)})" if table.probe_names else ""
    left_out = f" Left out: {_first_few(table.left_out, 12)}." if table.left_out else ""
    tasks = "" if table.tasks is None or (count := len(np.unique(table.tasks))) < 2 else f" of {count:,} tasks"
    metrics = list(dict.fromkeys(map(repr, metrics_of(table.source.record).values()))) if table.source else []
    by = f" by {_first_few(metrics, 3)}" if metrics else ""
    by += ", with probabilities" if table.probabilities is not None or "probabilities" in options else ""
    line = f"Read {examples:,} examples{tasks} and {probes:,} probes{names}{by}; {direction} is better.{left_out}"
    print(
        printable(" ".join([line, *(table.source.notes if table.source else ())])),
        file=sys.stderr if beside_json else sys.stdout,
    )


def _first_few(items: Sequence[str], count: int) -> str:
    return ", ".join(items[:count]) + (f" and {len(items) - count:,} more" if len(items) > count else "")


def named_values(settings: list[str]) -> dict[str, Any]:
    """From NAME=VALUE strings."""
    values = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise ValueError(f"an option must be written NAME=VALUE, not {setting!r}")
        values[name.replace("-", "_")] = option_value(text)
    return values
