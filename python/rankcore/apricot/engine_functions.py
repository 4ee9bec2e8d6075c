"""apricot's functions as objectives of the engine."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.concave import Concave, custom_concave, require_concave
from rankcore._kernels.engine.functions import GraphObjective, MixtureObjective, MixtureRows
from rankcore._kernels.engine.objective import BaseTally, GreedyObjective
from rankcore._kernels.engine.rows import working_scale
from rankcore.apricot.features import Data, Features
from rankcore.apricot.problem import Function, Request


def feature_based(request: Request, function: Any) -> Function:
    features = request.data.stored()
    function = "sqrt" if function is np.sqrt else "log" if function is np.log1p else function
    if not callable(function):
        scale = working_scale(features.high) if request.rescale else 1.0
        tally = _sum_of_terms(request, Concave(function, scale * (function != "sqrt")), scale)
        return Function(tally, features.rows(scale), True, "lazy", "lazy")
    if function not in request.compiled:
        request.compiled[function] = custom_concave(function)
    if request.lazily:
        require_concave(request.compiled[function], request.budget * features.high)
    tally = _sum_of_terms(request, request.compiled[function], 1.0)
    return Function(tally, features.rows(), request.lazily, "naive", "lazy")


def max_coverage(request: Request, threshold: float) -> Function:
    features = request.data.stored()
    scale = working_scale(features.high) if request.rescale else 1.0
    return Function(
        _sum_of_terms(request, Concave("cap", threshold * scale), scale), features.leanest_rows(scale), True, "lazy"
    )


def facility_location(request: Request) -> Function:
    data = _similarities(request)
    if data.low < 0:
        raise ValueError("with negative similarities no row has any gain: subtract the smallest from all of them")
    objective = GraphObjective("facility", data.columns, None, data.cover_unit)
    return _on_graph(request, BaseTally(objective, data.kernels), data, True, "queue")


def saturated_coverage(request: Request, alpha: float) -> Function:
    data = _similarities(request)
    objective = GraphObjective("saturated", data.columns, alpha * data.column_worths(), data.cover_unit)
    diminishing = data.low >= 0
    return _on_graph(
        request, BaseTally(objective, data.kernels), data, diminishing, "queue" if diminishing else "naive"
    )


def graph_cut(request: Request, alpha: float) -> Function:
    data = _similarities(request)
    pairs = data.pairs()
    worths = alpha * data.row_sums() if alpha else np.zeros(data.count)
    tally = BaseTally(GraphObjective("cut", data.count, worths, data.pair_unit), data.kernels, pairs.diagonal())
    return _on_graph(request, tally, pairs, data.low >= 0, "naive")


def mixture(request: Request, parts: Sequence[Function], weights: NDArray[np.float64]) -> Function:
    objectives = tuple(part.tally.objective for part in parts)
    objective = MixtureObjective(objectives, weights * [each.gain_unit for each in objectives])
    totals = np.concatenate([part.tally.totals.ravel() for part in parts])
    diminishing = all(part.diminishing for part in parts) and bool((weights >= 0).all())
    rows = MixtureRows(tuple(part.rows for part in parts))
    return Function(
        BaseTally(objective, request.data.kernels, totals), rows, diminishing, "queue" if diminishing else "naive"
    )


def _sum_of_terms(request: Request, concave: Concave, scale: float) -> BaseTally:
    features, columns = request.data.stored(), request.data.columns
    for matrix in filter(None, (features, request.examples)):
        if matrix.low < 0:
            raise ValueError(
                f"{matrix.name} has negative values, and a feature-based function needs none: shift or clip them"
            )
    zero, each = np.full(columns, columns, np.int32), np.arange(columns, dtype=np.int32)
    objective = GreedyObjective(
        "aligned", concave, columns, zero, each, np.ones(columns), scale, concave.gain_unit(scale)
    )
    tally = BaseTally(objective, features.kernels)
    if (examples := request.examples) is not None:
        start = BaseTally(objective, examples.kernels)
        start.add(examples.rows(scale), np.arange(examples.count))
        tally.totals = start.totals
    if len(request.initial):
        tally.add(features.rows(scale), request.initial)
    return tally


def _similarities(request: Request) -> Data:
    if isinstance(data := request.data, Features) and data.low < 0 < data.high:
        raise ValueError("X has both negative and positive similarities: subtract the smallest from all of them")
    return data


def _on_graph(request: Request, tally: BaseTally, data: Data, diminishing: bool, naive: str) -> Function:
    rows = data.rows()
    if len(request.initial):
        tally.add(rows, request.initial)
    return Function(tally, rows, diminishing, naive)
