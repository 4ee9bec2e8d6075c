"""The result of a selection."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rankcore._coreset.calls import compared, ranked
from rankcore._coreset.candidates import finite_columns, joined_probabilities, on_the_subset, require_comparable
from rankcore._coreset.estimation import Estimator
from rankcore._coreset.measures import MetricLike
from rankcore._coreset.metric import CoresetMetric
from rankcore._coreset.results import Comparison, Ranking
from rankcore._coreset.scoring import intervals, sharpened_scores, task_scores
from rankcore._coreset.subset import Floats, Subset
from rankcore._util.arguments import checked_confidence, flag, one_of, real_number
from rankcore._util.atomic import PathLike
from rankcore._util.estimate_watch import current_watch
from rankcore._util.loss_watch import note_losses
from rankcore.inputs.opening import LossesLike
from rankcore.inputs.probabilities import ProbabilitiesLike


@dataclass(frozen=True, eq=False, repr=False)
class Coreset(Subset):
    """A subset of `n` examples, with what it takes to estimate and compare models' means over all of them.

    `select` makes one, and `load` opens a saved one. Its methods take candidates' losses with a row for each index, in
    the order of `indices`. Where the losses and the coreset both have ids, rows are matched by id instead.

    A coreset without `chances` scores `offset + scale * (weights @ losses)`. The scale inverts the slope of the probes'
    subset means on their true means, and the offset makes their median error zero. That is right only for models like
    the probes.

    A DataFrame that `iloc[coreset.indices]` left of a default index is matched by row number. Losses from
    `collect_losses` are refused unless they are of the coreset's own examples, and so are losses that are tagged with
    another `loss_kind`, or named for the other direction. A plain array is taken as it is.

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
        shares: Each chosen example's share of the full set's figure, or None if that is the plain mean.
        aggregate: "macro" if the figure is the mean of task means, and otherwise "micro".
        tasks: The chosen examples' tasks.
        task_names: All tasks of the full set, in ascending order.
        task_shares: Each task's share of the full set's figure.
        task_covariates: Each task's means of the `covariates`.
        costs: The chosen examples' costs, if it was selected for a budget.
        budget: The most that those could add up to.
        source: The metric that the probes' results were read by and, of a harness's logs, the harness and its tasks.
        document_hashes: A hash of each chosen document, if the probes' results came from a harness's logs.
        prompt_hashes: A hash of each one's prompt, or 0 where the probes saw different prompts.
        link: What probabilities for the right answer say of losses, if it was selected with the probes'.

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

    def __repr__(self) -> str:
        return f"<Coreset: {len(self):,} of {self.n:,} examples, method={self.method!r}, seed={self.seed}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Coreset) and all(
            np.array_equal(getattr(self, each.name), getattr(other, each.name)) for each in fields(self) if each.compare
        )

    def score(self, losses: LossesLike, probabilities: ProbabilitiesLike = None) -> float | Floats:
        """Estimate each model's mean over the full set from its losses on the subset.

        Args:
            losses: One model's losses, shaped (m,), or many models', shaped (m, models).
            probabilities: In the shape of `losses`, each model's probability for the right answer. They sharpen a score
                within its sampling error, if the coreset was selected with the probes'. By default, any that came with
                the losses are used; False ignores those.

        Returns:
            A float for one model, or an array with one for each. No model's score depends on the others.
        """
        values, *_, given = on_the_subset(self, losses, probabilities)
        scores = sharpened_scores(self._estimator, finite_columns(values), given)
        note_losses(self.higher_is_better)
        current_watch().saw_estimate |= len(self) < self.n
        return float(scores[0]) if values.ndim == 1 else scores

    def score_by_task(self, losses: LossesLike) -> dict[str | int, float] | dict[str | int, Floats]:
        """Estimate each model's mean on each task. Each rests on that task's rows, so it is noisier than `score`.

        Args:
            losses: One model's losses, shaped (m,), or many models', shaped (m, models).

        Returns:
            For each task by name, a float for one model, or an array for many. It is NaN if the subset is too small to
            hold a row of that task.

        Example:
            >>> errors = np.random.default_rng(0).random((3000, 9)) < np.linspace(0.1, 0.5, 9)
            >>> coreset = rankcore.select(errors[:, 1:], 200, tasks=["law"] * 2700 + ["maths"] * 300)
            >>> list(coreset.score_by_task(errors[coreset.indices, 0]))
            ['law', 'maths']
        """
        values = on_the_subset(self, losses).values
        scores = task_scores(self._estimator, finite_columns(values))
        names = np.asarray(self.task_names).tolist()
        return dict(zip(names, scores[:, 0].tolist() if values.ndim == 1 else scores, strict=True))

    def interval(self, losses: LossesLike, confidence: float = 0.95) -> tuple[float, float] | tuple[Floats, Floats]:
        """Bound each model's mean over the full set. The bounds hold however unlike the probes the model is.

        Args:
            losses: One model's losses, shaped (m,), or many models', shaped (m, models).
            confidence: The chance, over the subset's random draw, that a model's interval holds its full mean.

        Returns:
            The lower and upper bounds: floats for one model, or arrays for many. They are infinite, with a warning, if
            the coreset has no `chances`.
        """
        confidence = checked_confidence(confidence)
        values = on_the_subset(self, losses).values
        low, high = intervals(self._estimator, finite_columns(values), confidence)
        return (float(low[0]), float(high[0])) if values.ndim == 1 else (low, high)

    def compare(
        self,
        first: LossesLike,
        second: LossesLike,
        margin: float = 0.0,
        *,
        confidence: float = 0.95,
        reference: LossesLike | None = None,
        probabilities: tuple[LossesLike, LossesLike] | Literal[False] | None = None,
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
            probabilities: The first's and the second's, each as for `score`. They sharpen the result's `margin`, and
                change neither the call nor the interval.

        Returns:
            The call, the margin between the scores with its interval, and whether the first is within `margin`.
        """
        confidence = checked_confidence(confidence)
        allowed = real_number("margin", margin, zero_allowed=True)
        both = (probabilities,) * 2 if probabilities is None or probabilities is False else probabilities
        if not isinstance(both, tuple | list) or len(both) != 2:
            raise ValueError("compare takes probabilities as a pair: pass probabilities=(the first's, the second's)")
        pair = [on_the_subset(self, each, own) for each, own in zip((first, second), both, strict=True)]
        if any(each.values.size != len(self) for each in pair):
            raise ValueError(f"compare takes two candidates' losses, each of shape ({len(self)},): use rank for more")
        require_comparable([("first", pair[0]), ("second", pair[1])])
        columns = finite_columns(np.column_stack([each.values for each in pair]))
        given = joined_probabilities([(each.values, each.probabilities) for each in pair])
        return compared(self._estimator, columns, allowed, confidence, reference, given)

    def rank(
        self,
        losses: LossesLike,
        *,
        confidence: float = 0.95,
        reference: LossesLike | None = None,
        probabilities: ProbabilitiesLike = None,
    ) -> Ranking:
        """Compare all pairs of many candidates, and sort them into bands of those that are too close to call.

        A `reference` needs at least 10 models at 95% confidence, and 30 are better. The bar then rises until at most
        2.5% of the calls among them are wrong, counting one extra wrong call. If no bar achieves that, nothing is
        called.

        Args:
            losses: The candidates' losses on the subset, shaped (m, candidates). A table's column names are kept.
            confidence: On average, at least this share of the calls is right. For that, the bar rises above that of
                `compare` when few pairs are clear.
            reference: As for `compare`.
            probabilities: As for `score`. They sharpen the scores and the order, and change no call.

        Returns:
            The candidates' scores, order and bands, and the call on each pair.
        """
        confidence = checked_confidence(confidence)
        values, names, *_, given = on_the_subset(self, losses, probabilities)
        if not values.size:
            raise ValueError("losses has no candidates: give each a column")
        return ranked(self._estimator, finite_columns(values), names, confidence, reference, given)

    def metric(
        self, metric: MetricLike, truth: ArrayLike, *, higher_is_better: bool | None = None, with_shares: bool = False
    ) -> CoresetMetric:
        """Score and compare models by a metric that is not a mean. For rare classes, select with `tasks=labels`.

        Args:
            metric: "balanced_accuracy" or "macro_f1", of predicted classes; "auc", of scores; "perplexity", of summed
                negative log-likelihoods; "ratio", of numerators such as word errors; or a function that is called as
                `metric(truth, outputs, sample_weight=weights)`, as those of scikit-learn are.
            truth: What all models share, with a row for each index: the labels, or for "perplexity" and "ratio" the
                lengths.
            higher_is_better: Needed to compare by "ratio" or a function.
            with_shares: Needed if the coreset has `shares`, to confirm that the metric should weight examples by them.

        Returns:
            An object whose `score`, `interval`, `compare` and `rank` take models' outputs on the subset.

        Example:
            >>> rng = np.random.default_rng(0)
            >>> labels = rng.choice(3, 5000, p=[0.9, 0.08, 0.02])
            >>> predictions = np.where(rng.random((9, 5000)) < 0.1, 0, labels).T
            >>> coreset = rankcore.select(predictions[:, 1:] != labels[:, None], 300, tasks=labels)
            >>> f1 = coreset.metric("macro_f1", labels[coreset.indices])
            >>> low, high = f1.interval(predictions[coreset.indices, 0])
            >>> low < 0.96 < high
            True
        """
        if self.chances is None:
            raise ValueError(
                f"this coreset (method {self.method!r}) records no chances of its rows, so a metric on them can be far "
                "off: select with the default method"
            )
        if self.shares is not None and not flag("with_shares", with_shares):
            raise ValueError(
                "this coreset counts examples unequally, and so would the metric: pass with_shares=True if that is "
                "meant, or select without aggregate='macro' and example_weights"
            )
        return CoresetMetric(self._estimator, metric, truth, higher_is_better)

    @cached_property
    def _estimator(self) -> Estimator:
        return Estimator(self)

    def save(self, path: PathLike) -> None:
        """Write a file that `rankcore.load` opens.

        Args:
            path: Where to write. If the write fails, a file that is already there stays as it was.
        """
        from rankcore._coreset.file import write_coreset

        write_coreset(self, path)

    def export(self, path: PathLike, harness: str | None = None, task: str | None = None) -> str | None:
        """Write the indices with their weights and ids for other tools, or the samples for a harness to run.

        Args:
            path: Where to write. Without a harness, its suffix, .csv or .json, sets the format.
            harness: "lm-eval" or "inspect".
            task: The harness's task, if the coreset was not selected from its logs.

        Returns:
            For a harness, the command that runs the samples.
        """
        from rankcore._coreset.export import write_export
        from rankcore._coreset.harness_export import HARNESSES, write_for_harness

        if harness is None and task is None:
            write_export(self, path)
            return None
        return write_for_harness(self, one_of("harness", harness or "", tuple(HARNESSES)), Path(path), task).command


def load(path: PathLike) -> Coreset:
    """Open a file written by `Coreset.save`, in this release or an earlier one.

    Args:
        path: The file. One that is damaged, foreign or of a newer format is refused, and nothing is unpickled.

    Returns:
        The coreset as it was saved.
    """
    from rankcore._coreset.file import read_coreset

    return read_coreset(path, Coreset)
