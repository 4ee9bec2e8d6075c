"""Which differences between candidates a subset can vouch for. `estimation` has the equations of the test."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.candidates import reference_losses
from rankcore._coreset.estimation import Errors, Estimator
from rankcore._coreset.results import Comparison, Ranking
from rankcore._coreset.scoring import is_sample, scores_of, sharpened_scores, two_sided_z, warn_of_no_chances
from rankcore._coreset.subset import Floats
from rankcore._coreset.thresholds import reference_threshold, sampling_threshold
from rankcore.inputs.opening import LossesLike

MAX_CANDIDATES = 4096


def compared(
    estimator: Estimator,
    columns: NDArray[Any],
    allowed: float,
    confidence: float,
    reference: LossesLike | None,
    probabilities: NDArray[Any] | None = None,
) -> Comparison:
    """`allowed` is how much worse than the second column the first may be."""
    subset = estimator.subset
    scores, z, means, errors = _pairs(estimator, columns)
    bar = max(two_sided_z(confidence), _reference_bar(estimator, reference, confidence))

    gap, sign = float(scores[0] - scores[1]), -1 if subset.higher_is_better else 1
    low, high = (gap, gap) if len(subset) == subset.n else (-math.inf, math.inf)
    if is_sample(subset) and bar < math.inf:
        below, above = (float(side[0, 1]) for side in errors.reach(bar))
        low, high = min(gap, float(means[0] - means[1]) - below), max(gap, float(means[0] - means[1]) + above)
    better: Literal["first", "second"] | None = None
    if abs(z[0, 1]) >= bar:
        better = "first" if sign * gap < 0 else "second"
    least_worse, most_worse = sorted([sign * low, sign * high])
    within = True if better == "first" or most_worse <= allowed else False if least_worse > allowed else None
    if probabilities is not None:
        calls = np.zeros((2, 2), np.int8) if better is None else np.sign(scores - scores[:, None]).astype(np.int8)
        scores = _in_line_with(calls, sharpened_scores(estimator, columns, probabilities), scores)
        gap = min(max(float(scores[0] - scores[1]), low), high)
    return Comparison(better, gap, float(z[0, 1]), confidence, (low, high), within)


def ranked(
    estimator: Estimator,
    columns: NDArray[Any],
    names: tuple[str, ...] | None,
    confidence: float,
    reference: LossesLike | None,
    probabilities: NDArray[Any] | None = None,
) -> Ranking:
    scores, z, _, _ = _pairs(estimator, columns)
    bar = max(sampling_threshold(z, confidence), _reference_bar(estimator, reference, confidence))
    sign = -1 if estimator.subset.higher_is_better else 1
    calls = (-sign * np.sign(z) * (np.abs(z) >= bar)).astype(np.int8)
    if probabilities is not None:
        scores = _in_line_with(sign * calls, sharpened_scores(estimator, columns, probabilities), scores)
    return Ranking(scores, z, calls, np.argsort(sign * scores, kind="stable"), confidence, names)


def _in_line_with(calls: NDArray[Any], sharpened: Floats, plain: Floats) -> Floats:
    """Two models whose sharpened scores go against a call keep their plain ones. A call of 1 says that i is below j."""
    is_plain = np.zeros(len(plain), bool)
    while True:
        scores = np.where(is_plain, plain, sharpened)
        against = (calls > 0) & (scores[:, None] >= scores)
        if not (further := (against.any(0) | against.any(1)) & ~is_plain).any():
            return scores
        is_plain |= further


def _pairs(estimator: Estimator, columns: NDArray[Any]) -> tuple[Floats, Floats, Floats, Errors]:
    """The scores; every pair's z score; and the means that those rest on, with the errors of their differences."""
    if columns.shape[1] > MAX_CANDIDATES:
        raise ValueError(
            f"there are {columns.shape[1]:,} models, and all pairs of at most {MAX_CANDIDATES:,} are tested: "
            "pass those with the best scores"
        )
    subset, scores, columns = estimator.subset, scores_of(estimator, columns), columns.astype(np.float64, copy=False)
    means, errors = estimator.means(columns), estimator.pair_errors(columns)
    order = np.sign(scores[:, None] - scores)
    if len(subset) == subset.n and not np.ptp(subset.weights):
        return scores, np.where(order == 0, 0, np.copysign(np.inf, order)), means, errors
    z = errors.z_scores(means[:, None] - means)
    # A call never contradicts the scores.
    return scores, np.where(z * order > 0, z, 0), means, errors


def _reference_bar(estimator: Estimator, reference: LossesLike | None, confidence: float) -> float:
    """The least z score of a call, as far as the reference or the lack of chances sets it."""
    subset = estimator.subset
    if len(subset) == subset.n or (reference is None and is_sample(subset)):
        return 0
    if reference is None:
        mend = "pass reference=, the full losses of a dozen or more models that were not probes"
        warn_of_no_chances(subset, f"no pair is called: {mend}", stacklevel=5)
        return math.inf
    columns, full_sums = reference_losses(subset, reference, confidence)
    return reference_threshold(_pairs(estimator, columns)[1], full_sums, confidence)
