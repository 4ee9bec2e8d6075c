"""A search that scores its candidates on coresets, and only the best of them on all examples."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rankcore._cluster import checked_gpus, workers_for
from rankcore._util.arguments import seed_number
from rankcore._util.atomic import PathLike
from rankcore._util.progress import Progress
from rankcore.search.ask_tell import Search
from rankcore.search.coreset_loop.folder import Folder
from rankcore.search.coreset_loop.plan import Plan
from rankcore.search.coreset_loop.rounds import CoresetOutcome, Losses, Rounds
from rankcore.search.objective import Objective
from rankcore.search.spaces.base import A, Space
from rankcore.search.strategies import DEFAULT_STRATEGY, Strategy

__all__ = ["CoresetOutcome", "search_on_coreset"]


def search_on_coreset(
    space: Space[A],
    losses: Losses[A],
    strategy: str | Strategy = DEFAULT_STRATEGY,
    *,
    queries: int,
    size: int = 500,
    probes: int = 24,
    rounds: int = 3,
    shortlist: int = 64,
    shortlist_size: int | None = None,
    finalists: int = 6,
    selection: Mapping[str, Any] | None = None,
    higher_is_better: bool = False,
    cost: Callable[[A], float] | None = None,
    cost_weight: float = 0.0,
    max_cost: float | None = None,
    among: Iterable[A] | None = None,
    seed: int = 0,
    journal: PathLike | None = None,
    label: str = "",
    cluster: str | None = None,
    gpus: bool = False,
    progress: bool | None = None,
    **options: Any,
) -> CoresetOutcome[A]:
    """Find the architecture with the lowest mean loss. Further keywords go to the strategy.

    Random probes are evaluated on all examples. Each round then selects a coreset, scores its share of the candidates
    on it, scores the best again on a larger one, and evaluates the best of those on all examples. They join the probes.
    Candidates are ranked only against others on the same examples, and the winner is the best full evaluation.

    Args:
        losses: `losses(arch, coreset)` gives a loss for each of `coreset.indices`, or with None for every example.
            For PyTorch models that is `rankcore.torch.CandidateLosses(model_of, dataset)`.
        queries: How many candidates there are, the probes included.
        size: The examples on which every candidate is scored.
        shortlist, shortlist_size: How many of a round's candidates are scored again, and on how many examples:
            by default six times `size`.
        finalists: How many of a round's shortlist are evaluated on all examples.
        selection: Options for `select`, such as `{"method": "uniform"}`.
        cost, cost_weight, max_cost: As in `Objective`.
        among, label: As in `Search`.
        journal: A folder that records every evaluation, and from which the same call resumes.
        cluster, gpus: As in `Search.run`.
    """
    if not callable(losses):
        raise TypeError(f"losses must be a function of an architecture and a coreset, not {losses!r}")
    if refused := options.keys() & {"objective", "fidelities", "pareto"}:
        raise ValueError(f"a search on a coreset has no {min(refused)}: it takes higher_is_better and a cost")
    if not isinstance(selection, Mapping | None):
        raise TypeError(f"selection must hold options for select, such as {{'method': 'uniform'}}, not {selection!r}")
    plan = Plan(queries, size, probes, rounds, shortlist, shortlist_size, finalists, dict(selection or {}))
    objective = Objective(higher_is_better=higher_is_better, cost=cost, cost_weight=cost_weight, max_cost=max_cost)
    among, seed = None if among is None else list(among), seed_number(seed)
    workers = workers_for(cluster, gpus=checked_gpus(gpus, cluster))
    folder = Folder(journal, f"{label} {plan}".strip())
    shared: dict[str, Any] = {"queries": queries, "objective": objective, "seed": seed, "among": among}
    with Search(space, strategy, **shared, **folder.journal("search"), **options) as search, Progress(progress) as bar:
        return Rounds(search, losses, plan, folder, bar, workers).run(among)
