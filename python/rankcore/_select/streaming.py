"""Greedy selection from chunks that are seen once."""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any, Literal, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.coreset import Coreset
from rankcore._kernels.backends import Backend, Placement
from rankcore._kernels.engine.objective import Tally
from rankcore._kernels.summary import finite_summary, normalise
from rankcore._matrix.arranging import arrange
from rankcore._matrix.arrays import annotation, as_sortable, without_objects
from rankcore._matrix.ids import require_distinct
from rankcore._matrix.view import MatrixView
from rankcore._methods.base import Choice
from rankcore._methods.finishing import Origin, finish
from rankcore._methods.greedy import ONE_PASS, Greedy
from rankcore._methods.greedy.one_pass import OnePass, pilot_length
from rankcore._methods.greedy.options import ObjectiveKeywords, voting_rows
from rankcore._util.arguments import flag, keywords, one_of, optional_text, seed_number, whole_number
from rankcore.inputs.opening import LossesLike, as_table

BATCH_ROWS = 4096  # Smaller chunks wait for more, since each feeding has a fixed cost.
REMEMBERED_IDS = 4096  # A stream that starts over, for a second epoch or model, repeats its first ids.
NOT_FOR_STREAMS = {"target_tau", "example_axis", "third_axis", "labels", "example_ids", "initial", "cluster"}
NOT_FOR_STREAMS |= {"tasks", "aggregate", "example_weights", "costs", "budget", "allow_missing", "probabilities"}


class StreamingSelector:
    """Selects `size` rows in one pass, in memory that does not grow with the stream.

    How the stream is cut into chunks does not change the picks. Memory grows with `size / epsilon`. The selector can be
    pickled, unless it has a compiled function.

    The result keeps the chosen rows' ids if every chunk has ids. An id is refused if it stands twice in a chunk or in
    the result, or repeats one of the stream's first 4,096.

    Args:
        size: How many examples to pick.
        optimizer: "sieve" tries many thresholds on a row's gain at once; "threshold" keeps one subset.
        epsilon: The spacing of the sieve's thresholds. A smaller one takes more time and memory.
        threshold: For "threshold", a fixed gain that a row must exceed.
        higher_is_better: The values' direction, as for `select`. By default it follows the first chunk's names.
        seed: The same stream and seed give the same coreset.
        threads: By default OMP_NUM_THREADS, or else one for each core that the process may use.
        backend: "reference" runs the slow, readable twin of the native kernels.
        **objective: The objective's options, as for `select` with `method="greedy"`. The first `pilot` rows set the
            margins and the scale of the votes, so they should be typical. By default they are `max(4096, 4 * size)`.

    Attributes:
        size: How many examples are picked.
        n: The number of rows seen so far.

    Example:
        >>> errors = np.random.default_rng(0).random((3000, 6)) < np.linspace(0.1, 0.5, 6)
        >>> selector = StreamingSelector(20)
        >>> for chunk in np.array_split(errors, 3):
        ...     selector = selector.partial_fit(chunk)
        >>> coreset = selector.result()
        >>> len(coreset), coreset.n
        (20, 3000)
    """

    def __init__(
        self,
        size: int,
        *,
        optimizer: Literal["sieve", "threshold"] = "sieve",
        epsilon: float | None = None,
        threshold: float | None = None,
        higher_is_better: bool | None = None,
        seed: int = 0,
        threads: int | None = None,
        backend: Backend = "native",
        **objective: Unpack[ObjectiveKeywords],
    ) -> None:
        self.size, self._seed = whole_number("size", size, 1, 2**31), seed_number(seed)
        self._given_direction = None if higher_is_better is None else flag("higher_is_better", higher_is_better)
        self._higher_is_better = bool(higher_is_better)
        self._placement = Placement(None, backend, "cpu", threads)
        pilot = objective.pop("pilot", None)
        self._pilot = pilot_length(size) if pilot is None else whole_number("pilot", pilot, 1, 2**31)
        rules = {"optimizer": one_of("optimizer", optimizer, ONE_PASS), "epsilon": epsilon, "threshold": threshold}
        self._method = keywords(Greedy, {**objective, **rules})
        self._method.check_optimizer()

        self.n = 0
        self._sums, self._low, self._high = np.empty(0), np.inf, -np.inf
        self._names: tuple[str, ...] | None = None
        self._waiting: tuple[NDArray[Any], ...] = ()
        self._fed = 0
        self._stream: OnePass | None = None
        self._held_positions, self._held_rows = np.empty(0, np.int64), np.empty((0, 0))
        self._loss_kind: str | None = None
        self._first_ids: frozenset[str] = frozenset()
        # The ids of the held rows, and then those of each waiting chunk. They are dropped if a chunk has none.
        self._ids: tuple[NDArray[Any], ...] | None = (np.empty(0, object),)

    def partial_fit(self, losses: LossesLike) -> Self:
        """Take the next rows. A chunk that is refused leaves the selector as it was.

        Args:
            losses: A chunk shaped (examples, probes), in any form that `select` takes.

        Returns:
            The selector itself.
        """
        table = as_table(losses)
        if table.example_weights is not None:
            raise ValueError(
                "this chunk has example_weights, and a stream aims at the plain mean: use select on them all"
            )
        view = arrange(table.losses, 0, None)
        if self.n and view.probes != len(self._sums):
            raise ValueError(f"this chunk has {view.probes:,} probes, and earlier ones had {len(self._sums):,}")
        if self._names and table.probe_names and table.probe_names != self._names:
            raise ValueError("this chunk's probes have other names, or another order, than earlier ones")
        sums, low, high = finite_summary(view, self._placement.host_kernels(), "this chunk")
        # Work on a copy, which takes this object's place only once nothing can fail any more.
        later = self._fork()
        if not self.n:
            later._method.check_objective(view.probes)
            later._higher_is_better = table.higher_is_better(self._given_direction)
        elif self._given_direction is None and table.stated_direction() not in (None, self._higher_is_better):
            raise ValueError("this chunk's names give another direction than the first one's: set higher_is_better")
        later._loss_kind = table.loss_kind or self._loss_kind
        later._note_ids(table.example_ids, view.examples)
        later._sums, later._names = sums + self._sums if self.n else sums, self._names or table.probe_names
        later._low, later._high, later.n = min(low, self._low), max(high, self._high), self.n + view.examples
        if later.n - self._fed < (BATCH_ROWS if self._stream else max(self._pilot, pilot_length(self.size))):
            later._waiting = (*self._waiting, np.array(view.values))
        elif not later._flush(view.values).objective.weights.any():
            raise ValueError(
                f"all probes tie on the first {self._pilot:,} rows, which leaves no margin to align with: "
                "shuffle the stream, raise pilot, or use objective='split'"
            )
        vars(self).update(vars(later))
        return self

    def result(self) -> Coreset:
        """Finish a coreset of the rows so far. The stream can go on afterwards.

        Returns:
            A coreset of `size` rows, or of all if they are fewer. Its indices are positions in the stream.
        """
        if not self.n:
            raise ValueError("there is no result before the first partial_fit")
        if self._waiting or self._stream is None:
            flushed = self._fork()
            flushed._flush()
            return flushed.result()
        kernels = self._placement.host_kernels()
        picks = self._stream.result(
            kernels, voting_rows(self._stream.objective, self._held_rows, self._low, self._high)
        )
        places = np.searchsorted(self._held_positions, picks.rows)
        ids = None if self._ids is None else without_objects(self._ids[0][places])
        if ids is not None:
            require_distinct("the stream", ids)
        chosen = normalise(MatrixView(self._held_rows[places]), False, kernels)
        probes = dataclasses.replace(chosen, means=self._sums / self.n * chosen.scale - chosen.shift)
        origin = Origin(
            n=self.n,
            method="greedy",
            options={"weighted": False, **self._method.as_json(), "pilot": self._pilot},
            seed=self._seed,
            higher_is_better=self._higher_is_better,
            loss_kind=self._loss_kind,
            probe_names=self._names,
            example_ids=ids,
        )
        choice = Choice(picks.rows, gains=picks.gains, evaluations=picks.evaluations)
        return finish(probes, choice, origin, np.arange(len(places)))

    def _note_ids(self, ids: Any, count: int) -> None:
        if ids is None or self._ids is None:
            self._ids = None
            return
        ids = as_sortable(np.asarray(annotation("example_ids", ids, count, "examples"))).astype(object)
        if repeated := self._first_ids.intersection(map(str, ids)):
            require_distinct("the stream", [min(repeated)] * 2)
        if (room := REMEMBERED_IDS - len(self._first_ids)) > 0:
            self._first_ids = self._first_ids.union(map(str, ids[:room]))
        self._ids = (*self._ids, ids)

    def _fork(self) -> Self:
        twin = copy.copy(self)
        twin._method = copy.copy(self._method)
        return twin

    def _flush(self, *latest: NDArray[Any]) -> OnePass:
        """Feed the waiting rows and the latest to a copy of the stream, and keep those that a result could need."""
        chunks, kernels = (*self._waiting, *latest), self._placement.host_kernels()
        rows = np.concatenate(chunks) if len(chunks) > 1 else chunks[0]
        if self._stream is None:
            pilot = normalise(MatrixView(rows[: self._pilot]), self._higher_is_better, kernels)
            start = Tally(self._method.build(pilot, self.size, self._seed, submodular=True), kernels)
            stream = OnePass(start, self.size, self._method.epsilon, self._method.threshold, self._seed)
            self._held_rows = np.empty((0, rows.shape[1]))
        else:
            stream = self._stream.copy()
        stream.feed(kernels, voting_rows(stream.objective, rows, self._low, self._high))
        positions = stream.held_rows()
        old, new = positions[positions < self._fed], positions[positions >= self._fed]
        places = np.searchsorted(self._held_positions, old)
        if self._ids is not None:
            self._ids = (np.concatenate(self._ids)[np.append(places, len(self._held_positions) + new - self._fed)],)
        kept = self._held_rows[places]
        self._held_positions, self._held_rows = positions, np.vstack([kept, rows[new - self._fed].astype(np.float64)])
        self._stream, self._waiting, self._fed = stream, (), self.n
        return stream


def select_stream(
    chunks: Iterator[Any],
    size: Any,
    *,
    method: str,
    weighted: bool = True,
    probe_names: Any = None,
    loss_kind: str | None = None,
    device: str = "auto",
    aggregate: str = "micro",
    allow_missing: bool = False,
    **options: Any,
) -> Coreset:
    """`select` on chunks that come once. Options that are None count as not given."""
    options |= {"aggregate": None if aggregate == "micro" else aggregate, "allow_missing": allow_missing or None}
    options = {name: value for name, value in options.items() if value is not None}
    if method != "greedy" or options.get("optimizer", "sieve") not in ONE_PASS:
        raise ValueError(
            "an iterator can be read only once, which is enough only for method='greedy' with optimizer='sieve': "
            "use that, or save the chunks as a folder of shards"
        )
    for name in sorted(options.keys() & NOT_FOR_STREAMS):
        raise ValueError(f"{name} does not apply to an iterator of chunks: save them as a folder of shards")
    one_of("device, for an iterator,", device, ("auto", "cpu"))
    flag("weighted", weighted)
    optional_text("loss_kind", loss_kind)
    selector = StreamingSelector(size, **options)
    for chunk in chunks:
        table = as_table(chunk)
        if probe_names is not None and not selector.n:
            probe_names = annotation("probe_names", probe_names, arrange(table.losses, 0, None).probes, "probes")
        names = table.probe_names or (None if probe_names is None else tuple(map(str, probe_names)))
        selector.partial_fit(dataclasses.replace(table, probe_names=names, loss_kind=loss_kind or table.loss_kind))
    if selector.n < selector.size:
        raise ValueError(
            f"size is {selector.size:,}, and the iterator gave {selector.n:,} rows: was it used up before?"
        )
    coreset = selector.result()
    names = coreset.probe_names if probe_names is None else tuple(map(str, probe_names))
    return dataclasses.replace(coreset, probe_names=names)
