"""A search's progress as a picture."""

from typing import Any

import numpy as np

from rankcore._util.atomic import PathLike, replacing
from rankcore._util.destinations import check_plot
from rankcore._util.extras import require
from rankcore.search.ask_tell import Search
from rankcore.search.spaces.base import A
from rankcore.search.trials import Result

TRIAL_STYLE = {"marker": ".", "linestyle": "none", "color": "0.6", "label": "trials"}


def best_so_far(search: Search[A]) -> list[tuple[int, Result[A]]]:
    """Trace a search's progress.

    Args:
        search: A running or finished search.

    Returns:
        For each result that was the best so far, the number of queries that were finished by then, and the result.
    """
    queries = {result.number: spent for spent, result in enumerate(search.results, 1)}
    results = sorted(search.history.eligible(), key=lambda result: queries[result.number])
    merits = search.history.objective.merits(results)
    improving = np.flatnonzero(np.diff(np.maximum.accumulate(merits), prepend=-np.inf) > 0)
    return [(queries[results[place].number], results[place]) for place in improving]


def plot_search(search: Search[A], path: PathLike, *, value: str = "value", cost: str = "cost") -> None:
    """Draw the best value so far and, if the objective has a cost, the Pareto front.

    Args:
        search: A search with at least one full evaluation.
        path: A .png, .svg or .pdf file.
        value: The name of the value's axis.
        cost: The name of the cost's axis.
    """
    kind, incumbents = check_plot(path), best_so_far(search)
    if not incumbents:
        raise ValueError("there is nothing to plot: no full evaluation has succeeded")
    objective, results = search.history.objective, search.history.eligible()
    panels = 1 if objective.cost is None else 2
    figure = require("matplotlib.figure", extra="plot").Figure((6.5 * panels, 4.2), layout="constrained")
    axes = figure.subplots(1, panels, squeeze=False)[0]
    _draw_progress(axes[0], search, incumbents)
    axes[0].set_xlabel("queries")
    if objective.cost is not None:
        axes[1].plot(*_points(results), **TRIAL_STYLE)
        axes[1].step(*_points(search.front), "o-", where="post", label="Pareto front")
        axes[1].set_xlabel(cost, parse_math=False)
    for panel in axes:
        panel.set_ylabel(value, parse_math=False)
        panel.grid(alpha=0.3)
        panel.legend(loc="lower right" if objective.higher_is_better else "upper right")
    with replacing(path) as file:
        figure.savefig(file, format=kind, dpi=120)


def _draw_progress(panel: Any, search: Search[Any], incumbents: list[tuple[int, Result[Any]]]) -> None:
    finished = list(enumerate(search.results, 1))
    spent, values = np.array([(i, r.value) for i, r in finished if r.value is not None and r.fidelity is None]).T
    steps = np.array([(i, result.value) for i, result in [*incumbents, (len(finished), incumbents[-1][1])]])
    # A few broken networks would flatten the curve, so the worst quarter of the trials is left out.
    turn = 1 if search.history.objective.higher_is_better else -1
    shown = turn * values >= min(np.quantile(turn * values, 0.25), (turn * steps[:, 1]).min())
    panel.plot(spent[shown], values[shown], **TRIAL_STYLE | {"label": "trials" if shown.all() else "better trials"})
    panel.step(*steps.T, where="post", label="best so far")
    panel.set_xlim(left=0)
    panel.locator_params("x", integer=True)


def _points(results: list[Result[Any]]) -> tuple[list[float | None], list[float | None]]:
    return [result.cost for result in results], [result.value for result in results]
