"""The default strategy: local moves, chosen by a Gaussian process on the architectures' structure.

After the first random results, each proposal takes three steps.

1. Fit a Gaussian process (Matern 5/2) to the results' ranks, mapped to normal quantiles. Each group of features and
   each feature has a relevance, which is fitted again whenever the results have grown by 15%.
2. Gather the neighbours of the four best results and of two others, and four random draws. Neighbours differ in one
   gene, or on NAS-Bench-101 in one end of an edge. A space without genes, or with over 128 such changes, uses `mutate`.
3. Twice, add the neighbours of the two candidates with the highest expected improvement. Propose the highest.

A pending trial lowers the uncertainty around it, which spreads a batch. Past 192 results, the process keeps the best 96
and an even spread of the rest, so that its fits take no longer.

From 200 results on, one ranking of candidates serves until the results have grown by 10%, with more parents and draws
for a larger batch. It depends only on the results at the batch's start, so a resumed search makes the same proposals. A
Pareto search keeps one trade-off for a batch.
"""

import collections
import itertools
import math
from collections.abc import Iterable
from typing import Any, Generic

import numpy as np

from rankcore._util.blas import single_threaded_blas
from rankcore.search.predictors.features import Features
from rankcore.search.predictors.gaussian_process import Array, Kernel, Posterior, fit_kernel, normal_scores
from rankcore.search.predictors.neighbours import Neighbours
from rankcore.search.spaces.base import A, count
from rankcore.search.strategies.base import History, Strategy

BEST_PARENTS, OTHER_PARENTS = 4, 2
CLIMBS, CLIMBERS = 2, 2
DRAWS, DRAWS_WITHOUT_NEIGHBOURS = 4, 256
MOST_RESULTS, MOST_OTHERS = 192, 48
REFIT_GROWTH = 1.15
FAILURE_NOISE = 1.0
SINGLE_RESULTS, BATCH_GROWTH, TRIALS_PER_WIDTH = 200, 1.1, 64


class Guided(Strategy):
    """Proposes the candidate with the highest expected improvement under a Gaussian process.

    A long search ranks candidates for a batch of trials at a time. All that is kept between calls is a cache.

    Args:
        initial: How many random results come first.
    """

    stateful = False

    def __init__(self, *, initial: int = 8) -> None:
        self.initial = count("initial", initial, 2)
        self._guide: _Guide[Any] | None = None
        self._batch: tuple[int, collections.deque[Any]] = 0, collections.deque()

    def propose(self, history: History[A], rng: np.random.Generator) -> Iterable[A]:
        if len(history.results) < SINGLE_RESULTS:
            return filter(history.is_open, self._ranked(history, rng, 1))
        start, end = _span(len(history.results), SINGLE_RESULTS, BATCH_GROWTH)
        if self._batch[0] != start:
            # From the batch's first moment alone, so that a search which resumes within it ranks the same.
            first_rng = np.random.default_rng([start, history.seed, 1])
            self._batch = start, collections.deque(self._ranked(history.as_of(start), first_rng, end - start))
        waiting = self._batch[1]
        while waiting and not history.is_open(waiting[0]):
            waiting.popleft()
        return waiting

    def _ranked(self, history: History[A], rng: np.random.Generator, trials: int) -> list[A]:
        if len(history.successes()) < self.initial:
            return []
        self._guide = self._guide or _Guide(history, self.initial)
        with single_threaded_blas():
            return self._guide.climb(history, rng, trials)


class _Guide(Generic[A]):
    def __init__(self, history: History[A], initial: int) -> None:
        self._history, self._initial = history, initial
        self._features, self._neighbours = Features(history.space), Neighbours(history.space)
        self._fitted: tuple[bytes, Kernel] | None = None
        self._closed: set[A] = set()

    def climb(self, history: History[A], rng: np.random.Generator, trials: int) -> list[A]:
        """Candidates, the best first, from a search that is wide enough for so many trials."""
        if history is not self._history:
            self._history, self._closed = history, set()
        archs, scores = history.scored()
        posterior = self._posterior(archs, scores)
        width = math.ceil(trials / TRIALS_PER_WIDTH)
        improvement: dict[A, float] = {}

        def ranked() -> list[A]:
            return sorted(improvement, key=improvement.__getitem__, reverse=True)

        def best_with(candidates: Iterable[A]) -> list[A]:
            new = [arch for arch in dict.fromkeys(candidates) if arch not in improvement and history.is_listed(arch)]
            improvement.update(zip(new, posterior.improvement(self._features(new)).tolist(), strict=True))
            return list(itertools.islice(filter(self._is_open, ranked()), CLIMBERS * trials))

        def around(parents: Iterable[A]) -> list[A]:
            return [child for parent in parents for child in self._neighbours(parent, rng)]

        # The other parents' ranks are log-uniform: mostly good ones, and now and then any.
        others = (len(archs) ** rng.random(OTHER_PARENTS * width)).astype(int)
        order = np.argsort(-scores, kind="stable")
        best = best_with(around(archs[i] for i in [*order[:BEST_PARENTS], *order[others]]))
        draws = DRAWS if len(best) == CLIMBERS * trials else DRAWS_WITHOUT_NEIGHBOURS
        best = best_with(itertools.islice(history.draws(rng), draws * width))
        for _ in range(CLIMBS):
            best = best_with(around(best[: CLIMBERS * width]))
        return ranked()

    def _is_open(self, arch: A) -> bool:
        if arch not in self._closed and not self._history.is_open(arch):
            self._closed.add(arch)  # Nothing opens again.
        return arch not in self._closed

    def _posterior(self, archs: list[A], scores: Array) -> Posterior:
        kept = _kept(scores)
        failed = [result.arch for result in self._history.results if result.value is None][-MOST_OTHERS:]
        pending = [trial.arch for trial in self._history.pending.values()][-MOST_OTHERS:]
        # A failure is a noisy worst result: the architecture may be to blame, or the machine.
        targets = normal_scores(scores[kept])
        targets = np.append(targets, [targets.min()] * len(failed))
        extra_noise = np.repeat([0, FAILURE_NOISE, 0], [len(kept), len(failed), len(pending)])
        features = self._features([archs[i] for i in kept] + failed + pending)
        return Posterior(self._kernel(archs, scores), features, targets, extra_noise)

    def _kernel(self, archs: list[A], scores: Array) -> Kernel:
        """Fitted anew whenever the results have grown by a share."""
        scores = scores[: _span(len(archs), self._initial, REFIT_GROWTH)[0]]
        if self._fitted is None or self._fitted[0] != scores.tobytes():
            kept = _kept(scores)
            features = self._features([archs[i] for i in kept])
            self._fitted = scores.tobytes(), fit_kernel(features, normal_scores(scores[kept]), self._features.group_of)
        return self._fitted[1]


def _span(number: int, first: int, growth: float) -> tuple[int, int]:
    """The start and end of the span that holds `number`, among spans that grow from `first` on."""
    while (following := int(first * growth) + 1) <= number:
        first = following
    return first, following


def _kept(scores: Array) -> list[int]:
    """The places of all results; past the limit, half are the best and half spread evenly over the others' ranks."""
    order = np.argsort(-scores, kind="stable")
    if len(order) <= MOST_RESULTS:
        return list(order)
    half = MOST_RESULTS // 2
    return [*order[:half], *order[np.linspace(half, len(order) - 1, half).astype(int)]]
