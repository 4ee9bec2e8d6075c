import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from rankcore._coreset.coreset import load
from rankcore._coreset.export import WRITERS, write_export
from rankcore._coreset.harness_export import HARNESSES, RUNS_FOLDER, write_for_harness
from rankcore._util.arguments import one_of
from rankcore._util.destinations import check_writable
from rankcore._util.printing import printable
from rankcore.cli._candidates import CoresetFile

TARGETS = (*HARNESSES, *(suffix[1:] for suffix in WRITERS))


def export(
    coreset_file: CoresetFile,
    output: Annotated[Path, Option(help="The file to write.")],
    target: Annotated[
        str | None,
        Option("--for", help=f"One of: {', '.join(TARGETS)}. By default the probes' harness, or as --output ends."),
    ] = None,
    task: Annotated[str | None, Option(help="The harness's task, if the coreset was not selected from logs.")] = None,
) -> None:
    """Write a coreset's examples for a harness or another tool, and print the command to run next."""
    check_writable(output, [coreset_file])
    coreset, by_suffix = load(coreset_file), output.suffix.lower()[1:]
    harness = None if by_suffix == "csv" else (coreset.source or {}).get("harness")
    target = one_of("--for", target or harness or by_suffix, TARGETS)
    wrote = f"Wrote {len(coreset):,} of {coreset.n:,} examples to {output}."
    if target in HARNESSES:
        written = write_for_harness(coreset, target, output, task)
        scoring = [
            "rankcore",
            "score",
            str(coreset_file),
            RUNS_FOLDER,
            *["--any-prompts"] * written.prompts_will_differ,
        ]
        lines = [f"{wrote} Run each model on them:", f"  {written.command}", *written.notes]
        lines += ["Then:", f"  {shlex.join(scoring)}"]
    else:
        if task is not None or by_suffix != target:
            raise ValueError(f"--for {target} takes an --output that ends in .{target}, and no --task")
        write_export(coreset, output)
        lines = [
            f"{wrote} Evaluate each model on them. Then:",
            f"  rankcore score {shlex.quote(str(coreset_file))} RESULTS",
        ]
    print(*map(printable, lines), sep="\n")
