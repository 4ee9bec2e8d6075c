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
from rankcore.search.spaces.base import A
from rankcore.search.strategies import DEFAULT_STRATEGY
from rankcore.search.tables import Table
from rankcore.search.trials import Result

COST_NAMES = {"latency": "latency (ms)", "macs": "multiply-adds", "parameters": "parameters"}


@dataclass(frozen=True)
class Finding:
    """An architecture that a search found in a table.

    Attributes:
        architecture: Its text, as the table spells it.
        valid: Its validation accuracy in percent, or None if the table has none.
        test: Its test accuracy in percent, or None if the table has none.
        cost: Its cost, or None if the search had none.
    """

    architecture: str
    valid: float | None
    test: float | None
    cost: float | None


@dataclass(frozen=True)
class TableOutcome(Finding):
    """The winner of `search_table`, and how it was found.

    Attributes:
        architecture: The winner's text, as the table spells it.
        valid: Its validation accuracy in percent, or None if the table has none.
        test: Its test accuracy in percent, or None if the table has none.
        cost: Its cost, or None if the search had none.
        queries: How many accuracies the search saw.
        cheap_queries: How many of those were from a short schedule.
        failed: How many queries found nothing in the table.
        found_at: The query that found the winner, counted from 1.
        benchmark: The benchmark's name.
        dataset: The dataset's name.
        searched_on: "valid" or "test".
        strategy: The strategy's name.
        seed: The search's seed.
        front: The Pareto front, cheapest first. It is empty without `pareto`.
        details: What the strategy reports.
        notes: Sentences on what the table lacks, and on the queries.
    """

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
    table: Table[A],
    queries: int = 100,
    strategy: str = DEFAULT_STRATEGY,
    *,
    options: Mapping[str, object] | None = None,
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
    """Search a benchmark's table. Held-out test accuracies are read only once the winner is chosen.

    Args:
        table: The table, from `open_table`.
        queries: How many accuracies the search may see.
        strategy: A key of `STRATEGIES`.
        options: The strategy's options.
        seed: Decides the search.
        cost: "macs", "parameters" or "latency".
        cost_weight: The points of accuracy that a unit of cost is worth.
        max_cost: Nothing that costs more is queried.
        pareto: Whether to search all trade-offs between accuracy and cost.
        journal: A file that records every trial, and from which the same search resumes.
        plot: A .png, .svg or .pdf file for the best accuracy so far.
        cluster: Run the queries on Ray: "local", "auto" or an address.
        progress: Whether to show a bar. By default it shows on a terminal, after a second.

    Returns:
        The winner, and how it was found.

    Example:
        >>> from rankcore.search import open_table
        >>> search_table(open_table(), 30, "evolution").valid > 85
        True
    """
    measure = None if cost is None else table.cost(cost)
    objective = Objective(
        higher_is_better=True, cost=measure, cost_weight=cost_weight, max_cost=max_cost, pareto=pareto
    )
    keywords: dict[str, Any] = dict(options or {})
    for name in inspect.signature(Search).parameters.keys() & keywords.keys():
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
        **keywords,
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
