"""A whole search on a benchmark table: the work of `rankcore search`."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankcore._util.atomic import PathLike
from rankcore._util.destinations import check_plot
from rankcore.search.ask_tell import Search
from rankcore.search.objective import Objective
from rankcore.search.plotting import best_so_far, plot_search
from rankcore.search.strategies import DEFAULT_STRATEGY
from rankcore.search.tables import Table
from rankcore.search.trials import Result

COST_NAMES = {"latency": "latency (ms)", "macs": "multiply-adds", "parameters": "parameters"}


@dataclass(frozen=True)
class Finding:
    """Accuracies are in percent, and None where the table has no such figure."""

    architecture: str
    valid: float | None
    test: float | None
    cost: float | None


@dataclass(frozen=True)
class TableOutcome(Finding):
    """The winner, and how it was found. `queries` counts every label seen, the `cheap_queries` among them."""

    queries: int
    cheap_queries: int
    failed: int
    found_at: int
    benchmark: str
    dataset: str
    searched_on: str
    strategy: str
    seed: int
    front: list[Finding]
    details: dict[str, object]
    notes: list[str]


def search_table(
    table: Table[Any],
    queries: int = 100,
    strategy: str = DEFAULT_STRATEGY,
    *,
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
    cost: str | None = None,
    cost_weight: float = 0.0,
    max_cost: float | None = None,
    pareto: bool = False,
    journal: PathLike | None = None,
    plot: PathLike | None = None,
    cluster: str | None = None,
    progress: bool | None = None,
) -> TableOutcome:
    """The winner is chosen on the searched column. Held-out test accuracies are read only after that."""
    measure = None if cost is None else table.cost(cost)
    objective = Objective(cost=measure, cost_weight=cost_weight, max_cost=max_cost, pareto=pareto)
    for name in inspect.signature(Search).parameters.keys() & (options or {}).keys():
        raise ValueError(f"there is no option {name!r} here")
    if plot is not None:
        _check_plot(plot, journal)
    with Search(
        table.space,
        strategy,
        queries=queries,
        objective=objective,
        seed=seed,
        fidelities=table.fidelities,
        among=table.among,
        journal=journal,
        label=table.label if cost is None else f"{table.label} {cost}",
        **options or {},
    ) as search:
        best = search.run(table.query, cluster=cluster, progress=progress)
    if plot is not None:
        column = "validation" if table.searched_on == "valid" else "test"
        plot_search(search, plot, value=f"{column} accuracy (%)", cost=COST_NAMES.get(cost or "", ""))
    results, notes = search.results, table.notes
    if len(results) < queries:
        notes.append(f"No new architecture was left after {len(results):,} queries.")
    elif len(results) > queries:
        notes.append(f"The journal held {len(results):,} queries already, and all of them count.")
    return TableOutcome(
        **vars(_finding(table, best)),
        queries=len(results),
        cheap_queries=sum(result.fidelity is not None for result in results),
        failed=sum(result.error is not None for result in results),
        found_at=best_so_far(search)[-1][0],
        benchmark=table.name,
        dataset=table.dataset,
        searched_on=table.searched_on,
        strategy=strategy,
        seed=int(seed),
        front=[_finding(table, result) for result in search.front] if pareto else [],
        details=search.strategy.details(),
        notes=notes,
    )


def _check_plot(plot: PathLike, journal: PathLike | None) -> None:
    check_plot(plot)
    if journal is not None and Path(plot).resolve() == Path(journal).resolve():
        raise ValueError(f"the plot would overwrite the journal {journal}: give them different names")


def _finding(table: Table[Any], result: Result[Any]) -> Finding:
    valid = result.value if table.searched_on == "valid" else None
    return Finding(str(table.listed(result.arch)), valid, table.test(result.arch), result.cost)
