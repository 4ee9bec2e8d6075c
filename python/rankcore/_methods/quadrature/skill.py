"""Forecasts of a row's slope: how fast its loss falls as models get better, relative to the full set's mean."""

import numpy as np
from numpy.typing import NDArray

from rankcore._methods.base import DIFFICULTY, LEADER_SPREAD, LEADERS, SPREAD, UNSOLVED
from rankcore._methods.quadrature.scan import NEGLIGIBLE

# A slope is a mix of four clues: the leaders' disagreement, the unsolved loss, and each of them times the trend.
SLOPES = np.array(
    [
        [1, 0.07, 0.25, 0],  # Among the best probes.
        [0.64, 0.36, 0.27, 0.28],  # Somewhat beyond them.
        [0, 1, 0, 0],  # Far beyond them, where only the loss that is left can be gained.
    ]
)
FIRMNESS = np.array([[0.6], [3], [0.11]])  # How firmly a subset must keep each slope. The probes' margins have 1.
TREND_SOFTNESS = 0.1  # Of the mean spread.
# In units of a hard row's loss.
BAND_CENTRES, BAND_WIDTH, HARDEST = np.array([[1], [2], [3]], np.float32) / 3, 0.35, 1.2
HARD_QUANTILE = 0.98

Profiles = NDArray[np.float32]


class SkillModel:
    def __init__(self, sample: Profiles, shares: NDArray[np.float64]) -> None:
        self._softness = max(TREND_SOFTNESS * float(sample[SPREAD] @ shares), NEGLIGIBLE)
        order = np.argsort(level := _level(sample))
        hard = level[order[np.searchsorted(np.cumsum(shares[order]), HARD_QUANTILE)]]
        self._hard_level = max(float(hard if hard > 0 else level.max()), NEGLIGIBLE)

        clues = self._clues(sample)
        mix = SLOPES / np.maximum(np.abs(clues) @ shares, NEGLIGIBLE)
        # Each slope averages 1, unless negative trends cancel most of it.
        self._mix = FIRMNESS * mix / np.maximum(mix @ (clues @ shares), 0.5)[:, None]
        self.target: NDArray[np.float64] = shares @ self.features(sample)

    def features(self, profiles: Profiles) -> NDArray[np.float64]:
        """The three slopes, and the first again within each band of difficulty."""
        slopes = self._mix @ self._clues(profiles)
        level = np.clip(_level(profiles), 0, HARDEST * self._hard_level) / self._hard_level
        return np.vstack([slopes, slopes[0] * np.exp(-(((level - BAND_CENTRES) / BAND_WIDTH) ** 2) / 2)]).T

    def _clues(self, profiles: Profiles) -> NDArray[np.float64]:
        # Positive where the leaders beat the other probes. Where it is negative, the row may be mislabelled.
        trend = (profiles[DIFFICULTY] - profiles[LEADERS]) / np.sqrt(profiles[SPREAD] + self._softness)
        disagreement, leaders = np.sqrt(profiles[LEADER_SPREAD]), np.maximum(profiles[LEADERS], 0)
        return np.array([disagreement, profiles[UNSOLVED], trend * disagreement, trend * leaders], np.float64)


def _level(profiles: Profiles) -> NDArray[np.float32]:
    """Difficulty, as the leaders mostly see it."""
    return np.asarray((3 * profiles[LEADERS] + profiles[DIFFICULTY]) / 4)
