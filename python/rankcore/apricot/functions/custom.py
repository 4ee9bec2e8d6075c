"""Selectors for a function of the chosen rows that is given as a Python function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore.apricot.base import Matrix
from rankcore.apricot.features import dense
from rankcore.apricot.functions.base import BaseGraphSelection, BaseSelection
from rankcore.apricot.optimizers import OptimizerLike, Seed
from rankcore.apricot.similarities import Metric


class _FromFunction(BaseSelection):
    """A gain is the function's value with the row, less its value without."""

    function: Callable[..., float]
    function_kwds: dict[str, Any] | None

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if not callable(self.function):
            raise ValueError(f"function must be callable, not {self.function!r}")

    def _value(self, rows: NDArray[np.float64]) -> float:
        return self.function(rows, **self.function_kwds or {})

    def _initialize(self, X: Any, idxs: Any = None) -> None:
        super()._initialize(X)
        initial = np.empty(0, np.int64) if self.initial_subset is None else self.initial_subset
        self._rows = dense(initial if initial.ndim == 2 else X[initial])
        self.total_gain = self._value(self._rows) if len(self._rows) else 0

    def _calculate_gains(self, X: Any, idxs: Any = None) -> NDArray[np.float64]:
        rows, values = np.vstack([self._rows, np.zeros(X.shape[1])]), []
        for row in self.idxs if idxs is None else idxs:
            rows[-1] = dense(X[row]) if self.sparse else X[row]
            values.append(self._value(rows))
        return np.array(values, np.float64) - self.total_gain

    def _select_next(self, X: Any, gain: float, idx: int) -> None:
        self._rows, self.total_gain = np.vstack([self._rows, dense(X)]), self.total_gain + gain
        super()._select_next(X, gain, idx)


class CustomSelection(_FromFunction):
    """Maximises a function of the chosen rows' features.

    Args:
        n_samples: How many rows to pick, or the budget if `fit` gets a `sample_cost`.
        function: It takes a matrix of rows and returns their value. Unless it is submodular, use the "naive" optimizer.
        initial_subset: Row numbers, a mask or a matrix of rows that count as chosen already.
        optimizer: A name such as "lazy", "naive" or "stochastic", or an optimizer object of this package or of apricot.
        optimizer_kwds: The arguments of an optimizer that is given by name.
        function_kwds: Further keyword arguments of the function.
        n_jobs: The number of threads, which does not change the result. By default all cores are used.
        random_state: The seed or `RandomState` of whatever is drawn.
        verbose: Whether to show a progress bar.

    Attributes:
        ranking: The chosen row numbers, in the order in which they were picked.
        gains: What each pick added to the objective.
        evaluations: How many marginal gains were computed.

    Example:
        >>> from rankcore.apricot import CustomSelection
        >>> CustomSelection(2, lambda rows: rows.max(axis=0).sum()).fit([[9, 0], [8, 0], [0, 4]]).ranking.tolist()
        [0, 2]
    """

    def __init__(
        self,
        n_samples: float,
        function: Callable[..., float],
        initial_subset: Matrix | None = None,
        optimizer: OptimizerLike = "two-stage",
        optimizer_kwds: dict[str, Any] | None = None,
        function_kwds: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.function, self.function_kwds = function, function_kwds
        super().__init__(
            n_samples=n_samples,
            initial_subset=initial_subset,
            optimizer=optimizer,
            optimizer_kwds=optimizer_kwds,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )


class CustomGraphSelection(_FromFunction, BaseGraphSelection):
    """Maximises a function of the chosen rows' similarities to all rows.

    Args:
        n_samples: How many rows to pick, or the budget if `fit` gets a `sample_cost`.
        function: It takes a matrix with a row of similarities for each chosen row, and returns their value. Unless it
            is submodular, use the "naive" optimizer.
        metric: "euclidean", "cosine", "corr", any other metric of scikit-learn, or "precomputed" for similarities.
        initial_subset: Row numbers or a mask of rows that count as chosen already.
        optimizer: A name such as "lazy", "naive" or "stochastic", or an optimizer object of this package or of apricot.
        optimizer_kwds: The arguments of an optimizer that is given by name.
        function_kwds: Further keyword arguments of the function.
        n_jobs: The number of threads, which does not change the result. By default all cores are used.
        random_state: The seed or `RandomState` of whatever is drawn.
        verbose: Whether to show a progress bar.

    Attributes:
        ranking: The chosen row numbers, in the order in which they were picked.
        gains: What each pick added to the objective.
        evaluations: How many marginal gains were computed.

    Example:
        >>> from rankcore.apricot import CustomGraphSelection
        >>> selector = CustomGraphSelection(2, lambda rows: rows.max(axis=0).sum())
        >>> selector.fit([[0], [1], [2], [10], [11]]).ranking.tolist()
        [2, 3]
    """

    def __init__(
        self,
        n_samples: float,
        function: Callable[..., float],
        metric: Metric = "euclidean",
        initial_subset: Matrix | None = None,
        optimizer: OptimizerLike = "two-stage",
        optimizer_kwds: dict[str, Any] | None = None,
        function_kwds: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.function, self.function_kwds = function, function_kwds
        super().__init__(
            n_samples=n_samples,
            metric=metric,
            initial_subset=initial_subset,
            optimizer=optimizer,
            optimizer_kwds=optimizer_kwds,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
