"""Image trees with a folder for each class, as ImageNet-100, CASIA-WebFace and LFW come."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import Dataset

from rankcore._util.arguments import whole_number
from rankcore._util.atomic import PathLike
from rankcore._util.extras import require
from rankcore.torch.data.source import Source, read_lines

DEFAULT_RESOLUTION = 64
MAX_RESOLUTION = 4096
_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".pgm", ".ppm", ".tif", ".tiff", ".webp")
_TRAIN_WORDS, _TEST_WORDS = ("train", "training"), ("val", "valid", "validation", "test", "testing")


class ImageFiles(Dataset[tuple[Tensor, int]]):
    """A dataset of image files, each decoded on demand to the RGB square at its centre.

    It reads JPEG, PNG, BMP, GIF, PGM, PPM, TIFF and WebP. A damaged image is named when it is first read. An image is
    turned upright, laid on white if it is transparent, made RGB, cut to its central square and resized. One whose EXIF
    orientation cannot be read stays as it is stored.

    In a 16-bit image, 65,535 is white. Float and 32-bit formats do not say which value is white, so each such image is
    judged by its brightest pixel, once any negative values have been shifted up to 0. White is 1 if that pixel is at
    most 1, 255 if it is from 16 to 255, 65,535 if it is from 4,096 to 65,535, and otherwise the pixel itself. For one
    scale across such images, write a `Dataset` of your own.

    Args:
        root: The folder that the paths start from.
        files: The path of each image.
        targets: The class number of each image.
        resolution: The side of the square. By default it is 64.
    """

    def __init__(self, root: PathLike, files: ArrayLike, targets: ArrayLike, resolution: int | None = None) -> None:
        # These are arrays, since a DataLoader's forked workers would each come to copy a list.
        self.root, self.files, self.targets = Path(root).absolute(), np.asarray(files), np.asarray(targets)
        side = DEFAULT_RESOLUTION if resolution is None else resolution
        self.resolution = whole_number("resolution", side, 1, MAX_RESOLUTION)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        require("PIL", extra="torch")  # The other formats are read without it.
        from rankcore.torch.data.decoding import read_image

        return read_image(self.root / self.files[index], self.resolution), int(self.targets[index])


def open_tree(root: Path, with_test: bool) -> Source | None:
    """The dataset in `root`, if it has class folders, either directly or in train/ and val/."""
    train_folders, test_folders = _split_folders(root)
    train = _merged(root, train_folders) if train_folders else _class_files(root, "")
    if not train:
        return None
    test = next(filter(None, (_merged(root, each) for each in test_folders)), {}) if with_test else {}
    if unknown := test.keys() - train.keys():
        raise ValueError(f"class {min(unknown)!r} in {root} has test images but none in train/: add or remove it")
    examples = [
        (file, label, part is test)
        for part in (train, test)
        for label, name in enumerate(train)
        for file in part.get(name, ())
    ]
    files, labels, is_test = map(np.array, zip(*examples, strict=True))
    return Source(
        tuple(train), labels, files, is_test, lambda rows, targets, side: ImageFiles(root, files[rows], targets, side)
    )


def _split_folders(root: Path) -> tuple[list[str], list[list[str]]]:
    """The folders of the training split, if `root` is divided, and those of each test split, best first."""
    names = [entry.name for entry in _entries(root) if entry.is_dir()]

    def called(word: str) -> list[str]:
        exact = [name for name in names if name.lower() == word]
        return exact or [name for name in names if word in re.findall("[a-z]+", name.lower())]

    def holds_classes(name: str) -> bool:
        return any(entry.is_dir() and any(_images(root, f"{name}/{entry.name}")) for entry in _entries(root / name))

    trains, tests = [name for word in _TRAIN_WORDS for name in called(word)], [called(word) for word in _TEST_WORDS]
    held_out = [name for each in tests for name in each]
    # "train" and "test_tube" are also names of classes, so a name alone does not decide.
    only_splits = all(name in trains + held_out or not any(_images(root, name)) for name in names)
    has_test = any(name.lower() in _TEST_WORDS or holds_classes(name) for name in held_out)
    nested = [name for name in trains if holds_classes(name)]
    plain = [name for name in nested if name.lower() in _TRAIN_WORDS and not any(map(_is_image, _entries(root / name)))]
    if plain or (nested and (only_splits or has_test)):
        return plain or nested, tests
    if (trains and has_test) or (only_splits and len(trains + held_out) > 1):
        raise ValueError(
            f"{root} is divided into {', '.join(trains + held_out)}, but has no training folder with a folder for "
            "each class: sort the images by class, or name the folder that holds the classes"
        )
    return [], []


def _merged(root: Path, folders: Sequence[str]) -> dict[str, list[str]]:
    """A split may come in parts, such as train.X1 and train.X2. A class in two of them suggests a copy instead."""
    classes: dict[str, list[str]] = {}
    for folder in folders:
        part = _class_files(root, f"{folder}/")
        if twice := classes.keys() & part.keys():
            raise ValueError(f"class {min(twice)!r} is in several of {', '.join(folders)} in {root}: merge them")
        classes |= part
    return dict(sorted(classes.items()))


def _class_files(root: Path, part: str) -> dict[str, list[str]]:
    if part and (listing := root / part / f"{part.rstrip('/')}_annotations.txt").is_file():
        return _annotated_files(root, part.rstrip("/"), listing)
    names = [entry.name for entry in _entries(root / part) if entry.is_dir()]
    return {name: files for name in names if (files := list(_images(root, part + name)))}


def _annotated_files(root: Path, folder: str, listing: Path) -> dict[str, list[str]]:
    """Tiny-ImageNet keeps its validation images together, and lists each one's name and class."""
    class_of = {words[0]: words[1] for words in map(str.split, read_lines(listing).values()) if len(words) > 1}
    classes: dict[str, list[str]] = {}
    for file in _images(root, folder):
        if (name := file.rpartition("/")[2]) not in class_of:
            raise ValueError(f"{listing} gives no class for {file}: add a line with its name and class, or remove it")
        classes.setdefault(class_of[name], []).append(file)
    return classes


def _images(root: Path, folder: str) -> Iterator[str]:
    for entry in _entries(root / folder):
        if entry.is_dir(follow_symlinks=False):
            yield from _images(root, f"{folder}/{entry.name}")
        elif _is_image(entry):
            yield f"{folder}/{entry.name}"


def _entries(folder: Path) -> Sequence[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith((".", "__MACOSX", "@eaDir"))]
    return sorted(visible, key=lambda entry: entry.name)


def _is_image(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(_SUFFIXES)
