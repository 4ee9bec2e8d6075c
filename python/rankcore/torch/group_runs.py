"""Running a group of probes over a dataset, here or on a cluster."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from rankcore._matrix.digests import Digests
from rankcore._util.workers import Workers
from rankcore.torch.batches import labels_of, placed
from rankcore.torch.borrowing import borrowed
from rankcore.torch.examples import Examples
from rankcore.torch.randomness import generators_restored, seed_device
from rankcore.torch.scoring import Device, Scorer, usable

if TYPE_CHECKING:
    from rankcore.store.writer import StoreWriter

Group = dict[str, list[nn.Module]]
Sink: TypeAlias = "MatrixSink | StoreWriter"

TASK_ROWS = 1 << 18


class MatrixSink:
    """A store writer's stand-in, which keeps the losses in memory."""

    def __init__(self, n: int, names: Sequence[str], has_probabilities: bool = False) -> None:
        self._losses = np.empty((n, len(names)), np.float32)
        self._probabilities = np.full_like(self._losses, np.nan) if has_probabilities else None
        self._places = {name: place for place, name in enumerate(names)}
        self._rows = dict.fromkeys(names, 0)
        self._digests, self._digested = np.empty(n, np.uint64), 0

    def rows(self, name: str) -> int:
        return self._rows[name]

    def ended(self, name: str) -> bool:
        return self._rows[name] == len(self._losses)

    def append(self, name: str, values: NDArray[Any], probabilities: NDArray[Any] | None = None) -> None:
        cells = slice(self._rows[name], self._rows[name] + len(values)), self._places[name]
        self._losses[cells] = values
        if self._probabilities is not None:
            self._probabilities[cells] = probabilities
        self._rows[name] += len(values)

    def abandon(self, name: str) -> None:
        self._rows[name] = 0
        self.append(name, *np.full((2, len(self._losses)), np.nan, np.float32))

    def digest(self, start: int, digests: Digests) -> None:
        self._digests[start : start + len(digests)] = digests
        if start <= self._digested:
            self._digested = max(self._digested, start + len(digests))

    def digests(self) -> Digests | None:
        return self._digests if self._digested == len(self._digests) else None

    def columns(self, names: Sequence[str]) -> NDArray[np.float32]:
        return self._losses

    def probabilities(self, names: Sequence[str]) -> NDArray[np.float32] | None:
        return self._probabilities

    def _unrecorded(self, *_: object) -> None:
        """Only a store has to know this later."""

    begin = plan = label = end = _unrecorded


class _Recording:
    """A task's sink. It notes each call, for the real sink to repeat."""

    def __init__(self, rows: dict[str, int], end: int) -> None:
        self._rows, self._end = dict(rows), end
        self.calls: list[tuple[Any, ...]] = []

    def rows(self, name: str) -> int:
        return self._rows[name]

    def label(self, start: int, labels: NDArray[Any] | None) -> None:
        self.calls.append(("label", start, labels))

    def digest(self, start: int, digests: Digests) -> None:
        self.calls.append(("digest", start, digests))

    def append(self, name: str, values: NDArray[Any], probabilities: NDArray[Any] | None = None) -> None:
        self._rows[name] += len(values)
        self.calls.append(("append", name, values, probabilities))

    def abandon(self, name: str) -> None:
        self._rows[name] = self._end
        self.calls.append(("abandon", name))


class _Task(NamedTuple):
    group: Callable[[], Group]
    span: range
    starts: dict[str, int]
    """The row from which each probe's losses are wanted."""
    digesting: bool


def run_group(
    group: Group,
    span: range,
    examples: Examples,
    scorer: Scorer,
    target: torch.device | None,
    seed: int,
    sink: "Sink | _Recording",
    report: Callable[[float], None],
    digesting: bool,
) -> None:
    """One pass over these rows, in which each batch is decoded once. With `digesting` the sink gets their digests."""
    n = span.stop
    models = {id(model): model for seeds in group.values() for model in seeds}
    with generators_restored(), borrowed(list(models.values()), target) as borrowings:
        loans, devices = dict(zip(models, borrowings, strict=True)), {loan.device for loan in borrowings}
        for rows, batch, digests in examples.digested_batches(span, digesting):
            start, stop = rows[0], rows[-1] + 1
            sink.label(start, labels_of(batch))
            if digesting:
                sink.digest(start, digests)
            copies = {device: placed(batch, device) for device in devices}
            results: dict[str, list[torch.Tensor]] = {name: [] for name in group if sink.rows(name) < stop}
            for name, seeds in results.items():
                for model in group[name]:
                    loan = loans[id(model)]
                    seed_device(loan.device, seed, start)
                    try:
                        seeds.append(scorer(loan, copies[loan.device], len(rows), scorer.has_probabilities))
                    except Exception as error:
                        error.add_note(f"in {name!r}, on examples {start:,} to {stop - 1:,}")
                        raise
            # Reading a result waits for its device, so every model is launched first.
            for name, seeds in results.items():
                values = sum(each.cpu() / len(seeds) for each in seeds) if len(seeds) > 1 else seeds[0]
                columns = torch.as_tensor(values).numpy(force=True).reshape(len(rows), -1).T
                if np.isfinite(columns[0]).all():
                    sink.append(name, *columns[:, sink.rows(name) - start :])
                else:
                    sink.abandon(name)
            report(stop / n)
            if stop < n and all(sink.rows(name) == n for name in group):
                break


def wants_gpu(device: Device) -> bool:
    return str(device).startswith(("auto", "cuda"))


def run_on_cluster(
    workers: Workers,
    groups: Iterable[Group],
    probes: int,
    examples: Examples,
    scorer: Scorer,
    device: Device,
    seed: int,
    sink: Sink,
    report: Callable[[float], None],
) -> None:
    """Each task runs one group on some whole batches. Results are stored in order, so a store resumes as usual."""
    n, batch = len(examples), len(examples.first_batch()[0])
    step = math.ceil(min(TASK_ROWS, n / math.ceil(workers.cores() / probes)) / batch) * batch

    def tasks() -> Iterator[_Task]:
        for group in groups:
            shared, stored = workers.share(group), {name: sink.rows(name) for name in group}
            # A group whose rows are all stored still gets a task, after which it is marked as finished.
            for start in range(min(stored.values()), n, step) or [n]:
                starts = {name: max(start, rows) for name, rows in stored.items()}
                yield _Task(shared, range(start, min(start + step, n)), starts, sink.digests() is None)

    work = functools.partial(_run_task, workers.share((examples, scorer)), device, seed)
    finished = 0
    for stop, names, calls in workers.map(work, tasks()):
        for method, subject, *arguments in calls:
            # An earlier task may have found that the probe diverged.
            if method in ("label", "digest") or sink.rows(subject) < n:
                getattr(sink, method)(subject, *arguments)
        if stop == n:
            sink.end(names)
            finished += len(names)
        report(finished / probes)


def _run_task(
    shared: Callable[[], tuple[Examples, Scorer]], device: Device, seed: int, task: _Task
) -> tuple[int, list[str], list[tuple[Any, ...]]]:
    recording = _Recording(task.starts, task.span.stop)
    run_group(task.group(), task.span, *shared(), usable(device), seed, recording, lambda _: None, task.digesting)
    return task.span.stop, list(task.starts), recording.calls
