"""Bounds for uniform random samples of bounded losses. None holds for a subset chosen by looking at losses.

A finite set. Hoeffding's inequality gives each model's error a tail of 2 exp(-2m e^2), and the union bound adds L of
them. Without replacement, Serfling's inequality divides the exponent by 1 - (m - 1) / n. The sample's error is -(n - m)
/ m times that of the rows left out, and the same inequality for those gives the other term of r.

Pseudo-dimension. A loss is the integral over t from 0 to 1 of the indicator [loss > t]. So the deviation is at most the
integral of the indicators' deviations, and by Jensen's inequality a bound on E exp(s * deviation) that holds at every t
holds for the losses. At one t, the indicators have VC dimension at most D, and so at most S(k) patterns on k examples
(Sauer and Shelah). Summing over the patterns on the full set gives 2 S(n) exp(s^2 r / 8m). Symmetrising with a second
sample gives 2 S(2m) exp(s^2 / 2m), which by Hoeffding's comparison also holds without replacement. Chernoff's method
turns each into its bound.

The floor. Take D pairs of equally likely examples, and the 2^D models that err on one of each pair. The deviation is
sum abs(X_i) / 2m, where X_i is the difference of pair i's two counts. With u = m / D, E X^2 = u and E X^4 <= u + 3u^2,
so Hoelder's inequality gives E abs(X) >= u / sqrt(1 + 3u), the first term. One draw moves the deviation by at most 1 /
m, so its variance is at most 1 / 4m, and Cantelli's inequality gives the second.
"""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rankcore._coreset.coreset import Coreset
from rankcore._matrix.arrays import numbers
from rankcore._util.arguments import real_number, whole_number

LossRange = tuple[float, float]
MAX_SIZE = 2**62


@dataclass(frozen=True)
class Guarantee:
    """A bound on the errors of a uniform sample, which holds for all the models at once.

    Attributes:
        epsilon: The largest error of a plain mean. A pair whose margin is above twice this keeps its order.
        score_epsilon: The largest error of a `Coreset.score`. It equals `epsilon`, except for a coreset from an older
            file, whose scores add an offset.
        confidence: The probability that the bound holds, over the draw of the sample.
    """

    epsilon: float
    score_epsilon: float
    confidence: float


def guarantee(
    coreset: Coreset,
    *,
    models: int | None = None,
    pseudo_dimension: int | None = None,
    loss_range: LossRange | None = None,
    confidence: float = 0.95,
) -> Guarantee:
    """Apply `deviation_bound` to a coreset.

    Args:
        coreset: A coreset from `select(method="uniform")`. Any other is refused.
        models: How many models there are, as for `deviation_bound`.
        pseudo_dimension: In place of `models`, the pseudo-dimension of the class of loss functions.
        loss_range: The lowest and highest loss that is possible. A `loss_kind` of "error" needs none.
        confidence: The probability with which the bound must hold.

    Returns:
        The errors that no model's mean or score exceeds.
    """
    if not isinstance(coreset, Coreset):
        raise TypeError(f"coreset must be a Coreset, not {type(coreset).__name__}: for a size, use deviation_bound")
    # A chosen coreset that `refine` has topped up with uniform rows bears that method's name, but is not in order.
    plain = not np.ptp(coreset.weights) and coreset.scale == 1 and (np.diff(coreset.indices) > 0).all()
    if coreset.method != "uniform" or not plain:
        raise ValueError(
            "this bound holds only for one uniform sample, and this coreset is not one: "
            "use assess or measure_deviation, or select with method='uniform'"
        )
    if loss_range is None and coreset.loss_kind != "error":
        raise ValueError(
            f"this bound needs bounded losses, and the coreset's kind of loss is {coreset.loss_kind or 'unknown'}: "
            "pass the loss_range that no model can leave, and clip an unbounded loss to it"
        )
    epsilon = deviation_bound(
        len(coreset),
        loss_range=(0, 1) if loss_range is None else loss_range,
        models=models,
        pseudo_dimension=pseudo_dimension,
        examples=coreset.n,
        confidence=confidence,
    )
    return Guarantee(epsilon, epsilon + abs(coreset.offset), confidence)


def deviation_bound(
    size: int,
    *,
    loss_range: LossRange,
    models: int | None = None,
    pseudo_dimension: int | None = None,
    examples: int | None = None,
    confidence: float = 0.95,
) -> float:
    """Bound the error of every model's mean on a uniform sample.

    For a sample of m from n, a risk d = 1 - confidence, and losses in a range of width 1, the bound is:

        L models                 sqrt(r log(2L / d) / 2m)
        pseudo-dimension D       sqrt(2 log(2 S(2m) / d) / m), or with `examples` sqrt(r log(2 S(n) / d) / 2m) if less

    Here S(k) = (ek / D)^D, or 2^k if k <= D. Without `examples` r is 1, and with them it is min(1 - (m - 1) / n, (1 - m
    / n)(1 + 1 / m)). A network's pseudo-dimension is usually so large that the bound says nothing: count the search
    space instead.

    Args:
        size: The size of the sample.
        loss_range: The lowest and highest loss that is possible, not those that were seen.
        models: How many models there are. They must not depend on the sample: where a search proposes candidates from
            earlier scores, count the whole space.
        pseudo_dimension: In place of `models`, the pseudo-dimension of the class of loss functions.
        examples: The size of the full set. It gives the sharper bound for a sample without replacement.
        confidence: The probability with which the bound must hold.

    Returns:
        A distance from the full mean that no model's sample mean exceeds, with probability `confidence`.

    Example:
        >>> round(deviation_bound(2000, models=1000, loss_range=(0, 1)), 3)
        0.051
    """
    bound, largest = _upper_bound(loss_range, models, pseudo_dimension, examples, confidence)
    return bound(whole_number("size", size, 1, largest))


def sufficient_size(
    epsilon: float,
    *,
    loss_range: LossRange,
    models: int | None = None,
    pseudo_dimension: int | None = None,
    examples: int | None = None,
    confidence: float = 0.95,
) -> int:
    """Find the smallest uniform sample whose `deviation_bound` is at most `epsilon`.

    Args:
        epsilon: The largest error allowed. To keep the sign of a margin, pass less than half of that margin.
        loss_range: The lowest and highest loss that is possible, not those that were seen.
        models: How many models there are, as for `deviation_bound`.
        pseudo_dimension: In place of `models`, the pseudo-dimension of the class of loss functions.
        examples: The size of the full set. It gives the sharper bound for a sample without replacement.
        confidence: The probability with which the bound must hold.

    Returns:
        The size of the sample.

    Example:
        >>> sufficient_size(0.01, models=1000, loss_range=(0, 1))
        52984
    """
    return _first_size(*_upper_bound(loss_range, models, pseudo_dimension, examples, confidence), epsilon)


def deviation_floor(size: int, *, loss_range: LossRange, pseudo_dimension: int, confidence: float = 0.95) -> float:
    """Compute how low a bound from the pseudo-dimension alone could be, for the mean of independent draws.

    It is (sqrt(D / (D + 3m)) - sqrt(d / ((1 - d) m))) / 2, or 0 if that is negative, in the terms of `deviation_bound`.
    It is a worst case, and says nothing of your models.

    Args:
        size: How many examples are drawn.
        loss_range: The lowest and highest loss that is possible, not those that were seen.
        pseudo_dimension: The pseudo-dimension of the class of loss functions.
        confidence: The probability with which the bound must hold.

    Returns:
        A deviation that the worst class exceeds with probability at least `1 - confidence`. A floor of 0 says nothing.
    """
    return _lower_bound(loss_range, pseudo_dimension, confidence)(whole_number("size", size, 1, MAX_SIZE))


def necessary_size(epsilon: float, *, loss_range: LossRange, pseudo_dimension: int, confidence: float = 0.95) -> int:
    """Find how many independent draws the worst class of models needs, to stay within `epsilon`.

    Args:
        epsilon: The largest error allowed.
        loss_range: The lowest and highest loss that is possible, not those that were seen.
        pseudo_dimension: The pseudo-dimension of the class of loss functions.
        confidence: The probability with which the bound must hold.

    Returns:
        A size such that every smaller one has a `deviation_floor` above `epsilon`.
    """
    floor = _lower_bound(loss_range, pseudo_dimension, confidence)
    # The floor may rise before it falls.
    return _first_size(lambda size: min(floor(1), floor(size)), MAX_SIZE, epsilon)


def _upper_bound(
    loss_range: LossRange, models: int | None, dimension: int | None, examples: int | None, confidence: float
) -> tuple[Callable[[int], float], int]:
    """The bound as a function of the size, and the largest size."""
    if (models is None) == (dimension is None):
        raise ValueError("give either models, the number of candidates, or their pseudo_dimension")
    width, log_risk = _width(loss_range), math.log(2 / (1 - real_number("confidence", confidence, below=1)))
    n = None if examples is None else whole_number("examples", examples, 1, MAX_SIZE)
    log_models = math.inf if models is None else _log_count(models)
    d = None if dimension is None else whole_number("pseudo_dimension", dimension, 1, MAX_SIZE)
    if d and n:
        log_models = _log_patterns(n, d)

    def bound(m: int) -> float:
        # Serfling's factor, for the sample or for the rows that it leaves out.
        shrinkage = 1 if n is None else min((n - m + 1) / n, (n - m) / n * (1 + 1 / m))
        union = shrinkage * (log_models + log_risk) / (2 * m)
        symmetrised = 2 * (_log_patterns(2 * m, d) + log_risk) / m if d else math.inf
        return width * math.sqrt(min(union, symmetrised, 1))

    return bound, n or MAX_SIZE


def _lower_bound(loss_range: LossRange, dimension: int, confidence: float) -> Callable[[int], float]:
    width, d = _width(loss_range), whole_number("pseudo_dimension", dimension, 1, MAX_SIZE)
    odds = 1 / real_number("confidence", confidence, below=1) - 1
    return lambda m: width / 2 * max(math.sqrt(d / (d + 3 * m)) - math.sqrt(odds / m), 0)


def _first_size(falling: Callable[[int], float], largest: int, epsilon: float) -> int:
    epsilon = real_number("epsilon", epsilon)
    if falling(largest) > epsilon:
        raise ValueError(f"an epsilon of {epsilon:g} needs more than {largest:.1e} examples: ask for a larger one")
    return 1 + bisect.bisect_left(range(1, largest + 1), True, key=lambda size: falling(size) <= epsilon)


def _log_patterns(points: int, dimension: int) -> float:
    """Sauer and Shelah's limit on the number of ways in which a class can split some points."""
    return points * math.log(2) if points <= dimension else dimension * (1 + math.log(points / dimension))


def _log_count(models: int) -> float:
    """A search space can be too large for any float."""
    huge = isinstance(models, int) and models > MAX_SIZE
    return math.log(models if huge else whole_number("models", models, 1, MAX_SIZE))


def _width(loss_range: LossRange) -> float:
    ends = np.asarray(numbers("loss_range", loss_range), np.float64)
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise ValueError(f"loss_range must be (lowest, highest), such as (0, 1) for errors, not {loss_range!r}")
    if not math.isfinite(width := float(ends[1]) - float(ends[0])):
        raise ValueError("this bound does not hold for unbounded losses: clip them, and pass the finite loss_range")
    return width
