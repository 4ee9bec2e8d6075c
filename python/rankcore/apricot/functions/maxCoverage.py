"""apricot's maximum coverage."""

from typing import Any

from rankcore._util.arguments import real_number
from rankcore.apricot import engine_functions
from rankcore.apricot.base import Matrix
from rankcore.apricot.functions.base import BaseSelection
from rankcore.apricot.optimizers import OptimizerLike, Seed
from rankcore.apricot.problem import Function, Request


class MaxCoverageSelection(BaseSelection):
    """Maximises the sum, over features, of the chosen rows' total up to a threshold. On 0/1 data that counts features.

    Args:
        n_samples: How many rows to pick, or the budget if `fit` gets a `sample_cost`.
        threshold: The total at which a feature is covered.
        initial_subset: Row numbers, a mask or a matrix of rows that count as chosen already.
        optimizer: A name such as "lazy", "naive" or "stochastic", or an optimizer object of this package or of apricot.
        optimizer_kwds: The arguments of an optimizer that is given by name.
        n_jobs: The number of threads, which does not change the result. By default all cores are used.
        random_state: The seed or `RandomState` of whatever is drawn.
        verbose: Whether to show a progress bar.

    Attributes:
        ranking: The chosen row numbers, in the order in which they were picked.
        gains: What each pick added to the objective.
        evaluations: How many marginal gains were computed.

    Example:
        >>> from rankcore.apricot import MaxCoverageSelection
        >>> MaxCoverageSelection(2).fit([[1, 1, 0], [1, 0, 0], [0, 0, 1]]).ranking.tolist()
        [0, 2]
    """

    def __init__(
        self,
        n_samples: float,
        threshold: float = 1.0,
        initial_subset: Matrix | None = None,
        optimizer: OptimizerLike = "two-stage",
        optimizer_kwds: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.threshold = threshold
        super().__init__(
            n_samples=n_samples,
            initial_subset=initial_subset,
            optimizer=optimizer,
            optimizer_kwds=optimizer_kwds,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )

    def _check_arguments(self) -> None:
        super()._check_arguments()
        real_number("threshold", self.threshold)

    def _engine_function(self, request: Request) -> Function:
        return engine_functions.max_coverage(request, self.threshold)

    def _suits_the_sieve(self) -> bool:
        return True
