"""Setting aside probes that diverged. One huge loss would otherwise outweigh every margin that matters.

Where the largest loss is over 50 times those in a sample, a further pass finds the probes whose largest loss is over 20
times the median probe's.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.shards import Shards
from rankcore._matrix.view import LARGE_SAMPLE, LossMatrix, MatrixView

# A probe has diverged if its largest loss is this many times the median probe's largest.
DIVERGED_RATIO = 20
# Finding out takes a pass, which is made only if the largest of all losses is this far beyond a sample's.
SUSPECT_RATIO = 50


@dataclass(frozen=True, kw_only=True)
class MatrixWithoutDiverged(LossMatrix):
    """Reads a sound probe's column in place of each diverged one, and so needs no copy."""

    stand_ins: NDArray[np.intp]

    def raw_rows(self, indices: NDArray[np.int64] | slice) -> NDArray[np.float64]:
        return super().raw_rows(indices).take(self.stand_ins, axis=1)

    @property
    def best_first(self) -> NDArray[np.intp]:
        return self.stand_ins[super().best_first]


def without_diverged(losses: LossMatrix) -> LossMatrix:
    rows = losses.spaced_rows(LARGE_SAMPLE)
    sample = np.abs(losses.rows(rows[:: max(1, len(rows) // max(losses.examples // 512, 128))])).max(0)
    largest = max(abs(value * losses.scale - losses.shift) for value in (losses.low, losses.high))
    if not sample.any() or largest <= SUSPECT_RATIO * _middle(sample[sample > 0]):
        return losses
    values, work = losses.values, functools.partial(_peaks, losses.scale, losses.shift)
    peaks = functools.reduce(np.maximum, values.sweep(work)) if isinstance(values, Shards) else work(values, 0)
    diverged = peaks > DIVERGED_RATIO * _middle(peaks[peaks > 0])
    if not diverged.any():
        return losses

    sound = losses.best_first[~diverged[losses.best_first]]
    stand_ins = np.arange(losses.probes)
    stand_ins[diverged] = sound[(2 * np.arange(diverged.sum()) + 1) * len(sound) // (2 * diverged.sum())]
    # Both the zoom and the scale that it multiplies must stay finite.
    zoom = math.ldexp(1, min(-math.frexp(peaks[sound].max())[1], 1000 - math.frexp(losses.scale)[1], 1023))
    return MatrixWithoutDiverged(
        losses.values,
        losses.scale * zoom,
        losses.shift * zoom,
        means=losses.means[stand_ins] * zoom,
        low=losses.low,
        high=losses.high,
        stand_ins=stand_ins,
    )


def _peaks(scale: float, shift: float, values: NDArray[Any], _first: int) -> NDArray[np.float64]:
    view = MatrixView(values, scale, shift)
    return np.asarray(np.max([np.abs(view.rows(block)).max(0) for block in view.blocks(view.examples)], axis=0))


def _middle(values: NDArray[np.float64]) -> float:
    """The upper median, so that at most a minority counts as diverged."""
    return float(np.sort(values)[len(values) // 2])
