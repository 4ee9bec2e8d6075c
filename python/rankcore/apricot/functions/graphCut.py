"""apricot's graph cut."""

from typing import Any

from numpy.typing import ArrayLike

from rankcore._util.arguments import real_number
from rankcore.apricot import engine_functions
from rankcore.apricot.base import Matrix
from rankcore.apricot.functions.base import BaseGraphSelection
from rankcore.apricot.optimizers import OptimizerLike, Seed
from rankcore.apricot.problem import Function, Request
from rankcore.apricot.similarities import Metric, Neighbors


class GraphCutSelection(BaseGraphSelection):
    """Maximises `alpha` times the chosen rows' similarities to all rows, less their similarities to one another.

    Args:
        n_samples: How many rows to pick, or the budget if `fit` gets a `sample_cost`.
        metric: "euclidean", "cosine", "corr", any other metric of scikit-learn, or "precomputed" for similarities.
        alpha: A larger value favours typical rows, and a smaller one varied rows.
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

    Example:
        >>> from rankcore.apricot import GraphCutSelection
        >>> GraphCutSelection(2).fit([[0], [1], [2], [10], [11]]).ranking.tolist()
        [2, 3]
    """

    def __init__(
        self,
        n_samples: float = 10,
        metric: Metric = "euclidean",
        alpha: float = 1,
        initial_subset: Matrix | None = None,
        optimizer: OptimizerLike = "naive",
        optimizer_kwds: dict[str, Any] | None = None,
        n_neighbors: Neighbors = None,
        reservoir: ArrayLike | None = None,
        max_reservoir_size: int | None = 1000,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        super().__init__(
            n_samples=n_samples,
            metric=metric,
            initial_subset=initial_subset,
            optimizer=optimizer,
            optimizer_kwds=optimizer_kwds,
            n_neighbors=n_neighbors,
            reservoir=reservoir,
            max_reservoir_size=max_reservoir_size,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )

    def _check_arguments(self) -> None:
        super()._check_arguments()
        real_number("alpha", self.alpha, zero_allowed=True)

    def _engine_function(self, request: Request) -> Function:
        return engine_functions.graph_cut(request, self.alpha)
