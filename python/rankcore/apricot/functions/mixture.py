"""apricot's mixture of functions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._matrix.arrays import annotation, numbers
from rankcore.apricot import engine_functions
from rankcore.apricot.base import Matrix
from rankcore.apricot.functions.base import BaseSelection
from rankcore.apricot.optimizers import OptimizerLike, Seed
from rankcore.apricot.problem import Function, Request
from rankcore.apricot.similarities import Metric, Neighbors


class MixtureSelection(BaseSelection):
    """Maximises a weighted sum of other selectors' functions, which all see the same matrix.

    Args:
        n_samples: How many rows to pick, or the budget if `fit` gets a `sample_cost`.
        functions: Two or more selectors. Only the arguments of their functions count, such as `alpha`, and not
            `metric`.
        weights: A weight for each function. By default all are 1.
        metric: With "ignore" the functions see `X`. With a metric, as for `FacilityLocationSelection`, they see its
            similarities, which are stored for all pairs if a function is feature-based or written in Python.
        initial_subset: Row numbers or a mask of rows that count as chosen already; for features, also a matrix of rows.
        optimizer: A name such as "lazy", "naive" or "stochastic", or an optimizer object of this package or of apricot.
        optimizer_kwds: The arguments of an optimizer that is given by name.
        n_neighbors: If given, `fit` keeps only each row's similarities to this many nearest rows. It may also be a
            `KNeighborsTransformer`.
        reservoir: The rows that stand for the whole stream in `partial_fit`. By default a sample is kept.
        max_reservoir_size: The size of that sample.
        n_jobs: The number of threads, which does not change the result. By default all cores are used.
        random_state: The seed or `RandomState` of whatever is drawn.
        verbose: Whether to show a progress bar.

    Attributes:
        ranking: The chosen row numbers, in the order in which they were picked.
        gains: What each pick added to the objective.
        evaluations: How many marginal gains were computed.

    Example:
        >>> from rankcore.apricot import MixtureSelection
        >>> from rankcore.apricot import FacilityLocationSelection, GraphCutSelection
        >>> functions = [FacilityLocationSelection(2), GraphCutSelection(2)]
        >>> MixtureSelection(2, functions, [1, 0.3], "euclidean").fit([[0], [1], [2], [10], [11]]).ranking.tolist()
        [2, 3]
    """

    def __init__(
        self,
        n_samples: float,
        functions: Sequence[BaseSelection],
        weights: ArrayLike | None = None,
        metric: Metric = "ignore",
        initial_subset: Matrix | None = None,
        optimizer: OptimizerLike = "two-stage",
        optimizer_kwds: dict[str, Any] | None = None,
        n_neighbors: Neighbors = None,
        reservoir: ArrayLike | None = None,
        max_reservoir_size: int | None = 1000,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.functions, self.weights, self.metric, self.n_neighbors = functions, weights, metric, n_neighbors
        super().__init__(
            n_samples=n_samples,
            initial_subset=initial_subset,
            optimizer=optimizer,
            optimizer_kwds=optimizer_kwds,
            reservoir=reservoir,
            max_reservoir_size=max_reservoir_size,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if len(self.functions) < 2:
            raise ValueError("a mixture needs at least two functions")
        for function in self.functions:
            if not isinstance(function, BaseSelection):
                raise TypeError(f"a mixture's functions must be selectors from rankcore.apricot, not {function!r}")
        if not np.isfinite(self._weights()).all():
            raise ValueError("every weight must be finite")

    def _weights(self) -> NDArray[np.float64]:
        given = np.ones(len(self.functions)) if self.weights is None else numbers("weights", self.weights)
        return annotation("weights", given, len(self.functions), "functions").astype(np.float64)

    def _engine_function(self, request: Request) -> Function:
        return engine_functions.mixture(
            request, [each._build_function(request) for each in self.functions], self._weights()
        )

    def _on_pairs(self) -> bool:
        return self.metric != "ignore" or any(each._on_pairs() for each in self.functions)

    def _suits_the_sieve(self) -> bool:
        suited = all(each._suits_the_sieve() and not each._runs_hooks() for each in self.functions)
        return suited and bool((self._weights() >= 0).all())
