import json
import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Exit, Option

from rankcore._coreset.candidates import require_comparable
from rankcore._coreset.coreset import Coreset, load
from rankcore.cli import _candidates as scored
from rankcore.cli import options as shared
from rankcore.inputs.logs.choosing import listed

# The statuses 1 and 2 are those of refusals.
STATUSES = {True: 0, False: 3, None: 4}
VERDICTS = {
    True: "Passed: the candidate is no worse than the baseline by more than {}.",
    False: "Failed: the candidate is worse than the baseline by more than {}.",
    None: "Undecided: the candidate may be worse than the baseline by more than {}. A larger subset can tell.",
}
MARGIN_HELP = (
    "How much worse the candidate may be; for a perplexity, by what share. The exit status is then 0 if it is shown to "
    "be within that, 3 if it is shown not to be, and 4 if the subset cannot tell."
)


@shared.taking(scored.PromptOptions, scored.ProbabilityOptions, shared.FileOptions)
def compare(
    coreset_file: scored.CoresetFile,
    baseline: Annotated[Path, Argument(help=f"One model's results. {scored.RESULTS_HELP}")],
    candidate: Annotated[Path, Argument(help="Those of the model to compare with it.")],
    margin: Annotated[float | None, Option(min=0, help=MARGIN_HELP)] = None,
    confidence: scored.Confidence = 0.95,
    reference: scored.Reference = None,
    print_json: shared.Json = False,
    **given: Any,
) -> None:
    """Say which of two models is better on the full set, or gate on a regression."""
    coreset = load(coreset_file)
    files = scored.probability_files([baseline, candidate], given.pop("probabilities", None))
    old, new = (
        _one_model(coreset, path, given | {"probabilities": [files[path]] if files else None})
        for path in (baseline, candidate)
    )
    require_comparable([*old.sources, *new.sources])
    both = scored.Candidates(old.names + new.names, np.hstack([old.values, new.values]), old.left_out + new.left_out)
    relative = scored.is_perplexity(coreset)
    allowed = math.log1p(margin or 0) if relative else margin or 0
    verdict = coreset.compare(new.table, old.table, allowed, confidence=confidence, reference=reference)
    scores = np.hstack([coreset.score(each.table) for each in (old, new)])
    models = dict(zip(("baseline", "candidate"), scored.described(coreset, both, scores, confidence), strict=True))
    changes = (scored.shown(coreset, each) for each in (verdict.margin, *verdict.interval))
    difference, low, high = (None if each is None else each - relative for each in changes)
    better = {"first": "candidate", "second": "baseline", None: None}[verdict.better]

    both.say_what_was_left_out()
    if print_json:
        call = {"better": better, "difference": difference, "low": low, "high": high, "relative": relative}
        gate = {"margin": margin, "within_margin": None if margin is None else verdict.within_margin}
        print(json.dumps(models | call | gate | {"confidence": confidence}))
    else:
        keys = "score", "low", "high"
        rows = [[role, *(scored.number(own[key]) for key in keys), own["name"]] for role, own in models.items()]
        change = [
            "relative change" if relative else "difference",
            *(scored.number(each, "+") for each in (difference, low, high)),
            "",
        ]
        scored.print_table([["", *keys, "model"], *rows, change])
        print(f"The {better} is better" if better else "Too close to call", f"at {confidence * 100:g}% confidence.")
        if margin is not None:
            print(VERDICTS[verdict.within_margin].format(f"{margin * 100:g}%" if relative else f"{margin:g}"))
    if margin is not None:
        raise Exit(STATUSES[verdict.within_margin])


def _one_model(coreset: Coreset, path: Path, options: dict[str, Any]) -> scored.Candidates:
    found = scored.read_candidates(coreset, [path], options)
    if len(found.names) != 1:
        raise ValueError(
            f"{path} holds the results of {len(found.names):,} models or runs ({listed(found.names, 4)}): name the "
            "folder or file of one, or rank them all with `rankcore score`"
        )
    return found
