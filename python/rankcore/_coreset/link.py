"""What models' probabilities for the right answer say of their losses.

1. A model's log-odds are divided by their mean absolute value, which takes out how sure it is in general.
2. On at most 8,192 examples, the probes give the mean loss at each level of those log-odds. That is the link. Three
   smoothed copies of it vary less from one example to the next, but are biased.
3. The probes show each version's bias on the full set, and its noise on the subset. `select` keeps the mix of losses,
   link and smoothed links that has the least of both together. A subset of 8,192 examples or more gets no link.
4. A candidate's score is corrected toward that mix. The correction fades if the link misjudges the candidate's mean
   loss on the subset by more than it does the probes', or if its probabilities do not follow its errors.
5. A score moves by at most two standard errors, and stays within the 95% interval. Two candidates whose new scores
   would go against a call keep their plain scores in `rank` and `compare`.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

LEVELS = np.linspace(-2, 2, 129)
"""Log-odds, in units of a model's own mean absolute log-odds. Coreset files hold a value for each."""
UNKNOWN = len(LEVELS)  # The level of a probability that is NaN.
LEAST_PROBABILITY = 2.0**-23  # Single precision tells no probability nearer to 1 from 1.
# A model whose calibration is this many deviations from the probes' gets half of its correction.
HALF_TRUSTED = 2
# Probabilities count from not at all to in full, as their agreement with the model's own losses spans this range.
AGREEMENTS = 0.25, 0.5


@dataclass(frozen=True)
class Link:
    """The loss that goes with each level of sureness, learned from the probes. The default corrects nothing.

    Attributes:
        expected: The probes' mean loss at each level.
        smoothed: The same, averaged over neighbouring levels.
        loss_share: How much a model's losses count in its score.
        smoothed_share: How much the smoothed losses at its levels count.
        offset: The correction of an average probe, which is taken off every model's.
        usual_gap: How far an average probe's expected losses exceed its losses.
        gap_deviation: The standard deviation of that gap among models like the probes.
    """

    expected: tuple[float, ...] = (0.0,) * len(LEVELS)
    smoothed: tuple[float, ...] = (0.0,) * len(LEVELS)
    loss_share: float = 1.0
    smoothed_share: float = 0.0
    offset: float = 0.0
    usual_gap: float = 0.0
    gap_deviation: float = 1.0

    def __post_init__(self) -> None:
        for name in "expected", "smoothed":
            object.__setattr__(self, name, tuple(map(float, getattr(self, name))))
        figures = self.loss_share, self.smoothed_share, self.offset, self.usual_gap, self.gap_deviation
        is_finite = all(map(math.isfinite, self.expected + self.smoothed + figures))
        if not (len(self.expected) == len(self.smoothed) == len(LEVELS) and is_finite and self.gap_deviation > 0):
            raise ValueError(f"a coreset's link must be finite, with a value for each of {len(LEVELS)} levels")

    def corrections(self, weights: Floats, values: Floats, levels: NDArray[np.intp]) -> Floats:
        """What to add to each model's score, which gives the rows these weights."""
        cells = versions(np.array([self.expected, self.smoothed]), values, levels)
        # einsum sums every column in the same order, so equal models tie exactly.
        plain, expected, smoothed = np.einsum("i,kij->kj", weights, cells)
        correction = (self.loss_share - 1) * plain + self.smoothed_share * smoothed - self.offset
        with np.errstate(over="ignore"):
            calibrated = 1 / (1 + ((expected - plain - self.usual_gap) / (HALF_TRUSTED * self.gap_deviation)) ** 4)
        trust = calibrated * np.interp(_agreement(cells[:2]), AGREEMENTS, (0, 1))
        return np.where((levels < UNKNOWN).any(0), trust * correction, 0)


def _agreement(pair: Floats) -> Floats:
    """1 where two versions of a model's losses rise and fall together, and about 0 where they are unrelated."""
    pair = pair - pair.mean(1, keepdims=True)
    pair /= np.maximum(np.abs(pair).max((0, 1)), 1e-300)
    # The 1 is a row on which they agree, since a model without an error on the subset gives no evidence against it.
    return np.asarray((2 * (pair[0] * pair[1]).sum(0) + 1) / ((pair**2).sum((0, 1)) + 1))


def levels_of(probabilities: NDArray[Any], weights: Floats) -> NDArray[np.intp]:
    """Each cell's place in `LEVELS`. A model's own unit takes out how sure it is in general."""
    odds = probabilities.astype(np.float32, order="C")
    np.clip(odds, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY, out=odds)
    odds /= 1 - odds
    logits, unknown = np.log(odds, out=odds), np.isnan(odds)
    known = weights.sum()
    if has_gaps := unknown.any():
        logits[unknown], known = 0, np.einsum("i,ij->j", weights, ~unknown)
    sizes = np.einsum("i,ij->j", weights.astype(np.float32), np.abs(logits))
    logits *= (known / np.maximum(sizes, LEAST_PROBABILITY) / (LEVELS[1] - LEVELS[0])).astype(np.float32)
    logits += len(LEVELS) / 2
    levels = np.clip(logits, 0, len(LEVELS) - 1, out=logits).astype(np.intp)
    if has_gaps:
        levels[unknown] = UNKNOWN
    return levels


def versions(tables: Floats, values: Floats, levels: NDArray[np.intp]) -> Floats:
    """The losses, and then each table's value at their levels. A loss without a probability stands for itself."""
    stacked = np.empty((1 + len(tables), *values.shape))
    stacked[0] = values
    tables.take(levels, axis=1, mode="clip", out=stacked[1:])
    if (unknown := levels == UNKNOWN).any():
        stacked[1:, unknown] = values[unknown]
    return stacked
