"""Scoring models on a coreset."""

from typing import Any, TypedDict, Unpack

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from rankcore._coreset.coreset import Coreset
from rankcore._matrix.arrays import annotation
from rankcore._matrix.probe_losses import ProbeLosses
from rankcore._util.arguments import flag
from rankcore._util.estimate_watch import current_watch
from rankcore._util.loss_watch import note_losses
from rankcore.torch.batches import labels_of, placed
from rankcore.torch.borrowing import borrowed, check_model
from rankcore.torch.coreset_rows import read_coreset, rows_of
from rankcore.torch.examples import DatasetOrLoader, Examples
from rankcore.torch.randomness import generators_restored, seed_device
from rankcore.torch.scoring import Device, Forward, Loss, Scorer, usable


class EvaluatorOptions(TypedDict, total=False):
    """The keywords of `Evaluator`, for type checkers."""

    forward: Forward | None
    loss_kind: str | None
    batch_size: int | None
    workers: int | None
    device: Device
    autocast: torch.dtype | None
    seed: int
    verify: bool


class Evaluator:
    """Decodes a coreset's examples once, keeps them on the device, and scores each model that it is called on.

    A dataset of another length is refused, and so is one whose `ids` differ from the coreset's `example_ids`. Without
    ids on both sides, the subset's examples are compared with the digests that the coreset got from `collect_losses`.
    An example's single numbers count as its labels, and all else as its input.

    - Other labels, as after a shuffle, are refused. So are other inputs without labels that tell them apart.
    - The same labels are refused if their inputs turn up in other rows. For a subset of m out of n examples, about 20 n
      / m random rows are searched.
    - The same labels with other inputs, as after other preprocessing or with another `seed` for augmentation, are
      scored with a warning, since other examples with the very same labels would look alike.

    Args:
        dataset: The full set from which the coreset was selected, as a map-style Dataset or a DataLoader.
        coreset: The result of `rankcore.select` or `rankcore.load`.
        loss: "cross_entropy", "error", "top5_error" or another k, or `loss(outputs, targets)` with one value a row.
            It must be of the kind that the coreset was selected for.
        forward: `forward(model, batch) -> (outputs, targets)`, for batches other than pairs and dicts.
        loss_kind: The kind of loss that a callable computes. By default it is the callable's own name.
        batch_size: By default the loader's, or 256.
        workers: How many processes decode. By default as many as the loader has, or none.
        device: Where to run, or "auto" for an accelerator if there is one. By default each model runs where it is.
        autocast: torch.bfloat16 or torch.float16 runs the models in mixed precision.
        seed: With the seed that `collect_losses` had, each example has the augmentation that the probes saw.
        verify: Whether to check that the examples are those on which the probes' losses were collected.

    Example:
        >>> import rankcore, torch
        >>> from rankcore.torch import Evaluator, collect_losses
        >>> dataset = torch.utils.data.TensorDataset(torch.randn(200, 8), torch.arange(200) % 3)
        >>> probes = [torch.nn.Linear(8, 3) for _ in range(6)]
        >>> score = Evaluator(dataset, rankcore.select(collect_losses(probes, dataset), 40))
        >>> best = min([torch.nn.Linear(8, 3) for _ in range(10)], key=score)
        >>> score.losses(best).shape
        (40,)
    """

    def __init__(
        self,
        dataset: DatasetOrLoader,
        coreset: Coreset,
        loss: Loss = "cross_entropy",
        *,
        forward: Forward | None = None,
        loss_kind: str | None = None,
        batch_size: int | None = None,
        workers: int | None = None,
        device: Device = None,
        autocast: torch.dtype | None = None,
        seed: int = 0,
        verify: bool = True,
    ) -> None:
        self.coreset = coreset
        self._scorer, self._device, self._seed = Scorer(loss, loss_kind, forward, autocast), usable(device), seed
        examples = Examples(dataset, batch_size, workers, seed)
        rows_of(coreset, len(examples))
        if coreset.loss_kind not in (None, self._scorer.kind):
            raise ValueError(
                f"the coreset was selected for the loss {coreset.loss_kind!r}, not {self._scorer.kind!r}: pass that "
                f"loss, or loss_kind={coreset.loss_kind!r} if yours computes the same"
            )
        if coreset.higher_is_better and isinstance(loss, str):
            raise ValueError(
                f"the coreset was selected for values where higher is better, not {loss!r}: pass a callable"
            )
        self._home = self._device or torch.device("cpu")
        self._batches = read_coreset(examples, coreset, self._home, flag("verify", verify))
        # A coreset holds the shares of its own rows alone, so only a plain mean can be taken over the full set.
        self._full_set = examples if coreset.shares is None else None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_full_set": None}  # A cluster's workers need only the subset.

    def __call__(self, model: nn.Module) -> float:
        """Score a model. A loss that is not finite raises a ValueError.

        Args:
            model: The candidate, which is left as it was.

        Returns:
            Its estimated mean loss over the full set, as `coreset.score` gives it. When `Search.run` evaluates its
            winner again, it is the mean over the full set itself.
        """
        watch = current_watch()
        watch.can_give_full |= self._full_set is not None
        if watch.wants_full and self._full_set is not None:
            return self._full_mean(model, self._full_set)
        losses = self.losses(model)
        if not (finite := np.isfinite(losses)).all():
            row = finite.argmin()
            raise ValueError(f"the model diverged: its loss on example {self.coreset.indices[row]:,} is {losses[row]}")
        return float(self.coreset.score(losses))

    def losses(self, model: nn.Module) -> NDArray[np.float32]:
        """Run a model on the coreset, for `coreset.compare` and the like.

        Args:
            model: The candidate, which is left as it was.

        Returns:
            Its loss on each example, in the order of `coreset.indices`. Errors carry the `probabilities` of the right
            answers, if the coreset can sharpen a score by them.
        """
        check_model("the model", model)
        link = self.coreset.link
        with_probabilities = self._scorer.has_probabilities and link is not None and link.smoothed_share > 0
        with borrowed([model], self._device) as (loan,), generators_restored():
            if (device := loan.device) != self._home:
                self._batches, self._home = placed(self._batches, device), device
            seed_device(device, self._seed)
            parts = [self._scorer(loan, batch, size, with_probabilities) for size, batch in self._batches]
        note_losses(self.coreset.higher_is_better)
        results = torch.cat(parts).numpy(force=True)
        if not with_probabilities:
            return results
        losses = results[:, 0].copy().view(ProbeLosses)
        losses.loss_kind, losses.probabilities = self._scorer.kind, results[:, 1]
        return losses

    def _full_mean(self, model: nn.Module, examples: Examples) -> float:
        with borrowed([model], self._device) as (loan,), generators_restored():
            seed_device(loan.device, self._seed)
            parts = [self._scorer(loan, batch, len(run)) for run, batch in examples.batches(range(len(examples)))]
        return float(torch.cat(parts).numpy(force=True).mean(dtype=np.float64))


def evaluate(
    model: nn.Module,
    dataset: DatasetOrLoader,
    coreset: Coreset,
    loss: Loss = "cross_entropy",
    **options: Unpack[EvaluatorOptions],
) -> float:
    """Score one model on a coreset. For many models keep one `Evaluator`, which decodes the examples only once.

    Args:
        model: The candidate, which is left as it was.
        dataset: The full set from which the coreset was selected.
        coreset: The result of `rankcore.select` or `rankcore.load`.
        loss: As for `Evaluator`.
        **options: The keywords of `Evaluator`.

    Returns:
        The model's estimated mean loss over all of `dataset`.
    """
    return Evaluator(dataset, coreset, loss, **options)(model)


def class_histogram(
    dataset: DatasetOrLoader, coreset: Coreset, *, weighted: bool = False, verify: bool = True
) -> dict[Any, float]:
    """Count the coreset's examples in each class.

    Args:
        dataset: The full set, or an array or list of all its labels. Given labels, classes that the coreset misses
            appear too, with 0.
        coreset: The subset to count.
        weighted: Give each class's share of the weight in place of its count.
        verify: As for `Evaluator`.

    Returns:
        The count or share of each class, by its label.
    """
    if isinstance(dataset, list | tuple) and all(np.isscalar(label) for label in dataset):
        dataset = np.asarray(dataset)
    if isinstance(dataset, np.ndarray | torch.Tensor):
        known = annotation("labels", dataset, len(dataset), "examples")
        labels = known[rows_of(coreset, len(known))]
    else:
        batches = read_coreset(Examples(dataset), coreset, torch.device("cpu"), flag("verify", verify))
        parts = [labels_of(batch) for _, batch in batches]
        if any(part is None for part in parts):
            raise ValueError("the dataset's targets are not class numbers: pass an array of all the labels instead")
        known = labels = np.concatenate([part for part in parts if part is not None])
    classes = np.unique(known)
    totals = np.bincount(np.searchsorted(classes, labels), coreset.weights if weighted else None, len(classes))
    return dict(zip(classes.tolist(), totals.tolist(), strict=True))
