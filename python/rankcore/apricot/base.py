"""apricot's fit/transform shape, with scikit-learn's parameter protocol."""

import importlib
import inspect
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.backends import default_threads


class Selector:
    """Constructors only store their arguments, as `sklearn.clone` needs."""

    ranking: NDArray[np.int64] | None = None
    _fitted_rows = 0

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise ValueError(f"{type(self).__name__} has no parameter {min(unknown)!r}")
        vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self.ranking is not None

    def __sklearn_tags__(self) -> Any:
        return importlib.import_module("sklearn.base").BaseEstimator().__sklearn_tags__()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, sample_cost: Any = None) -> Self:
        raise NotImplementedError

    def transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """The chosen rows of `X`, followed by those of `y` and `sample_weight` where given."""
        if self.ranking is None:
            raise ValueError("call fit before transform")
        rows, labels, weights = (None if part is None else self._chosen(part) for part in (X, y, sample_weight))
        if sample_weight is not None:
            return rows, labels, weights
        return rows if y is None else (rows, labels)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None, sample_cost: Any = None) -> Any:
        return self.fit(X, y, sample_weight, sample_cost).transform(X, y, sample_weight)

    def _chosen(self, data: Any) -> Any:
        data = data.tocsr() if hasattr(data, "tocsr") else data if hasattr(data, "shape") else np.asarray(data)
        if data.shape[0] != self._fitted_rows:
            raise ValueError(f"the selection is from {self._fitted_rows:,} rows, and this input has {data.shape[0]:,}")
        return getattr(data, "iloc", data)[self.ranking]


def thread_count(n_jobs: int | None) -> int | None:
    """Negative numbers count back from all cores, as in scikit-learn."""
    return n_jobs if n_jobs is None or n_jobs >= 0 else max(1, default_threads() + 1 + n_jobs)
