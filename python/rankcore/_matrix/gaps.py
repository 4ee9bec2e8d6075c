"""Filling the cells on which a probe was not run. They steer the chances, so a wrong guess costs only precision."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.device_array import DeviceArray
from rankcore._matrix.shards import Shards
from rankcore._matrix.view import MatrixView

Floats = NDArray[np.float64]

ROUNDS, FITTED_ROWS, MAX_DIRECTIONS = 6, 4096, 16
MAX_PROBES = 1024


def masked_as_nan(losses: Any) -> Any:
    is_masked = hasattr(losses, "filled") and np.ma.is_masked(losses)
    return losses.astype(np.promote_types(losses.dtype, np.float32)).filled(np.nan) if is_masked else losses


def without_gaps(view: MatrixView) -> MatrixView:
    """A copy with a guess for each NaN, from the other probes' losses on its row. With no NaN, the view itself."""
    source = MatrixView(view.values.download()) if isinstance(view.values, DeviceArray) else view
    blocks = view.blocks(view.examples)
    if view.values.dtype.kind in "biu" or not any(np.isnan(source.raw_rows(each)).any() for each in blocks):
        return view
    if view.probes > MAX_PROBES:
        raise ValueError(
            f"allow_missing takes at most {MAX_PROBES:,} probes, not {view.probes:,}: pass a sample of them"
        )
    if isinstance(view.values, Shards):
        view.values.require_room("allow_missing")
    values = np.empty((view.examples, view.probes), np.float64 if view.values.dtype == np.float64 else np.float32)
    for block in blocks:
        values[block] = _mean_of_seeds(np.asarray(source.values[block], np.float64))
    low, high = np.fmin.reduce(values).astype(np.float64), np.fmax.reduce(values).astype(np.float64)
    if np.isnan(low).any():
        raise ValueError(f"losses has no value in column {np.argmax(np.isnan(low))} (counting from 0): drop that probe")
    with np.errstate(over="ignore", invalid="ignore"):
        spans = np.where(high == low, 1, high - low)
    if not np.isfinite(spans).all():
        values[np.isnan(values)] = 0  # The check of every matrix then finds the infinite value, and names its place.
        return MatrixView(values)

    # Rows of every kind are in the fit, and some of each probe's own, however few it was run on.
    fitted = np.random.default_rng(0).permutation(view.examples)[:FITTED_ROWS]
    fitted = np.union1d(fitted, [np.argmin(np.isnan(column)) for column in values.T])
    model = _LowRank((values[fitted] - low) / spans)
    for block in blocks:
        rows = values[block]
        guesses = np.clip(low + spans * model.guesses((rows - low) / spans), low, high)
        np.copyto(rows, guesses, where=np.isnan(rows), casting="same_kind")
    return MatrixView(values)


def _mean_of_seeds(rows: Floats) -> Floats:
    if rows.ndim == 2:
        return rows
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(rows, 2) / np.count_nonzero(~np.isnan(rows), axis=2))


class _LowRank:
    """The probes' leading principal directions, fitted in turns with the gaps. Each probe is scaled to equal spread."""

    def __init__(self, rows: Floats) -> None:
        gaps = np.isnan(rows)
        self._means, spreads = np.nanmean(rows, 0), np.nanstd(rows, 0)
        self._spreads = np.where(spreads > 0, spreads, 1)
        # At first a gap is guessed to be as hard as the rest of its row.
        self._basis, self._kept = np.full((rows.shape[1], 1), rows.shape[1] ** -0.5), np.ones(1)
        for _ in range(ROUNDS):
            filled = np.where(gaps, self.guesses(rows), rows)
            self._means = filled.mean(0)
            filled = (filled - self._means) / self._spreads
            variances, basis = np.linalg.eigh(filled.T @ filled)
            leading = slice(-min(MAX_DIRECTIONS, max(len(variances) // 4, 1)), None)
            noise = variances[: leading.start].mean()
            self._basis, self._kept = basis[:, leading], 1 - noise / np.maximum(variances[leading], max(noise, 1e-12))

    def guesses(self, rows: Floats) -> Floats:
        """For every cell."""
        gaps = np.isnan(rows)
        known = np.where(gaps, 0, (rows - self._means) / self._spreads)
        guesses = known.sum(1, keepdims=True) / (np.count_nonzero(~gaps, axis=1)[:, None] + 0.5)
        for _ in range(3):
            guesses = (np.where(gaps, guesses, known) @ self._basis * self._kept) @ self._basis.T
        return np.asarray(self._means + self._spreads * guesses)
