"""The losses of a search's candidates, on a coreset or on all examples."""

import inspect
from collections.abc import Callable
from typing import Generic, Unpack

import numpy as np
from numpy.typing import NDArray
from torch import nn

from rankcore._coreset.coreset import Coreset
from rankcore.search.spaces.base import A
from rankcore.torch.collect import collect_losses
from rankcore.torch.evaluation import Evaluator, EvaluatorOptions
from rankcore.torch.examples import DatasetOrLoader, Examples
from rankcore.torch.randomness import generators_restored, seed_generators
from rankcore.torch.scoring import Loss, Scorer


class CandidateLosses(Generic[A]):
    """The `losses` that `search_on_coreset` takes, for candidates that are PyTorch models.

    Args:
        model_of: A function from an architecture to its model. It runs with the global generators seeded from the
            architecture, since a promising candidate is built for each stage and has to be the same model.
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
            seed_generators(self._options.get("seed", 0), str(arch))
            model = self._model_of(arch)
        if coreset is None:
            losses = collect_losses({str(arch): model}, self._dataset, self._loss, progress=False, **self._options)
            return np.asarray(losses)[:, 0]
        if self._evaluator is None or self._evaluator.coreset is not coreset:
            self._evaluator = Evaluator(self._dataset, coreset, self._loss, **self._options)
        return self._evaluator.losses(model)
