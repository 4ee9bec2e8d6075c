"""A search whose candidates race, so that most see few examples."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from rankcore._cluster import checked_gpus, workers_for
from rankcore._util.arguments import flag
from rankcore._util.atomic import PathLike
from rankcore._util.progress import Progress
from rankcore.search.ask_tell import Search
from rankcore.search.coreset_loop import migration
from rankcore.search.coreset_loop.evaluations import Evaluations, Losses
from rankcore.search.coreset_loop.folder import SEARCH, Folder
from rankcore.search.coreset_loop.generations import Generations, Plan
from rankcore.search.coreset_loop.outcome import CoresetOutcome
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
    size: int | Literal["auto"] | None = "auto",
    probes: int = 1,
    confidence: float = 0.95,
    tolerance: float = 0.0,
    call_cost: float = 250,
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

    The strategy's candidates enter a race. Each is evaluated on a growing random sample of its own, for as long as it
    may be the best, and never twice on one example. The winner is evaluated on all examples.

    1. The first `probes` candidates are evaluated on all examples.
    2. The strategy proposes a generation, which has an eighth as many candidates as there have been, and at least four
       or one for each core of a cluster. "random" proposes all at once.
    3. They join the race, which goes on until it is decided or has spent `size` examples for each candidate so far. The
       strategy is told their estimates, and proposes the next generation.
    4. After the last one, the race may spend as much as eight more full evaluations.

    There may be up to a million candidates. One that raises an error or gives a loss that is not finite is a failure,
    of which the search warns at its end. It stops if its first ten full evaluations, or its first ten on a coreset,
    fail alike.

    A call that resumes repeats the evaluation that was cut short, and those that failed. It may raise `queries`, or
    change `size`, `probes` and the terms of the race, and the stored losses still serve. Other settings are refused,
    and so is data of another length.

    Args:
        space: The architectures to search.
        losses: `losses(arch, coreset)` gives a loss for each of `coreset.indices`, or with None for every example.
            For PyTorch models that is `rankcore.torch.CandidateLosses(model_of, dataset)`.
        strategy: A key of `STRATEGIES`, or a `Strategy`.
        queries: How many candidates there are, the probes included.
        size: The most examples for each candidate on average, apart from about ten full evaluations. By default
            it is 500, or more if that makes fewer than 32 full evaluations in all. With None the race goes on until it
            is decided.
        probes: How many of the first candidates are evaluated on all examples.
        confidence: The least chance that the winner of a decided race is the best of the candidates.
        tolerance: A winner counts as right if no other's full mean is better by more than this.
        call_cost: The fixed cost of a call of `losses`, such as building a model, in examples.
        higher_is_better: True if `losses` gives accuracies or rewards.
        cost: A function from an architecture to its latency, size or the like.
        cost_weight: Each unit of cost is as bad as this much loss.
        max_cost: Nothing that costs more is evaluated.
        among: Search these architectures alone.
        seed: Decides the samples and the strategy's draws.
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
        >>> search_on_coreset(space, errors, "random", queries=40, size=100).best.arch
        Config({'skill': 39})
    """
    if not callable(losses):
        raise TypeError(f"losses must be a function of an architecture and a coreset, not {losses!r}")
    if refused := options.keys() & {"objective", "fidelities", "pareto"}:
        raise ValueError(f"a search on a coreset has no {min(refused)}: it takes higher_is_better and a cost")
    plan = Plan(queries, size, probes, confidence, tolerance, call_cost)
    objective = Objective(
        higher_is_better=flag("higher_is_better", higher_is_better),
        cost=cost,
        cost_weight=cost_weight,
        max_cost=max_cost,
    )
    among = None if among is None else list(among)
    workers = workers_for(cluster, gpus=checked_gpus(gpus, cluster))
    folder = Folder(journal, label)
    migration.adopt_label(folder, label)
    shared: dict[str, Any] = {"objective": objective, "seed": seed, "among": among, "verify": verify, **options}
    shared |= folder.journal(SEARCH)
    with Search(space, strategy, queries=queries, **shared) as search, folder, Progress(progress) as bar:
        inherited = migration.inheritance(folder, search.history, among)
        evaluations = Evaluations(losses, folder, workers, verify)
        return Generations(search, evaluations, plan, workers.cores(), bar).run(inherited)
