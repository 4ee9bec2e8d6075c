"""apricot's feature-based selector."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from rankcore._kernels.backends import Backend, Device
from rankcore.apricot import engine_functions
from rankcore.apricot.base import Matrix
from rankcore.apricot.functions.base import BaseSelection
from rankcore.apricot.optimizers import OptimizerLike, Seed
from rankcore.apricot.problem import Function, Request


class UnknownConcave(KeyError, ValueError):
    """It is also a KeyError, since that is what apricot raises."""


class FeatureBasedSelection(BaseSelection):
    """Maximises the sum, over features, of a concave function of the chosen rows' total. The arguments are apricot's.

    Args:
        n_samples: How many rows to pick, or the budget if `fit` gets a `sample_cost`.
        concave_func: "sqrt", "log", "sigmoid", or a function that numba compiles.
        initial_subset: Row numbers, a mask or a matrix of rows that count as chosen already.
        optimizer: "naive", "lazy", "two-stage", "approximate-lazy", "stochastic", "sample", "greedi", "modular",
            "random" or "sieve", or an optimizer object of this package or of apricot.
        optimizer_kwds: The arguments of an optimizer that is given by name.
        reservoir: It has no effect, as in apricot.
        max_reservoir_size: It has no effect, as in apricot.
        n_jobs: The number of threads, which does not change the result. By default all cores are used.
        random_state: The seed or `RandomState` of the optimizers that draw.
        verbose: Whether to show a progress bar.
        device: Where the kernels run, as for `rankcore.select`.
        backend: Which kernels run, as for `rankcore.select`.

    Attributes:
        ranking: The chosen row numbers, in the order in which they were picked.
        gains: What each pick added to the objective.
        evaluations: How many marginal gains were computed.

    Example:
        >>> from rankcore.apricot import FeatureBasedSelection
        >>> selector = FeatureBasedSelection(2).fit([[9, 0], [8, 0], [0, 4]])
        >>> selector.ranking.tolist(), selector.gains.tolist()
        ([0, 2], [3.0, 2.0])
    """

    def __init__(
        self,
        n_samples: float,
        concave_func: str | Callable[..., Any] = "sqrt",
        initial_subset: Matrix | None = None,
        optimizer: OptimizerLike = "two-stage",
        optimizer_kwds: dict[str, Any] | None = None,
        reservoir: ArrayLike | None = None,
        max_reservoir_size: int = 1000,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        device: Device = "auto",
        backend: Backend = "native",
    ) -> None:
        self.concave_func, self.device, self.backend = concave_func, device, backend
        super().__init__(
            n_samples,
            initial_subset,
            optimizer,
            optimizer_kwds,
            reservoir,
            max_reservoir_size,
            n_jobs,
            random_state,
            verbose,
        )

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if not callable(self.concave_func) and self.concave_func not in ("sqrt", "log", "sigmoid"):
            raise UnknownConcave(
                f"concave_func must be 'sqrt', 'log', 'sigmoid' or a function, not {self.concave_func!r}"
            )

    def _engine_function(self, request: Request) -> Function:
        return engine_functions.feature_based(request, self.concave_func)

    def _suits_the_sieve(self) -> bool:
        return True

    def _has_gpu_kernels(self) -> bool:
        return not callable(self.concave_func)
