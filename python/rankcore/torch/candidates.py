"""The losses of a search's candidates, on a coreset or on all examples."""

import functools
import inspect
from collections.abc import Callable
from typing import Generic, Unpack

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from rankcore._coreset.coreset import Coreset
from rankcore.search.coreset_loop.evaluations import CachingLosses, Losses
from rankcore.search.spaces.base import A
from rankcore.torch.borrowing import borrowed, check_model
from rankcore.torch.collect import collect_losses
from rankcore.torch.decoded import DecodedOnce
from rankcore.torch.evaluation import Evaluator, EvaluatorOptions
from rankcore.torch.examples import DatasetOrLoader, Examples
from rankcore.torch.fusion import FusedPath
from rankcore.torch.randomness import generators_restored, seed_device, seed_generators
from rankcore.torch.scoring import Loss, Scorer, usable

KEPT_BYTES = 1 << 28


class CandidateLosses(CachingLosses[A]):
    """The `losses` that `search_on_coreset` takes, for candidates that are PyTorch models.

    If `model_of` trains the model, cache its result. During a search this keeps up to 256 MiB of paths from
    `Supernet.fused`. It keeps decoded examples too, if they are tensors of one shape and all fit in a quarter of the
    free memory.

    Args:
        model_of: A function from an architecture to its model. It runs with the global generators seeded from the
            architecture, since a promising candidate is built for each call and has to be the same model.
        dataset: The full evaluation set.
        loss: As for `Evaluator`.
        **options: The keywords of `Evaluator`.
    """

    def __init__(
        self,
        model_of: Callable[[A], nn.Module],
        dataset: DatasetOrLoader,
        loss: Loss = "cross_entropy",
        **options: Unpack[EvaluatorOptions],
    ) -> None:
        if not callable(model_of) or isinstance(model_of, nn.Module):
            raise TypeError(
                "model_of must be a function from an architecture to a model, such as "
                f"lambda arch: supernet.fused(arch, images), not a {type(model_of).__name__}"
            )
        # A mistake that showed only in a call would pass for a candidate's failure.
        inspect.signature(Evaluator).bind(dataset, None, loss, **options)
        Scorer(loss, None, None, None)
        Examples(dataset)
        self._model_of, self._dataset, self._loss, self._options = model_of, dataset, loss, options
        self._evaluator: Evaluator | None = None

    def __call__(self, arch: A, coreset: Coreset | None = None) -> NDArray[np.float32]:
        """Build a candidate and run it.

        Args:
            arch: The candidate's architecture.
            coreset: The examples to run it on. None stands for all of them.

        Returns:
            One loss for each example, in the order of `coreset.indices` or of the dataset.
        """
        with generators_restored():
            model = _built(self._model_of, self._options.get("seed", 0), arch)
        if coreset is None:
            losses = collect_losses({str(arch): model}, self._dataset, self._loss, progress=False, **self._options)
            return np.asarray(losses)[:, 0]
        if self._evaluator is None or self._evaluator.coreset is not coreset:
            self._evaluator = Evaluator(self._dataset, coreset, self._loss, **self._options)
        return self._evaluator.losses(model)

    def _for_one_search(self) -> Losses[A]:
        return _InSearch(self._model_of, self._dataset, self._loss, self._options)


class _InSearch(Generic[A]):
    """A race asks for other rows in every call, so this keeps decoded examples, and it keeps fused paths.

    Any other model is built again, since it may share weights or settings that the next `model_of` changes.
    """

    def __init__(
        self, model_of: Callable[[A], nn.Module], dataset: DatasetOrLoader, loss: Loss, options: EvaluatorOptions
    ) -> None:
        self._model_of, self._seed, self._options = model_of, options.get("seed", 0), options
        self._scorer = Scorer(loss, options.get("loss_kind"), options.get("forward"), options.get("autocast"))
        self._examples = DecodedOnce(Examples(dataset, options.get("batch_size"), options.get("workers"), self._seed))
        self._kept: dict[A, FusedPath] = {}
        self._kept_bytes = 0

    def __call__(self, arch: A, coreset: Coreset | None) -> NDArray[np.float32]:
        with generators_restored(), borrowed([self._model(arch)], self._device) as (loan,):
            parts: list[torch.Tensor] = []
            for size, batch in self._examples.batches(None if coreset is None else coreset.indices):
                seed_device(loan.device, self._seed, len(parts))
                parts.append(self._scorer(loan, batch, size))
            return torch.cat(parts).numpy(force=True)

    @functools.cached_property
    def _device(self) -> torch.device | None:
        """It is looked for where the calls run, which may be on a cluster."""
        return usable(self._options.get("device"))

    def _model(self, arch: A) -> nn.Module:
        if arch in self._kept:
            self._kept[arch] = self._kept.pop(arch)
            return self._kept[arch]
        check_model(str(arch), model := _built(self._model_of, self._seed, arch))
        if type(model) is FusedPath:
            self._kept[arch] = model
            self._kept_bytes += model.weights.nbytes
            while self._kept_bytes > KEPT_BYTES:
                self._kept_bytes -= self._kept.pop(next(iter(self._kept))).weights.nbytes
        return model


def _built(model_of: Callable[[A], nn.Module], seed: int, arch: A) -> nn.Module:
    seed_generators(seed, str(arch))
    return model_of(arch)
