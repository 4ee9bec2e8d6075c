"""`assess`: forecasts from probes that the selector did not see."""

import math
from collections.abc import Iterable
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from rankcore._methods.keywords import RequestOptions
from rankcore._methods.request import Request
from rankcore._util.blas import single_threaded_blas
from rankcore._util.progress import Progress
from rankcore.assessment.cross_validation import CrossValidation
from rankcore.assessment.pooling import Pairs
from rankcore.assessment.results import Assessment, Estimate, Forecast, HeldOut
from rankcore.assessment.splits import Split
from rankcore.inputs.matching import EntriesLike
from rankcore.inputs.opening import LossesLike

CURVE_STEP = 1.6
FRONTIER_SHARE, MIN_FRONTIER = 4, 4


def assess(
    losses: LossesLike,
    size: int | None = None,
    *,
    groups: EntriesLike | None = None,
    method: str = "quadrature",
    splits: int | None = None,
    progress: bool | None = None,
    **options: Unpack[RequestOptions],
) -> Assessment:
    """Forecast how `select(losses, size)` will rank unseen models, by cross-validation over the probes.

    The forecasts `all` and `frontier` select on two thirds of the groups, or three quarters below 48 probes, and rank
    up to about 64 of the others in each split. `stronger` selects on the weaker 60% of the groups. With fewer than four
    groups, the splits are chronological: `all` and `frontier` select on the checkpoints before a cut that moves from
    40% to 75% of each run, and `stronger` on the first 40%. Four checkpoints give figures, but a verdict needs at least
    11.

    Above 65,536 examples, the splits select from a uniform sample of 32,768 rows, and 8 more for each pick. Its own
    error counts against the coreset. Methods that pick extreme rows get as many rows as fit in 256 MiB, and at least 12
    splits; on a larger matrix their real coreset is more extreme than the one assessed. A sample above 256 MiB is kept
    in a temporary file.

    Args:
        losses: The probe models' losses, as for `select`.
        size: How many examples the coreset has. With `budget`, leave it out: the uniform sample then costs as much.
        groups: A name or number for each probe. Related probes, such as checkpoints of one run, should share one:
            otherwise a held-out probe has a twin among those that select, and the forecast is too good. By default,
            the array `groups` of a file of several arrays. Fewer than four groups are taken for training runs, whose
            checkpoints must stand in the order of training: the earlier ones select, and the later ones are ranked.
        method: As for `select`.
        splits: How many times to hold out some of the probes. By default from 12 to 96, more for fewer probes.
        progress: Whether to show a bar. By default it shows on a terminal, after a second.
        **options: Those of `select`, such as `weighted`, `probabilities` and `seed`, and the method's own.

    Returns:
        Forecasts for models like the probes, for the best of them and for stronger ones, each beside a uniform sample.

    Example:
        >>> import numpy as np
        >>> errors = np.random.default_rng(0).random((2000, 12)) < np.linspace(0.1, 0.5, 12)
        >>> result = assess(errors, 200, splits=12)
        >>> result.kendall_tau > 0.5
        True
    """
    if (size is None) == (options.get("budget") is None):
        raise ValueError("give either size (--size) or budget (--budget), and not both")
    request = Request.checked(losses, method=method, **options)
    sizes = [request.design.uniform_size() if size is None else size]
    return assess_request(request, sizes, groups, splits, progress)[0]


def assess_sizes(
    losses: LossesLike,
    sizes: Iterable[int],
    *,
    groups: EntriesLike | None = None,
    method: str = "quadrature",
    splits: int | None = None,
    progress: bool | None = None,
    **options: Unpack[RequestOptions],
) -> list[Assessment]:
    """Run `assess` for several sizes, with one pass over the matrix.

    A seed gives all sizes and methods the same splits. On a large matrix, methods that pick extreme rows get only the
    first of those, unless `splits` is given.

    Args:
        losses: The probe models' losses, as for `select`.
        sizes: The sizes of the coresets.
        groups: Which probes are related, as for `assess`.
        method: As for `select`.
        splits: How many times to hold out some of the probes, as for `assess`.
        progress: Whether to show a bar. By default it shows on a terminal, after a second.
        **options: Those of `select`, and the method's own.

    Returns:
        One assessment for each size, in the order of `sizes`.

    Example:
        >>> import numpy as np
        >>> errors = np.random.default_rng(0).random((2000, 12)) < np.linspace(0.1, 0.5, 12)
        >>> small, large = assess_sizes(errors, [20, 500], splits=12)
        >>> large.kendall_distance < small.kendall_distance
        True
    """
    if options.get("budget") is not None:
        raise ValueError("budget takes the place of sizes: call assess once for each budget")
    return assess_request(Request.checked(losses, method=method, **options), sizes, groups, splits, progress)


def assess_request(
    request: Request, sizes: Iterable[int], groups: EntriesLike | None, splits: int | None, progress: bool | None
) -> list[Assessment]:
    """Run `assess_sizes` on losses that are open already."""
    if not isinstance(sizes, Iterable):
        raise TypeError(f"sizes must be a list of whole numbers, not {sizes!r}")
    sizes = [request.checked_size(size) for size in sizes]
    if not sizes:
        raise ValueError("sizes is empty: give at least one")
    with Progress(progress) as bar, single_threaded_blas():
        validation = CrossValidation(request, groups, splits, bar)
        sample = validation.sample(max(sizes))
        grid = np.unique(np.geomspace(1, len(sample), 2 + round(math.log(len(sample), CURVE_STEP))).round().astype(int))
        grid = np.union1d(
            grid[grid < validation.examples], [size for size in sizes if size < validation.examples]
        ).astype(int)
        curve = sample.uniform_means(grid, validation.generator(2))
        uniform = _UniformCurve(validation, grid, curve)
        assessments = {}
        for size in sorted(set(sizes), reverse=True):
            results = validation.run(validation.splits + validation.stronger, size)
            held_out, stronger = results[: len(validation.splits)], results[len(validation.splits) :]
            overall = uniform.beside("all", validation.splits, held_out, size)
            if overall is None:
                raise ValueError("no two probes with different means were held out together: ask for more splits")
            assessments[size] = Assessment(
                size=size,
                examples=validation.examples,
                probes=len(validation.full_scores),
                groups=validation.group_count,
                chronological=validation.chronological,
                method=request.method,
                sampled_examples=len(sample),
                all=overall,
                frontier=uniform.beside("frontier", validation.splits, _frontier(validation, held_out), size),
                stronger=uniform.beside("stronger", validation.stronger, stronger, size),
                figure=request.design.figure,
                budget=request.design.budget,
                uses_probabilities=validation.uses_probabilities,
            )
    return [assessments[size] for size in sizes]


def _frontier(validation: CrossValidation, results: list[HeldOut]) -> list[HeldOut]:
    losses = validation.sign * validation.full_scores
    best = losses <= np.sort(losses)[max(MIN_FRONTIER, len(losses) // FRONTIER_SHARE) - 1]
    kept = [(each, best[each.probes]) for each in results]
    return [HeldOut(each.probes[keep], each.subset_scores[keep], each.full_scores[keep]) for each, keep in kept]


class _UniformCurve:
    """The probes' means on uniform samples of every size, up to the full set."""

    def __init__(self, validation: CrossValidation, sizes: NDArray[np.int64], means: NDArray[np.float64]) -> None:
        self._validation, self._sizes = validation, np.append(sizes, validation.examples)
        self._means = np.concatenate([means, np.broadcast_to(validation.full_scores, (1, *means.shape[1:]))])
        self._distances: dict[str, NDArray[np.float64]] = {}

    def beside(self, regime: str, splits: list[Split], results: list[HeldOut], size: int) -> Forecast | None:
        useful = [at for at, each in enumerate(results) if len(each.probes) > 1]
        splits, results = [splits[at] for at in useful], [results[at] for at in useful]
        if not any(np.ptp(each.full_scores) for each in results):
            return None
        pairs, sign = Pairs(splits, results, self._validation.clusters), self._validation.sign
        if regime not in self._distances:
            self._distances[regime] = pairs.uniform_distances(self._means)
        matching = pairs.matching_size(self._sizes, self._distances[regime], size)
        return Forecast(
            coreset=pairs.coreset_agreement(sign),
            uniform=pairs.uniform_agreement(self._means[np.searchsorted(self._sizes, size)], sign),
            worth=Estimate(matching.value / size, matching.standard_error / size),
            pairs=pairs.count,
            held_out=tuple(results),
        )
