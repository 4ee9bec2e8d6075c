"""Learning from the probes how far their probabilities can stand in for their losses on a subset."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.link import LEVELS, UNKNOWN, Link, levels_of, versions
from rankcore._coreset.scoring import is_sample
from rankcore._coreset.subset import Floats, Subset
from rankcore._matrix.view import LossMatrix, MatrixView
from rankcore._methods.design import Design
from rankcore._methods.quadrature.factors import emphasis_of
from rankcore._methods.quadrature.pool import pilot_rows

MAX_PROBES_USED = 64
WIDTHS = np.array([0.12, 0.25, 0.5])  # Of the smoothing, in the units of `LEVELS`.
# The probes' biases count by this times M / (M - TOO_FEW_PROBES), since few probes underrate them.
BIAS_WEIGHT, TOO_FEW_PROBES = 0.6, 5
RIDGE = 1e-4

# Smoothing turns each step between neighbouring levels into a logistic slope.
_SLOPES = 1 / (1 + np.exp((LEVELS - (LEVELS[1:] + LEVELS[:-1])[:, None] / 2) / WIDTHS[:, None, None]))
_CHOICES = np.array(list(itertools.product((True, False), repeat=2 + len(WIDTHS))))[:-1]


def learn_link(subset: Subset, probes: LossMatrix, probabilities: MatrixView, design: Design) -> Link:
    """The mix of losses and smoothed losses with the least noise and bias, among those that keep margins' sizes."""
    rows = pilot_rows(probes.examples, np.random.default_rng(0))
    shares = np.ones(len(rows)) * design.relative_shares(rows)
    # The biases are measured on these rows, so they are too noisy to correct a larger subset by.
    is_small = is_sample(subset) and len(subset) < len(rows) and shares.any()
    if not is_small or probes.probes <= TOO_FEW_PROBES or probes.probes != probabilities.probes:
        return Link()
    used = np.sort(probes.best_first[np.linspace(0, probes.probes - 1, min(probes.probes, MAX_PROBES_USED), dtype=int)])
    emphasis = emphasis_of(probes.means[used])

    def read(places: NDArray[np.int64], weights: Floats) -> tuple[Floats, NDArray[np.intp]]:
        values, given = (_columns(each, places, used) for each in (probes, probabilities))
        values *= probes.scale
        return values, levels_of(given, weights)

    shares /= shares.sum()
    counts, sums = _by_level(*read(rows, shares), shares)
    if not (emphasis @ counts[:, :UNKNOWN]).any():
        return Link()
    tables = _tables(emphasis @ counts[:, :UNKNOWN], emphasis @ sums[:, :UNKNOWN])
    # The rows give only each version's excess over the losses, whose own means are known exactly.
    excess = counts[:, :UNKNOWN] @ tables.T - sums[:, :UNKNOWN].sum(1, keepdims=True)
    means = probes.means[used, None] + np.column_stack([np.zeros(len(used)), excess])
    means -= emphasis @ means
    spread = (means.T * emphasis) @ means

    weights = subset.weights if subset.leaning_weights is None else subset.leaning_weights
    chosen = versions(tables, *read(subset.indices, subset.weights))
    usual = chosen @ emphasis @ weights
    noise = _noise(subset, chosen, weights, emphasis)
    if not min(spread[0, 0], noise[0, 0]) > 1e-20:
        return Link()

    slopes = spread[0] / spread[0, 0]
    bias = spread - np.outer(slopes, spread[0])
    caution = BIAS_WEIGHT * len(used) / (len(used) - TOO_FEW_PROBES)
    mix = _best_mix(noise + caution * bias + RIDGE * noise[0, 0] * np.eye(len(slopes)), slopes)
    gap = np.eye(len(mix))[1] - np.eye(len(mix))[0]
    return Link(
        expected=tuple(tables[0] / probes.scale),
        smoothed=tuple(mix[1:] @ tables / (mix[1:].sum() or 1) / probes.scale),
        loss_share=float(mix[0]),
        smoothed_share=float(mix[1:].sum()),
        offset=float(mix @ usual - usual[0]) / probes.scale,
        usual_gap=float(gap @ usual) / probes.scale,
        # With two classes the probes have no gap at all, and a model's first one must not cost its whole correction.
        gap_deviation=math.sqrt(max(gap @ (noise + spread) @ gap, noise[0, 0] / 100)) / abs(probes.scale),
    )


def _columns(view: MatrixView, rows: NDArray[np.int64], used: NDArray[np.intp]) -> Floats:
    if len(used) == view.probes:
        return view.raw_rows(rows)
    return np.concatenate([view.raw_rows(rows[block])[:, used] for block in view.blocks(len(rows))])


def _by_level(values: Floats, levels: NDArray[np.intp], shares: Floats) -> tuple[Floats, Floats]:
    """Each probe's share of the rows at each level, and of its mean loss. It overwrites `values` and `levels`."""
    shape = values.shape[1], UNKNOWN + 1
    levels += shape[1] * np.arange(shape[0])
    values *= shares[:, None]
    counts = np.bincount(levels.ravel(), np.repeat(shares, shape[0]), math.prod(shape))
    sums = np.bincount(levels.ravel(), values.ravel(), math.prod(shape))
    return np.asarray(counts, np.float64).reshape(shape), np.asarray(sums, np.float64).reshape(shape)


def _tables(counts: Floats, sums: Floats) -> Floats:
    """The mean loss at each level, and then that smoothed by each width."""
    seen = counts > 0
    expected = np.interp(LEVELS, LEVELS[seen], sums[seen] / counts[seen])
    return np.vstack([expected, expected[-1] - np.diff(expected) @ _SLOPES])


def _noise(subset: Subset, chosen: Floats, weights: Floats, emphasis: Floats) -> Floats:
    """The sampling covariance of the versions' means, without the part that all models share. Overwrites `chosen`."""
    assert subset.chances is not None
    chosen -= (chosen @ emphasis)[..., None]
    chosen -= (weights / weights.sum() @ chosen)[:, None]
    chosen *= np.outer(weights * np.sqrt(1 - subset.chances), np.sqrt(emphasis))
    flat = chosen.reshape(len(chosen), -1)
    return np.asarray(flat @ flat.T)


def _best_mix(errors: Floats, slopes: Floats) -> Floats:
    """Minimises mix @ errors @ mix, where mix @ slopes is 1 and no share is negative, by trying each set of shares."""
    systems = np.where(_CHOICES[:, :, None] & _CHOICES[:, None], errors, np.eye(len(slopes)))
    mixes = np.linalg.solve(systems, (slopes * _CHOICES)[..., None])[..., 0]
    precisions = np.where((mixes >= 0).all(1), mixes @ slopes, 0)
    return np.asarray(mixes[precisions.argmax()] / precisions.max())
