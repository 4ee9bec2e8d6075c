"""An assessment in words and a table."""

from rankcore.assessment.outcomes import outcomes_of
from rankcore.assessment.results import Assessment

FIGURES = {
    "kendall_distance": "Kendall distance",
    "kendall_tau": "Kendall tau",
    "sign_accuracy": "sign accuracy",
    "top_k_overlap": "top quarter found",
}
OUTCOMES = {
    "better": "the coreset is better",
    "same": "about the same",
    "unclear": "no clear difference",
    "worse": "uniform is better",
}


def describe(assessment: Assessment) -> str:
    """Put an assessment into a table of plain text, as `rankcore assess` prints it.

    Args:
        assessment: The result of `assess`.

    Returns:
        The figures of each forecast, and whether the coreset differs from a uniform sample beyond their error.
    """
    outcomes = outcomes_of(assessment)
    lines = [
        f"{assessment.size:,} of {assessment.examples:,} examples by {assessment.method}, cross-validated over "
        f"{probes_in_words(assessment)} (+/- one standard error)",
        *chronology_notes(assessment),
        *design_notes(assessment),
    ]
    for regime, title in regime_titles(assessment).items():
        if (forecast := assessment.forecasts.get(regime)) is None:
            lines += ["", f"{title}: too few held-out probes differ to tell"]
            continue
        lines += ["", f"{f'{title} ({forecast.pairs:,} pairs)':46}{'coreset':19}uniform"]
        lines += [
            f"  {label:44}{format(getattr(forecast.coreset, name), '.3f'):19}{getattr(forecast.uniform, name):.3f}"
            for name, label in FIGURES.items()
        ]
        lines.append(f"  {'worth':44}{format(forecast.worth, '.2f'):19}({OUTCOMES[outcomes[regime]]})")
    return "\n".join(lines)


def regime_titles(assessment: Assessment) -> dict[str, str]:
    """Name the models that each forecast is for."""
    if assessment.chronological:
        return {"all": "later checkpoints", "frontier": "the best checkpoints", "stronger": "stronger checkpoints"}
    return {
        "all": "models like the probes",
        "frontier": "the best models",
        "stronger": "models stronger than the probes",
    }


def probes_in_words(assessment: Assessment) -> str:
    if assessment.chronological:
        runs = "one run" if assessment.groups == 1 else f"{assessment.groups} runs"
        return f"{assessment.probes:,} checkpoints of {runs}"
    related = f" in {assessment.groups:,} groups" if assessment.groups < assessment.probes else ""
    return f"{assessment.probes:,} probes{related}"


def design_notes(assessment: Assessment) -> list[str]:
    """Say what was ranked and what was spent, unless those were plain means and a number of examples."""
    notes = []
    if assessment.figure != "mean":
        notes.append(f"Models are ranked by their {assessment.figure}. The uniform sample follows the same shares.")
    if assessment.budget is not None:
        notes.append(
            f"The size is that of a uniform sample which costs the coreset's budget of {assessment.budget:,g}."
        )
    if assessment.uses_probabilities:
        notes.append("The coreset's scores use the models' probabilities, and the uniform sample's do not.")
    return notes


def chronology_notes(assessment: Assessment) -> list[str]:
    """Say how the probes were split, if that was not at random."""
    if not assessment.chronological:
        return []
    return [
        "There are too few groups to hold some out, so earlier checkpoints selected and later ones were ranked.",
        "The order of the columns was taken for the order of training. The figures say nothing of other runs.",
    ]
