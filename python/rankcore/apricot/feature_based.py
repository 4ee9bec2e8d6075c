"""apricot's feature-based selector."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._kernels.backends import Backend, Device, Kernels, Placement
from rankcore._kernels.engine.objective import Picks, Tally
from rankcore._matrix.arrays import annotation, numbers, row_numbers
from rankcore._matrix.view import MatrixView
from rankcore._util.arguments import real_number
from rankcore._util.progress import Progress
from rankcore.apricot.base import Matrix, Selector, thread_count
from rankcore.apricot.features import Features
from rankcore.apricot.optimizers import (
    NaiveGreedy,
    Optimizer,
    OptimizerLike,
    Problem,
    Seed,
    SieveGreedy,
    StochasticGreedy,
    as_optimizer,
)
from rankcore.apricot.stream import SieveStream


class UnknownConcave(KeyError, ValueError):
    """It is also a KeyError, since that is what apricot raises."""


class FeatureBasedSelection(Selector):
    """Maximises the sum, over features, of a concave function of the chosen rows' total. The arguments are apricot's.

    Args:
        n_samples: How many rows to pick, or the budget if `fit` gets a `sample_cost`.
        concave_func: "sqrt", "log", "sigmoid", or a function that numba compiles.
        initial_subset: Row numbers, a mask or a matrix of rows that count as chosen already.
        optimizer: "naive", "lazy", "two-stage", "approximate-lazy", "stochastic", "sample", "greedi", "modular" or
            "sieve", or an optimizer object of this package or of apricot.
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

    gains: NDArray[np.float64] | None = None
    _chosen_rows: Any = None
    evaluations = 0
    _stream: SieveStream | None = None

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
        self.n_samples, self.concave_func, self.initial_subset = n_samples, concave_func, initial_subset
        self.optimizer, self.optimizer_kwds = optimizer, optimizer_kwds
        self.reservoir, self.max_reservoir_size = reservoir, max_reservoir_size
        self.n_jobs, self.random_state, self.verbose = n_jobs, random_state, verbose
        self.device, self.backend = device, backend
        self._checked_optimizer(optimizer, {})

    @property
    def subset(self) -> NDArray[np.float64] | None:
        """The chosen rows, made dense only when asked for."""
        rows = self._chosen_rows
        return None if rows is None else np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, np.float64)

    def fit(
        self,
        X: Matrix,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        sample_cost: ArrayLike | None = None,
    ) -> Self:
        """Select from `X`, starting afresh.

        Args:
            X: Features that are at least 0, dense or sparse, shaped (rows, features).
            y: It is ignored, as in apricot.
            sample_weight: It is ignored, as in apricot.
            sample_cost: A positive cost for each row. `n_samples` is then a budget.

        Returns:
            The selector.
        """
        optimizer = self._checked_optimizer(self.optimizer, self.optimizer_kwds)
        with Progress(bool(self.verbose)) as bar:
            problem = self._problem(X, sample_cost, optimizer, bar, None)
            if problem.costs is None and self.n_samples > (free := len(problem.free())):
                raise ValueError(f"n_samples is {self.n_samples:,}, but only {free:,} rows can be chosen")
            stream = None
            if isinstance(optimizer, SieveGreedy):
                stream = SieveStream(problem.tally, self.n_samples, optimizer.epsilon)
                problem.picks = stream.feed(problem)
            else:
                optimizer._run(problem, self.n_samples)
        return self._publish(problem.picks, problem.features.data[problem.picks.rows], problem.features.count, stream)

    def partial_fit(
        self,
        X: Matrix,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        sample_cost: ArrayLike | None = None,
    ) -> Self:
        """Show the next rows of a stream to the sieve. `ranking` counts rows from the start of the stream.

        Args:
            X: The next rows, with the same features as the earlier ones.
            y: It is ignored, as in apricot.
            sample_weight: It is ignored, as in apricot.
            sample_cost: A positive cost for each row. `n_samples` is then a budget.

        Returns:
            The selector.
        """
        optimizer = self._checked_optimizer(self.optimizer, {})
        if not isinstance(optimizer, SieveGreedy) or isinstance(self.optimizer, str):
            optimizer = SieveGreedy(**self.optimizer_kwds or {})
        with Progress(bool(self.verbose)) as bar:
            problem = self._problem(X, sample_cost, optimizer, bar, self._stream)
            stream = self._stream or SieveStream(problem.tally, self.n_samples, optimizer.epsilon)
            picks = stream.feed(problem)
        return self._publish(picks, stream.rows(picks.rows), stream.sieves.seen, stream)

    def _checked_optimizer(self, optimizer: Any, keywords: dict[str, Any] | None) -> Optimizer:
        real_number("n_samples", self.n_samples)
        if not callable(self.concave_func) and self.concave_func not in ("sqrt", "log", "sigmoid"):
            raise UnknownConcave(
                f"concave_func must be 'sqrt', 'log', 'sigmoid' or a function, not {self.concave_func!r}"
            )
        return as_optimizer(optimizer, keywords or {}, self.random_state)

    def _problem(
        self, X: Any, sample_cost: Any, optimizer: Optimizer, bar: Progress, stream: SieveStream | None
    ) -> Problem:
        placement = Placement(X, self.backend, self.device, thread_count(self.n_jobs))
        has_kernels = optimizer._runs_on_gpu() and sample_cost is None and not callable(self.concave_func)

        def place(view: MatrixView) -> tuple[MatrixView, Kernels]:
            dense = not hasattr(view.values, "tocsr")
            return placement.place(view, view.probes if has_kernels and dense else None, bar.report)

        bar.stage("Picking examples")
        features = Features(placement.admit(X), place)
        kernels = features.kernels
        costs, excluded = _costs(sample_cost, features.count), np.zeros(features.count, bool)
        if stream is not None:
            if features.columns != stream.sieves.objective.columns:
                raise ValueError(
                    f"X has {features.columns} columns, and earlier rows had {stream.sieves.objective.columns}"
                )
            return Problem(features, Tally(stream.sieves.objective, kernels, stream.sieves.start), costs, excluded)

        submodular = not isinstance(optimizer, NaiveGreedy | StochasticGreedy)
        tally = Tally(features.objective(self.concave_func, self.n_samples, submodular=submodular), kernels)
        problem = Problem(features, tally, costs, excluded)
        initial: Any = self.initial_subset
        if initial is not None and np.ndim(initial) == 2:
            examples = Features(initial, place, "initial_subset")
            if examples.columns != features.columns:
                raise ValueError(f"initial_subset has {examples.columns} columns, and X has {features.columns}")
            start = Tally(tally.objective, examples.kernels)
            start.add(examples.rows(tally.objective.scale), np.arange(examples.count))
            tally.totals = start.totals
        elif initial is not None:
            listed = row_numbers("initial_subset", initial, features.count, distinct=True)
            excluded[tally.add(problem.rows, listed).rows] = True
        return problem

    def _publish(self, picks: Picks, subset: Any, rows: int, stream: SieveStream | None) -> Self:
        self.ranking, self.gains, self.evaluations = picks.rows.copy(), picks.gains.copy(), picks.evaluations
        self._chosen_rows, self._fitted_rows, self._stream = subset, rows, stream
        return self


def _costs(sample_cost: Any, count: int) -> NDArray[np.float64] | None:
    if sample_cost is None:
        return None
    costs = annotation("sample_cost", numbers("sample_cost", sample_cost), count, "rows").astype(np.float64)
    if not (np.isfinite(costs) & (costs > 0)).all():
        raise ValueError("every sample_cost must be finite and above 0")
    return costs
