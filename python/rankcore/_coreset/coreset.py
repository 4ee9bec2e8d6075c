"""The result of a selection."""

import math
import warnings
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.comparison import (
    SAMPLING_METHODS,
    Comparison,
    Ranking,
    reference_threshold,
    sampling_threshold,
    z_scores,
)
from rankcore._kernels.backends import cpu_kernels
from rankcore._kernels.summary import finite_summary
from rankcore._matrix.arranging import arrange
from rankcore._matrix.arrays import numbers, pandas_ids
from rankcore._matrix.view import MatrixView
from rankcore._util.arguments import real_number
from rankcore._util.atomic import PathLike
from rankcore._util.loss_watch import note_losses
from rankcore.inputs.opening import as_table


@dataclass(frozen=True, eq=False, repr=False)
class Coreset:
    """A weighted subset of `n` examples."""

    indices: NDArray[np.int64]
    """Distinct rows of the full set."""
    weights: NDArray[np.float64]
    """One for each index, at least 0 and summing to 1."""
    n: int
    offset: float = 0.0
    scale: float = 1.0
    method: str = "custom"
    options: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    higher_is_better: bool = False
    loss_kind: str | None = None
    example_ids: NDArray[Any] | None = None
    """The chosen examples' ids, in the order of `indices`."""
    probe_names: tuple[str, ...] | None = None
    gains: NDArray[np.float64] | None = None
    """What each pick added to a greedy objective."""
    evaluations: int | None = field(default=None, compare=False)
    """How many gains the greedy search computed. It can vary with the machine, so equality ignores it."""
    error_inflation: float = 1.0
    """`compare` and `rank` widen their standard errors by this, for the bias that showed on the probes."""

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
        if not 1 <= self.error_inflation < math.inf:
            raise ValueError("a coreset's error_inflation must be finite, and at least 1")
        if any(each is not None and np.shape(each) != indices.shape for each in (self.example_ids, self.gains)):
            raise ValueError("a coreset's ids and gains must have one entry for each index")
        object.__setattr__(self, "indices", indices.astype(np.int64, copy=False))
        object.__setattr__(self, "weights", weights)

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        return f"<Coreset: {len(self):,} of {self.n:,} examples, method={self.method!r}, seed={self.seed}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Coreset) and all(
            np.array_equal(getattr(self, each.name), getattr(other, each.name)) for each in fields(self) if each.compare
        )

    def score(self, losses: Any) -> Any:
        """Estimate each model's mean over the full set from its losses on the subset.

        `losses` has shape (m,) or (m, models), with rows in the order of `indices`. The result is a float or has shape
        (models,), and equals `offset + scale * (weights @ losses)`.
        """
        values = self._checked(losses)
        # einsum sums every column in the same order, so equal models tie exactly, and it converts in small blocks.
        with np.errstate(invalid="ignore", over="ignore"):
            if (self.weights == self.weights[0]).all():
                means = values.mean(0, dtype=np.float64)
            else:
                means = np.einsum("i,i...->...", self.weights, values, dtype=np.float64)
        if not np.isfinite(means).all():
            finite_summary(MatrixView(values.reshape(len(self), -1)), cpu_kernels())
        note_losses(self.higher_is_better)
        scores = self.offset + self.scale * means
        return float(scores) if values.ndim == 1 else scores

    def compare(self, first: Any, second: Any, *, confidence: float = 0.95, reference: Any = None) -> Comparison:
        """Say which of two candidates is better on the full set, or that they are too close to call.

        Args:
            first: One candidate's losses on the subset, of shape (m,), in the order of `indices`.
            second: The other's.
            confidence: Two candidates that tie on the full set are called with a chance of about 1 less this.
            reference: The losses on all `n` examples of models like the candidates, which were not probes. Calls are
                then made only at a bar that proves right on them. Needed if the method draws no random sample.
        """
        pair = [self._checked(each) for each in (first, second)]
        if any(each.size != len(self) for each in pair):
            raise ValueError(f"compare takes two candidates' losses, each of shape ({len(self)},): use rank for more")
        ranking = self._rank(np.column_stack(pair), confidence, reference)
        better: Literal["first", "second"] | None = None
        if call := ranking.calls[0, 1]:
            better = "first" if call > 0 else "second"
        return Comparison(
            better, float(ranking.scores[0] - ranking.scores[1]), float(ranking.z_scores[0, 1]), ranking.confidence
        )

    def rank(self, losses: Any, *, confidence: float = 0.95, reference: Any = None) -> Ranking:
        """Compare all pairs of the candidates whose losses are the columns, and sort them into indifference bands.

        On average, a share of at least `confidence` of the calls is right. For that, the bar rises above that of
        `compare` when few pairs are clear. `reference` is as for `compare`.
        """
        values = self._checked(losses)
        if not values.size:
            raise ValueError("losses has no candidates: give each a column")
        return self._rank(values.reshape(len(self), -1), confidence, reference)

    def _rank(self, values: NDArray[Any], confidence: float, reference: Any) -> Ranking:
        confidence = real_number("confidence", confidence, below=1)
        if confidence < 0.5:
            raise ValueError(f"confidence must be at least 0.5, not {confidence}: for 95%, pass 0.95")
        scores, sign = self.score(values), -1 if self.higher_is_better else 1
        z = self._z_scores(values, scores)
        bar = sampling_threshold(z, confidence)
        if len(self) < self.n and reference is not None:
            bar = max(bar, self._reference_threshold(reference, confidence))
        elif len(self) < self.n and self.method not in SAMPLING_METHODS:
            bar = math.inf
            warnings.warn(
                f"method {self.method!r} draws no random sample, so its bias is unknown and no pair is called: "
                "pass reference=, the full losses of a dozen or more models that were not probes",
                stacklevel=3,
            )
        calls = (-sign * np.sign(z) * (np.abs(z) >= bar)).astype(np.int8)
        return Ranking(scores, z, calls, np.argsort(sign * scores, kind="stable"), confidence)

    def _z_scores(self, values: NDArray[Any], scores: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(z_scores(values, scores, self.weights, self.n) / self.error_inflation)

    def _reference_threshold(self, reference: Any, confidence: float) -> float:
        table = as_table(reference)
        if np.ndim(table.losses) != 2 or len(table.losses) != self.n:
            raise ValueError(f"reference must have shape ({self.n}, models), not {np.shape(table.losses)}")
        needed = math.ceil(0.5 + math.sqrt(0.25 + 4 / (1 - confidence)))
        if (models := np.shape(table.losses)[1]) < needed:
            raise ValueError(f"reference has {models} models, and a confidence of {confidence} needs at least {needed}")
        if probes := set(table.probe_names or ()) & set(self.probe_names or ()):
            raise ValueError(f"reference holds the probe {min(probes)!r}, which chose the subset: leave the probes out")
        view = arrange(table.losses, 0, None)
        full_sums, values = finite_summary(view, cpu_kernels(), "reference")[0], view.raw_rows(self.indices)
        return reference_threshold(self._z_scores(values, self.score(values)), full_sums, confidence)

    def _checked(self, losses: Any) -> NDArray[Any]:
        table = as_table(losses)
        values = numbers("losses", table.losses)
        if values.ndim not in (1, 2) or len(values) != len(self):
            mend = ": pass losses[coreset.indices]" if values.shape[:1] == (self.n,) else ""
            raise ValueError(f"losses must have the coreset's {len(self):,} rows, not shape {values.shape}{mend}")
        self._require_order(pandas_ids(losses) if table.example_ids is None else table.example_ids)
        return values

    def _require_order(self, ids: NDArray[Any] | None) -> None:
        own = self.indices if self.example_ids is None else np.asarray(self.example_ids)
        if ids is not None and not np.array_equal(ids, own) and np.array_equal(np.sort(ids), np.sort(own)):
            raise ValueError("the losses' ids are the coreset's in another order: put the rows in the order of indices")

    def save(self, path: PathLike) -> None:
        """Write a file that `rankcore.load` opens. If the write fails, a file already at `path` stays as it was."""
        from rankcore._coreset.file import write_coreset

        write_coreset(self, path)

    def export(self, path: PathLike) -> None:
        """Write the indices with their weights and ids for other tools, as .csv or .json."""
        from rankcore._coreset.export import write_export

        write_export(self, path)


def load(path: PathLike) -> Coreset:
    """Open a file written by `Coreset.save`."""
    from rankcore._coreset.file import read_coreset

    return read_coreset(path)
