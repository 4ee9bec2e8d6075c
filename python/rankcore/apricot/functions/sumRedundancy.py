"""apricot's sum redundancy."""

from typing import Any

from numpy.typing import ArrayLike

from rankcore.apricot import engine_functions
from rankcore.apricot.base import Matrix
from rankcore.apricot.functions.base import BaseGraphSelection
from rankcore.apricot.optimizers import OptimizerLike, Seed
from rankcore.apricot.problem import Function, Request
from rankcore.apricot.similarities import Metric, Neighbors


class SumRedundancySelection(BaseGraphSelection):
    """Picks rows that differ: it minimises their similarities to one another, so its gains are negative.

    Args:
        n_samples: How many rows to pick, or the budget if `fit` gets a `sample_cost`.
        metric: "euclidean", "cosine", "corr", any other metric of scikit-learn, or "precomputed" for similarities.
        initial_subset: Row numbers or a mask of rows that count as chosen already.
        optimizer: A name such as "lazy", "naive" or "stochastic", or an optimizer object of this package or of apricot.
        n_neighbors: If given, `fit` keeps only each row's similarities to this many nearest rows. It may also be a
            `KNeighborsTransformer`.
        reservoir: The rows that stand for the whole stream in `partial_fit`. By default a sample is kept.
        max_reservoir_size: The size of that sample.
        n_jobs: The number of threads, which does not change the result. By default all cores are used.
        random_state: The seed or `RandomState` of whatever is drawn.
        optimizer_kwds: The arguments of an optimizer that is given by name.
        verbose: Whether to show a progress bar.

    Attributes:
        ranking: The chosen row numbers, in the order in which they were picked.
        gains: What each pick added to the objective.
        evaluations: How many marginal gains were computed.

    Example:
        >>> from rankcore.apricot import SumRedundancySelection
        >>> SumRedundancySelection(2).fit([[0], [1], [2], [10], [11]]).ranking.tolist()
        [0, 4]
    """

    def __init__(
        self,
        n_samples: float = 10,
        metric: Metric = "euclidean",
        initial_subset: Matrix | None = None,
        optimizer: OptimizerLike = "two-stage",
        n_neighbors: Neighbors = None,
        reservoir: ArrayLike | None = None,
        max_reservoir_size: int | None = 1000,
        n_jobs: int | None = None,
        random_state: Seed = None,
        optimizer_kwds: dict[str, Any] | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            n_samples=n_samples,
            metric=metric,
            initial_subset=initial_subset,
            optimizer=optimizer,
            n_neighbors=n_neighbors,
            reservoir=reservoir,
            max_reservoir_size=max_reservoir_size,
            n_jobs=n_jobs,
            random_state=random_state,
            optimizer_kwds=optimizer_kwds,
            verbose=verbose,
        )

    def _engine_function(self, request: Request) -> Function:
        return engine_functions.graph_cut(request, 0)
