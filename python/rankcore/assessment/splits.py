"""Which probes select and which are ranked."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# With fewer probes than this, each one that is held out weakens the coreset, so a quarter is, and not a third.
AMPLE_PROBES = 48
MAX_RANKED = 64
STRONGER_SHARE = 0.4
# Splits are repeated until they have ranked about this many pairs, so few probes get many splits.
WANTED_PAIRS = 2000
MIN_SPLITS, MAX_SPLITS = 12, 96
# The share of a run's checkpoints that select, in the first and in the last chronological split.
FIRST_CUT, LAST_CUT = 0.4, 0.75


@dataclass(frozen=True)
class Split:
    selecting: NDArray[np.intp]
    ranked: NDArray[np.intp]
    seed: int
    twin_weight: float = 1.0
    """The weight of a pair within a group, which is held out together more often than other pairs are."""


def random_splits(groups: NDArray[np.intp], count: int | None, cost: float, rng: "np.random.Generator") -> list[Split]:
    """Rounds of disjoint folds of whole groups."""
    total = int(groups.max()) + 1
    share = 1 / 3 if len(groups) >= AMPLE_PROBES else 1 / 4
    held = max(2, min(round(share * total), MAX_RANKED * total // len(groups)))
    count = count or _default_count(math.comb(held, 2) * (len(groups) / total) ** 2, cost)
    folds: list[NDArray[np.intp]] = []
    while len(folds) < count:
        folds.extend(rng.permutation(total)[: total // held * held].reshape(-1, held))
    return [_split(np.isin(groups, fold), rng, (held - 1) / (total - 1)) for fold in folds[:count]]


def stronger_splits(
    groups: NDArray[np.intp], losses: NDArray[np.float64], count: int, rng: "np.random.Generator"
) -> list[Split]:
    """The weaker groups select, with `count` seeds. Of the others, the probes that beat them all are ranked."""
    bests = np.full(groups.max() + 1, np.inf)
    np.minimum.at(bests, groups, losses)
    held = np.isin(groups, np.argsort(bests, kind="stable")[: max(2, round(STRONGER_SHARE * len(bests)))])
    return _beating(~held, losses, count, rng)


def chronological_splits(
    steps: NDArray[np.intp], count: int | None, cost: float, rng: "np.random.Generator"
) -> list[Split]:
    """The checkpoints before a cut select, and those after it are ranked. The cut moves on from split to split."""
    first, last = _cuts(steps)
    count = count or _default_count(math.comb(np.count_nonzero(steps >= (first + last) // 2), 2), cost)
    return [_split(steps >= first + (last - first + 1) * split // count, rng) for split in range(count)]


def later_stronger_splits(
    steps: NDArray[np.intp], losses: NDArray[np.float64], count: int, rng: "np.random.Generator"
) -> list[Split]:
    """The checkpoints before the first cut select, with `count` seeds. The later ones that beat them all are ranked."""
    return _beating(steps < _cuts(steps)[0], losses, count, rng)


def _cuts(steps: NDArray[np.intp]) -> tuple[int, int]:
    total = int(steps.max()) + 1
    return max(2, round(FIRST_CUT * total)), min(round(LAST_CUT * total), total - 2)


def _default_count(pairs_per_split: float, cost: float) -> int:
    """There are fewer splits where each has a `cost` above 1."""
    return min(max(round(min(WANTED_PAIRS / pairs_per_split, MAX_SPLITS / cost)), MIN_SPLITS), MAX_SPLITS)


def _beating(
    selecting: NDArray[np.bool_], losses: NDArray[np.float64], count: int, rng: "np.random.Generator"
) -> list[Split]:
    stronger = np.flatnonzero(losses < losses[selecting].min())
    return [
        Split(np.flatnonzero(selecting), np.sort(rng.permutation(stronger)[:MAX_RANKED]), _seed(rng))
        for _ in range(count)
    ]


def _split(held: NDArray[np.bool_], rng: "np.random.Generator", twin_weight: float = 1.0) -> Split:
    ranked = np.flatnonzero(held)
    if len(ranked) > 2 * MAX_RANKED:  # Large groups would make millions of pairs.
        ranked = np.sort(rng.permutation(ranked)[: 2 * MAX_RANKED])
    return Split(np.flatnonzero(~held), ranked, _seed(rng), twin_weight)


def _seed(rng: "np.random.Generator") -> int:
    return int(rng.integers(2**63))
