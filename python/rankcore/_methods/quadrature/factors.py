"""Splits each row into the factors that models share, and a residual that is each model's own."""

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.view import CACHED_CELLS, LossMatrix

Floats = NDArray[np.float64]

MAX_PROBES_USED = 128  # More would add little but time, which grows with their square.
EMPHASIS_POWER = 1.5
NOISE_LEVEL = 0.7  # A direction with less variance than this times the median direction's is all residual.


class Factors:
    """The leading principal directions of the probes' centred losses, each shrunk by its share of noise."""

    def __init__(self, losses: LossMatrix, rows: NDArray[np.int64], shares: Floats, most: int) -> None:
        self._losses = losses
        ranks = np.linspace(0, losses.probes - 1, min(losses.probes, MAX_PROBES_USED)).round().astype(int)
        self._probes = losses.best_first[ranks]
        means = losses.means[self._probes]
        self._emphasis = _emphasis(means)
        centring = (np.eye(len(ranks)) - self._emphasis[:, None]) * np.sqrt(self._emphasis)

        products = np.zeros((len(ranks),) * 2)
        for block in losses.blocks(len(rows), CACHED_CELLS):
            scaled = self._read(rows[block])
            scaled -= scaled[:, :1].copy()
            scaled *= np.sqrt(shares[block])[:, None]
            products += scaled.T @ scaled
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
        values = self._read(rows)
        # About the best probe's loss, a row on which all agree comes out as exactly zero.
        first = values[:, 0].copy()
        values -= first[:, None]
        projected = values @ self._projection
        offset, along = projected[:, 0], projected[:, 2:]
        values *= values
        residual = values @ self._emphasis - offset**2 - along**2 @ (1 - (1 - self._kept) ** 2)
        # A view would keep all of `projected` alive.
        return first + offset, projected[:, 1].copy(), along * self._kept, np.maximum(residual, 0)

    def _read(self, rows: NDArray[np.int64]) -> Floats:
        return np.asarray(self._losses.rows(rows).take(self._probes, axis=1))


def _emphasis(means: Floats) -> Floats:
    """A probe counts for less the further it trails the best, in units of the median probe's distance."""
    gaps = means - means.min()
    shares = (1 + gaps / (np.sort(gaps)[len(gaps) // 2] or gaps.max() or 1)) ** -EMPHASIS_POWER
    return np.asarray(shares / shares.sum())
