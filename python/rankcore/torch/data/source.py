"""What every dataset reader returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional
from torch.utils.data import Dataset, TensorDataset

Integers = NDArray[np.int64]
_BLOCK = 1024


@dataclass(frozen=True, eq=False)
class Source:
    """All of a dataset's examples, none of them decoded yet."""

    classes: tuple[str, ...]
    labels: Integers
    ids: NDArray[np.str_]
    is_test: NDArray[np.bool_]
    dataset: Callable[[Integers, Integers, int | None], Dataset[Any]]
    """Makes a dataset from rows, the labels to give them, and a resolution."""

    @classmethod
    def from_arrays(
        cls,
        files: dict[str, tuple[NDArray[Any], NDArray[Any]]],
        *,
        test: str | None = None,
        classes: Sequence[str] | None = None,
        white: int = 255,
    ) -> Self:
        """Join each file's images (N x C x H x W) and labels. Unnamed classes are called by their numbers."""
        if len({images.shape[1:] for images, _ in files.values()}) > 1:
            raise ValueError(f"{' and '.join(files)} hold images of different sizes: keep one dataset in a folder")
        pixels, labels = map(np.concatenate, zip(*files.values(), strict=True))
        if classes is None:
            numbers, labels = np.unique(labels, return_inverse=True)
            classes = [str(number) for number in numbers]

        def dataset(rows: Integers, targets: Integers, resolution: int | None) -> TensorDataset:
            size = pixels.shape[2:] if resolution is None else (resolution, resolution)
            images = torch.empty(len(rows), pixels.shape[1], *size)
            for start in range(0, len(rows), _BLOCK):  # The full resolution is never held as floats.
                block = torch.from_numpy(pixels[rows[start : start + _BLOCK]]).float() / white
                images[start : start + _BLOCK] = functional.interpolate(block, size, mode="bilinear", antialias=True)
            return TensorDataset(images.clamp_(0, 1), torch.from_numpy(targets))

        counts = [len(images) for images, _ in files.values()]
        ids = [f"{name}:{row}" for name, count in zip(files, counts, strict=True) for row in range(count)]
        is_test = np.repeat([name == test for name in files], counts)
        return cls(tuple(classes), labels.astype(np.int64), np.array(ids), is_test, dataset)


def read_lines(path: Path) -> dict[int, str]:
    """A text file's lines that are not blank, by line number."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text: save it as that") from None
    return {number: line.strip() for number, line in enumerate(lines, 1) if line.strip()}
