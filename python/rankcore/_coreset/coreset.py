"""The result of a selection."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.candidates import (
    coreset_rows,
    on_the_subset,
    require_comparable,
    require_same_examples,
    require_same_measure,
)
from rankcore._coreset.estimation import Errors, Estimator, weighted_sums
from rankcore._coreset.results import Comparison, Ranking
from rankcore._coreset.thresholds import reference_threshold, sampling_threshold
from rankcore._kernels.backends import cpu_kernels
from rankcore._kernels.summary import finite_summary
from rankcore._matrix.arranging import arrange
from rankcore._matrix.view import BLOCK_CELLS, MatrixView
from rankcore._util.arguments import real_number
from rankcore._util.atomic import PathLike
from rankcore._util.loss_watch import note_losses
from rankcore.inputs.opening import LossesLike, as_table

Floats = NDArray[np.float64]

MAX_CANDIDATES = 4096
PER_ROW_FIELDS = (
    "indices",
    "weights",
    "example_ids",
    "gains",
    "chances",
    "example_digests",
    "leaning_weights",
    "covariates",
)


@dataclass(frozen=True, eq=False, repr=False)
class Coreset:
    """A subset of `n` examples, with what it takes to estimate and compare models' means over all of them.

    `select` makes one, and `load` opens a saved one. Its methods take candidates' losses with a row for each index, in
    the order of `indices`. Where the losses and the coreset both have ids, rows are matched by id instead.

    Attributes:
        indices: Distinct rows of the full set.
        weights: One for each index, at least 0 and summing to 1. If the coreset has `chances`, the weighted mean of a
            model's losses is a sound estimate of its full mean, so other libraries can use them as `sample_weight`.
        n: The size of the full set.
        offset: With `scale`, puts the weighted mean of a subset without `chances` on the full set's scale.
        scale: See `offset`. They are 0 and 1 if the coreset has `chances`.
        method: The method that selected it.
        options: That method's options.
        seed: The seed that it was selected with.
        higher_is_better: The direction in which candidates are ranked.
        loss_kind: What the probes' values were, such as "error", if that is known.
        example_ids: The chosen examples' ids, in the order of `indices`.
        probe_names: The probes' names.
        gains: What each pick added to a greedy objective.
        evaluations: How many gains the greedy search computed. It can vary with the machine, so equality ignores it.
        chances: Each chosen row's inclusion probability. Calls and intervals rest on them. None if the method draws no
            random sample.
        example_digests: A hash of each chosen example's content, if the probes' losses came from `collect_losses`.
        covariates: The chosen rows' difficulty and factors, less their means over the full set.
        leaning_weights: Those of a second estimate, which ranks better but is biased. `score` follows it in part.
        leaning_offset: That estimate's constant term.
        bad_loss: How much worse than a good loss a typical bad one was, among the probes.
        loss_range: The probes' lowest and highest loss.

    Example:
        >>> errors = np.random.default_rng(0).random((5000, 14)) < np.linspace(0.1, 0.5, 14)
        >>> coreset = rankcore.select(errors[:, 1:-1], 300)
        >>> best, worst = errors[coreset.indices][:, [0, -1]].T
        >>> low, high = coreset.interval(best)
        >>> bool(low < errors[:, 0].mean() < high)
        True
        >>> coreset.compare(best, worst).better
        'first'
    """

    indices: NDArray[np.int64]
    weights: Floats
    n: int
    offset: float = 0.0
    scale: float = 1.0
    method: str = "custom"
    options: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    higher_is_better: bool = False
    loss_kind: str | None = None
    example_ids: NDArray[np.generic] | None = None
    probe_names: tuple[str, ...] | None = None
    gains: Floats | None = None
    evaluations: int | None = field(default=None, compare=False)
    chances: Floats | None = None
    example_digests: NDArray[np.uint64] | None = None
    covariates: Floats | None = None
    leaning_weights: Floats | None = None
    leaning_offset: float = 0.0
    bad_loss: float = 0.0
    loss_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        indices, weights = np.asarray(self.indices), np.asarray(self.weights, np.float64)
        if indices.ndim != 1 or indices.dtype.kind not in "iu" or weights.shape != indices.shape or not len(indices):
            raise ValueError("a coreset needs a list of whole indices, and one weight for each")
        ascending = indices if (indices[1:] > indices[:-1]).all() else np.sort(indices)
        if ascending[0] < 0 or ascending[-1] >= self.n or (ascending[1:] == ascending[:-1]).any():
            raise ValueError(f"a coreset's indices must be distinct, and from 0 to {self.n - 1:,}")
        if not (weights >= 0).all() or not math.isclose(weights.sum(), 1, rel_tol=1e-6):
            raise ValueError("a coreset's weights must be at least 0, and sum to 1")
        if not (math.isfinite(self.offset) and 0 < self.scale < math.inf):
            raise ValueError("a coreset's offset must be finite, and its scale positive")
        for name in PER_ROW_FIELDS:
            values, axes = getattr(self, name), 2 if name == "covariates" else 1
            if values is not None and (np.ndim(values) != axes or len(values) != len(indices)):
                raise ValueError(f"a coreset's {name} must have one entry for each index")
        self._check_design()
        object.__setattr__(self, "indices", indices.astype(np.int64, copy=False))
        object.__setattr__(self, "weights", weights)

    def _check_design(self) -> None:
        for name in "chances", "covariates", "leaning_weights":
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, np.asarray(values, np.float64))
                if self.chances is None or not np.isfinite(values).all():
                    raise ValueError(f"a coreset's {name} must be finite, and go with its chances")
        if self.chances is not None and not (1e-100 < self.chances.min() <= self.chances.max() <= 1):
            raise ValueError("a coreset's chances must be above 0, and at most 1")
        low, high = self.loss_range or (0, 0)
        if not (low <= high and 0 <= self.bad_loss < math.inf and math.isfinite(self.leaning_offset)):
            raise ValueError("a coreset's loss_range, bad_loss and leaning_offset must be finite, and in order")

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        return f"<Coreset: {len(self):,} of {self.n:,} examples, method={self.method!r}, seed={self.seed}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Coreset) and all(
            np.array_equal(getattr(self, each.name), getattr(other, each.name)) for each in fields(self) if each.compare
        )

    def score(self, losses: LossesLike) -> float | Floats:
        """Estimate each model's mean over the full set from its losses on the subset.

        Args:
            losses: One model's losses, shaped (m,), or many models', shaped (m, models).

        Returns:
            A float for one model, or an array with one for each. No model's score depends on the others.
        """
        values = on_the_subset(self, losses).values
        scores = self._scores(self._finite(values))
        note_losses(self.higher_is_better)
        return float(scores[0]) if values.ndim == 1 else scores

    def interval(self, losses: LossesLike, confidence: float = 0.95) -> tuple[float, float] | tuple[Floats, Floats]:
        """Bound each model's mean over the full set. The bounds hold however unlike the probes the model is.

        Args:
            losses: One model's losses, shaped (m,), or many models', shaped (m, models).
            confidence: The chance, over the subset's random draw, that a model's interval holds its full mean.

        Returns:
            The lower and upper bounds: floats for one model, or arrays for many. They are infinite, with a warning, if
            the coreset has no `chances`.
        """
        z = _two_sided_z(_checked_confidence(confidence))
        values = on_the_subset(self, losses).values
        columns = self._finite(values)
        low = high = self._scores(columns)
        if self._is_sample:
            low, high = np.hstack([self._bounds(block, z) for block in _column_blocks(columns)])
        elif len(self) < self.n:
            self._warn_of_no_chances("its intervals are infinite: select with the default method")
            low, high = low - math.inf, high + math.inf
        return (float(low[0]), float(high[0])) if values.ndim == 1 else (low, high)

    def compare(
        self,
        first: LossesLike,
        second: LossesLike,
        margin: float = 0.0,
        *,
        confidence: float = 0.95,
        reference: LossesLike | None = None,
    ) -> Comparison:
        """Say which of two candidates is better on the full set, or that they are too close to call.

        Args:
            first: One candidate's losses on the subset, of shape (m,).
            second: The other's.
            margin: How much worse than the second the first may be, for the result's `within_margin`. It is in the
                losses' units, so half a point of error is 0.005.
            confidence: Two candidates that tie on the full set are called with a chance of at most about 1 less this.
            reference: The losses on all `n` examples of models like the candidates, which were not probes. Calls are
                then made only at a bar that proves right on them. Needed if the coreset has no `chances`.

        Returns:
            The call, the margin between the scores with its interval, and whether the first is within `margin`.
        """
        confidence = _checked_confidence(confidence)
        allowed = real_number("margin", margin, zero_allowed=True)
        pair = [on_the_subset(self, each) for each in (first, second)]
        if any(each.values.size != len(self) for each in pair):
            raise ValueError(f"compare takes two candidates' losses, each of shape ({len(self)},): use rank for more")
        require_comparable(*pair)
        scores, z, means, errors = self._pairs(self._finite(np.column_stack([each.values for each in pair])))
        bar = max(_two_sided_z(confidence), self._reference_bar(reference, confidence))

        gap, sign = float(scores[0] - scores[1]), -1 if self.higher_is_better else 1
        low, high = (gap, gap) if len(self) == self.n else (-math.inf, math.inf)
        if self._is_sample and bar < math.inf:
            below, above = (float(side[0, 1]) for side in errors.reach(bar))
            low, high = min(gap, float(means[0] - means[1]) - below), max(gap, float(means[0] - means[1]) + above)
        better: Literal["first", "second"] | None = None
        if abs(z[0, 1]) >= bar:
            better = "first" if sign * gap < 0 else "second"
        least_worse, most_worse = sorted([sign * low, sign * high])
        within = True if better == "first" or most_worse <= allowed else False if least_worse > allowed else None
        return Comparison(better, gap, float(z[0, 1]), confidence, (low, high), within)

    def rank(self, losses: LossesLike, *, confidence: float = 0.95, reference: LossesLike | None = None) -> Ranking:
        """Compare all pairs of many candidates, and sort them into bands of those that are too close to call.

        Args:
            losses: The candidates' losses on the subset, shaped (m, candidates). A table's column names are kept.
            confidence: On average, at least this share of the calls is right. For that, the bar rises above that of
                `compare` when few pairs are clear.
            reference: As for `compare`.

        Returns:
            The candidates' scores, order and bands, and the call on each pair.
        """
        confidence = _checked_confidence(confidence)
        values, names, *_ = on_the_subset(self, losses)
        if not values.size:
            raise ValueError("losses has no candidates: give each a column")
        scores, z, _, _ = self._pairs(self._finite(values))
        bar = max(sampling_threshold(z, confidence), self._reference_bar(reference, confidence))
        sign = -1 if self.higher_is_better else 1
        calls = (-sign * np.sign(z) * (np.abs(z) >= bar)).astype(np.int8)
        return Ranking(scores, z, calls, np.argsort(sign * scores, kind="stable"), confidence, names)

    @property
    def _is_sample(self) -> bool:
        return self.chances is not None and len(self) < self.n

    @cached_property
    def _estimator(self) -> Estimator:
        return Estimator(self)

    def _finite(self, values: NDArray[Any]) -> NDArray[Any]:
        """The values with a column for each model. A cell that is not finite is refused by its place."""
        columns = values.reshape(len(self), -1)
        with np.errstate(invalid="ignore", over="ignore"):
            suspect = values.dtype.kind not in "biu" and not np.isfinite(np.abs(columns).sum(dtype=np.float64))
        if suspect:
            finite_summary(MatrixView(columns), cpu_kernels())
        return columns

    def _scores(self, columns: NDArray[Any]) -> Floats:
        means = weighted_sums(self.weights, columns)
        if not self._is_sample:
            return self.offset + self.scale * means
        if self.leaning_weights is not None and columns.size:
            means = np.concatenate([self._estimator.leaning_scores(block) for block in _column_blocks(columns)])
        # No mean lies outside its terms, so scores of 0/1 losses stay within 0 and 1.
        return np.asarray(np.clip(means, columns.min(0), columns.max(0)), np.float64)

    def _bounds(self, columns: Floats, z: float) -> Floats:
        scores, means = self._scores(columns), self._estimator.means(columns)
        below, above = self._estimator.errors(columns).reach(z)
        bounds = np.array([np.minimum(scores, means - below), np.maximum(scores, means + above)])
        if self.loss_range is None or self.loss_range[0] == self.loss_range[1]:
            return bounds
        lowest, highest = self.loss_range
        return np.asarray(np.clip(bounds, columns.min(0, initial=lowest), columns.max(0, initial=highest)))

    def _pairs(self, columns: NDArray[Any]) -> tuple[Floats, Floats, Floats, Errors]:
        """The scores; every pair's z score; and the means that those rest on, with the errors of their differences."""
        if columns.shape[1] > MAX_CANDIDATES:
            raise ValueError(
                f"there are {columns.shape[1]:,} models, and all pairs of at most {MAX_CANDIDATES:,} are tested: "
                "pass those with the best scores"
            )
        scores, columns = self._scores(columns), columns.astype(np.float64, copy=False)
        means, errors = self._estimator.means(columns), self._estimator.pair_errors(columns)
        order = np.sign(scores[:, None] - scores)
        if len(self) == self.n and not np.ptp(self.weights):
            return scores, np.where(order == 0, 0, np.copysign(np.inf, order)), means, errors
        z = errors.z_scores(means[:, None] - means)
        # A call never contradicts the scores.
        return scores, np.where(z * order > 0, z, 0), means, errors

    def _reference_bar(self, reference: LossesLike | None, confidence: float) -> float:
        """The least z score of a call, as far as the reference or the lack of chances sets it."""
        if len(self) == self.n or (reference is None and self._is_sample):
            return 0
        if reference is None:
            self._warn_of_no_chances(
                "no pair is called: pass reference=, the full losses of a dozen or more models that were not probes", 4
            )
            return math.inf
        table = as_table(reference)
        require_same_measure(self, table, "reference")
        if np.ndim(table.losses) != 2 or len(table.losses) != self.n:
            raise ValueError(f"reference must have shape ({self.n}, models), not {np.shape(table.losses)}")
        needed = math.ceil(0.5 + math.sqrt(0.25 + 4 / (1 - confidence)))
        if (models := np.shape(table.losses)[1]) < needed:
            raise ValueError(f"reference has {models} models, and a confidence of {confidence} needs at least {needed}")
        if probes := set(table.probe_names or ()) & set(self.probe_names or ()):
            raise ValueError(f"reference holds the probe {min(probes)!r}, which chose the subset: leave the probes out")
        rows = coreset_rows(self, reference, table, "reference")
        rows = self.indices if rows is None else rows
        require_same_examples(self, table, rows, "reference")
        view = arrange(table.losses, 0, None)
        full_sums = finite_summary(view, cpu_kernels(), "reference")[0]
        return reference_threshold(self._pairs(view.raw_rows(rows))[1], full_sums, confidence)

    def _warn_of_no_chances(self, consequence: str, stacklevel: int = 3) -> None:
        warnings.warn(
            f"this coreset (method {self.method!r}) records no chances of its rows, so its bias is unknown and "
            + consequence,
            stacklevel=stacklevel,
        )

    def save(self, path: PathLike) -> None:
        """Write a file that `rankcore.load` opens.

        Args:
            path: Where to write. If the write fails, a file that is already there stays as it was.
        """
        from rankcore._coreset.file import write_coreset

        write_coreset(self, path)

    def export(self, path: PathLike) -> None:
        """Write the indices with their weights and ids for other tools.

        Args:
            path: Where to write. Its suffix, .csv or .json, sets the format.
        """
        from rankcore._coreset.export import write_export

        write_export(self, path)


def load(path: PathLike) -> Coreset:
    """Open a file written by `Coreset.save`, in this release or an earlier one.

    Args:
        path: The file. One that is damaged, foreign or of a newer format is refused, and nothing is unpickled.

    Returns:
        The coreset as it was saved.
    """
    from rankcore._coreset.file import read_coreset

    return read_coreset(path)


def _checked_confidence(confidence: object) -> float:
    confidence = real_number("confidence", confidence, below=1)
    if confidence < 0.5:
        raise ValueError(f"confidence must be at least 0.5, not {confidence}: for 95%, pass 0.95")
    return confidence


def _two_sided_z(confidence: float) -> float:
    return -NormalDist().inv_cdf((1 - confidence) / 2)


def _column_blocks(columns: NDArray[Any]) -> Iterator[Floats]:
    """Copies in double precision, a few models at a time."""
    step = max(1, BLOCK_CELLS // 8 // len(columns))
    return (columns[:, start : start + step].astype(np.float64) for start in range(0, columns.shape[1] or 1, step))
