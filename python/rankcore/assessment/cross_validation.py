"""Running a method on splits of the probes."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.coreset import Coreset
from rankcore._kernels.summary import finite_summary
from rankcore._matrix.arrays import to_numpy
from rankcore._matrix.table import LossTable
from rankcore._methods.design import Design
from rankcore._methods.request import Request
from rankcore._util.arguments import whole_number
from rankcore._util.progress import Progress
from rankcore.assessment.groups import MIN_GROUPS, group_numbers, training_order
from rankcore.assessment.results import HeldOut
from rankcore.assessment.sample import UNSAMPLED_ROWS, RowSample, rows_needed
from rankcore.assessment.splits import (
    Split,
    chronological_splits,
    later_stronger_splits,
    random_splits,
    stronger_splits,
)

# Neighbouring checkpoints err alike, so standard errors leave out a whole stretch of training at a time.
MAX_STRETCHES = 16
PER_EXAMPLE_OPTIONS = ("labels", "gradients")
# Their smaller coresets lie within their larger ones, so a split needs only one pass over a large sample.
NESTED_METHODS = ("top-loss", "top-variance")
# The forms in which these options are rules, and not lists of particular rows or probes.
RULES = {"initial": type(None), "pairs": str | int | np.integer | None, "pair_weights": str | None}


class CrossValidation:
    """One matrix with its splits, which every size shares.

    With too few groups to hold some out, each is taken for a training run, and the splits are chronological.
    `clusters` numbers the sets of columns that a standard error treats as independent.
    """

    def __init__(self, request: Request, groups: Any, splits: int | None, bar: Progress) -> None:
        self._request, self._bar = request, bar
        for name in RULES:
            if not isinstance(request.options.get(name), RULES[name]):
                raise ValueError(f"{name} names rows or probes, which cross-validation holds out: leave it out")
        if request.has_guesses:
            raise ValueError(
                "cross-validation ranks held-out probes by their full results, and some are missing: leave out the "
                "probes or the examples with gaps"
            )
        self._sample: RowSample | None = None
        self._probabilities: RowSample | None = None
        self.uses_probabilities = False
        """Whether they have sharpened any scores of the last run."""
        self._shortlists: dict[int, Coreset] = {}
        groups = group_numbers(request, groups)
        self.group_count = int(groups.max()) + 1
        self.chronological = self.group_count < MIN_GROUPS
        splits = None if splits is None else whole_number("splits", splits, 2, 10_000)
        bar.stage("Checking losses")
        self._view, kernels = request.place(bar.report)
        self.examples = self._view.examples
        self.full_scores: NDArray[np.float64] = finite_summary(self._view, kernels)[0] / self.examples
        if request.design.shares is not None:
            self.full_scores = request.design.means(self._view)
        if not np.ptp(self.full_scores):
            raise ValueError(
                "all probes have the same mean, so there is no ranking to preserve: add models that differ"
            )
        self.sign = -1 if request.higher_is_better else 1
        rng = self.generator(0)
        cost = rows_needed(self._view, request.method, 0) / UNSAMPLED_ROWS
        losses = self.sign * self.full_scores
        if self.chronological:
            steps = training_order(groups, request.named_probes)
            self.clusters = steps * min(MAX_STRETCHES, request.named_probes) // request.named_probes
            self.splits = chronological_splits(steps, splits, cost, rng)
            self.stronger = later_stronger_splits(steps, losses, len(self.splits) // 6 + 2, rng)
            if not np.ptp(losses[self.splits[0].ranked]):
                raise ValueError("the later checkpoints all have the same mean: add checkpoints that differ")
        else:
            self.clusters = groups
            self.splits = random_splits(groups, splits, cost, rng)
            self.stronger = stronger_splits(groups, losses, len(self.splits) // 6 + 2, rng)

    def generator(self, purpose: int) -> "np.random.Generator":
        return np.random.default_rng([self._request.seed, purpose])

    def sample(self, size: int) -> RowSample:
        """Enough rows to select `size` from. They are read again only if more are needed."""
        count = rows_needed(self._view, self._request.method, size)
        count = max(count, self._request.options.get("pool") or 0)
        if self._sample is None or len(self._sample) < count:
            self._sample, self._shortlists = None, {}
            self._sample = RowSample(self._view, count, self.generator(1), self._request.design)
            if (given := self._request.probabilities) is not None:  # The same generator draws the same rows.
                self._probabilities = RowSample(given, count, self.generator(1), self._request.design)
        return self._sample

    def run(self, splits: list[Split], size: int) -> list[HeldOut]:
        self._bar.stage(f"Cross-validating {size:,} examples")
        sample = self.sample(size)
        options = {
            name: to_numpy(value)[sample.rows] if name in PER_EXAMPLE_OPTIONS else value
            for name, value in self._request.options.items()
        }
        results, self.uses_probabilities = [], False
        for done, split in enumerate(splits):
            scores = full_scores = self.full_scores[split.ranked]
            if size < self.examples and len(split.ranked):
                coreset = self._select(sample, split, size, options)
                scores = self._scores(coreset, sample, split.ranked)
            results.append(HeldOut(split.ranked, scores, full_scores))
            self._bar.report((done + 1) / len(splits))
        return results

    def _scores(self, coreset: Coreset, sample: RowSample, ranked: NDArray[np.intp]) -> NDArray[np.float64]:
        given = None
        if self._probabilities is not None and coreset.link is not None and coreset.link.smoothed_share:
            given, self.uses_probabilities = self._probabilities.take(coreset.indices, ranked), True
        return np.asarray(coreset.score(LossTable(sample.take(coreset.indices, ranked), probabilities=given)))

    def _select(self, sample: RowSample, split: Split, size: int, options: dict[str, Any]) -> Coreset:
        larger = self._shortlists.get(split.seed)
        if larger is None or len(larger) <= size:
            given = None if self._probabilities is None else self._probabilities.only(split.selecting)
            request = self._request.on(sample.only(split.selecting), split.seed, options, sample.design, given)
            coreset = request.select(size, False)
            if self._request.method in NESTED_METHODS and len(sample) > UNSAMPLED_ROWS:
                self._shortlists[split.seed] = coreset
            return coreset
        within = self._request.on(sample.take(larger.indices, split.selecting), split.seed, options, Design()).select(
            size, False
        )
        # Its scores estimate the means on the larger coreset, which maps those to the full set's.
        offset, scale = larger.offset + larger.scale * within.offset, larger.scale * within.scale
        return replace(within, indices=larger.indices[within.indices], n=larger.n, offset=offset, scale=scale)
