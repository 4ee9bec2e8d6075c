from pathlib import Path
from typing import Annotated

from typer import Option

from rankcore._util.destinations import check_destination, check_plot
from rankcore.bench import plotting, report
from rankcore.bench.case import grid
from rankcore.bench.functions import FUNCTIONS
from rankcore.bench.runner import REPEATS, TIME_LIMIT, sweep
from rankcore.bench.selector import NAMES
from rankcore.bench.synthetic import GENERATORS
from rankcore.cli.options import Json, Seed, say_what_was_read
from rankcore.inputs.files import read_losses

SELECTOR_HELP = (
    f"One of {', '.join(NAMES)}, module:function or file.py:function, with any options as :name=value,name=value; "
    "repeatable. By default, rankcore and the installed peers."
)
FUNCTION_HELP = f"What the drop-in and its peers maximise: {', '.join(FUNCTIONS)}; repeatable. By default the first."


def bench(
    selector: Annotated[list[str] | None, Option(help=SELECTOR_HELP)] = None,
    examples: Annotated[list[int] | None, Option("--examples", "-n", help="Rows; repeatable.")] = None,
    probes: Annotated[list[int] | None, Option("--probes", "-M", help="Columns; repeatable.")] = None,
    size: Annotated[list[int] | None, Option("--size", "-m", help="Examples to pick; repeatable.")] = None,
    threads: Annotated[list[int] | None, Option(help="By default 1; repeatable.")] = None,
    function: Annotated[list[str] | None, Option(help=FUNCTION_HELP)] = None,
    data: Annotated[str, Option(help=f"{', '.join(GENERATORS)}, or a file of losses.")] = "continuous",
    seed: Seed = 0,
    repeats: Annotated[int, Option(help="The best of this many runs counts.")] = REPEATS,
    time_limit: Annotated[float, Option(help="Seconds for each measurement, with all its repeats.")] = TIME_LIMIT,
    output: Annotated[Path | None, Option(help="Save the results, as .json or .csv.")] = None,
    plot: Annotated[Path | None, Option(help="Draw the results, as .png, .svg or .pdf.")] = None,
    as_json: Json = False,
) -> None:
    """Time selectors beside the installed peers."""
    if output:
        check_destination(output, report.WRITERS, source=data)
    if plot:
        check_plot(plot)
    cases = grid(examples, probes, size, threads, data=data, seed=seed, functions=function)
    measurements = sweep(selector, cases, repeats=repeats, time_limit=time_limit)
    if data not in GENERATORS:
        # Only time and memory are measured, so every selector takes the values for losses.
        say_what_was_read(read_losses(data), {"higher_is_better": False}, as_json)
    print((report.as_json if as_json else report.table)(measurements))
    if output:
        report.save(measurements, output)
    if plot:
        plotting.plot(measurements, plot)
