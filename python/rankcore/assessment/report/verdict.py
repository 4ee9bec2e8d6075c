"""An assessment in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rankcore.assessment.outcomes import Outcome, is_clearly_ahead, outcomes_of
from rankcore.assessment.results import Assessment
from rankcore.assessment.text import chronology_notes, design_notes, probes_in_words, regime_titles

POOR_TAU = 0.6
FEW_GROUPS = 16
HEADLINES = {
    "better": "The coreset ranks better than uniform sampling.",
    "same": "Uniform sampling would do as well.",
    "unclear": "These probes show no clear gain over uniform sampling.",
    "worse": "The coreset ranks worse than uniform sampling.",
}
COMPARISONS = {
    "better": "it is better than",
    "same": "it is about as good as",
    "unclear": "there is too little evidence to tell it from",
    "worse": "it is worse than",
}


@dataclass(frozen=True)
class Verdict:
    """How a coreset compares with a uniform sample of the same size. `str` gives the whole text.

    Each forecast is judged by itself, with standard errors on the logarithm of its worth. It is better if the worth is
    at least 1.2 and over two errors above 1, while Kendall's tau is two errors above 0.2, since an edge near chance is
    of no use. It is worse if the worth is at most 1/1.2 and over two errors below 1. It is the same if the worth is
    within a factor of 1.2 of 1, and two errors either way stay between 1/2 and 2. Otherwise, or on fewer than 20 pairs
    of probes, it is unclear. A baseline is said to do better only by two errors of the difference.

    Attributes:
        outcome: "better" if it gains on every kind of model, and "mixed" if it gains overall, but no gain is shown for
            the best or the stronger models. "same", "unclear" and "worse" concern models like the probes.
        headline: The outcome in one sentence.
        evidence: The figures behind the headline.
        notes: What else a reader should know, such as where the headline does not hold.
    """

    outcome: Outcome | Literal["mixed"]
    headline: str
    evidence: str
    notes: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join([self.headline, self.evidence, *self.notes])


def judge(assessment: Assessment, rivals: Sequence[Assessment] = ()) -> Verdict:
    """`rivals` are the other methods at the same size."""
    if assessment.size == assessment.examples:
        return Verdict("same", "The coreset is the full set.", "It ranks exactly, and saves nothing.", ())
    outcomes, titles = outcomes_of(assessment), regime_titles(assessment)
    overall = outcomes["all"]
    ranked = titles["all"] if assessment.chronological else "held-out probes"
    evidence = (
        f"On {assessment.size:,} of {assessment.examples:,} examples, it put {assessment.kendall_distance:.1%} of the "
        f"pairs of {ranked} in the wrong order, and a uniform sample {assessment.uniform_kendall_distance:.1%}."
    )
    if overall == "better":
        evidence += f" A uniform sample needs about {assessment.worth:.1f} times as many examples to do as well."
    elif overall == "unclear":
        evidence += " That is too little evidence for a call either way."
    notes = [*chronology_notes(assessment), *design_notes(assessment)]
    notes += [*_accuracy_notes(assessment), *_regime_notes(assessment, outcomes)]
    notes += [
        f"The method {rival.method} did better, with {rival.kendall_distance:.1%} of pairs in the wrong order."
        for rival in rivals
        if is_clearly_ahead(rival, assessment)
    ]
    if (assessment.probes if assessment.chronological else assessment.groups) < FEW_GROUPS:
        wanted = "groups" if assessment.groups < assessment.probes and not assessment.chronological else "of them"
        notes.append(f"With only {probes_in_words(assessment)}, every figure is rough. Aim for 32 or more {wanted}.")
    without_gain = [title for regime, title in titles.items() if outcomes.get(regime) != "better"]
    if overall == "better" and without_gain:
        headline = (
            f"The coreset beats uniform sampling overall, but shows no clear gain for {' or '.join(without_gain)}."
        )
        return Verdict("mixed", headline, evidence, tuple(notes))
    return Verdict(overall, HEADLINES[overall], evidence, tuple(notes))


def _regime_notes(assessment: Assessment, outcomes: dict[str, Outcome]) -> list[str]:
    """Report the models for which the overall outcome would mislead."""
    notes, overall = [], outcomes["all"]
    for regime, models in regime_titles(assessment).items():
        if (forecast := assessment.forecasts.get(regime)) is None:
            notes.append(f"These probes give no forecast for {models}.")
        elif (outcome := outcomes[regime]) != overall and {outcome, overall} & {"better", "worse"}:
            notes.append(
                f"Among {models}, {COMPARISONS[outcome]} a uniform sample: "
                f"{forecast.coreset.kendall_distance.value:.1%} of pairs in the wrong order, "
                f"against {forecast.uniform.kendall_distance.value:.1%}."
            )
    return notes


def _accuracy_notes(assessment: Assessment) -> list[str]:
    if assessment.kendall_tau < POOR_TAU:
        return [
            f"The ranking is poor at this size (Kendall's tau is {assessment.kendall_tau:.2f}): "
            "use more examples, or treat these models as tied."
        ]
    if assessment.frontier and (tau := assessment.frontier.coreset.kendall_tau.value) < POOR_TAU:
        return [
            f"The best models are too close to order at this size (Kendall's tau among them is {tau:.2f}): "
            "shortlist with the subset, and evaluate the finalists on more examples."
        ]
    return []
