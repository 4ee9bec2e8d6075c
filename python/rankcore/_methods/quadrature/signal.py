"""Splits each row into what models share, which an unseen model will have too, and one model's luck."""

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.view import LossMatrix
from rankcore._methods.quadrature.scan import NEGLIGIBLE, SAMPLE_ROWS, Scan

RADIUS_FLOOR = 0.05  # Of the mean spread.
NOISE_CUT = 0.6  # Directions with less variance than this times the median direction's are all luck.
LUCK_FLOOR = 1e-3  # In units of the row's own variance: no row is taken to be free of noise.
TRUST = 0.6  # The share of a leading direction that is taken to carry over to unseen models.
GAP_POWER = 1.5


class SignalModel:
    def __init__(self, losses: LossMatrix, scan: Scan) -> None:
        self._losses, self._shares = losses, _emphasis(losses.means)
        self._floor = max(RADIUS_FLOOR * float(scan.units[0]), NEGLIGIBLE)
        margins = (losses.means - self._shares @ losses.means) * np.sqrt(self._shares)

        covariance, mean_length, mean_square = self._moments(scan, margins)
        variances, basis = np.linalg.eigh(covariance)
        real = variances[variances > 1e-9]  # Centring and twin probes leave directions with none.
        noise_level = NOISE_CUT * np.median(real) if len(real) else 1.0
        keep = np.clip(1 - noise_level / np.maximum(variances, 1e-12), 0, 1) * TRUST
        self._mean_luck = float(variances @ (1 - keep) ** 2) + LUCK_FLOOR
        self.mean_noise = self._mean_luck * mean_square
        """The variance of a typical row's luck."""
        self._basis, self._keep = basis[:, keep > 0], keep[keep > 0]

        # In the directions that are all luck, a row keeps only the mean, so together they need one coordinate.
        self.target: NDArray[np.float64] = np.append(
            margins @ self._basis, np.linalg.norm(margins @ basis[:, keep == 0])
        )
        """The mean of all rows' signals: the probes' true margins."""
        self._mean, self._mean_signal = margins / mean_length, self.target / mean_length

    def split(self, rows: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Each row's signal, and the variance of its luck."""
        centred, radius = self._centred(rows)
        length = self._length(radius)[:, None]
        centred -= length * self._mean
        along = centred @ self._basis
        luck = np.einsum("ij,ij->i", centred, centred) - along**2 @ (1 - (1 - self._keep) ** 2)
        signal = length * self._mean_signal
        signal[:, :-1] += along * self._keep
        return signal, (luck + self._mean_luck * radius**2) / 2

    def _centred(self, rows: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The rows less their means, with each probe emphasised; and their radii, which are softened lengths."""
        centred = self._losses.rows(rows)
        centred -= (centred @ self._shares)[:, None]
        centred *= np.sqrt(self._shares)
        return centred, np.sqrt(np.einsum("ij,ij->i", centred, centred) + self._floor)

    def _length(self, radius: NDArray[np.float64]) -> NDArray[np.float64]:
        """A row's part in the margins, before its direction is seen. Where all probes agree, it has none."""
        return np.asarray(radius - self._floor / radius)

    def _moments(self, scan: Scan, margins: NDArray[np.float64]) -> tuple[NDArray[np.float64], float, float]:
        """The covariance of deviations over radii, weighted by radius; the mean length; the mean squared radius."""
        rows, shares = scan.sample(max(SAMPLE_ROWS, 8 * self._losses.probes))
        products, by_length = np.zeros((len(margins),) * 2), np.zeros(len(margins))
        radii = np.empty(len(rows))
        for block in self._losses.blocks(len(rows)):
            centred, radii[block] = self._centred(rows[block])
            weights = shares[block] / radii[block]
            by_length += (weights * self._length(radii[block])) @ centred
            centred *= np.sqrt(weights)[:, None]
            products += centred.T @ centred
        lengths = self._length(radii)
        mean_length = max(float(shares @ lengths), 1e-9 * self._floor**0.5)
        # A deviation is the centred row less its length times the mean, which is known only now.
        mean = margins / mean_length
        cross = np.outer(by_length - (shares / radii) @ lengths**2 * mean / 2, mean)
        return (products - cross - cross.T) / (shares @ radii), mean_length, float(shares @ radii**2)


def _emphasis(means: NDArray[np.float64]) -> NDArray[np.float64]:
    """A probe counts for less the further it trails the best, in units of the median probe's distance."""
    gaps = means - means.min()
    shares = (1 + gaps / (np.sort(gaps)[len(gaps) // 2] or gaps.max() or 1)) ** -GAP_POWER
    return np.asarray(shares / shares.sum())
