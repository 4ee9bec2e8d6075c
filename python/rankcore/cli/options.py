"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rankcore._cluster import workers_for
from rankcore._matrix.table import LossTable
from rankcore._methods import METHODS
from rankcore._util.arguments import option_value
from rankcore.inputs.files import read_labels, read_losses

Command = Callable[..., None]

Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Size = Annotated[int, Option(help="How many examples to pick.")]

Losses = Annotated[
    Path,
    Argument(help="A .npy, .npz, .pt, .safetensors, .csv, .tsv or .parquet file, a folder of shards, or a loss store."),
]
Groups = Annotated[Path | None, Option(help="Each probe's group of related probes, one a line, if LOSSES has none.")]
HigherIsBetter = Annotated[bool, Option("--higher-is-better", help="The values are accuracies.")]
ExampleAxis = Annotated[int | None, Option(help="0 if examples are rows, 1 if they are columns.")]
ThirdAxis = Annotated[str | None, Option(help="A 3-D array's last axis: seeds or fidelities.")]
Labels = Annotated[Path | None, Option(help="For stratified: classes, if LOSSES has none.")]
Gradients = Annotated[Path | None, Option(help="For gradient-matching: a file with a row for each example.")]
Cluster = Annotated[str | None, Option(help="Run on Ray: local, auto or HOST:PORT.")]
ShowProgress = Annotated[bool | None, Option(help="By default, a bar shows on a terminal.")]


@dataclass
class MatrixOptions:
    """What the losses mean, and how the work on them runs."""

    groups: Groups = None
    seed: Seed = 0
    higher_is_better: HigherIsBetter = False
    example_axis: ExampleAxis = None
    third_axis: ThirdAxis = None
    labels: Labels = None
    gradients: Gradients = None
    threads: Annotated[int | None, Option(help="By default OMP_NUM_THREADS, or else one for each core.")] = None
    progress: ShowProgress = None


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
    key: Annotated[str | None, Option(help="The array with the losses, in a file of several.")] = None
    id_column: Annotated[str | None, Option(help="The column of example ids.")] = None
    label_column: Annotated[str | None, Option(help="The column of class labels.")] = None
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


selecting = taking(MethodOptions, MatrixOptions, FileOptions)


def read_selection(losses: Path, **given: Any) -> tuple[LossTable, dict[str, Any]]:
    """The losses, and the keywords of `select` or `assess`, from a command's shared options."""
    options = {name: value for name, value in given.items() if value is not None}
    reading = {field.name: options.pop(field.name) for field in fields(FileOptions) if field.name in options}
    table = read_losses(losses, workers=workers_for(options.get("cluster")), **reading)
    options |= {name: read_labels(options[name]) for name in ("labels", "groups") if name in options}
    if "gradients" in options:
        options["gradients"] = read_losses(options["gradients"]).losses
    settings = named_values(options.pop("option", []))
    return table, options | settings


def named_values(settings: list[str]) -> dict[str, Any]:
    """From NAME=VALUE strings."""
    values = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise ValueError(f"an option must be written NAME=VALUE, not {setting!r}")
        values[name.replace("-", "_")] = option_value(text)
    return values
