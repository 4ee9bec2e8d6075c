"""What a sample of rows shows about columns of numbers: which are summaries, other measures, or predicted classes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

SAMPLE_ROWS = 512
# Fewer rows than this can fit a pattern by chance.
FEWEST_ROWS = 5
FEWEST_ROWS_TO_COMPARE = 20
RELATED = 0.3  # A column whose rank correlation with the others is above this behaves like a model.


def sampled_rows(count: int) -> NDArray[np.int64]:
    return np.linspace(0, count - 1, min(count, SAMPLE_ROWS), dtype=np.int64)


@np.errstate(all="ignore")
def rounding_error(values: Floats) -> Floats:
    """How far each value may lie from the one that it was rounded from: half a unit of its last decimal."""
    noise = 2e-7 * np.abs(values)  # The values may have been float32.
    powers = 10.0 ** np.arange(10).reshape(-1, *[1] * values.ndim)
    is_rounded = np.abs(values - np.rint(values * powers) / powers) <= noise
    return np.asarray((is_rounded * (0.5 / powers)).max(0))


@np.errstate(all="ignore")
def summary_column(sample: Floats) -> tuple[int, NDArray[np.intp]] | None:
    """A column that is the mean or sum of all others, or of all on one side of it, with the columns that it covers."""
    places, running = np.arange(sample.shape[1]), sample.cumsum(1)
    before, after = running - sample, running[:, -1:] - running
    whole = (sample == sample.round()).all(0)
    tolerance = np.where(whole, 0, rounding_error(sample[:64]).min(0).clip(max=0.05)) + 1e-5 * np.abs(sample)
    sides = (before + after, np.not_equal), (before, np.less), (after, np.greater)
    for (sums, side), counts in zip(sides, (places[-1], places, places[::-1]), strict=True):
        for is_mean in True, False:
            error = np.abs(sample - sums / counts) if is_mean else np.abs(sample - sums) / np.sqrt(counts)
            for column in np.flatnonzero((error <= 2 * tolerance).all(0) & (counts > 1)):
                covered = np.flatnonzero(side(places, column))
                values, margin = sample[:, column], 4 * tolerance[:, column]
                inside = (values > sample[:, covered].min(1) + margin) & (values < sample[:, covered].max(1) - margin)
                # Twins equal their own mean, so only rows in which the summary is a new value are evidence.
                new = inside if is_mean else np.abs(values) > np.abs(sample[:, covered]).max(1) + margin
                if new.sum() >= FEWEST_ROWS:
                    return int(column), covered
    return None


def unlike_binary(sample: Floats) -> NDArray[np.bool_]:
    """The columns that are on another scale than 0 and 1. Partial credit is not, since it often is 0 or 1 too."""
    at_ends = ((sample == 0) | (sample == 1)).mean(0)
    return np.asarray((sample.min(0) < 0) | (sample.max(0) > 1) | (at_ends < 0.1))


@np.errstate(all="ignore")
def agreement_on_difficulty(sample: Floats) -> Floats:
    """Each column's rank correlation with the others together. Models tend to find the same examples hard."""
    ranks = np.column_stack([np.searchsorted(np.sort(column), column) for column in sample.T]).astype(np.float64)
    ranks = np.nan_to_num((ranks - ranks.mean(0)) / ranks.std(0))
    others = ranks.sum(1, keepdims=True) - ranks
    return np.asarray(np.nan_to_num((ranks * others).mean(0) / others.std(0), posinf=0, neginf=0))


@np.errstate(all="ignore")
def unlike_the_rest(sample: Floats, agreement: Floats) -> NDArray[np.bool_]:
    """The columns that measure something else than most do, as far as values can tell."""
    sizes = np.abs(sample)
    peaks, means = sizes.max(0), sizes.mean(0)
    usual_peak, usual_mean = (np.quantile(each, 0.5, method="lower") for each in (peaks, means))
    related = agreement > RELATED
    # A classifier that diverged is still right now and then, with a loss near 0.
    large = (np.median(sizes, 0) > 3 * usual_peak) & ((sizes <= usual_mean).mean(0) < 0.02) & (usual_peak > 0)
    small = (peaks < 0.1 * usual_mean) & (peaks > 0)
    shares = (sample.min(0) >= 0) & (peaks > 0.5) & (peaks <= 1)
    unlike = ((large | small) & ~related) | ((shares.mean() > 2 / 3) & ((sizes > 1).mean(0) > 0.1) & ~related)
    if len(sample) >= SAMPLE_ROWS // 2 and np.quantile(agreement, 0.25) > 0.5:
        # A model at chance is unrelated to the others too, but it is also behind all of them.
        in_the_field = (means > np.quantile(means[related], 0.1)) & (means < np.quantile(means[related], 0.9))
        unlike |= in_the_field & (np.abs(agreement) < 0.1) & unlike_binary(sample) & (np.ptp(sample, axis=0) > 0)
    return np.asarray(unlike)


@np.errstate(all="ignore")
def are_predictions(sample: Floats, labels: NDArray[Any] | None) -> bool:
    """Whether the columns hold predicted classes, and not ratings or counts."""
    if len(sample) < FEWEST_ROWS_TO_COMPARE or sample.shape[1] < 2 or (sample != sample.round()).any():
        return False
    values, counts = np.unique(sample, return_counts=True)
    if labels is not None and labels.dtype.kind in "iuf" and np.isin(sample, labels).mean() > 0.5:
        # Where one of two classes is rare, the errors fall on it, and so resemble the labels.
        rare = len(values) <= 2 and np.unique(labels, return_counts=True)[1].max() > 0.7 * len(labels)
        if not rare and _kappa(sample, np.broadcast_to(labels[:, None], sample.shape)) > 0.4:
            return True
    # Models often name the very same class, and a wrong class is no nearer than any other. Ratings differ by little.
    others, commonest = np.roll(sample, 1, axis=1), values[counts.argmax()]
    telling = (sample != commonest) & (others != commonest)
    if len(values) < 3 or telling.sum() < FEWEST_ROWS_TO_COMPARE or (sample == others).all():
        return False
    gaps, chance_gaps = np.abs(sample - others), np.abs(sample - np.random.default_rng(0).permutation(others))
    least = np.diff(values).min()
    far = gaps[gaps > 0].mean() - least > 0.5 * (chance_gaps[chance_gaps > 0].mean() - least)
    return bool(far and _kappa(sample[telling], others[telling]) > 0.4)


def _kappa(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Cohen's kappa: how often the two are equal, from 0 for chance to 1 for always."""
    values, codes = np.unique(np.append(first, second), return_inverse=True)
    shares = [np.bincount(half, minlength=len(values)) / first.size for half in np.split(codes, 2)]
    chance = shares[0] @ shares[1]
    return float(((first == second).mean() - chance) / (1 - chance))
