import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from rankcore.assessment.costs import given_costs
from rankcore.assessment.report import write_report
from rankcore.cli import options as shared


@shared.taking(*shared.SELECTING)
def report(
    losses: shared.Losses,
    size: shared.Size,
    output: Annotated[Path, Option(help="The page to write (.html).")],
    labels: Annotated[Path | None, Option(help="Each example's class, if LOSSES has none.")] = None,
    evaluation_seconds: Annotated[float | None, Option(help="Of one candidate on one example.")] = None,
    training_seconds: Annotated[float | None, Option(help="Of one candidate. By default 0.")] = None,
    probe_evaluation_seconds: Annotated[float | None, Option(help="By default, as for a candidate.")] = None,
    probe_training_seconds: Annotated[float | None, Option(help="By default, as for a candidate.")] = None,
    other_size: Annotated[list[int] | None, Option(help="A size to plot beside --size; repeatable.")] = None,
    baseline: Annotated[list[str] | None, Option(help="A method to plot beside uniform; repeatable.")] = None,
    title: Annotated[str | None, Option(help="By default, the name of LOSSES.")] = None,
    splits: Annotated[int | None, Option(help="How many times to hold probes out, as for assess.")] = None,
    print_json: shared.Json = False,
    **given: Any,
) -> None:
    """Write one HTML page on how far a coreset can be trusted, and whether it pays."""
    table, options = shared.read_selection(losses, labels=labels, **given)
    costs = given_costs(
        evaluation=evaluation_seconds,
        training=training_seconds,
        probe_evaluation=probe_evaluation_seconds,
        probe_training=probe_training_seconds,
    )
    page = {"costs": costs, "sizes": other_size, "baselines": baseline, "splits": splits, "title": title or losses.name}
    findings = write_report(table, size, output, **{**page, **options})
    shared.say_what_was_read(table, options, print_json)
    print(json.dumps(findings.as_dict()) if print_json else f"{findings.verdict}\nWrote {output}")
