"""The calls of a search's `losses`. Their results are kept, so that none is asked for twice."""

import abc
import collections
import functools
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._coreset.coreset import Coreset
from rankcore._matrix.arrays import numbers
from rankcore._race.rules import LARGEST_LOSS
from rankcore._util.workers import Workers
from rankcore.search import rechecking
from rankcore.search.coreset_loop.folder import Folder
from rankcore.search.spaces.base import A
from rankcore.search.trials import described

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Losses: TypeAlias = Callable[[A, Coreset | None], ArrayLike]


class CachingLosses(abc.ABC, Generic[A]):
    """A `losses` that is quicker if it may assume that neither models nor data change."""

    @abc.abstractmethod
    def _for_one_search(self) -> Losses[A]: ...


class Request(NamedTuple, Generic[A]):
    """Indices of None stand for all examples."""

    arch: A
    indices: Indices | None


class Evaluations(Generic[A]):
    """`n` is None until one full evaluation has told it. `made` counts the losses that the search has used."""

    def __init__(self, losses: Losses[A], folder: Folder, workers: Workers, verify: bool) -> None:
        own = losses._for_one_search() if isinstance(losses, CachingLosses) else losses
        self._losses, self._folder, self._workers = workers.share(own, reused=True), folder, workers
        self._parts: dict[A, list[tuple[Indices, Floats]]] = collections.defaultdict(list)
        self._verify, self._unverified, self._verified = verify, set[A](), set[A]()
        self.n, self.made = folder.n, 0

    def inherit(self, arch: A, losses: Floats) -> None:
        """Take a full evaluation from an earlier call."""
        self.n, self.made = len(losses), self.made + len(losses)
        self._parts[arch].append((np.arange(self.n), losses))
        self._unverified.add(arch)

    def serve(self, ask: Callable[[], Request[A] | None]) -> Iterator[tuple[A, Floats | str]]:
        """Each request's losses, or what went wrong. Only one request for each architecture may be open."""
        asked: dict[A, Indices | None] = {}
        ready: collections.deque[A] = collections.deque()

        def next_call() -> tuple[Request[A], int | None] | None:
            while (request := ask()) is not None:
                asked[request.arch] = request.indices
                if (missing := self._missing(request)) is None or len(missing):
                    return Request(request.arch, missing), self.n
                ready.append(request.arch)
            return None

        while True:
            for ((arch, indices), _), outcome in self._workers.as_completed(self._work(), next_call):
                fault = self._keep(arch, indices, outcome) if isinstance(outcome, np.ndarray) else described(outcome)
                yield arch, fault or self.known(arch, asked[arch])
            if not ready:
                return
            while ready:
                yield (arch := ready.popleft()), self.known(arch, asked[arch])

    def known(self, arch: A, indices: Indices | None = None) -> Floats:
        """The losses on these ascending examples, and NaN where there is none."""
        wanted = np.arange(self.n or 0) if indices is None else indices
        losses = np.full(len(wanted), np.nan)
        for rows, values in self._parts[arch]:
            places = np.searchsorted(rows, wanted).clip(max=len(rows) - 1)
            found = rows[places] == wanted
            losses[found] = values[places[found]]
        return losses

    def recheck(self, arch: A) -> None:
        """Evaluate again a full evaluation of which an earlier call made a part, and refuse other losses."""
        if self._verify and self._folder.path is not None and arch in self._unverified - self._verified:
            self._verified.add(arch)
            stored, call = self.known(arch), (Request(arch, None), self.n)
            spread = float(stored.std())
            if found := rechecking.mismatch(stored, lambda: next(self._workers.map(self._work(), [call])), spread):
                raise rechecking.stale(self._folder.path, "function for losses, or other data", arch, found)

    def _work(self) -> Callable[[tuple[Request[A], int | None]], Floats | str]:
        return functools.partial(_losses_of, self._losses)

    def _missing(self, request: Request[A]) -> Indices | None:
        """What neither this call nor the folder has. None stands for all examples."""
        if self.n is None:
            return None
        arch, wanted = request.arch, np.arange(self.n) if request.indices is None else request.indices
        wanted = wanted[np.isnan(self.known(arch, wanted))]
        stored = self._folder.look_up(str(arch), wanted)
        if (found := ~np.isnan(stored)).any():
            self._parts[arch].append((wanted[found], stored[found]))
            self._unverified.add(arch)
            self.made += int(found.sum())
        return None if len(missing := wanted[~found]) == self.n else missing

    def _keep(self, arch: A, indices: Indices | None, losses: Floats) -> str | None:
        """Returns what is wrong with the losses, if they cannot be kept."""
        count = self.n if indices is None else len(indices)
        if losses.ndim != 1 or not len(losses) or count not in (None, len(losses)):
            wanted = "each example" if count is None else f"each of the {count:,} examples"
            return f"ValueError: losses must give one value for {wanted}, not shape {losses.shape}"
        if not (np.abs(losses) <= LARGEST_LOSS).all():
            return "ValueError: the model diverged to a NaN or infinite loss"
        self.n = self.n or len(losses)
        rows = np.arange(self.n) if indices is None else indices
        self._folder.store(str(arch), rows, losses, self.n)
        self._parts[arch].append((rows, losses))
        self.made += len(losses)
        return None


def _losses_of(shared: Callable[[], Losses[A]], call: tuple[Request[A], int | None]) -> Floats | str:
    """Return the losses, or what went wrong. It needs no search, so it can run in another process."""
    (arch, indices), n = call
    coreset = None if indices is None else Coreset(indices.copy(), np.full(len(indices), 1 / len(indices)), n or 0)
    try:
        return np.array(numbers("losses", shared()(arch, coreset)), np.float64)  # The function may reuse its buffer.
    except Exception as error:
        return described(error)
