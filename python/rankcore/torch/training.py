"""One seeded training recipe, at a fidelity that sets its cost."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rankcore._util.arguments import flag, real_number, seed_number, whole_number
from rankcore._util.progress import Progress
from rankcore.torch.examples import MapDataset
from rankcore.torch.randomness import generators_restored, seed_generators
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
    """How much training a model gets. Give `steps` or `epochs`; with neither, it is one epoch.

    The augmentation never mirrors an image, which would change a digit's or a letter's class. If you want mirroring,
    put it in the dataset.

    Args:
        steps: The number of optimizer steps.
        epochs: The number of passes over the fraction of the data that is in use.
        resolution: Images are resized to a square of this side, which is at least 8. By default they keep their size.
        batch_size: The number of examples in a step.
        data_fraction: The share of the training set to use.
        augmentation: Whether to shift each image at random, by up to an eighth of its side.
    """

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

    def rows(self, dataset: MapDataset) -> np.ndarray:
        """Draw the fraction of the data to train on. No seed changes it, so that models are compared on the same data.

        Args:
            dataset: The training set.

        Returns:
            The row numbers, in a shuffled order.
        """
        if not isinstance(dataset, Sized) or not hasattr(dataset, "__getitem__"):
            raise TypeError(f"training needs a Dataset with a length and an index, not {type(dataset).__name__}")
        if (examples := len(dataset)) < 2:
            raise ValueError(f"training needs at least 2 examples, not {examples}")
        return np.random.default_rng(0).permutation(examples)[: max(2, round(self.data_fraction * examples))]


def train(
    model: M,
    dataset: MapDataset,
    fidelity: Fidelity,
    *,
    seed: int = 0,
    loss: TrainingLoss | None = None,
    balance_classes: bool = False,
    device: Device = None,
    progress: bool | None = False,
) -> M:
    """Train a model in place by AdamW, with a warm-up and a cosine decay.

    The learning rate peaks at 0.005 after the first tenth of the steps. The weight decay is 0.01, and gradients are
    clipped to norm 5. Every batch is full, and examples are decoded in the calling process.

    The seed does not cover the model's initial weights, so build it inside `with seeded(seed):`. Results repeat exactly
    on one CPU with one number of threads, while on a GPU they need not. To evaluate the model at the fidelity's
    resolution, put a `Resize` before it.

    Args:
        model: The network to train.
        dataset: A map-style Dataset of (float image shaped (channels, height, width), target).
        fidelity: How long to train, and on what.
        seed: Fixes the batches and whatever the model and dataset draw. The global generators are left as they were.
        loss: `loss(outputs, targets)`, in place of cross-entropy. If it is a module, its parameters are trained too.
        balance_classes: Draw every class equally often.
        device: Where to train, or "auto" for an accelerator if there is one. By default it is where the model is.
        progress: Whether to show a bar. With None it shows on a terminal, after a second.

    Returns:
        The same model, in eval mode and on `device`.

    Example:
        >>> from torch import nn
        >>> from rankcore.torch import Fidelity, seeded, train
        >>> from rankcore.torch.data import open_dataset
        >>> with seeded(0):
        ...     model = nn.Sequential(nn.Flatten(), nn.Linear(64, 10))
        >>> train(model, open_dataset().train, Fidelity(steps=20)).training
        False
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
    # PyTorch picks the multi-tensor code by itself on the GPUs that have it. On the CPU it has to be asked.
    foreach = True if device.type == "cpu" else None
    optimizer = torch.optim.AdamW(parameters, LEARNING_RATE, weight_decay=WEIGHT_DECAY, foreach=foreach)
    with seeded(seed), torch.enable_grad(), Progress(progress) as bar:
        bar.stage("Training")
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
            nn.utils.clip_grad_norm_(parameters, GRADIENT_NORM, foreach=foreach)
            optimizer.step()
            bar.report((step + 1) / steps)
    optimizer.zero_grad()
    trained.eval()
    return model


def _schedule(done: float) -> float:
    return min(1, done / WARMUP_SHARE) * (1 + math.cos(math.pi * done)) / 2


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of PyTorch, numpy and Python for a `with` block, and restore them after it.

    Args:
        seed: Equal seeds give equal draws, and so equal initial weights to a model that is built in the block.
    """
    with generators_restored():
        seed_generators(seed)
        yield
