"""apricot's fit/transform shape, with scikit-learn's parameter protocol."""

import importlib
import inspect
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._kernels.backends import default_threads


class SparseMatrix(Protocol):
    """A scipy sparse matrix or array, in any format."""

    def tocsr(self) -> Any: ...


Matrix = ArrayLike | SparseMatrix
Chosen = Matrix | tuple[Matrix | None, ...]


class Selector:
    """Constructors only store their arguments, as `sklearn.clone` needs."""

    ranking: NDArray[np.int64] | None = None
    _fitted_rows = 0

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """List the constructor's arguments, as scikit-learn does.

        Args:
            deep: It has no effect, since no argument is an estimator.

        Returns:
            The arguments by name.
        """
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: object) -> Self:
        """Change the constructor's arguments for the next `fit`.

        Args:
            **params: The new values by name.

        Returns:
            The selector.
        """
        if unknown := params.keys() - self.get_params().keys():
            raise ValueError(f"{type(self).__name__} has no parameter {min(unknown)!r}")
        vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self.ranking is not None

    def __sklearn_tags__(self) -> Any:
        return importlib.import_module("sklearn.base").BaseEstimator().__sklearn_tags__()

    def fit(
        self,
        X: Matrix,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        sample_cost: ArrayLike | None = None,
    ) -> Self:
        raise NotImplementedError

    def transform(self, X: Matrix, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> Chosen:
        """Take the chosen rows, in the order of `ranking`.

        Args:
            X: Data with as many rows as `fit` saw.
            y: A label for each row.
            sample_weight: A weight for each row.

        Returns:
            The rows of `X`; with `y`, the pair (rows, labels); with `sample_weight`, (rows, labels or None, weights).
        """
        if self.ranking is None:
            raise ValueError("call fit before transform")
        rows: Matrix = self._chosen(X)
        labels, weights = (None if part is None else self._chosen(part) for part in (y, sample_weight))
        if sample_weight is not None:
            return rows, labels, weights
        return rows if y is None else (rows, labels)

    def fit_transform(
        self,
        X: Matrix,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        sample_cost: ArrayLike | None = None,
    ) -> Chosen:
        """Select from `X`, and take the chosen rows.

        Args:
            X: As for `fit`.
            y: A label for each row.
            sample_weight: A weight for each row. It does not change the selection.
            sample_cost: As for `fit`.

        Returns:
            What `transform` returns.
        """
        return self.fit(X, y, sample_weight, sample_cost).transform(X, y, sample_weight)

    def _chosen(self, data: Any) -> Any:
        data = data.tocsr() if hasattr(data, "tocsr") else data if hasattr(data, "shape") else np.asarray(data)
        if data.shape[0] != self._fitted_rows:
            raise ValueError(f"the selection is from {self._fitted_rows:,} rows, and this input has {data.shape[0]:,}")
        return getattr(data, "iloc", data)[self.ranking]


def thread_count(n_jobs: int | None) -> int | None:
    """Negative numbers count back from all cores, as in scikit-learn."""
    return n_jobs if n_jobs is None or n_jobs >= 0 else max(1, default_threads() + 1 + n_jobs)
