"""The checked terms of a race."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rankcore._util.arguments import check_cost_terms, checked_confidence, flag, real_number, whole_number

MOST_EXAMPLES = 2**31 - 1
MOST_CANDIDATES = 1_000_000
# Squares of such losses are still finite.
LARGEST_LOSS = 1e100


@dataclass(frozen=True)
class Rules:
    confidence: float
    tolerance: float
    top: int
    budget: int | None
    higher_is_better: bool
    call_cost: float
    loss_range: tuple[float, float] | None
    cost: Callable[[Any], float] | None
    cost_weight: float
    max_cost: float | None

    def __post_init__(self) -> None:
        checked_confidence(self.confidence)
        real_number("tolerance", self.tolerance, zero_allowed=True)
        whole_number("top", self.top, 1, MOST_CANDIDATES)
        if self.budget is not None:
            is_whole = isinstance(self.budget, float) and self.budget % 1 == 0  # As 1e6 is.
            whole_number("budget", int(self.budget) if is_whole else self.budget, 1, 2**63 - 1)
        flag("higher_is_better", self.higher_is_better)
        real_number("call_cost", self.call_cost, zero_allowed=True)
        check_cost_terms(self.cost, self.cost_weight, self.max_cost)
        try:
            low, high = (0, 1) if self.loss_range is None else self.loss_range
            is_range = -LARGEST_LOSS <= low < high <= LARGEST_LOSS
        except (TypeError, ValueError):
            is_range = False
        if not is_range:
            raise ValueError(f"loss_range must be two finite numbers in order, such as (0, 1), not {self.loss_range!r}")
        if self.loss_range is not None:
            object.__setattr__(self, "loss_range", (float(low), float(high)))

    @property
    def sign(self) -> int:
        """Turns values so that lower is better, and back."""
        return -1 if self.higher_is_better else 1
