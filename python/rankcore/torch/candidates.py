"""The losses of a search's candidates, on a coreset or on all examples."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from rankcore._coreset.coreset import Coreset
from rankcore.torch.collect import collect_losses
from rankcore.torch.evaluation import Evaluator
from rankcore.torch.examples import Examples
from rankcore.torch.randomness import generators_restored, seed_generators
from rankcore.torch.scoring import Loss, Scorer


class CandidateLosses:
    """The `losses` that `search_on_coreset` takes, for any `model_of(architecture)`.

    The options are those of `Evaluator`. `model_of` runs with the global generators seeded from the architecture,
    since a promising candidate is built for each stage and has to be the same model.
    """

    def __init__(
        self, model_of: Callable[[Any], nn.Module], dataset: Any, loss: Loss = "cross_entropy", **options: Any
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

    def __call__(self, arch: Any, coreset: Coreset | None = None) -> NDArray[np.float32]:
        with generators_restored():
            seed_generators(self._options.get("seed", 0), str(arch))
            model = self._model_of(arch)
        if coreset is None:
            losses = collect_losses({str(arch): model}, self._dataset, self._loss, progress=False, **self._options)
            return np.asarray(losses)[:, 0]
        if self._evaluator is None or self._evaluator.coreset is not coreset:
            self._evaluator = Evaluator(self._dataset, coreset, self._loss, **self._options)
        return self._evaluator.losses(model)
