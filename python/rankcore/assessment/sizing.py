"""The smallest size that is forecast to reach a Kendall tau.

The `all` forecast must exceed the target by 1.28 standard errors, which allows for probes that happen to be easier to
rank than later models. The size is found to within 15%.
"""

import math
from typing import Any

from rankcore._methods.request import Request
from rankcore._util.arguments import real_number
from rankcore._util.blas import single_threaded_blas
from rankcore._util.progress import Progress
from rankcore.assessment.cross_validation import CrossValidation
from rankcore.assessment.pooling import Pairs

FIRST_GUESS = 256
MAX_SIZE = 100_000
MAX_SHARE = 0.9
MAX_LEAP = 4
RESOLUTION = 1.15
STANDARD_ERRORS = 1.28  # The truth falls further below the forecast one time in ten.


def size_for_tau(request: Request, target: object, groups: Any, progress: bool | None) -> int:
    target = real_number("target_tau", target, below=1)
    request.checked_size(1)
    largest = min(MAX_SIZE, math.ceil(MAX_SHARE * request.view.examples), request.options.get("pool") or MAX_SIZE)
    size = min(FIRST_GUESS, largest)
    failed, reached = 0, math.inf
    with Progress(progress) as bar, single_threaded_blas():
        validation = CrossValidation(request, groups, None, bar)
        while True:
            pairs = Pairs(validation.splits, validation.run(validation.splits, size), validation.clusters)
            tau = pairs.coreset_tau()
            # With no pair flipped the standard error is 0, so the margin is at least one flipped pair.
            cautious = tau.value - max(2 / pairs.count, STANDARD_ERRORS * tau.standard_error)
            failed, reached = (failed, size) if cautious >= target else (size, reached)
            if failed >= largest:
                ranked = "later checkpoints" if validation.chronological else "held-out probes"
                raise ValueError(
                    f"no size up to {largest:,} is forecast to reach a Kendall tau of {target}: there, "
                    f"{pairs.count:,} pairs of {ranked} reach {tau:.3f}, or {cautious:.3f} after a margin for error. "
                    "Lower the target, add probes, or evaluate on all examples"
                )
            if reached <= max(failed * RESOLUTION, failed + 1):
                return int(reached)
            size = min(_next_guess(size, (1 - cautious) / (1 - target), failed, reached), largest)


def _next_guess(size: int, excess: float, failed: int, reached: float) -> int:
    """Distance falls about as the root of the size. Each guess narrows the bracket, even where that is wrong."""
    guess = size * max(1 / MAX_LEAP, min(MAX_LEAP, excess**2))
    low, high = max(math.floor(failed * RESOLUTION), failed + 1), min(reached / RESOLUTION, reached - 1)
    return math.ceil(min(max(guess, low), high)) if low <= high else round(math.sqrt(max(failed, 1) * reached))
