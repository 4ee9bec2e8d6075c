"""The binary versions of CIFAR-10 and CIFAR-100."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankcore.torch.data.source import Source, read_lines

_SHAPE = (3, 32, 32)


class _Variant(NamedTuple):
    title: str
    train: tuple[str, ...]
    test: str
    names: str
    classes: tuple[int, ...]
    """The number of classes of each label byte before the pixels. The last byte is the one used."""


_VARIANTS = (
    _Variant(
        "CIFAR-10", tuple(f"data_batch_{k}.bin" for k in range(1, 6)), "test_batch.bin", "batches.meta.txt", (10,)
    ),
    _Variant("CIFAR-100", ("train.bin",), "test.bin", "fine_label_names.txt", (20, 100)),
)


def open_cifar(folder: Path, with_test: bool) -> Source | None:
    """The dataset in `folder`, if it holds CIFAR's training files."""
    for variant in _VARIANTS:
        if any((folder / name).exists() for name in variant.train):
            names = (*variant.train, variant.test) if with_test else variant.train
            files = {name: _read_records(folder / name, variant) for name in names}
            return Source.from_arrays(files, test=variant.test, classes=_class_names(folder / variant.names, variant))
    if (folder / "data_batch_1").is_file() or (folder / "meta").is_file():
        raise ValueError(f"{folder} holds CIFAR's Python version, which is pickled: download the binary version")
    return None


def _read_records(path: Path, variant: _Variant) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    record = np.dtype([("labels", np.uint8, (len(variant.classes),)), ("image", np.uint8, _SHAPE)])
    size = path.stat().st_size
    records = np.fromfile(path, record, count=size // record.itemsize)
    if not size or records.nbytes != size or (records["labels"] >= variant.classes).any():
        raise ValueError(f"{path} is not a {variant.title} binary file: it is cut short, damaged or of another kind")
    return records["image"], records["labels"][:, -1]


def _class_names(path: Path, variant: _Variant) -> list[str] | None:
    if not path.exists():
        return None
    names = list(read_lines(path).values())
    if not len(names) == len(set(names)) == variant.classes[-1]:
        raise ValueError(f"{path} must name {variant.classes[-1]} different classes, one a line: mend or remove it")
    return names
