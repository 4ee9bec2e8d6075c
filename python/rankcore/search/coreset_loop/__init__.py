"""A search that scores its candidates on coresets, and only the best of them on all examples."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rankcore._cluster import checked_gpus, workers_for
from rankcore._util.arguments import flag, seed_number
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
    selection: Mapping[str, object] | None = None,
    higher_is_better: bool = False,
    cost: Callable[[A], float] | None = None,
    cost_weight: float = 0.0,
    max_cost: float | None = None,
    among: Iterable[A] | None = None,
    seed: int = 0,
    journal: PathLike | None = None,
    label: str = "",
    verify: bool = True,
    cluster: str | None = None,
    gpus: bool = False,
    progress: bool | None = None,
    **options: object,
) -> CoresetOutcome[A]:
    """Find the architecture with the lowest mean loss, evaluating most candidates on few examples.

    Random probes are evaluated on all examples. Each round then selects a coreset, scores its share of the candidates
    on it, scores the best again on a larger one, and evaluates the best of those on all examples. They join the probes.
    Candidates are ranked only against others on the same examples, and the winner is the best full evaluation.

    Args:
        space: The architectures to search.
        losses: `losses(arch, coreset)` gives a loss for each of `coreset.indices`, or with None for every example.
            For PyTorch models that is `rankcore.torch.CandidateLosses(model_of, dataset)`.
        strategy: A key of `STRATEGIES`, or a `Strategy`.
        queries: How many candidates there are, the probes included.
        size: The examples on which every candidate is scored.
        probes: How many random architectures are evaluated on all examples first.
        rounds: How many rounds share the other candidates.
        shortlist: How many of a round's candidates are scored again.
        shortlist_size: The examples on which they are. By default six times `size`.
        finalists: How many of a round's shortlist are evaluated on all examples.
        selection: Options for `select`, such as `{"method": "uniform"}`.
        higher_is_better: True if `losses` gives accuracies or rewards.
        cost: A function from an architecture to its latency, size or the like.
        cost_weight: Each unit of cost is as bad as this much loss.
        max_cost: Nothing that costs more is evaluated.
        among: Search these architectures alone.
        seed: Decides the probes, the coresets and the strategy's draws.
        journal: A folder that records every evaluation, and from which the same call resumes.
        label: Names what is evaluated, so that a journal of other data is refused.
        verify: Whether a search that resumes evaluates a stored probe and a stored winner again, and refuses other
            losses or costs.
        cluster: Run an evaluation on each core of a Ray cluster: "local", "auto" or an address.
        gpus: Whether the cluster runs an evaluation on each GPU instead.
        progress: Whether to show a bar. By default it shows on a terminal, after a second.
        **options: The options of a named strategy.

    Returns:
        The winner, with every result.

    Example:
        >>> import numpy as np
        >>> from rankcore.search import Choices
        >>> difficulty = np.random.default_rng(0).random(1000)
        >>> def errors(config, coreset):
        ...     rows = slice(None) if coreset is None else coreset.indices
        ...     return difficulty[rows] > config["skill"] / 40
        >>> space = Choices({"skill": range(40)})
        >>> search_on_coreset(space, errors, "random", queries=40, size=100, probes=8).best.arch
        Config({'skill': 39})
    """
    if not callable(losses):
        raise TypeError(f"losses must be a function of an architecture and a coreset, not {losses!r}")
    if refused := options.keys() & {"objective", "fidelities", "pareto"}:
        raise ValueError(f"a search on a coreset has no {min(refused)}: it takes higher_is_better and a cost")
    if not isinstance(selection, Mapping | None):
        raise TypeError(f"selection must hold options for select, such as {{'method': 'uniform'}}, not {selection!r}")
    plan = Plan(queries, size, probes, rounds, shortlist, shortlist_size, finalists, dict(selection or {}))
    objective = Objective(
        higher_is_better=flag("higher_is_better", higher_is_better),
        cost=cost,
        cost_weight=cost_weight,
        max_cost=max_cost,
    )
    among, seed = None if among is None else list(among), seed_number(seed)
    workers = workers_for(cluster, gpus=checked_gpus(gpus, cluster))
    folder = Folder(journal, f"{label} {plan}".strip())
    shared: dict[str, Any] = {
        "queries": queries,
        "objective": objective,
        "seed": seed,
        "among": among,
        "verify": verify,
    }
    shared |= options
    with Search(space, strategy, **shared, **folder.journal("search")) as search, Progress(progress) as bar:
        return Rounds(search, losses, plan, folder, bar, workers, verify).run(among)
