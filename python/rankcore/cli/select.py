from pathlib import Path
from typing import Annotated, Any

from typer import Option

from rankcore._coreset.export import WRITERS, as_json
from rankcore._select import selection
from rankcore.cli import options as shared


@shared.selecting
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
    inputs = losses, given["labels"], given["gradients"], given["groups"]
    sources = [source for source in inputs if source and source.exists()]
    if output.exists() and any(map(output.samefile, sources)):
        raise ValueError(f"--output {output} would overwrite the input: choose another name")
    if output.suffix.lower() in (".npy", ".tsv", ".txt", ".parquet", ".pt", ".safetensors", ".xlsx"):
        raise ValueError(f"--output {output} names a format that a coreset is not written in: use .npz, .csv or .json")
    if not output.parent.is_dir():
        raise ValueError(f"--output {output} is in a folder that does not exist")
    table, options = shared.read_selection(losses, cluster=cluster, **given)
    coreset = selection.select(table, size, **{"target_tau": target_tau, "loss_kind": loss_kind, **options})
    (coreset.export if output.suffix.lower() in WRITERS else coreset.save)(output)
    if print_json:
        print(as_json(coreset))
    else:
        print(f"Picked {len(coreset):,} of {coreset.n:,} examples by {coreset.method}, and wrote {output}")
