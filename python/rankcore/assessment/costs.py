"""When a coreset repays what it took to make."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TypeVar

from rankcore._util.arguments import real_number, whole_number

Model = TypeVar("Model")
MAX_COUNT = 2**62


@dataclass(frozen=True, kw_only=True)
class Costs:
    """In seconds, or in any one unit."""

    evaluation: float
    """Of one candidate on one example."""
    training: float = 0.0
    """Of one candidate, with all else that does not depend on the number of examples."""
    probe_evaluation: float | None = None
    probe_training: float | None = None
    """Both are a candidate's unless given. Pass 0 for work that is needed anyway, or is already done."""
    selection: float = 0.0

    def __post_init__(self) -> None:
        for name in (each.name for each in fields(self)):
            if getattr(self, name) is not None or not name.startswith("probe_"):
                real_number(name, getattr(self, name), zero_allowed=name != "evaluation")


def given_costs(**costs: float | None) -> Costs | None:
    """From a command's options, of which any may be missing."""
    given = {name: value for name, value in costs.items() if value is not None}
    if given and "evaluation" not in given:
        raise ValueError("a break-even needs the time to evaluate one example: add --evaluation-seconds")
    return Costs(**given) if given else None


@dataclass(frozen=True)
class BreakEven:
    overhead: float
    """Of training and evaluating the probes, and selecting."""
    with_coreset: float
    without_coreset: float
    """Both for one candidate."""
    candidates: int | None
    """The fewest at which the coreset costs no more in all. None if it saves nothing on a candidate."""

    @property
    def max_speedup(self) -> float:
        """What a long search approaches."""
        return self.without_coreset / self.with_coreset

    def speedup(self, candidates: int) -> float:
        """Of a whole search, overhead included."""
        count = whole_number("candidates", candidates, 1, MAX_COUNT)
        return count * self.without_coreset / (self.overhead + count * self.with_coreset)


def break_even(costs: Costs, *, examples: int, size: int, probes: int, worth: float | None = None) -> BreakEven:
    """Compare a search on a coreset with one on the full set.

    With `worth`, from `assess`, compare it with a uniform sample that ranks as well, which needs no probes.
    """
    if not isinstance(costs, Costs):
        raise TypeError(f"costs must be a Costs, such as Costs(evaluation=0.001), not {type(costs).__name__}")
    examples = whole_number("examples", examples, 1, MAX_COUNT)
    size, probes = whole_number("size", size, 1, examples), whole_number("probes", probes, 0, MAX_COUNT)
    rival = examples if worth is None else min(real_number("worth", worth) * size, examples)
    training = costs.training if costs.probe_training is None else costs.probe_training
    evaluation = costs.evaluation if costs.probe_evaluation is None else costs.probe_evaluation
    overhead = probes * (training + examples * evaluation) + costs.selection
    saving = (rival - size) * costs.evaluation
    repaid = overhead / saving if saving > 0 else math.inf
    return BreakEven(
        overhead=overhead,
        with_coreset=costs.training + size * costs.evaluation,
        without_coreset=costs.training + rival * costs.evaluation,
        candidates=math.ceil(repaid * (1 - 1e-12)) if math.isfinite(repaid) else None,  # Rounding must not add one.
    )


def measure_costs(
    train: Callable[[], Model],
    evaluate: Callable[[Model], object],
    *,
    examples: int,
    select: Callable[[], object] | None = None,
    repeats: int = 3,
) -> Costs:
    """Time your own functions, in seconds. Each must return only when its work is done, on a GPU too.

    Args:
        train: Makes one candidate, ready to evaluate.
        evaluate: Evaluates a candidate. Its first call is a warm-up, and is not timed.
        examples: How many examples `evaluate` goes through.
        select: Makes the coreset. It is called once.
        repeats: How many candidates to take the mean of.
    """
    examples, repeats = whole_number("examples", examples, 1, MAX_COUNT), whole_number("repeats", repeats, 1, MAX_COUNT)
    training = evaluation = selection = 0.0
    for repeat in range(repeats):
        model, seconds = timed(train)
        training += seconds
        if not repeat:
            evaluate(model)
        evaluation += timed(evaluate, model)[1]
    if select is not None:
        selection = timed(select)[1]
    return Costs(evaluation=evaluation / repeats / examples, training=training / repeats, selection=selection)


def timed(function: Callable[..., Model], *arguments: object) -> tuple[Model, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start
