"""Everything that the report shows."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from rankcore._coreset.coreset import Coreset
from rankcore._matrix.arrays import annotation
from rankcore._methods import METHODS, option_names
from rankcore._methods.request import Request
from rankcore._util.arguments import one_of
from rankcore.assessment.costs import BreakEven, Costs, break_even, timed
from rankcore.assessment.forecasting import assess_request
from rankcore.assessment.outcomes import outcomes_of
from rankcore.assessment.plots.balance import ClassShares
from rankcore.assessment.report.racing import examples_in_a_race
from rankcore.assessment.report.verdict import Verdict, judge
from rankcore.assessment.results import Assessment

SIZE_FACTORS = (1 / 8, 1 / 4, 1 / 2, 2, 4)


@dataclass(frozen=True, eq=False)
class Findings:
    """Everything that the report shows.

    Attributes:
        verdict: How the coreset compares with a uniform sample, in words.
        coreset: The coreset that `select` gives on all the probes.
        assessment: The result of `assess` at the coreset's size.
        curves: The assessments of every size and method, the reported method first.
        classes: Each class's share of the full set and of the coreset, or None without labels.
        tasks: The same for each task, or None without tasks.
        costs: The costs that were given, with the time of the selection. If None, the break-evens count evaluations.
        against_full: The break-even against a search on the full set.
        against_uniform: The break-even against a uniform sample that ranks as well. That sample is larger than the
            coreset only if the coreset is clearly better on models like the probes.
        against_race: The break-even against a race for the best candidate, from a race among the probes.
    """

    verdict: Verdict
    coreset: Coreset
    assessment: Assessment = field(repr=False)
    curves: tuple[Assessment, ...] = field(repr=False)
    classes: ClassShares | None = field(repr=False)
    tasks: ClassShares | None = field(repr=False)
    costs: Costs | None
    against_full: BreakEven
    against_uniform: BreakEven
    against_race: BreakEven

    def as_dict(self) -> dict[str, Any]:
        """Convert the findings to plain JSON values, as `rankcore report --json` prints them.

        Returns:
            The verdict, the assessment, the costs and the break-evens, by name.
        """
        records = "verdict", "against_full", "against_uniform", "against_race"
        return {
            **{name: asdict(getattr(self, name)) for name in records},
            "costs": self.costs and asdict(self.costs),
            "assessment": self.assessment.as_dict(),
        }


def labels_for(method: str, labels: Any) -> Any:
    """A report takes labels with any method, but one that does not use them would refuse them."""
    return labels if "labels" in option_names(method) else None


def _takes_shares(method: str, request: Request) -> bool:
    return METHODS[method].takes_shares and request.weighted


def examine(
    request: Request,
    size: int,
    *,
    sizes: Iterable[int] | None,
    baselines: Iterable[str] | None,
    labels: Any,
    costs: Costs | None,
    groups: Any,
    splits: int | None,
    progress: bool | None,
) -> Findings:
    for name, given in {"sizes": sizes, "baselines": baselines}.items():
        if not isinstance(given, Iterable | None):
            raise TypeError(f"{name} must be a list, not {given!r}")
    labels = request.own_labels if labels is None else request.for_examples("labels", labels)
    size, examples = request.checked_size(size), request.view.examples
    if labels is not None:
        labels = annotation("labels", labels, examples, "examples")

    def assessed(asked: Request, at: list[int]) -> list[Assessment]:
        return assess_request(asked, at, groups, splits, progress) if at else []

    if sizes is None:
        sizes = [each for factor in SIZE_FACTORS if 1 < (each := round(factor * size)) < examples]
    others = sorted({request.checked_size(each) for each in sizes} - {size})
    if baselines is None:
        baselines = ["top-variance", *([] if labels is None else ["stratified"])]
        baselines = [name for name in baselines if request.design.shares is None or _takes_shares(name, request)]
    names = [one_of("a baseline", name, METHODS) for name in ([baselines] if isinstance(baselines, str) else baselines)]
    rivals = [
        replace(request, demands_link=False).with_method(name, labels_for(name, labels), {})
        for name in dict.fromkeys(names)
        if name not in (request.method, "uniform")
    ]
    for rival in rivals:
        rival.checked_size(max([size, *others]))

    # On its own, so that the figures are exactly those of `assess`.
    [assessment] = assessed(request, [size])
    curves = [assessment, *assessed(request, others)]
    for rival in rivals:
        curves += assessed(rival, [size, *others])
    verdict = judge(assessment, [each for each in curves[1:] if each.size == size])

    coreset, seconds = timed(lambda: request.select(size, progress))
    costs = costs and replace(costs, selection=costs.selection or seconds)
    priced, shape = costs or Costs(evaluation=1), {"examples": examples, "size": size, "probes": assessment.probes}
    is_ahead = outcomes_of(assessment)["all"] == "better"
    return Findings(
        verdict=verdict,
        coreset=coreset,
        assessment=assessment,
        curves=tuple(curves),
        classes=None if labels is None else ClassShares.of(coreset, labels),
        tasks=None if coreset.tasks is None else ClassShares.of_tasks(coreset),
        costs=costs,
        against_full=break_even(priced, **shape),
        against_uniform=break_even(priced, **shape, worth=assessment.worth if is_ahead else 1),
        against_race=break_even(priced, **shape, worth=examples_in_a_race(request) / size),
    )
