"""The classes that users extend with a function of their own."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._matrix.arrays import row_numbers
from rankcore.apricot.base import Matrix
from rankcore.apricot.features import dense
from rankcore.apricot.hooks import HOOKS
from rankcore.apricot.optimizers import OptimizerLike, Seed
from rankcore.apricot.problem import Request
from rankcore.apricot.selection import Maximizer
from rankcore.apricot.similarities import Metric, Neighbors
from rankcore.apricot.utils import host_features


class BaseSelection(Maximizer):
    """The base of a selector on features. A subclass defines its function by three methods, as in apricot.

    `_initialize(X)` starts with the initial subset, `_calculate_gains(X, idxs)` returns the gains of those rows, and
    `_select_next(row, gain, idx)` adds a row. The first and last must call this class's own.

    Args:
        n_samples: How many rows to pick, or the budget if `fit` gets a `sample_cost`.
        initial_subset: Row numbers, a mask or a matrix of rows that count as chosen already.
        optimizer: A name such as "lazy", "naive" or "stochastic", or an optimizer object of this package or of apricot.
        optimizer_kwds: The arguments of an optimizer that is given by name.
        reservoir: It has no effect without a metric.
        max_reservoir_size: It has no effect without a metric.
        n_jobs: The number of threads, which does not change the result. By default all cores are used.
        random_state: The seed or `RandomState` of whatever is drawn.
        verbose: Whether to show a progress bar.

    Attributes:
        ranking: The chosen row numbers, in the order in which they were picked.
        gains: What each pick added to the objective.
        evaluations: How many marginal gains were computed.

    Example:
        >>> from rankcore.apricot import BaseSelection
        >>> class LargestValues(BaseSelection):
        ...     def _calculate_gains(self, X, idxs=None):
        ...         return (X[idxs] - self.current_values).clip(0).sum(axis=1)
        ...
        ...     def _select_next(self, X, gain, idx):
        ...         self.current_values = X.clip(self.current_values)
        ...         super()._select_next(X, gain, idx)
        >>> LargestValues(2).fit([[9, 0], [8, 0], [0, 4]]).ranking.tolist()
        [0, 2]
    """

    def __init__(
        self,
        n_samples: float,
        initial_subset: Matrix | None = None,
        optimizer: OptimizerLike = "lazy",
        optimizer_kwds: dict[str, Any] | None = None,
        reservoir: ArrayLike | None = None,
        max_reservoir_size: int | None = 1000,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_samples, self.initial_subset = n_samples, initial_subset
        self.optimizer, self.optimizer_kwds = optimizer, optimizer_kwds
        self.reservoir, self.max_reservoir_size = reservoir, max_reservoir_size
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose
        self._check_arguments()

    def _is_built_in(self) -> bool:
        return type(self)._engine_function is not Maximizer._engine_function

    def _runs_hooks(self) -> bool:
        overridden = any(getattr(type(self), hook) is not getattr(BaseSelection, hook) for hook in HOOKS)
        return overridden or not self._is_built_in()

    def _initialize(self, X: Any, idxs: Any = None) -> None:
        """A built-in function's totals are `current_values`, so that a subclass can read and change them."""
        rows, columns = X.shape
        self._X = X if self._X is None else self._X
        self.sparse = hasattr(X, "tocsr")
        state: Any = self  # While a function is maximised, these two are lists.
        state.ranking, state.gains, self.subset = [], [], np.zeros((0, self._X.shape[1]))
        self.current_values, self.current_concave_values = np.zeros(columns), np.zeros(columns)
        self.mask = np.zeros(rows, np.int8)
        if self.initial_subset is not None and np.ndim(self.initial_subset) != 2:
            self.initial_subset = row_numbers("initial_subset", self.initial_subset, rows)
            self.mask[self.initial_subset] = 1
        self.idxs = np.flatnonzero(self.mask == 0)
        if self._is_built_in():
            features = host_features(X)
            initial, examples = self._initial_rows(features)
            request = Request(features, self.n_samples, initial, examples, lazily=False, rescale=False)
            self._engine = self._engine_function(request)
            self.current_values = self._engine.tally.totals.ravel()

    def _calculate_gains(self, X: Any, idxs: Any = None) -> NDArray[np.float64]:
        if not self._is_built_in():
            raise NotImplementedError(f"{type(self).__name__} must define _calculate_gains(X, idxs)")
        self._engine.tally.totals = np.ascontiguousarray(self.current_values, np.float64)
        return self._engine.tally.gains(self._engine.rows, self.idxs if idxs is None else idxs)

    def _select_next(self, X: Any, gain: float, idx: int) -> None:
        if self._is_built_in():
            self.current_values = self._engine.tally.totals = np.array(self.current_values, np.float64)
            self._engine.tally.add(self._engine.rows, np.array([idx]))
        state: Any = self
        state.ranking.append(idx)
        state.gains.append(gain)
        self.mask[idx] = 1
        self.idxs = np.flatnonzero(self.mask == 0)
        self.subset = np.concatenate([self._chosen_rows, dense(self._X[idx : idx + 1])])


class BaseGraphSelection(BaseSelection):
    """The base of a selector on similarities. The three methods of `BaseSelection` get their whole matrix as `X`.

    Args:
        n_samples: How many rows to pick, or the budget if `fit` gets a `sample_cost`.
        metric: "euclidean", "cosine", "corr", any other metric of scikit-learn, or "precomputed" for similarities.
        initial_subset: Row numbers or a mask of rows that count as chosen already.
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
    """

    def __init__(
        self,
        n_samples: float,
        metric: Metric = "euclidean",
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
        self.metric, self.n_neighbors = metric, n_neighbors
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

    def _on_pairs(self) -> bool:
        return True
