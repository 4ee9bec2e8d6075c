import json
from typing import Annotated, Any

from typer import Option

from rankcore import assessment
from rankcore.cli import options as shared


@shared.taking(shared.BudgetOptions, *shared.SELECTING)
def assess(
    losses: shared.Losses,
    size: Annotated[list[int] | None, Option(help="How many examples the coreset has; repeatable.")] = None,
    splits: Annotated[int | None, Option(help="How many times to hold probes out. By default 12 to 96.")] = None,
    cluster: shared.Cluster = None,
    print_json: shared.Json = False,
    **given: Any,
) -> None:
    """Forecast how well a coreset ranks unseen models, beside a uniform sample."""
    if bool(size) == (given["budget"] is not None):
        raise ValueError("give either --size or --budget, and not both")
    table, options = shared.read_selection(losses, cluster=cluster, **given)
    options = {"splits": splits, **options}
    results = assessment.assess_sizes(table, size, **options) if size else [assessment.assess(table, **options)]
    shared.say_what_was_read(table, options, print_json)
    if print_json:
        print("\n".join(json.dumps(result.as_dict()) for result in results))
    else:
        print("\n\n\n".join(map(assessment.describe, results)))
