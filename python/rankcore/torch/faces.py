"""Face recognition: a margin-softmax training loss, pair verification and rank-1 identification."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import Dataset, Subset

from rankcore._coreset.coreset import Coreset
from rankcore._util.arguments import one_of, real_number, whole_number
from rankcore.torch.borrowing import borrowed, check_model
from rankcore.torch.data import Pairs
from rankcore.torch.examples import BATCH_SIZE, Examples, MapDataset
from rankcore.torch.randomness import generators_restored

__all__ = [
    "Identification",
    "MarginSoftmax",
    "Verification",
    "embed",
    "identify",
    "margin_softmax",
    "score_pairs",
    "verify",
]

MARGINS = {"arcface": 0.5, "cosface": 0.35}


class MarginSoftmax(nn.Module):
    """Cross-entropy on the cosines between embeddings and learnt class centres, with a margin against the true class.

    Args:
        embedding: The length of an embedding.
        classes: The number of people in the training set.
        kind: "arcface" adds the margin to the true class's angle, and "cosface" takes it from the cosine.
        margin: By default 0.5 for "arcface", and 0.35 for "cosface".
        scale: The factor from cosines to logits.
    """

    def __init__(
        self, embedding: int, classes: int, *, kind: str = "arcface", margin: float | None = None, scale: float = 30.0
    ) -> None:
        super().__init__()
        self.kind = one_of("kind", kind, MARGINS)
        self.margin = real_number("margin", MARGINS[kind] if margin is None else margin, zero_allowed=True, below=1.5)
        self.scale = real_number("scale", scale)
        shape = whole_number("classes", classes, 2, 2**31), whole_number("embedding", embedding, 2, 2**16)
        self.centres = nn.Parameter(nn.init.xavier_uniform_(torch.empty(shape)))

    def logits(self, embeddings: Tensor) -> Tensor:
        """Score each class without the margin, for evaluation.

        Args:
            embeddings: A batch shaped (batch, embedding).

        Returns:
            The scaled cosines, shaped (batch, classes).
        """
        return self.scale * functional.normalize(embeddings) @ functional.normalize(self.centres).T

    def forward(self, embeddings: Tensor, targets: Tensor) -> Tensor:
        """Compute the training loss.

        Args:
            embeddings: A batch shaped (batch, embedding).
            targets: The class of each embedding.

        Returns:
            The batch's mean loss.
        """
        logits, own = self.logits(embeddings).float(), targets[:, None]
        held_back = self._with_margin(logits.gather(1, own) / self.scale)
        return functional.cross_entropy(logits.scatter(1, own, self.scale * held_back), targets)

    def _with_margin(self, cosine: Tensor) -> Tensor:
        if self.kind == "cosface":
            return cosine - self.margin
        angle = cosine.clamp(-1 + 1e-6, 1 - 1e-6).acos() + self.margin  # acos has no finite slope at the ends
        # Past pi the cosine rises again, and would reward moving away from the centre.
        return torch.where(angle <= math.pi, angle.cos(), cosine - 1 + math.cos(self.margin))


def margin_softmax(
    embedding: int = 128, *, kind: str = "arcface", margin: float | None = None, scale: float = 30.0
) -> Callable[[int], tuple[MarginSoftmax, int]]:
    """Make the `train_loss` with which `train_probes` trains embeddings by a `MarginSoftmax`.

    Args:
        embedding: The length of an embedding.
        kind: "arcface" adds the margin to the true class's angle, and "cosface" takes it from the cosine.
        margin: By default 0.5 for "arcface", and 0.35 for "cosface".
        scale: The factor from cosines to logits.

    Returns:
        A function from the number of classes to a new loss and the length of an embedding.
    """
    return lambda classes: (MarginSoftmax(embedding, classes, kind=kind, margin=margin, scale=scale), embedding)


@dataclass(frozen=True, eq=False)
class Verification:
    """The result of `verify`.

    Attributes:
        errors: Whether each pair was misjudged. It can be a column of a loss matrix.
        fold_accuracies: The accuracy on each fold.
        thresholds: For each fold, the cosine above which a pair counts as one person.
    """

    errors: NDArray[np.bool_]
    fold_accuracies: NDArray[np.float64]
    thresholds: NDArray[np.float64]

    @property
    def accuracy(self) -> float:
        """The mean of the folds' accuracies."""
        return float(self.fold_accuracies.mean())

    @property
    def standard_error(self) -> float:
        """The standard error of `accuracy`, from the spread of the folds."""
        return float(self.fold_accuracies.std(ddof=1) / math.sqrt(len(self.fold_accuracies)))


@dataclass(frozen=True, eq=False)
class Identification:
    """The result of `identify`.

    Attributes:
        errors: Whether each query was taken for another person. It can be a column of a loss matrix.
        labels: The true person of each query.
    """

    errors: NDArray[np.bool_]
    labels: NDArray[np.int64]

    @property
    def accuracy(self) -> float:
        """The share of queries that were identified."""
        return float(1 - self.errors.mean())

    @property
    def balanced_accuracy(self) -> float:
        """The mean over people, so that those with many images count no more than the others."""
        people = np.unique(self.labels, return_inverse=True)[1]
        return float(1 - (np.bincount(people, self.errors) / np.bincount(people)).mean())


def verify(model: nn.Module, pairs: Pairs, *, batch_size: int = BATCH_SIZE) -> Verification:
    """Judge whether each pair shows one person, by the cosine threshold that is best on the other folds.

    Args:
        model: A network from images to embeddings. It runs on the device that it is on.
        pairs: The pairs and their folds, from `read_pairs`.
        batch_size: How many images run at once.

    Returns:
        The accuracy, and the error on each pair.
    """
    numbers, folds = np.unique(pairs.folds, return_inverse=True)
    if len(numbers) < 2:
        raise ValueError("verification needs 2 folds or more, since a fold's threshold comes from the others")
    cosines = _cosines(model, pairs.images, pairs.indices, batch_size)
    thresholds = np.array([_best_threshold(cosines, pairs.same, folds != fold) for fold in range(len(numbers))])
    errors = (cosines > thresholds[folds]) != pairs.same
    return Verification(errors, 1 - np.bincount(folds, errors) / np.bincount(folds), thresholds)


def score_pairs(model: nn.Module, pairs: Pairs, coreset: Coreset, *, batch_size: int = BATCH_SIZE) -> float:
    """Estimate the verification error from a coreset of pairs, at the one threshold that is best under its weights.

    Args:
        model: A network from images to embeddings. It runs on the device that it is on.
        pairs: All the pairs.
        coreset: A subset that was selected from the `errors` of `verify`.
        batch_size: How many images run at once.

    Returns:
        The estimate. It leans low, since the threshold is fitted on the same pairs, so use it to rank models.
    """
    if coreset.n != len(pairs):
        raise ValueError(f"the coreset was picked from {coreset.n:,} examples, but there are {len(pairs):,} pairs")
    if coreset.higher_is_better or coreset.loss_kind not in (None, "error"):
        raise ValueError("the coreset was not picked from errors: select from the `errors` of `verify`")
    cosines, same = (
        _cosines(model, pairs.images, pairs.indices[coreset.indices], batch_size),
        pairs.same[coreset.indices],
    )
    return float(coreset.score((cosines > _best_threshold(cosines, same, coreset.weights)) != same))


def identify(
    model: nn.Module, gallery: MapDataset, queries: MapDataset, *, batch_size: int = BATCH_SIZE
) -> Identification:
    """Measure rank-1 identification: a query is right if the gallery image with the highest cosine has its label.

    Args:
        model: A network from images to embeddings. It runs on the device that it is on.
        gallery: A dataset of (image, label) with every queried person in it.
        queries: A dataset of (image, label) to identify.
        batch_size: How many images run at once.

    Returns:
        The accuracy, and the error on each query.
    """
    known, known_labels = embed(model, gallery, batch_size=batch_size)
    asked, labels = embed(model, queries, batch_size=batch_size)
    if len(strangers := labels[~torch.isin(labels, known_labels)]):
        raise ValueError(f"label {int(strangers[0])} is not in the gallery: give every queried person an image there")
    nearest = torch.cat([(block @ known.T).argmax(1) for block in torch.split(asked, batch_size)])
    return Identification((known_labels[nearest] != labels).numpy(), labels.numpy())


def embed(model: nn.Module, dataset: MapDataset, *, batch_size: int = BATCH_SIZE) -> tuple[Tensor, Tensor]:
    """Embed every image of a dataset.

    Args:
        model: A network from images to embeddings. It runs on the device that it is on.
        dataset: A dataset of (image, label).
        batch_size: How many images run at once.

    Returns:
        The embeddings, each of length 1, and the labels.
    """
    check_model("the model", model)
    examples, batches = Examples(dataset, batch_size), []
    with borrowed([model], None) as (loan,), generators_restored():
        for _, (images, labels) in examples.batches(range(len(examples))):
            with loan.running_batch():
                outputs = model(images.to(loan.device, copy=True))
                batches.append((outputs.detach().flatten(1).to("cpu", torch.float32, copy=True), labels))
    embeddings, labels = map(torch.cat, zip(*batches, strict=True))
    if not embeddings.isfinite().all():
        raise ValueError("the model's embeddings hold NaN or infinity: its training has diverged")
    return functional.normalize(embeddings), labels


def _cosines(model: nn.Module, images: Dataset[Any], pairs: NDArray[np.int64], batch_size: int) -> NDArray[np.float64]:
    used, places = np.unique(pairs, return_inverse=True)
    embeddings = embed(model, Subset(images, used.tolist()), batch_size=batch_size)[0].double().numpy()
    cosines: NDArray[np.float64] = np.einsum("ij,ij->i", *embeddings[places.reshape(-1, 2).T])
    return cosines


def _best_threshold(cosines: NDArray[np.float64], same: NDArray[np.bool_], weights: NDArray[Any]) -> float:
    counted = weights > 0
    levels, places = np.unique(cosines[counted], return_inverse=True)
    # Raising the threshold past a pair adds an error if it is matched, and mends one if it is not.
    changes = np.bincount(places, (np.where(same, 1, -1) * weights)[counted])
    candidates = np.r_[-np.inf, (levels[:-1] + levels[1:]) / 2, np.inf]
    return float(candidates[np.r_[0, changes.cumsum()].argmin()])
