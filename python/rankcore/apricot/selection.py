"""How every selector that maximises a function runs `fit` and `partial_fit`."""

import copy
import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._kernels.backends import Backend, Device, Kernels, Placement, default_threads
from rankcore._kernels.engine.objective import NO_PICKS, Picks
from rankcore._matrix.arrays import annotation, numbers, row_numbers
from rankcore._matrix.view import MatrixView
from rankcore._util.arguments import real_number, whole_number
from rankcore._util.progress import Progress
from rankcore.apricot.base import Matrix, Selector, thread_count
from rankcore.apricot.features import Data, Features, dense
from rankcore.apricot.hooks import HookedObjective, as_in_apricot, hooked_function
from rankcore.apricot.optimizers import (
    BaseOptimizer,
    LazyGreedy,
    NaiveGreedy,
    OptimizerLike,
    Seed,
    SieveGreedy,
    StochasticGreedy,
    as_optimizer,
)
from rankcore.apricot.problem import Function, Indices, Problem, Request
from rankcore.apricot.sieve import SieveBank
from rankcore.apricot.similarities import AS_GIVEN, Metric, Neighbors, SampledGraph, similarities
from rankcore.apricot.stream import HeldRows, Reservoir, Stream, without_empty_columns


class Maximizer(Selector):
    """A subclass supplies the function: as an objective of the engine, or by apricot's three methods."""

    n_samples: float
    initial_subset: Any
    optimizer: OptimizerLike
    optimizer_kwds: dict[str, Any] | None
    reservoir: ArrayLike | None
    max_reservoir_size: int | None
    n_jobs: int | None
    random_state: Seed
    verbose: bool
    metric: Metric = "ignore"
    n_neighbors: Neighbors = None
    device: Device = "cpu"
    backend: Backend = "native"

    gains: NDArray[np.float64] | None = None
    evaluations = 0
    _X: Any = None
    _chosen_rows: Any = None
    _stream: Stream | None = None

    @property
    def subset(self) -> NDArray[np.float64] | None:
        """The chosen rows, made dense only when asked for."""
        return None if self._chosen_rows is None else dense(self._chosen_rows)

    @subset.setter
    def subset(self, rows: NDArray[np.float64] | None) -> None:
        self._chosen_rows = rows

    def fit(
        self,
        X: Matrix,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        sample_cost: ArrayLike | None = None,
    ) -> Self:
        """Select from `X`, starting afresh.

        Args:
            X: A row for each example: its features, or with `metric="precomputed"` its similarities to all examples.
                It may be sparse, unless a metric is computed from it.
            y: It is ignored, as in apricot.
            sample_weight: It is ignored, as in apricot.
            sample_cost: A positive cost for each row. `n_samples` is then a budget.

        Returns:
            The selector.
        """
        self._check_arguments()
        optimizer = as_optimizer(self.optimizer, self.optimizer_kwds or {}, self.random_state)
        with Progress(bool(self.verbose)) as bar:
            features = self._open_features(X, bar, optimizer._runs_on_gpu() and sample_cost is None)
            costs, (initial, examples) = _costs(sample_cost, features.count), self._initial_rows(features)
            if costs is None and self.n_samples > (free := features.count - len(initial)):
                raise ValueError(f"n_samples is {self.n_samples:,}, but only {free:,} rows can be chosen")
            if isinstance(optimizer, SieveGreedy) and not self._on_pairs():
                return self._feed(self._new_stream(optimizer), features, costs)
            threads = thread_count(self.n_jobs) or default_threads()
            data = similarities(features, self.metric, self.n_neighbors, threads)
            lazily = not isinstance(optimizer, NaiveGreedy | StochasticGreedy)
            request = Request(data, self.n_samples, initial, examples, self._on_pairs(), lazily)
            picks = self._pick_rows(optimizer, request, features, costs)
        return self._publish(picks, features.data[picks.rows], features.count, None)

    def partial_fit(
        self,
        X: Matrix,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        sample_cost: ArrayLike | None = None,
    ) -> Self:
        """Select from a stream, given its next rows. `ranking` counts rows from the start of the stream.

        Args:
            X: The next rows, with the same columns as the earlier ones.
            y: It is ignored, as in apricot.
            sample_weight: It is ignored, as in apricot.
            sample_cost: A positive cost for each row. `n_samples` is then a budget.

        Returns:
            The selector.
        """
        self._check_arguments()
        sieve = as_optimizer(self.optimizer, {}, self.random_state)
        if not isinstance(sieve, SieveGreedy) or isinstance(self.optimizer, str):
            sieve = SieveGreedy(**self.optimizer_kwds or {}) if self._suits_the_sieve() else SieveGreedy()
        with Progress(bool(self.verbose)) as bar:
            features = self._open_features(X, bar, False)
            return self._feed(self._stream or self._new_stream(sieve), features, _costs(sample_cost, features.count))

    def _check_arguments(self) -> None:
        real_number("n_samples", self.n_samples)
        as_optimizer(self.optimizer, {}, self.random_state)
        if not isinstance(self.metric, str) and not callable(self.metric):
            raise TypeError(f"metric must be a name or a function, not {self.metric!r}")

    def _engine_function(self, request: Request) -> Function:
        raise NotImplementedError

    def _runs_hooks(self) -> bool:
        raise NotImplementedError

    def _on_pairs(self) -> bool:
        """Whether the function reads similarities between examples."""
        return False

    def _suits_the_sieve(self) -> bool:
        """Whether gains are positive, never rise, and need nothing but a row and the totals."""
        return False

    def _has_gpu_kernels(self) -> bool:
        return False

    def _build_function(self, request: Request) -> Function:
        if not self._runs_hooks():
            return self._engine_function(request)
        twin = copy.copy(self)
        twin._X = None
        return hooked_function(twin, request)

    def _open_features(self, X: Any, bar: Progress, may_use_gpu: bool) -> Features:
        placement = Placement(X, self.backend, self.device, thread_count(self.n_jobs))
        has_kernels = may_use_gpu and self._has_gpu_kernels() and not self._runs_hooks()

        def place(view: MatrixView) -> tuple[MatrixView, Kernels]:
            is_dense = not hasattr(view.values, "tocsr")
            return placement.place(view, view.probes if has_kernels and is_dense else None, bar.report)

        bar.stage("Picking examples")
        return Features(placement.admit(X), place)

    def _initial_rows(self, features: Features) -> tuple[Indices, Features | None]:
        if self.initial_subset is None:
            return NO_PICKS.rows, None
        if np.ndim(self.initial_subset) != 2:
            return row_numbers("initial_subset", self.initial_subset, features.count, distinct=True), None
        if self._on_pairs():
            raise ValueError("for a function of similarities, initial_subset must be row numbers or a mask")
        examples = Features(self.initial_subset, features.place, "initial_subset")
        if examples.columns != features.columns:
            raise ValueError(f"initial_subset has {examples.columns} columns, and X has {features.columns}")
        return NO_PICKS.rows, examples

    def _pick_rows(
        self, optimizer: BaseOptimizer, request: Request, features: Features, costs: NDArray[np.float64] | None
    ) -> Picks:
        if isinstance(optimizer, SieveGreedy):
            if (sieves := self._new_stream(optimizer).sieves) is not None:
                request.data.cover_unit = 1 / request.data.columns
                return sieves.fed(
                    Problem(self._build_function, request, costs), np.arange(features.count), False
                ).best()
            optimizer = LazyGreedy()
        if not (self._runs_hooks() or optimizer._is_custom()):
            problem = Problem(self._build_function, request, costs)
            optimizer._run(problem, self.n_samples)
            return problem.picks

        # Users' methods run on this very object, so that what they store in it is there afterwards.
        def build(part: Request) -> Function:
            return hooked_function(self, part) if part is request else self._build_function(part)

        before = self.initial_subset, self.ranking, self.gains, self._chosen_rows
        try:
            self._X = as_in_apricot(features.data)
            problem = Problem(build, request, costs)
            if isinstance(hooked := problem.tally.objective, HookedObjective) and optimizer._is_custom():
                optimizer.function = self
                optimizer.select(hooked.matrix, self.n_samples, sample_cost=costs)
                return Picks(np.array(self.ranking, np.int64), np.array(self.gains, np.float64))
            optimizer._run(problem, self.n_samples)
            return problem.picks
        finally:
            self.initial_subset, self.ranking, self.gains, self._chosen_rows = before
            self._X = None
            vars(self).pop("_engine", None)

    def _new_stream(self, sieve: SieveGreedy) -> Stream:
        suits = self._suits_the_sieve() and not self._runs_hooks()
        size = 1000 if self.max_reservoir_size is None else self.max_reservoir_size
        state = self.random_state
        return Stream(
            SieveBank(real_number("epsilon", sieve.epsilon)) if suits else None,
            Reservoir(
                whole_number("max_reservoir_size", size, 1, 2**31 - 1),
                state if state is None or isinstance(state, np.random.RandomState) else np.random.RandomState(state),
            ),
        )

    def _feed(self, stream: Stream, batch: Features, costs: NDArray[np.float64] | None) -> Self:
        """Solves a small problem on the rows that are held and the new ones."""
        rows = HeldRows(
            batch.data, stream.seen + np.arange(batch.count), np.ones(batch.count) if costs is None else costs
        )
        if stream.held is None:
            initial, examples = self._initial_rows(batch)
            if examples is not None:
                initial = np.arange(-examples.count, 0)
                rows = HeldRows(examples.data, initial, np.ones(examples.count)).then(rows)
            stream = dataclasses.replace(stream, initial=initial)
        else:
            rows = stream.held.then(rows)
        data, after = self._stream_data(stream, rows, batch)
        places = np.searchsorted(rows.names, stream.initial)
        request = Request(data, self.n_samples, places, compiled=stream.compiled)
        problem = Problem(self._build_function, request, None if (rows.costs == 1).all() else rows.costs)
        if stream.sieves is None:
            problem.maximize(problem.function.lazy if self._trusts_old_gains() else "naive", self.n_samples)
            picks = problem.picks._replace(rows=rows.names[problem.picks.rows])
            held = picks.rows
        else:
            problem.excluded[rows.names < stream.seen] = True
            changed = after.ceiling != stream.ceiling or after.reservoir is not stream.reservoir
            sieves = stream.sieves.fed(problem, rows.names, changed)
            after, picks, held = dataclasses.replace(after, sieves=sieves), sieves.best(), sieves.held_rows()
        after = dataclasses.replace(after, held=rows.named(np.union1d(held, stream.initial)))
        return self._publish(picks, rows.named(picks.rows).data, after.seen, after)

    def _trusts_old_gains(self) -> bool:
        return not isinstance(as_optimizer(self.optimizer, {}, None), NaiveGreedy | StochasticGreedy)

    def _stream_data(self, stream: Stream, rows: HeldRows, batch: Features) -> tuple[Data, Stream]:
        """What the function sees of the rows, and the stream once it has counted the batch."""
        after = dataclasses.replace(stream, seen=stream.seen + batch.count)
        if batch.sparse and stream.sieves is not None and not self._on_pairs():
            return Features(without_empty_columns(rows.data), batch.place), after
        features = batch if rows.data is batch.data else Features(rows.data, batch.place)
        if self.metric in AS_GIVEN:
            features.cover_unit = features.pair_unit = 1 / features.columns if self._on_pairs() else 1.0
            return features, after
        if self.reservoir is None and not batch.sparse:
            after = dataclasses.replace(after, reservoir=stream.reservoir.after(batch.data, stream.seen))
        given = after.reservoir.rows if self.reservoir is None else self.reservoir
        sample = batch if batch.sparse else Features(given, batch.place, "the reservoir")
        if sample.columns != batch.columns:
            raise ValueError(f"the reservoir has {sample.columns} columns, and X has {batch.columns}")
        graph = SampledGraph(features, sample, self.metric, max(after.seen, sample.count), stream.ceiling)
        return graph, dataclasses.replace(after, ceiling=graph.ceiling)

    def _publish(self, picks: Picks, subset: Any, rows: int, stream: Stream | None) -> Self:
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
