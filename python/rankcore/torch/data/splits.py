"""Opening any dataset, and dividing it for training and evaluation."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import Dataset

from rankcore._util.arguments import flag, real_number, seed_number, whole_number
from rankcore.torch.data.cifar import open_cifar
from rankcore.torch.data.digits import open_digits
from rankcore.torch.data.folders import MAX_RESOLUTION, open_tree
from rankcore.torch.data.idx import open_idx
from rankcore.torch.data.source import Integers, Source


@dataclass(frozen=True, eq=False)
class Splits:
    """Two datasets with no example in common, each in the order of the files and with its own `ids`.

    Attributes:
        train: The examples to train on.
        evaluation: The held-out examples.
        classes: The name of each label.
        labels: The label of each evaluation example.
        ids: The id of each evaluation example: an image's path in its tree, or "file:position", counted from 0.
    """

    train: Dataset[Any]
    evaluation: Dataset[Any]
    classes: tuple[str, ...]
    labels: Integers
    ids: NDArray[np.str_]


def open_dataset(
    path: str | os.PathLike[str] | None = None,
    *,
    classes: int | Sequence[str] | None = None,
    resolution: int | None = None,
    eval_fraction: float = 1 / 3,
    with_test: bool = False,
    min_per_class: int = 1,
    max_per_class: int | None = None,
    seed: int = 0,
) -> Splits:
    """Open a folder of IDX files, of CIFAR's binary files or of class folders; by default, scikit-learn's digits.

    Nothing is downloaded or unpickled. The digits have ids such as "digits:12". A folder may hold one of these formats,
    of which the first three each become a `TensorDataset`:

    - IDX files, plain or gzipped, such as `train-images-idx3-ubyte` and `train-labels-idx1-ubyte`. The test files start
      with `t10k-` or `test-`.
    - The binary version of CIFAR-10, from `data_batch_1.bin` to `data_batch_5.bin`, with `test_batch.bin`.
    - The binary version of CIFAR-100, `train.bin` with `test.bin`. Its fine labels are used.
    - A folder of images for each class.
    - `train/` with a folder for each class. The test images are in the first of `val/`, `valid/`, `validation/` and
      `test/` that exists.

    A class is named by its folder, by CIFAR's file of names, or else by its number. Classes and files are sorted by
    name. Hidden files, files without an image suffix and empty classes are skipped. `ImageFiles` says how images are
    decoded.

    The folders of splits may have any case and further words, as `Train/` and `seg_train/` do. Parts with distinct
    classes, such as `train.X1/` and `train.X2/`, are joined, and loose images beside their class folders are skipped. A
    split with a list such as Tiny-ImageNet's `val/val_annotations.txt` takes its classes from that list. Any other
    split without class folders is refused.

    For the published split, pass `with_test=True` and `eval_fraction=0`. A class that `classes` names is refused if it
    has fewer images than `min_per_class`.

    Args:
        path: The folder.
        classes: The names of the classes to keep, or how many to draw. Labels are numbered anew from 0.
        resolution: The images' side. By default their own, or 64 for class folders.
        eval_fraction: The share of each class that is held out. A class always keeps one image to train on.
        with_test: Also evaluate on the published test images, which are otherwise left unread.
        min_per_class: Leave out classes with fewer images.
        max_per_class: Draw this many images from larger classes, before dividing them.
        seed: Decides every draw.

    Returns:
        A training set and an evaluation set, whose items are (float image from 0 to 1, label).

    Example:
        >>> from rankcore.torch.data import open_dataset
        >>> digits = open_dataset(classes=["3", "8"])
        >>> digits.classes, digits.train[0][0].shape
        (('3', '8'), torch.Size([1, 8, 8]))
    """
    rng = np.random.default_rng(seed_number(seed))
    eval_fraction = real_number("eval_fraction", eval_fraction, zero_allowed=True, below=1)
    min_per_class = whole_number("min_per_class", min_per_class, 1, 2**31)
    if max_per_class is not None:
        whole_number("max_per_class", max_per_class, 1, 2**31)
    if resolution is not None:
        whole_number("resolution", resolution, 1, MAX_RESOLUTION)
    source = _open(path, flag("with_test", with_test))
    if with_test and not source.is_test.any():
        raise ValueError(f"{path or 'digits'} has no test images by class: leave out with_test (--with-test)")

    rows = rng.permutation(np.flatnonzero(~source.is_test))
    counts = np.bincount(source.labels[rows], minlength=len(source.classes))
    members = np.split(rows[np.argsort(source.labels[rows], kind="stable")], counts.cumsum()[:-1])
    kept = _kept_classes(source.classes, counts >= min_per_class, classes, rng)

    train, evaluation = [], [np.flatnonzero(source.is_test & np.isin(source.labels, kept))]
    for label in kept:
        drawn = members[label][:max_per_class]
        held_out = min(round(eval_fraction * len(drawn)), len(drawn) - 1)
        evaluation.append(drawn[:held_out])
        train.append(drawn[held_out:])
    train_rows, eval_rows = np.sort(np.concatenate(train)), np.sort(np.concatenate(evaluation))
    if not len(eval_rows):
        raise ValueError("no image is left for evaluation: raise eval_fraction (--eval-fraction)")

    labels = np.searchsorted(kept, source.labels)

    def dataset(rows: Integers) -> Dataset[Any]:
        part: Any = source.dataset(rows, labels[rows], resolution)
        part.ids = source.ids[rows]  # Not by a subclass, since only a plain TensorDataset is sliced.
        return part  # type: ignore[no-any-return]

    return Splits(
        dataset(train_rows),
        dataset(eval_rows),
        tuple(source.classes[label] for label in kept),
        labels[eval_rows],
        source.ids[eval_rows],
    )


def _open(path: str | os.PathLike[str] | None, with_test: bool) -> Source:
    if path is None:
        return open_digits()
    if Path(path).is_file():
        raise ValueError(f"{path} is a file: name the dataset's folder, unpacked if it came as an archive")
    for reader in (open_idx, open_cifar, open_tree):
        if source := reader(Path(path), with_test):
            return source
    raise ValueError(f"{path} holds no IDX training files, no CIFAR binary files and no class folders with images")


def _kept_classes(
    names: Sequence[str], is_large: NDArray[np.bool_], wanted: int | Sequence[str] | None, rng: np.random.Generator
) -> Integers:
    kept = np.flatnonzero(is_large)
    if isinstance(wanted, str):
        raise TypeError(f"classes must be a number or a list of names, not {wanted!r}")
    if isinstance(wanted, Sequence | np.ndarray):
        wanted = [str(name) for name in wanted]
        if unknown := set(wanted) - set(names):
            listed = ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")
            raise ValueError(f"there is no class {min(unknown)!r}: choose from {listed}")
        kept = np.flatnonzero(np.isin(names, wanted))
        if small := [names[int(label)] for label in kept if not is_large[label]]:
            raise ValueError(f"class {small[0]!r} has too few images: lower min_per_class (--min-per-class) or omit it")
    elif wanted is not None and len(kept) > 1:
        kept = np.sort(rng.choice(kept, whole_number("the number of classes", wanted, 2, len(kept)), replace=False))
    if len(kept) < 2:
        raise ValueError(
            f"a dataset needs 2 classes or more, but {len(kept)} of {len(names):,} remain: "
            "check the folder, the classes asked for and min_per_class (--min-per-class)"
        )
    return kept
