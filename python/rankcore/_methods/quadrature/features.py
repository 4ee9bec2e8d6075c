"""What a subset must reproduce of the full set, and the noise that each row brings with it."""

import functools

import numpy as np
from numpy.typing import NDArray

from rankcore._methods.base import Job
from rankcore._methods.quadrature.scan import SAMPLE_ROWS, Scan
from rankcore._methods.quadrature.signal import SignalModel
from rankcore._methods.quadrature.skill import SkillModel

MAX_SAMPLE_ROWS = 1 << 18
OWN_LUCK = 0.3  # A row's noise is this much the probes' luck on it. The rest follows its interest.


class Features:
    def __init__(self, job: Job, scan: Scan) -> None:
        losses, self._scan = job.losses, scan
        self._profile = functools.partial(job.kernels.profile_rows, losses, losses.best_first)
        rows, shares = scan.sample(min(max(SAMPLE_ROWS, 2 * job.size), MAX_SAMPLE_ROWS))
        self._signal, self._skill = SignalModel(losses, scan), SkillModel(self._profile(rows), shares)
        # Unseen models differ in skill as much as the probes do, and by no less than the full set's own noise.
        margins = self._signal.target
        self._skill_range = np.sqrt(margins @ margins + self._signal.mean_noise / losses.examples)
        self.target: NDArray[np.float64] = np.append(margins, self._skill_range * self._skill.target)
        """The mean of all rows' features."""

    def of(self, rows: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Each row's features, and the variance of an unseen model's luck on it."""
        profiles, (signal, luck) = self._profile(rows), self._signal.split(rows)
        noise = OWN_LUCK * luck + (1 - OWN_LUCK) * self._signal.mean_noise * self._scan.interest(profiles)
        return np.hstack([signal, self._skill_range * self._skill.features(profiles)]), noise
