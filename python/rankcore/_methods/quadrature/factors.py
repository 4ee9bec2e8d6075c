"""Splits each row into the factors that models share, and a residual that is each model's own."""

import numpy as np
from numpy.typing import NDArray

from rankcore._methods.base import Job

Floats = NDArray[np.float64]

MAX_PROBES_USED = 128  # More would add little but time, which grows with their square.
EMPHASIS_POWER = 1.5
NOISE_LEVEL = 0.7  # A direction with less variance than this times the median direction's is all residual.


class Factors:
    """The leading principal directions of the probes' centred losses, each shrunk by its share of noise."""

    def __init__(self, job: Job, rows: NDArray[np.int64], shares: Floats, most: int) -> None:
        self._job, losses = job, job.losses
        ranks = np.linspace(0, losses.probes - 1, min(losses.probes, MAX_PROBES_USED)).round().astype(int)
        self._probes = losses.best_first[ranks]
        means = losses.means[self._probes]
        self._emphasis = emphasis_of(means)
        centring = (np.eye(len(ranks)) - self._emphasis[:, None]) * np.sqrt(self._emphasis)

        view, places = losses.at_hand(rows)
        products = job.kernels.offset_gram(view, self._probes, places, shares)
        variances, basis = (each[..., ::-1] for each in np.linalg.eigh(centring.T @ products @ centring))
        # Centring and twin probes leave directions with no variance.
        real = variances[variances > max(1e-9 * variances[0], 0)]
        self._kept = (1 - NOISE_LEVEL * np.median(real) / real)[:most] if len(real) else real
        self._kept = self._kept[self._kept > 0]

        weaker = (ranks - ranks.mean()) / ranks.std() / len(ranks)
        self._projection = np.column_stack([self._emphasis, weaker, centring @ basis[:, : len(self._kept)]])
        totals = means @ self._projection
        self.mean_difficulty = float(totals[0])
        self.mean_factors: Floats = totals[2:] * self._kept
        """Over the full set. They are the probes' true margins."""

    def split(self, rows: NDArray[np.int64]) -> tuple[Floats, Floats, Floats, Floats]:
        """Each row's difficulty, rise in loss from better to weaker probes, factors and residual variance."""
        view, places = self._job.losses.at_hand(rows)
        results = self._job.kernels.project_offsets(view, self._probes, places, self._emphasis, self._projection.T)
        (first, squares, offset, rise), along = results[:4], results[4:]
        residual = squares - offset**2 - np.einsum("k,kr,kr->r", 1 - (1 - self._kept) ** 2, along, along)
        along *= self._kept[:, None]
        return first + offset, rise, along.T, np.maximum(residual, 0)


def emphasis_of(means: Floats) -> Floats:
    """A probe counts for less the further it trails the best, in units of the median probe's distance."""
    gaps = means - means.min()
    shares = (1 + gaps / (np.sort(gaps)[len(gaps) // 2] or gaps.max() or 1)) ** -EMPHASIS_POWER
    return np.asarray(shares / shares.sum())
