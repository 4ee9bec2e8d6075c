"""A race in one call."""

from collections.abc import Callable, Iterable

from rankcore._race.ask_tell import Race
from rankcore._race.losses import Evaluate
from rankcore._race.results import C, RaceResult
from rankcore._util.atomic import PathLike
from rankcore.inputs.example_weights import Aggregate
from rankcore.inputs.matching import EntriesLike
from rankcore.inputs.opening import LossesLike


def race(
    evaluate: Evaluate[C],
    candidates: Iterable[C],
    n_examples: int,
    confidence: float = 0.95,
    tolerance: float = 0.0,
    top: int = 1,
    budget: int | None = None,
    probes: LossesLike | None = None,
    higher_is_better: bool = False,
    call_cost: float = 0,
    seed: int = 0,
    journal: PathLike | None = None,
    *,
    loss_range: tuple[float, float] | None = None,
    cost: Callable[[C], float] | None = None,
    cost_weight: float = 0.0,
    max_cost: float | None = None,
    tasks: EntriesLike | None = None,
    aggregate: Aggregate = "micro",
    example_weights: EntriesLike | None = None,
    names: Iterable[str] | None = None,
    label: str = "",
    cluster: str | None = None,
    gpus: bool = False,
    progress: bool | None = None,
) -> RaceResult[C]:
    """Find the candidate with the best mean loss over all examples, with few evaluations.

    Candidates are evaluated on growing random samples, until each is shown to trail the best. No pair of candidate and
    example is evaluated twice. A candidate that raises an error or gives NaN is reported, and the rest go on.

    Args:
        evaluate: `evaluate(candidate, indices)` gives one loss for each index. The indices are an ascending array.
        candidates: Any objects, such as models, paths or settings.
        n_examples: The size of the full set. Examples are numbered from 0.
        confidence: The least chance that the winners are right, for any field.
        tolerance: A winner counts as right if no other's full mean is better by more than this.
        top: How many winners there are.
        budget: The most evaluations to make. The result then says who is still in the running.
        probes: Other models' losses on all examples, shaped (examples, models). They steer the samples, and decide
            nothing.
        higher_is_better: True for accuracies or rewards.
        call_cost: The fixed cost of a call, such as loading a model, in examples. It makes calls fewer and larger.
        seed: Decides the samples.
        journal: A file that records every loss. The same call resumes from it, and evaluates none of them again.
        loss_range: The lowest and highest loss that is possible, such as (0, 1) for errors. A clear winner then needs
            no full evaluation.
        cost: A function from a candidate to its latency, size or the like.
        cost_weight: Each unit of cost is as bad as this much loss.
        max_cost: Nothing that costs more is evaluated.
        tasks: Each example's task. By default, those of the probes.
        aggregate: "micro" for the mean over examples, or "macro" for the mean of the tasks' means.
        example_weights: How much each example counts in a mean.
        names: A name for each candidate. By default it is the candidate as text.
        label: Names the data and the loss, so that a journal of others is refused.
        cluster: Run a call on each core of a Ray cluster: "local", "auto" or an address.
        gpus: Whether the cluster runs a call on each GPU instead.
        progress: Whether to show the race's progress. By default it shows on a terminal, after a second.

    Returns:
        The winner, with each candidate's estimate, interval, evaluations and fate.

    Example:
        >>> import numpy as np
        >>> errors = np.random.default_rng(0).random((20_000, 30)) < np.linspace(0.1, 0.4, 30)
        >>> result = rankcore.race(lambda model, indices: errors[indices, model], range(30), len(errors))
        >>> result.best, result.saving > 10
        (0, True)
    """
    with Race(
        candidates,
        n_examples,
        confidence,
        tolerance,
        top,
        budget,
        probes,
        higher_is_better,
        call_cost,
        seed,
        journal,
        loss_range=loss_range,
        cost=cost,
        cost_weight=cost_weight,
        max_cost=max_cost,
        tasks=tasks,
        aggregate=aggregate,
        example_weights=example_weights,
        names=names,
        label=label,
    ) as running:
        return running.run(evaluate, cluster=cluster, gpus=gpus, progress=progress)
