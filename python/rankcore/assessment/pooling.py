"""Rank agreement pooled over splits, with jackknife standard errors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore.assessment.results import Agreement, Estimate, HeldOut
from rankcore.assessment.splits import Split

Floats = NDArray[np.float64]
TOP_SHARE = 4
CLEAR = 2  # Standard errors.
# The columns of a pair's tallies.
PAIRS, DISTANCE, AGREEMENT, ORDERED, TRULY_ORDERED = range(5)


@dataclass(frozen=True)
class Observations:
    """Where each observation comes from: a split, and the groups of one or two probes."""

    splits: NDArray[np.intp]
    first_groups: NDArray[np.intp]
    second_groups: NDArray[np.intp]

    def estimate(self, values: Floats, statistic: Callable[[Floats], Any]) -> Estimate:
        return Estimate(*map(float, self.jackknife(values, statistic)))

    def jackknife(self, values: Floats, statistic: Callable[[Floats], Any]) -> tuple[Any, Any]:
        """A statistic of the column totals of `values`, which has a row for each observation, and its standard error.

        Other probes would give another figure, and so would other splits. So the variances from leaving out one group,
        and one split, are added.
        """
        totals, apart = values.sum(0), self.first_groups != self.second_groups
        by_group = _sums(np.append(self.first_groups, self.second_groups[apart]), np.vstack([values, values[apart]]))
        with np.errstate(invalid="ignore", divide="ignore"):
            variance = sum(
                (len(parts) - 1 if len(parts) > 2 else np.nan) * np.var(statistic(totals - parts), 0)
                for parts in (by_group, _sums(self.splits, values))
            )
            return statistic(totals[None])[0], np.sqrt(variance)


class Pairs:
    """Every pair of probes that was held out together, once for each split that did so."""

    def __init__(self, splits: list[Split], results: list[HeldOut], groups: NDArray[np.intp]) -> None:
        self._results, self._groups = results, groups
        probes, full, self._subset = (
            np.concatenate([getattr(result, name) for result in results])
            for name in ("probes", "full_scores", "subset_scores")
        )
        counts = [len(result.probes) for result in results]
        starts = np.cumsum([0, *counts[:-1]])
        first, second = np.hstack([np.add(np.triu_indices(k, 1), at) for k, at in zip(counts, starts, strict=True)])
        split_of = np.repeat(np.arange(len(results)), counts)
        self._ranked = Observations(split_of, groups[probes], groups[probes])
        self._pairs = Observations(split_of[first], groups[probes[first]], groups[probes[second]])
        twins = self._pairs.first_groups == self._pairs.second_groups
        self._weights = np.where(twins, np.array([split.twin_weight for split in splits])[split_of[first]], 1)
        self._truth = np.sign(full[first] - full[second])
        self._signs = np.sign(self._subset[first] - self._subset[second])
        codes, self._distinct_of = np.unique(probes[first] * len(groups) + probes[second], return_inverse=True)
        self._distinct = np.divmod(codes, len(groups))
        self.count = len(codes)

    def coreset_tau(self) -> Estimate:
        return self._pairs.estimate(self._tallies(self._signs, np.abs(self._signs)), _kendall_tau)

    def coreset_agreement(self, sign: int) -> Agreement:
        scores = [result.subset_scores[None] for result in self._results]
        return self._agreement(self._tallies(self._signs, np.abs(self._signs)), scores, sign)

    def uniform_agreement(self, draws: Floats, sign: int) -> Agreement:
        """`draws` holds the probes' means on uniform samples, one sample a row."""
        return self._agreement(self._uniform_tallies(draws), [draws[:, each.probes] for each in self._results], sign)

    def uniform_distances(self, curve: Floats) -> Floats:
        """Each observation's weighted distance on uniform samples of each size of the curve."""
        return np.column_stack([self._uniform_tallies(draws)[:, DISTANCE] for draws in curve])

    def matching_size(self, sizes: NDArray[np.int64], uniform_distances: Floats, size: int) -> Estimate:
        """The size of a uniform sample as good as the coreset of `size`. The last of `sizes` is the full set's."""

        def log_size(totals: Floats) -> list[float]:
            curves = np.minimum.accumulate(totals[:, 1:], axis=1)
            return [_log_size_at(own, curve, sizes, size) for own, curve in zip(totals[:, 0], curves, strict=True)]

        own = self._tallies(self._signs, np.abs(self._signs))[:, DISTANCE]
        logs = self._pairs.estimate(np.column_stack([own, uniform_distances]), log_size)
        # Where the uniform curve is flat or ends, leaving a probe out barely moves the matching size, however weak the
        # evidence. So the error is raised to cover every size between the matching one and the coreset's own at which a
        # paired test cannot tell a uniform sample from the coreset.
        gaps, errors = self._pairs.jackknife(
            np.column_stack([self._weights, uniform_distances - own[:, None]]),
            lambda totals: totals[:, 1:] / totals[:, :1],
        )
        if logs.value >= np.log(size):
            bounds = np.minimum.accumulate(gaps - CLEAR * errors)
        else:
            bounds = np.maximum.accumulate((gaps + CLEAR * errors)[::-1])[::-1]
        error = np.maximum(logs.standard_error, abs(logs.value - _log_size_at(0, bounds, sizes, size)) / CLEAR)
        return Estimate(float(np.exp(logs.value)), float(np.exp(logs.value) * error))

    def _uniform_tallies(self, draws: Floats) -> Floats:
        above, below = np.zeros((2, self.count), np.int32)
        for means in draws:  # One at a time, they stay in the cache.
            first, second = (means.take(probes) for probes in self._distinct)
            above += first > second
            below += first < second
        above, below = above[self._distinct_of], below[self._distinct_of]
        return self._tallies((above - below) / len(draws), (above + below) / len(draws))

    def _tallies(self, signs: Floats, ordered: Floats) -> Floats:
        """From the mean sign of each estimated margin, and how often it is not zero."""
        agreement, truly_ordered = signs * self._truth, np.abs(self._truth)
        distance = np.where(truly_ordered, 1 - agreement, ordered) / 2
        columns = [np.ones(len(signs)), distance, agreement, ordered, truly_ordered]
        return np.asarray(np.column_stack(columns) * self._weights[:, None])

    def _agreement(self, tallies: Floats, scores: list[Floats], sign: int) -> Agreement:
        top = []
        for result, estimates in zip(self._results, scores, strict=True):
            truly = _top_shares(sign * result.full_scores[None])[0]
            top.append(np.column_stack([truly, np.minimum(truly, _top_shares(sign * estimates)).mean(0)]))
        return Agreement(
            self._pairs.estimate(tallies, lambda totals: totals[:, DISTANCE] / totals[:, PAIRS]),
            self._pairs.estimate(tallies, _kendall_tau),
            self._pairs.estimate(tallies, lambda totals: (1 + totals[:, AGREEMENT] / totals[:, TRULY_ORDERED]) / 2),
            self._ranked.estimate(np.vstack(top), lambda totals: totals[:, 1] / totals[:, 0]),
        )


def _kendall_tau(totals: Floats) -> Any:
    """A subset that ties every model orders nothing, which counts as 0."""
    return totals[:, AGREEMENT] / np.sqrt(np.maximum(totals[:, ORDERED], 1e-9) * totals[:, TRULY_ORDERED])


def _log_size_at(distance: float, curve: Floats, sizes: NDArray[np.int64], own_size: int) -> float:
    """Where a falling curve has this distance. If it does so over a range, the point nearest to `own_size`."""
    logs, slack = np.log(sizes), 1e-9
    smallest, largest = (np.interp(-distance + nudge, -curve, logs) for nudge in (-slack, slack))
    return float(np.clip(np.log(own_size), smallest, largest))


def _top_shares(scores: Floats) -> Floats:
    """Each model's share of a place among the lowest of its row. Tied models share the last places."""
    k = max(1, scores.shape[1] // TOP_SHARE)
    cut = np.partition(scores, k - 1, axis=1)[:, k - 1 : k]
    below, tied = scores < cut, scores == cut
    return np.asarray(below + tied * (k - below.sum(1, keepdims=True)) / tied.sum(1, keepdims=True))


def _sums(keys: NDArray[np.intp], values: Floats) -> Floats:
    order = np.argsort(keys, kind="stable")
    return np.add.reduceat(values[order], np.unique(keys[order], return_index=True)[1])
