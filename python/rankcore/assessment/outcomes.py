"""Whether a coreset beats a uniform sample: the one rule behind `describe` and the report's verdict."""

import math
from typing import Literal

from rankcore.assessment.pooling import CLEAR
from rankcore.assessment.results import Assessment, Forecast

Outcome = Literal["better", "same", "unclear", "worse"]

# Drawing a few more rows at random is easier than making probes.
NEGLIGIBLE_WORTH = 1.2
CHANCE_TAU = 0.2
FEW_PAIRS = 20


def outcomes_of(assessment: Assessment) -> dict[str, Outcome]:
    """Judge each of the forecasts."""
    is_uniform = assessment.method == "uniform" and not assessment.uses_probabilities
    is_plain = is_uniform or assessment.size == assessment.examples
    return {regime: "same" if is_plain else _outcome(forecast) for regime, forecast in assessment.forecasts.items()}


def is_clearly_ahead(first: Assessment, second: Assessment) -> bool:
    """Whether one method beats both uniform sampling and another method, beyond the errors of the two."""
    (ahead, first_error), (behind, second_error) = _log_worth(first.all), _log_worth(second.all)
    return outcomes_of(first)["all"] == "better" and ahead - behind > CLEAR * math.hypot(first_error, second_error)


def _outcome(forecast: Forecast) -> Outcome:
    """A standard error of NaN fails every comparison, which leaves "unclear"."""
    worth, error = _log_worth(forecast)
    if forecast.pairs < FEW_PAIRS:
        return "unclear"
    if abs(worth) < math.log(NEGLIGIBLE_WORTH):
        return "same" if abs(worth) + CLEAR * error < math.log(2) else "unclear"
    # Near chance, a slight edge is worth many examples, and is still of no use.
    tau = forecast.coreset.kendall_tau
    if worth > 0 and tau.value - CLEAR * tau.standard_error < CHANCE_TAU:
        return "unclear"
    if abs(worth) > CLEAR * error + 1e-9:
        return "better" if worth > 0 else "worse"
    return "unclear"


def _log_worth(forecast: Forecast) -> tuple[float, float]:
    return math.log(forecast.worth.value), forecast.worth.standard_error / forecast.worth.value
