"""Drawing, resizing and augmenting batches of labelled images."""

from collections.abc import Iterator, Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Subset, TensorDataset

from rankcore.torch.examples import BATCH_SIZE, read_batch, read_examples

SHIFT_SHARE = 1 / 8


def all_labels(dataset: Any) -> np.ndarray:
    """Every example's class, without decoding the images where the dataset lists them."""
    labels = _listed_labels(dataset)
    if labels is None:
        rows = range(len(dataset))
        runs = (read_examples(dataset, rows[start : start + BATCH_SIZE]) for start in rows[::BATCH_SIZE])
        labels = np.array([example[1] for run in runs for example in run])
    if labels.ndim != 1 or labels.dtype.kind not in "iu" or labels.min() < 0:
        raise ValueError("each label must be one whole class number, from 0")
    return labels


def _listed_labels(dataset: Any) -> np.ndarray | None:
    if type(dataset) is Subset:
        labels = _listed_labels(dataset.dataset)
        return None if labels is None else labels[np.asarray(dataset.indices, int)]
    if type(dataset) is TensorDataset:
        return dataset.tensors[1].numpy(force=True)
    found = (getattr(dataset, name, None) for name in ("targets", "labels"))
    listed = next((each for each in found if isinstance(each, Sized)), ())
    return (
        np.asarray(listed) if len(listed) == len(dataset) and not getattr(dataset, "target_transform", None) else None
    )


def batch_rows(
    rows: np.ndarray, size: int, rng: np.random.Generator, labels: np.ndarray | None
) -> Iterator[np.ndarray]:
    """Full batches without end: shuffled epochs, or given the rows' `labels`, draws that even out the classes."""
    shares = None
    if labels is not None:
        _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        shares = 1 / (counts[classes] * len(counts))
    waiting = rows[:0]
    while True:
        if len(waiting) < size:
            waiting = np.concatenate([waiting, rng.choice(rows, len(rows), replace=shares is not None, p=shares)])
        yield waiting[:size]
        waiting = waiting[size:]


def batch_of(dataset: Any, rows: np.ndarray) -> tuple[Tensor, Tensor]:
    batch = read_batch(dataset, rows.tolist())
    if not isinstance(batch, list | tuple) or len(batch) != 2 or not all(isinstance(part, Tensor) for part in batch):
        raise ValueError("each example must be a pair of an image tensor and a label")
    images, targets = batch
    if images.ndim != 4 or not images.is_floating_point():
        found = f"{images.dtype} of shape {tuple(images.shape[1:])}"
        raise ValueError(f"images must be floats of shape (channels, height, width), not {found}")
    return images, targets if targets.is_floating_point() else targets.long()


def resized(images: Tensor, resolution: int | None) -> Tensor:
    if resolution is None or images.shape[-2:] == (resolution, resolution):
        return images
    return nn.functional.interpolate(images, (resolution, resolution), mode="bilinear", antialias=True)


class Resize(nn.Module):
    """A layer to put before a network, so that it is evaluated at the resolution at which it was trained.

    Args:
        resolution: The side of the square images that come out. None leaves them as they are.
    """

    def __init__(self, resolution: int | None) -> None:
        super().__init__()
        self.resolution = resolution

    def forward(self, images: Tensor) -> Tensor:
        """Resize a batch, bilinearly and with antialiasing.

        Args:
            images: Floats shaped (batch, channels, height, width).

        Returns:
            The images at the layer's resolution.
        """
        return resized(images, self.resolution)


def augmented(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Shift each image by up to an eighth of its side. No mirroring, which would change a digit's or letter's class."""
    height, width = images.shape[-2:]
    reach = max(1, round(SHIFT_SHARE * min(height, width)))
    padded = nn.functional.pad(images, [reach] * 4, mode="replicate")
    corners = rng.integers(2 * reach + 1, size=(len(images), 2)).tolist()
    return torch.stack([image[:, y : y + height, x : x + width] for image, (y, x) in zip(padded, corners, strict=True)])
