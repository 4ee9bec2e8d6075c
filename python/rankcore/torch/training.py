"""One seeded training recipe, at a fidelity that sets its cost."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rankcore._util.arguments import flag, real_number, seed_number, whole_number
from rankcore._util.progress import Progress
from rankcore.torch.randomness import generators_restored, seed_device, seed_generators
from rankcore.torch.scoring import Device, usable
from rankcore.torch.training_batches import all_labels, augmented, batch_of, batch_rows, resized

M = TypeVar("M", bound=nn.Module)
TrainingLoss = Callable[[Tensor, Tensor], Tensor]

LEARNING_RATE = 5e-3
WEIGHT_DECAY = 1e-2
WARMUP_SHARE = 0.1
GRADIENT_NORM = 5.0


@dataclass(frozen=True)
class Fidelity:
    """How much training a model gets: `steps` or `epochs`, or with neither one epoch."""

    steps: int | None = None
    epochs: float | None = None
    resolution: int | None = None
    batch_size: int = 64
    data_fraction: float = 1.0
    augmentation: bool = False

    def __post_init__(self) -> None:
        if self.steps is not None and self.epochs is not None:
            raise ValueError("give steps or epochs, not both")
        if self.steps is not None:
            whole_number("steps", self.steps, 1, 2**40)
        if self.epochs is not None:
            real_number("epochs", self.epochs)
        if self.resolution is not None:
            whole_number("resolution", self.resolution, 8, 2**14)
        whole_number("batch_size", self.batch_size, 2, 2**24)  # Batch norm needs two values.
        if real_number("data_fraction", self.data_fraction) > 1:
            raise ValueError(f"data_fraction must be at most 1, not {self.data_fraction}")
        flag("augmentation", self.augmentation)

    def rows(self, dataset: Any) -> np.ndarray:
        """The rows to train on. They ignore the seed, so that models are compared on the same data."""
        if not all(hasattr(dataset, name) for name in ("__len__", "__getitem__")):
            raise TypeError(f"training needs a Dataset with a length and an index, not {type(dataset).__name__}")
        if (examples := len(dataset)) < 2:
            raise ValueError(f"training needs at least 2 examples, not {examples}")
        return np.random.default_rng(0).permutation(examples)[: max(2, round(self.data_fraction * examples))]


def train(
    model: M,
    dataset: Any,
    fidelity: Fidelity,
    *,
    seed: int = 0,
    loss: TrainingLoss | None = None,
    balance_classes: bool = False,
    device: Device = None,
    progress: bool | None = False,
) -> M:
    """Train `model` in place by AdamW, with a warm-up and a cosine decay, and return it in eval mode on `device`.

    `loss(outputs, targets)` is cross-entropy unless given; if it is a module, its parameters are trained too.
    `balance_classes` draws every class equally often. The global random generators are left as they were.
    """
    seed = seed_number(seed)
    rng = np.random.default_rng(seed)
    rows = fidelity.rows(dataset)
    size = min(fidelity.batch_size, len(rows))
    steps = fidelity.steps or math.ceil((fidelity.epochs or 1) * len(rows) / size)
    criterion = nn.functional.cross_entropy if loss is None else loss
    trained = nn.ModuleList([model, criterion] if isinstance(criterion, nn.Module) else [model])
    parameters = list(trained.parameters())
    if not parameters:
        raise ValueError("the model has no parameters to train")
    device = usable(device) or parameters[0].device
    trained.to(device).train()
    optimizer = torch.optim.AdamW(parameters, LEARNING_RATE, weight_decay=WEIGHT_DECAY, foreach=True)
    with seeded(seed), torch.enable_grad(), Progress(progress) as bar:
        bar.stage("Training")
        seed_device(device, seed)
        labels = all_labels(dataset)[rows] if flag("balance_classes", balance_classes) else None
        for step, batch in zip(range(steps), batch_rows(rows, size, rng, labels), strict=False):
            images, targets = batch_of(dataset, batch)
            images = resized(images.to(device), fidelity.resolution)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * _schedule((step + 0.5) / steps)
            optimizer.zero_grad()
            outputs = model(augmented(images, rng) if fidelity.augmentation else images)
            if loss is None and targets.ndim == 1 and not 0 <= targets.min() <= targets.max() < outputs.shape[1]:
                raise ValueError(f"labels must be from 0 to {outputs.shape[1] - 1}: the model has no other classes")
            torch.autograd.backward(criterion(outputs, targets.to(device)).mean())
            nn.utils.clip_grad_norm_(parameters, GRADIENT_NORM, foreach=True)
            optimizer.step()
            bar.report((step + 1) / steps)
    optimizer.zero_grad()
    trained.eval()
    return model


def _schedule(done: float) -> float:
    return min(1, done / WARMUP_SHARE) * (1 + math.cos(math.pi * done)) / 2


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, for example to build a model, and give them back afterwards."""
    with generators_restored():
        seed_generators(seed)
        yield
