"""`select`, with each method's typed options."""

import inspect
from collections.abc import Iterator
from typing import Any, Literal, Unpack, overload

from numpy.typing import ArrayLike

from rankcore._coreset.coreset import Coreset
from rankcore._matrix.table import LossTable
from rankcore._methods.keywords import GreedyOptions, MethodOptions, SelectOptions
from rankcore._methods.request import Request
from rankcore._select.streaming import select_stream
from rankcore.assessment.sizing import size_for_tau
from rankcore.inputs.matching import EntriesLike
from rankcore.inputs.opening import LossesLike


@overload
def select(
    losses: LossesLike | Iterator[LossesLike],
    size: int | None = ...,
    *,
    method: Literal["gradient-matching"],
    gradients: ArrayLike | LossTable,
    pool: int | None = ...,
    **shared: Unpack[SelectOptions],
) -> Coreset: ...
@overload
def select(
    losses: LossesLike | Iterator[LossesLike],
    size: int | None = ...,
    *,
    method: Literal["greedy"],
    **options: Unpack[GreedyOptions],
) -> Coreset: ...
@overload
def select(
    losses: LossesLike | Iterator[LossesLike],
    size: int | None = ...,
    *,
    method: Literal["quadrature", "herding"] = ...,
    pool: int | None = ...,
    **shared: Unpack[SelectOptions],
) -> Coreset: ...
@overload
def select(
    losses: LossesLike | Iterator[LossesLike],
    size: int | None = ...,
    *,
    method: Literal["stratified"],
    labels: EntriesLike | None = ...,
    **shared: Unpack[SelectOptions],
) -> Coreset: ...
@overload
def select(
    losses: LossesLike | Iterator[LossesLike],
    size: int | None = ...,
    *,
    method: Literal["dpp"],
    mode: Literal["map", "sample"] = ...,
    ridge: float = ...,
    pool: int | None = ...,
    **shared: Unpack[SelectOptions],
) -> Coreset: ...
@overload
def select(
    losses: LossesLike | Iterator[LossesLike],
    size: int | None = ...,
    *,
    method: Literal["leverage", "uniform", "top-loss", "top-variance"],
    **shared: Unpack[SelectOptions],
) -> Coreset: ...
def select(
    losses: LossesLike | Iterator[LossesLike],
    size: int | None = None,
    *,
    target_tau: float | None = None,
    groups: EntriesLike | None = None,
    method: str = "quadrature",
    progress: bool | None = None,
    **options: Any,
) -> Coreset:
    """Pick `size` examples on which unseen models rank as they do on all examples.

    Arrays of any real type are read in place, also if they are read-only, memory-mapped, Fortran-ordered or strided,
    and so are DataFrames whose probes are one block of floats. Other input is copied once. Losses may be negative and
    of any scale, as long as their sum does not overflow. NaN and infinity are refused with their row and column.

    With shares or costs, the chances and their floor are multiplied by each example's share, and divided by the root of
    its cost. A small task is first raised to a quarter of an equal part, and one that expects fewer than 8 rows is
    drawn by itself. If a sample exceeds the budget, rows are dropped at random, and the others' chances shrink to
    match. These options hold a few numbers in memory for every example, and read shards up to three times. Gaps are
    filled with guesses in a copy of the matrix, of at most 1,024 probes.

    Args:
        losses: The probe models' losses, shaped (examples, probes): an array, tensor, DataFrame or list of rows;
            the path of a file, a folder of shards or a loss store; or, for the sieve, an iterator of chunks.
        size: How many examples to pick.
        target_tau: In place of `size`: pick the fewest with which unseen models like the probes are forecast to reach
            this Kendall tau. Raises ValueError if no size does.
        groups: With `target_tau`, each probe's group of related probes, as for `assess`.
        method: "quadrature"; "greedy", "dpp", "leverage" or "herding"; or a baseline: "uniform", "stratified",
            "top-loss", "top-variance" or "gradient-matching".
        weighted: With False, the subset is chosen for its plain mean. Use that wherever weights cannot be applied.
        higher_is_better: True for accuracies and rewards, and False for losses. By default it follows what `loss_kind`
            or the input's own names call the values, and is False if they say nothing.
        example_axis: The axis that holds the examples. Needed when there are more columns than rows.
        third_axis: What the last axis of a 3-D array holds. Seeds are averaged; each fidelity counts as a probe.
        labels: Each example's class, for "stratified". A Series, DataFrame or dict is matched by id.
        example_ids: Each example's id, which no other may have. The coreset keeps those of the chosen examples.
        probe_names: Each probe's name, kept in the coreset.
        loss_kind: What the values are, such as "error" or "cross_entropy", kept in the coreset.
        tasks: Each example's task, matched as `labels` are. The sample is then spread over the tasks, and the coreset
            can `score_by_task`. By default, the tasks that came with the losses.
        aggregate: The figure to estimate: "micro" is the mean over all examples, and "macro" the mean of task means.
        example_weights: How much each example counts in the mean, or with "macro" in its task's mean.
        costs: With `budget`, what evaluating each example costs, such as its tokens. By default, the losses' own.
        budget: In place of `size`: the most that the chosen examples may cost together.
        allow_missing: Take NaN for a result that a probe lacks. A gap costs only precision.
        probabilities: In the shape of `losses`, each probe's probability for the right answer. The same examples are
            picked, and the coreset learns to sharpen scores by candidates' probabilities. By default, any that came
            with the losses are used; False ignores those.
        seed: The same input and seed give the same coreset, with any number of threads.
        threads: By default OMP_NUM_THREADS, or else one for each core that the process may use.
        device: "cuda" computes on a GPU where the method has kernels for one; "auto" and "cpu" use the CPU.
        backend: "reference" runs the slow, readable twin of the native kernels.
        cluster: Read shards where they lie, on Ray: "local", "auto" or the address of a cluster's head.
        progress: Whether to show a bar. By default it shows on a terminal, after a second.
        **options: The method's own options, which are listed below. One that the method does not use is an error.

    Returns:
        The chosen rows with their weights. Its `score` estimates a model's mean over all examples from those rows.

    Raises:
        ValueError: If the losses or an option cannot be used. The message names the cause and the mend.

    Options of greedy:
        - `objective`: "split", "aligned", "hinge" or "absolute". It adds up a term for each pair of probes, and an
          example's vote for a pair is the difference between their losses.
        - `concave`: "sqrt" is `sqrt(u + eta)`, "log" is `log1p(u / unit)`, and "cap" is `min(u, cap)`. It may also be a
          `numba.cfunc("float64(float64)")`, or a function that numba compiles. With an `objective`, the default is
          "sqrt". A function that is visibly not rising and concave needs the "naive" or "stochastic" optimizer.
        - `eta`, `unit`, `cap`, and the `gamma` of "hinge": these are in the units of the losses. By default they are 0,
          1, `size` and 0.3 times the mean absolute vote.
        - `pairs`: "all", a list of `(i, j)`, or a number, which takes that many pairs with the smallest margins. A
          pair's margin is the difference between its mean losses.
        - `pair_weights`: "uniform", "near-tie", or a number for each pair, with all pairs in the order of
          `numpy.triu_indices`. "near-tie" is `t / (t + abs(margin))`, where `t` is the tenth percentile of the nonzero
          margins.
        - `pilot`: Take the margins from a random sample of this many rows.
        - `rank`: In place of pairs, rows vote along this many principal directions of the centred losses.
        - `initial`: Row numbers or a coreset to start from. They come first in the result, and count toward `size`.
        - `optimizer`: "lazy", "naive", "stochastic", "sieve" or "threshold".
        - `epsilon`: "stochastic" draws `log(1 / epsilon) * examples / size` rows for each pick, with 0.01 by default.
          The thresholds of "sieve" lie a factor of `1 + epsilon` apart, with 0.05 by default.
        - `threshold`: The gain that a row must exceed. By default it is the last greedy gain among the first
          `max(4096, 4 * size)` rows.

    Options of the other methods:
        - `pool`: How many rows "quadrature", "dpp", "herding" or "gradient-matching" picks from.
        - `mode`: For "dpp", "map" picks greedily and is the default, and "sample" draws at random.
        - `ridge`: For "dpp", from 0.001 to 1,000, and by default 1. A smaller value favours diversity more.
        - `gradients`: For "gradient-matching", a row of at most 1,024 numbers for each example.

    Example:
        >>> import numpy as np
        >>> errors = np.random.default_rng(0).random((2000, 9)) < np.linspace(0.1, 0.5, 9)
        >>> coreset = select(errors[:, :8], 200)
        >>> len(coreset)
        200
        >>> unseen = errors[:, 8]
        >>> bool(abs(coreset.score(unseen[coreset.indices]) - unseen.mean()) < 0.15)
        True
    """
    if options.get("budget") is not None:
        if size is not None or target_tau is not None:
            raise ValueError("budget (--budget) takes the place of size (--size) and target_tau: give only one")
    elif (size is None) == (target_tau is None):
        raise ValueError("give either size (--size) or target_tau (--target-tau), and not both")
    if groups is not None and target_tau is None:
        raise ValueError("groups (--groups) applies only with target_tau (--target-tau): leave it out")
    if isinstance(losses, Iterator):
        return select_stream(losses, size, target_tau=target_tau, method=method, **options)
    request = Request.checked(losses, method=method, **options)
    if target_tau is not None:
        size = size_for_tau(request, target_tau, groups, progress)
    return request.select(size, progress)


def _with_shared_options(own: inspect.Signature) -> inspect.Signature:
    """The options that `Request.checked` defines are spelled out, so that `help(select)` shows their defaults."""
    *named, rest = own.parameters.values()
    rest = rest.replace(annotation=Unpack[MethodOptions])
    shared = inspect.signature(Request.checked).parameters
    return own.replace(parameters=[*named, *(shared[name] for name in shared if name not in own.parameters), rest])


vars(select)["__signature__"] = _with_shared_options(inspect.signature(select))
