import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from rankcore._coreset.export import WRITERS, as_json
from rankcore._select import selection
from rankcore._util.destinations import check_coreset_destination
from rankcore._util.printing import printable
from rankcore.cli import options as shared


@shared.taking(shared.BudgetOptions, *shared.SELECTING)
def select(
    losses: shared.Losses,
    output: Annotated[Path, Option(help="A coreset file (.npz), or an export (.csv, .json).")],
    size: Annotated[int | None, Option(help="How many examples to pick.")] = None,
    target_tau: Annotated[
        float | None, Option(help="In place of --size: the Kendall tau to reach on unseen models.")
    ] = None,
    loss_kind: Annotated[str | None, Option(help="What the values are; kept in the coreset.")] = None,
    cluster: shared.Cluster = None,
    print_json: shared.Json = False,
    **given: Any,
) -> None:
    """Pick a coreset from a file of probe losses."""
    check_coreset_destination(output, [losses, *(each for each in given.values() if isinstance(each, Path))])
    table, options = shared.read_selection(losses, cluster=cluster, **given)
    options = {"target_tau": target_tau, "loss_kind": loss_kind, **options}
    coreset = selection.select(table, size, **options)
    (coreset.export if output.suffix.lower() in WRITERS else coreset.save)(output)
    shared.say_what_was_read(table, options, print_json)
    if print_json:
        print(as_json(coreset))
    else:
        cost = "" if coreset.costs is None else f" at a cost of {coreset.costs.sum():,.10g}"
        print(f"Picked {len(coreset):,} of {coreset.n:,} examples by {coreset.method}{cost}, and wrote {output}")
        if (harness := (coreset.source or {}).get("harness")) and output.suffix.lower() not in WRITERS:
            print(f"Next: rankcore export {printable(shlex.quote(str(output)))} --for {harness} --output samples.json")
        elif coreset.weights.min() < coreset.weights.max():
            print("Score with its weights. For a harness that prints a plain mean, select with --equal-weights.")
