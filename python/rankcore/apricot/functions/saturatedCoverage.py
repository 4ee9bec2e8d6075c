"""apricot's saturated coverage."""

from typing import Any

from numpy.typing import ArrayLike

from rankcore._util.arguments import real_number
from rankcore.apricot import engine_functions
from rankcore.apricot.base import Matrix
from rankcore.apricot.functions.base import BaseGraphSelection
from rankcore.apricot.optimizers import OptimizerLike, Seed
from rankcore.apricot.problem import Function, Request
from rankcore.apricot.similarities import Metric, Neighbors


class SaturatedCoverageSelection(BaseGraphSelection):
    """Maximises the sum, over all rows, of their similarities to the chosen rows, each up to a cap.

    Args:
        n_samples: How many rows to pick, or the budget if `fit` gets a `sample_cost`.
        metric: "euclidean", "cosine", "corr", any other metric of scikit-learn, or "precomputed" for similarities.
        alpha: A row's cap is this share of its similarities to all rows.
        initial_subset: Row numbers or a mask of rows that count as chosen already.
        optimizer: A name such as "lazy", "naive" or "stochastic", or an optimizer object of this package or of apricot.
        n_neighbors: If given, `fit` keeps only each row's similarities to this many nearest rows. It may also be a
            `KNeighborsTransformer`.
        n_jobs: The number of threads, which does not change the result. By default all cores are used.
        random_state: The seed or `RandomState` of whatever is drawn.
        reservoir: The rows that stand for the whole stream in `partial_fit`. By default a sample is kept.
        max_reservoir_size: The size of that sample. By default it is 1,000.
        optimizer_kwds: The arguments of an optimizer that is given by name.
        verbose: Whether to show a progress bar.

    Attributes:
        ranking: The chosen row numbers, in the order in which they were picked.
        gains: What each pick added to the objective.
        evaluations: How many marginal gains were computed.

    Example:
        >>> from rankcore.apricot import SaturatedCoverageSelection
        >>> SaturatedCoverageSelection(2, alpha=0.5).fit([[0], [1], [2], [10], [11]]).ranking.tolist()
        [2, 3]
    """

    def __init__(
        self,
        n_samples: float = 10,
        metric: Metric = "euclidean",
        alpha: float = 0.1,
        initial_subset: Matrix | None = None,
        optimizer: OptimizerLike = "two-stage",
        n_neighbors: Neighbors = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        reservoir: ArrayLike | None = None,
        max_reservoir_size: int | None = None,
        optimizer_kwds: dict[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        super().__init__(
            n_samples=n_samples,
            metric=metric,
            initial_subset=initial_subset,
            optimizer=optimizer,
            n_neighbors=n_neighbors,
            n_jobs=n_jobs,
            random_state=random_state,
            reservoir=reservoir,
            max_reservoir_size=max_reservoir_size,
            optimizer_kwds=optimizer_kwds,
            verbose=verbose,
        )

    def _check_arguments(self) -> None:
        super()._check_arguments()
        real_number("alpha", self.alpha)

    def _engine_function(self, request: Request) -> Function:
        return engine_functions.saturated_coverage(request, self.alpha)
