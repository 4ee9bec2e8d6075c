"""When a coreset repays what it took to make."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TypeVar

from rankcore._util.arguments import real_number, whole_number

__all__ = ["BreakEven", "Costs", "break_even", "measure_costs"]

Model = TypeVar("Model")
MAX_COUNT = 2**62


@dataclass(frozen=True, kw_only=True)
class Costs:
    """What the steps of a search cost, in seconds or in any one unit.

    Attributes:
        evaluation: The cost of evaluating one candidate on one example.
        training: The cost of training one candidate, with all else that does not depend on the number of examples.
        probe_evaluation: The same as `evaluation`, for a probe. By default it is a candidate's.
        probe_training: The same as `training`, for a probe. Pass 0 for work that is needed anyway, or is already done.
        selection: The cost of one `select`.
    """

    evaluation: float
    training: float = 0.0
    probe_evaluation: float | None = None
    probe_training: float | None = None
    selection: float = 0.0

    def __post_init__(self) -> None:
        for name in (each.name for each in fields(self)):
            if getattr(self, name) is not None or not name.startswith("probe_"):
                real_number(name, getattr(self, name), zero_allowed=name != "evaluation")


def given_costs(**costs: float | None) -> Costs | None:
    """Gather a command's options, any of which may be missing."""
    given = {name: value for name, value in costs.items() if value is not None}
    if given and "evaluation" not in given:
        raise ValueError("a break-even needs the time to evaluate one example: add --evaluation-seconds")
    return Costs(**given) if given else None


@dataclass(frozen=True)
class BreakEven:
    """When a search on a coreset becomes cheaper than one without.

    Attributes:
        overhead: The cost of training and evaluating the probes, and of selecting.
        with_coreset: The cost of one candidate on the coreset.
        without_coreset: The cost of one candidate on the full set, or on the uniform sample that it is compared with.
        candidates: The fewest candidates at which the coreset costs no more in all, or None if it saves nothing.
    """

    overhead: float
    with_coreset: float
    without_coreset: float
    candidates: int | None

    @property
    def max_speedup(self) -> float:
        """The speed-up that a long search approaches."""
        return self.without_coreset / self.with_coreset

    def speedup(self, candidates: int) -> float:
        """Compute the speed-up of a whole search, overhead included.

        Args:
            candidates: How many candidates the search evaluates.

        Returns:
            The search's cost without the coreset, divided by its cost with it.
        """
        count = whole_number("candidates", candidates, 1, MAX_COUNT)
        return count * self.without_coreset / (self.overhead + count * self.with_coreset)


def break_even(costs: Costs, *, examples: int, size: int, probes: int, worth: float | None = None) -> BreakEven:
    """Compare the cost of a search on a coreset with that of one on the full set.

    The break-even is the cost of the probes and the selection, over what each candidate saves. A candidate's training
    does not move it, but caps the speed-up.

    Args:
        costs: What each step costs.
        examples: How many examples the full set has.
        size: How many examples the coreset has.
        probes: How many probes are evaluated in full to select it.
        worth: The coreset's worth, from `assess`. With it, the comparison is with a uniform sample that ranks as well,
            which needs no probes.

    Returns:
        The costs of both searches, and the number of candidates from which the coreset pays.

    Example:
        >>> break_even(Costs(evaluation=0.002, training=5), examples=50_000, size=500, probes=32).candidates
        34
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

    Returns:
        The mean costs, for `break_even` or `write_report`.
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
