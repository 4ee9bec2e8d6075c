import json
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from rankcore._coreset.coreset import load
from rankcore.cli import _candidates as scored
from rankcore.cli import options as shared


@shared.taking(scored.PromptOptions, scored.ProbabilityOptions, shared.FileOptions)
def score(
    coreset_file: scored.CoresetFile,
    results: Annotated[list[Path], Argument(help=scored.RESULTS_HELP)],
    by_task: Annotated[bool, Option("--by-task", help="Also estimate each task's score.")] = False,
    confidence: scored.Confidence = 0.95,
    reference: scored.Reference = None,
    print_json: shared.Json = False,
    **given: Any,
) -> None:
    """Estimate models' scores on the full set, with intervals, in bands of those too close to call."""
    coreset = load(coreset_file)
    candidates = scored.read_candidates(coreset, results, given)
    ranking = coreset.rank(candidates.table, confidence=confidence, reference=reference)
    models = scored.described(coreset, candidates, ranking.scores, confidence)
    for band, columns in enumerate(ranking.bands, 1):
        for column in columns:
            models[int(column)]["band"] = band
    for task, estimates in coreset.score_by_task(candidates.values).items() if by_task else ():
        for model, estimate in zip(models, np.asarray(estimates), strict=True):
            model.setdefault("tasks", {})[str(task)] = scored.shown(coreset, estimate)

    candidates.say_what_was_left_out()
    if print_json:
        print(json.dumps({"models": models, "confidence": confidence, "higher_is_better": coreset.higher_is_better}))
        return
    rows = [["band", "score", "low", "high", "model"]]
    for model in (models[int(column)] for columns in ranking.bands for column in columns):
        rows.append([str(model["band"]), *(scored.number(model[key]) for key in rows[0][1:4]), model["name"]])
        rows += [["", scored.number(each), "", "", f"  {task}"] for task, each in model.get("tasks", {}).items()]
    scored.print_table(rows)
    print(
        f"From {len(coreset):,} of {coreset.n:,} examples, at {confidence * 100:g}% confidence; "
        f"{'higher' if coreset.higher_is_better else 'lower'} is better. A band's models are too close to call "
        "against its first."
    )
