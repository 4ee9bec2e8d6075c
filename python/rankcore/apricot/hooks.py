"""A selector that defines its function by apricot's three methods, as an objective of the engine."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.functions import PythonObjective
from rankcore._kernels.engine.objective import BaseTally
from rankcore.apricot.problem import Function, Request

HOOKS = ("_initialize", "_calculate_gains", "_select_next")


class HookedObjective(PythonObjective):
    """Asks for a row's gain at most once for each subset."""

    def __init__(self, selector: Any, matrix: Any) -> None:
        self.selector, self.matrix, self.examples = selector, matrix, int(matrix.shape[0])
        self._gains, self._known = np.zeros(self.examples), np.zeros(self.examples, bool)

    def gains(self, listed: NDArray[np.int64]) -> NDArray[np.float64]:
        if len(new := listed[~self._known[listed]]):
            gains = np.asarray(self.selector._calculate_gains(self.matrix, new), np.float64)
            if gains.shape != new.shape:
                raise ValueError(
                    f"_calculate_gains must give one gain for each of the {len(new):,} rows in idxs, "
                    f"not shape {gains.shape}"
                )
            self._gains[new], self._known[new] = gains, True
        return self._gains[listed]

    def add(self, row: int) -> None:
        self.selector._select_next(self.matrix[row], self.gains(np.array([row]))[0], row)
        self._known[:] = False


def hooked_function(selector: Any, request: Request) -> Function:
    """It starts `selector` afresh, and keeps the subset there."""
    features = request.data.stored()
    matrix = as_in_apricot(features.data)
    if request.examples is not None:
        selector.initial_subset = as_in_apricot(request.examples.data)
    else:
        selector.initial_subset = request.initial if len(request.initial) else None
    selector._initialize(matrix)
    objective = HookedObjective(selector, matrix)
    return Function(BaseTally(objective, features.kernels), objective, False)


def as_in_apricot(data: Any) -> Any:
    """In float64, and if sparse, of the class whose rows have two axes."""
    if not hasattr(data, "tocsr"):
        return np.asarray(data, np.float64)
    import scipy.sparse

    return scipy.sparse.csr_matrix(data)
