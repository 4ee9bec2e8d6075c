"""The networks of a `Task`: the pool at the low fidelity, and single ones at the high."""

import functools
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from rankcore._util.progress import Progress
from rankcore.experiments.ledger import Ledger
from rankcore.experiments.matrix import Matrix
from rankcore.experiments.plan import Design
from rankcore.experiments.task import Task
from rankcore.search.spaces import Space, SupernetSpace, sample_distinct
from rankcore.torch import Fidelity, collect_losses, last_layer_gradients, train_probes
from rankcore.torch.examples import Examples
from rankcore.torch.probe_trainer import ProbeTrainer
from rankcore.torch.scoring import Scorer
from rankcore.torch.training import seeded
from rankcore.torch.training_batches import all_labels

POOL = "pool"
TIMED_MODELS = 9
GRADIENT_PROBES = 4


def described(task: Task, seed: int) -> tuple[Design, dict[str, object]]:
    """The design for the pool's losses, and what tells the task from another. Nothing is trained yet."""
    if not (isinstance(task.space, Space) and isinstance(task.low, Fidelity) and isinstance(task.high, Fidelity)):
        raise TypeError("space must be a Space, such as SPACES['macro'](), and low and high each a Fidelity")
    loss = Scorer(task.loss, None, None, None).kind
    sample_distinct(task.space, task.architectures, seed=seed)
    with seeded(0):
        data = {name: Examples(getattr(task, name)).survey()[0][:16] for name in ("train", "evaluation", "test")}
        labels = all_labels(task.evaluation)
    settings = {name: repr(getattr(task, name)) for name in ("space", "low", "high")}
    counts = {"architectures": int(task.architectures), "references": int(task.references)}
    per_example = {"labels": labels, "gradients": np.zeros((len(labels), 1))}  # The real ones depend on the probes.
    design = Design(len(labels), np.arange(task.architectures), seed, per_example)
    return design, {**settings, **data, **counts, "loss": loss}


class TrainedPool:
    """Trains what the folder lacks. Every network has the same training seed."""

    def __init__(self, task: Task, design: Design, folder: Path, ledger: Ledger, progress: bool | None) -> None:
        self.task, self._design, self._ledger, self._progress = task, design, ledger, progress
        options: dict[str, Any] = {"loss": task.loss, "seed": design.seed, "device": task.device, "progress": progress}
        data = task.train, task.evaluation
        self._probes = train_probes(task.space, *data, task.architectures, task.low, out=folder / POOL, **options)
        self.architectures = self._probes.architectures
        for name, first in zip(self._probes.names, self._probes.losses[0], strict=True):
            if np.isnan(first):
                raise _diverged(name)
        self._low, self._high = (
            ProbeTrainer(task.space, task.train, fidelity, None, False, task.device, alone=True)
            for fidelity in (task.low, task.high)
        )
        self._gradients = functools.lru_cache(1)(self._gradients_of)

    def matrix(self, threads: int | None) -> Matrix:
        high = np.empty(self.task.references)
        with Progress(self._progress) as bar:
            bar.stage("Retraining references")
            for column in range(len(high)):
                high[column] = self.retrained(column)["loss"]
                bar.report((column + 1) / len(high))
        return Matrix(
            np.ascontiguousarray(self._probes.losses),
            self._design,
            threads=threads,
            high_fidelity=high,
            gradients_of=lambda probes: self._gradients(*probes[:GRADIENT_PROBES].tolist()),
        )

    def retrained(self, column: int) -> dict[str, float]:
        """At the high fidelity: the mean `loss` on the evaluation examples, and the `accuracy` on the test ones."""

        def measure() -> dict[str, float]:
            network = self._high.model(self.architectures[column], self._design.seed)
            if not np.isfinite(loss := self._mean(network, self.task.evaluation, self.task.loss)):
                raise _diverged(self._probes.names[column])
            return {"loss": loss, "accuracy": 1 - self._mean(network, self.task.test, "error")}

        return self._ledger.once(measure, "retrained", architecture=self._probes.names[column])

    def rates(self) -> tuple[float, float]:
        """The median seconds to make a candidate, and to evaluate it on one example."""

        def measure(column: int) -> dict[str, float]:
            began, arch = time.perf_counter(), self.architectures[column]
            is_shared = isinstance(self.task.space, SupernetSpace)
            network = self._probes.model(column) if is_shared else self._low.model(arch, self._design.seed)
            made = time.perf_counter()
            self._mean(network, self.task.evaluation, self.task.loss)
            return {"making": made - began, "evaluating": time.perf_counter() - made}

        timings = [
            self._ledger.once(functools.partial(measure, column), "timing", architecture=name)
            for column, name in enumerate(self._probes.names[:TIMED_MODELS])
        ]
        making, evaluating = np.median([[each["making"], each["evaluating"]] for each in timings], axis=0).tolist()
        return making, evaluating / self._design.examples

    def _mean(self, network: nn.Module, dataset: Any, loss: str) -> float:
        losses = collect_losses([network], dataset, loss, device=self.task.device, progress=False)
        return float(losses.mean(dtype=np.float64))

    def _gradients_of(self, *columns: int) -> NDArray[np.float32]:
        models = [self._probes.model(column) for column in columns]
        return last_layer_gradients(models, self.task.evaluation, device=self.task.device, progress=False)


def _diverged(name: str) -> ValueError:
    return ValueError(f"{name} diverged, and so has no rank: change the space or the fidelity, and name a new folder")
