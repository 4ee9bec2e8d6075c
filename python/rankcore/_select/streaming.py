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
from rankcore._matrix.arrays import annotation
from rankcore._matrix.view import MatrixView
from rankcore._methods.base import Choice
from rankcore._methods.calibration import calibrate
from rankcore._methods.greedy import ONE_PASS, Greedy
from rankcore._methods.greedy.one_pass import OnePass, pilot_length
from rankcore._methods.greedy.options import ObjectiveKeywords, voting_rows
from rankcore._util.arguments import flag, keywords, one_of, optional_text, seed_number, whole_number
from rankcore.inputs.opening import as_table

BATCH_ROWS = 4096  # Smaller chunks wait for more, since each feeding has a fixed cost.
NOT_FOR_STREAMS = {"target_tau", "example_axis", "third_axis", "labels", "example_ids", "initial", "cluster"}


class StreamingSelector:
    """Selects `size` rows in one pass, in memory that does not grow with the stream.

    The first `pilot` rows set the margins and the scale of the votes, so they should be typical. The other options are
    those of `select` with `method="greedy"`. How the stream is cut into chunks does not change the picks.
    """

    def __init__(
        self,
        size: int,
        *,
        optimizer: Literal["sieve", "threshold"] = "sieve",
        epsilon: float | None = None,
        threshold: float | None = None,
        higher_is_better: bool = False,
        seed: int = 0,
        threads: int | None = None,
        backend: Backend = "native",
        **objective: Unpack[ObjectiveKeywords],
    ) -> None:
        self.size, self._seed = whole_number("size", size, 1, 2**31), seed_number(seed)
        self._higher_is_better = flag("higher_is_better", higher_is_better)
        self._placement = Placement(None, backend, "cpu", threads)
        pilot = objective.pop("pilot", None)
        self._pilot = pilot_length(size) if pilot is None else whole_number("pilot", pilot, 1, 2**31)
        rules = {"optimizer": one_of("optimizer", optimizer, ONE_PASS), "epsilon": epsilon, "threshold": threshold}
        self._method = keywords(Greedy, {**objective, **rules})
        self._method.check_optimizer()

        self.n = 0
        """The rows seen so far."""
        self._sums, self._low, self._high = np.empty(0), np.inf, -np.inf
        self._names: tuple[str, ...] | None = None
        self._waiting: tuple[NDArray[Any], ...] = ()
        self._fed = 0
        self._stream: OnePass | None = None
        self._held_names, self._held_rows = np.empty(0, np.int64), np.empty((0, 0))

    def partial_fit(self, losses: Any) -> Self:
        """Take the next rows, shaped (examples, probes). A chunk that is refused leaves the selector as it was."""
        table = as_table(losses)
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
        """The coreset of the rows so far: `size` of them, or all if they are fewer. The stream can go on afterwards."""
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
        weights = np.full(len(picks.rows), 1 / len(picks.rows))
        chosen = normalise(MatrixView(self._held_rows[np.searchsorted(self._held_names, picks.rows)]), False, kernels)
        whole = dataclasses.replace(chosen, means=self._sums / self.n * chosen.scale - chosen.shift)
        offset, scale = calibrate(whole, Choice(np.arange(len(weights))), weights, self.n)
        return Coreset(
            indices=picks.rows,
            weights=weights,
            n=self.n,
            offset=offset,
            scale=scale,
            method="greedy",
            options={"weighted": False, **self._method.as_json(), "pilot": self._pilot},
            seed=self._seed,
            higher_is_better=self._higher_is_better,
            probe_names=self._names,
            gains=picks.gains,
            evaluations=picks.evaluations,
        )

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
        names = stream.held_rows()
        old, new = names[names < self._fed], names[names >= self._fed]
        kept = self._held_rows[np.searchsorted(self._held_names, old)]
        self._held_names, self._held_rows = names, np.vstack([kept, rows[new - self._fed].astype(np.float64)])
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
    **options: Any,
) -> Coreset:
    """`select` on chunks that come once. Options that are None count as not given."""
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
        selector.partial_fit(table)
        loss_kind = table.loss_kind if loss_kind is None else loss_kind
    if selector.n < selector.size:
        raise ValueError(
            f"size is {selector.size:,}, and the iterator gave {selector.n:,} rows: was it used up before?"
        )
    coreset = selector.result()
    names = coreset.probe_names if probe_names is None else tuple(map(str, probe_names))
    return dataclasses.replace(coreset, probe_names=names, loss_kind=loss_kind)
