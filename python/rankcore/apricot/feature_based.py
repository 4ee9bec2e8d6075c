from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.backends import Backend, Device, Kernels, Placement
from rankcore._kernels.engine.objective import Picks, Tally
from rankcore._matrix.arrays import annotation, numbers, row_numbers
from rankcore._matrix.view import MatrixView
from rankcore._util.arguments import real_number
from rankcore._util.progress import Progress
from rankcore.apricot.base import Selector, thread_count
from rankcore.apricot.features import Features
from rankcore.apricot.optimizers import NaiveGreedy, Optimizer, Problem, SieveGreedy, StochasticGreedy, as_optimizer
from rankcore.apricot.stream import SieveStream


class UnknownConcave(KeyError, ValueError):
    """apricot raises KeyError."""


class FeatureBasedSelection(Selector):
    """Maximises the sum, over features, of a concave function of the chosen rows' total.

    The arguments are apricot's. `reservoir` and `max_reservoir_size` have no effect there either. `n_jobs` defaults to
    all cores, and does not change the result.
    """

    gains: NDArray[np.float64] | None = None
    _chosen_rows: Any = None
    evaluations = 0
    _stream: SieveStream | None = None

    def __init__(
        self,
        n_samples: float,
        concave_func: Any = "sqrt",
        initial_subset: Any = None,
        optimizer: Any = "two-stage",
        optimizer_kwds: dict[str, Any] | None = None,
        reservoir: Any = None,
        max_reservoir_size: int = 1000,
        n_jobs: int | None = None,
        random_state: Any = None,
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, sample_cost: Any = None) -> Self:
        """Select from `X`, starting afresh. With `sample_cost`, `n_samples` is a budget."""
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
                optimizer.run(problem, self.n_samples)
        return self._publish(problem.picks, problem.features.data[problem.picks.rows], problem.features.count, stream)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None, sample_cost: Any = None) -> Self:
        """Show the next rows to the sieve. `ranking` counts rows from the start of the stream."""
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
        has_kernels = optimizer.runs_on_gpu() and sample_cost is None and not callable(self.concave_func)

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
        problem, initial = Problem(features, tally, costs, excluded), self.initial_subset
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
