import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rankcore._util.destinations import check_plot
from rankcore.cli import options as shared
from rankcore.experiments import Task, describe, plot_distortion, run_experiments
from rankcore.experiments.grid import FAMILIES, FRACTIONS, PROBES, SEEDS
from rankcore.search import SPACES, open_table

SELECTOR_HELP = "A method, with any options as :name=value,name=value; or methods or ablations. Repeatable."
LOW, HIGH = {"steps": 40}, {"steps": 400}


@dataclass
class SpaceOptions:
    space_option: Annotated[list[str] | None, Option(help="A setting of the space as NAME=VALUE; repeatable.")] = None
    data: Annotated[Path | None, Option(help="The images, as for `rankcore probe`. By default, 8 x 8 digits.")] = None
    data_option: Annotated[list[str] | None, Option(help="Such as resolution=14 or classes=100; repeatable.")] = None
    low: Annotated[list[str] | None, Option(help="The pool's training; repeatable. By default steps=40.")] = None
    high: Annotated[list[str] | None, Option(help="The retraining; repeatable. By default steps=400.")] = None
    architectures: Annotated[int, Option(help="How many are trained at the low fidelity.")] = Task.architectures
    references: Annotated[int, Option(help="How many are retrained for the fidelity gap.")] = Task.references
    candidates: Annotated[int, Option(help="How many a search scores; 0 for no searches.")] = Task.candidates
    strategy: Annotated[str, Option(help="random, evolution, guided or hep-enas.")] = Task.strategy
    loss: Annotated[str, Option(help="cross_entropy, error, or one like top5_error.")] = Task.loss
    device: Annotated[str, Option(help="auto, or a PyTorch device such as cpu or cuda:1.")] = "auto"


@dataclass
class TableOptions:
    dataset: Annotated[str, Option(help="Of --table: cifar10, cifar100 or imagenet16.")] = "cifar10"


@shared.taking(TableOptions, SpaceOptions, shared.MatrixOptions, shared.FileOptions)
def experiments(
    output: Annotated[Path, Option(help="The folder of results. Repeat the command to resume it or add to it.")],
    losses: Annotated[Path | None, Argument(help="A file or folder of losses, as for `rankcore select`.")] = None,
    space: Annotated[str | None, Option(help=f"In place of LOSSES, train one of: {', '.join(SPACES)}.")] = None,
    table: Annotated[Path | None, Option(help="In place of LOSSES, a NAS table, for its fidelity gap.")] = None,
    selector: Annotated[list[str], Option(help=SELECTOR_HELP)] = list(FAMILIES),  # noqa: B006
    fraction: Annotated[list[float], Option(help="A subset's share of the examples; repeatable.")] = list(FRACTIONS),  # noqa: B006
    probes: Annotated[list[int], Option(help="How many models select; repeatable.")] = list(PROBES),  # noqa: B006
    seeds: Annotated[int, Option(help="How often each grid point is repeated.")] = SEEDS,
    plot: Annotated[Path | None, Option(help="Draw distortion against size, as .png, .svg or .pdf.")] = None,
    threads: Annotated[int, Option(help="CPU threads. For training, more pay only on idle cores.")] = 1,
    seed: shared.Seed = 0,
    progress: shared.ShowProgress = None,
    print_json: shared.Json = False,
    **given: Any,
) -> None:
    """Compare the selectors on held-out models, over sizes, probes and seeds."""
    if [losses, space, table].count(None) != 2:
        raise ValueError("give one of LOSSES, --space and --table")
    for_space = _taken(given, SpaceOptions, space, "--space")
    for_losses = _taken(given, shared.MatrixOptions, losses, "LOSSES")
    for_losses |= _taken(given, shared.FileOptions, losses, "LOSSES")
    for_table = _taken(given, TableOptions, table, "--table")
    if plot and table:
        raise ValueError("a table has no losses to select from, and so nothing to plot: leave out --plot")
    if plot:
        check_plot(plot)
    run: dict[str, Any] = {"selectors": selector, "fractions": fraction, "probes": probes, "seeds": seeds}
    run |= {"seed": seed, "threads": threads, "progress": progress}
    if losses:
        matrix, options = shared.read_selection(losses, **for_losses)
        results = run_experiments(matrix, output, **run, **options)
        shared.say_what_was_read(matrix, options, print_json)
    elif table:
        results = run_experiments(open_table(table, **for_table, progress=progress), output, **run)
    else:
        from rankcore.torch.probe_file import using_threads

        with using_threads(threads):
            results = run_experiments(_task(str(space), seed, **for_space), output, **run)
    print(json.dumps(results.as_dict()) if print_json else f"{describe(results)}\n\nEvery figure is in {output}")
    if plot:
        plot_distortion({losses.name if losses else str(space): results}, plot)


def _taken(given: dict[str, Any], options: Any, owner: object, owner_name: str) -> dict[str, Any]:
    """The given options of one set, which are refused without their source."""
    own = [field for field in fields(options) if field.name in given]
    for field in own:
        if owner is None and given[field.name] != field.default:
            raise ValueError(f"--{field.name.replace('_', '-')} applies only with {owner_name}: leave it out")
    return {field.name: given[field.name] for field in own}


def _task(space: str, seed: int, data: Path | None, **options: Any) -> Task:
    from rankcore.experiments.named_task import named_task

    space_option, data_option, low, high = (
        shared.named_values(options.pop(name) or []) for name in ("space_option", "data_option", "low", "high")
    )
    low, high = (each if "epochs" in each else usual | each for each, usual in [(low, LOW), (high, HIGH)])
    return named_task(space, space_option, data, data_option, low, high, seed, **options)
