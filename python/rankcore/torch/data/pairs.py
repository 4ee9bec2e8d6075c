"""The pairs file of LFW (Labeled Faces in the Wild)."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import Dataset

from rankcore.torch.data.folders import ImageFiles, open_tree
from rankcore.torch.data.source import Integers, read_lines

USUAL_FOLDS = 10
_HEADER = re.compile(r"(?:([1-9]\d*)\s+)?([1-9]\d*)")
_PAIR = re.compile(r"(\S+)\s+(\d+)\s+(?:(\S+)\s+)?(\d+)")


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of faces. An image that is in several pairs is listed, and so embedded, once.

    Attributes:
        images: A dataset of (image, label).
        indices: The two rows of `images` in each pair, shaped (pairs, 2).
        same: Whether each pair shows one person.
        folds: The fold of each pair.
    """

    images: Dataset[Any]
    indices: Integers
    same: NDArray[np.bool_]
    folds: Integers

    def __len__(self) -> int:
        return len(self.indices)


def read_pairs(path: str | os.PathLike[str], root: str | os.PathLike[str], *, resolution: int | None = None) -> Pairs:
    """Read a list of pairs in the format of LFW.

    The file is UTF-8, with tabs or spaces between its fields. Its first line has the number of folds and the number of
    matched pairs in each, as in "10 300". A file without folds has only one number there. Each fold lists its matched
    pairs, as in "NAME 1 2", and then as many mismatched ones, as in "NAME 1 OTHER 2". Faces are not detected or
    aligned.

    Args:
        path: The file, such as pairs.txt. One without folds, such as pairsDevTest.txt, is dealt into ten.
        root: The folder of the images, which are NAME/NAME_0001.jpg and so on, with any image suffix.
        resolution: The images' side. By default it is 64.

    Returns:
        The pairs, whose images are decoded on demand.
    """
    lines = read_lines(Path(path))
    header = _HEADER.fullmatch(lines.pop(min(lines)) if lines else "")
    if not header:
        raise ValueError(
            f"{path} must start with the number of matched pairs, such as '500', or with the numbers of folds and of "
            "matched pairs in each, such as '10 300'"
        )
    folds, half = map(int, header.groups("1"))
    if len(lines) != 2 * folds * half:
        raise ValueError(f"{path} has {len(lines):,} pairs, but its first line promises {2 * folds * half:,}")
    tree = open_tree(Path(root), with_test=False)
    if tree is None:
        raise ValueError(f"{root} holds no folders with images: name the folder that has one for each person")
    rows = {file.rpartition(".")[0]: row for row, file in enumerate(tree.ids)}

    position = np.arange(len(lines))
    same = position // half % 2 == 0
    pairs = []
    for (number, line), matched in zip(lines.items(), same, strict=True):
        pair = _PAIR.fullmatch(line)
        if not pair or (pair[3] in (None, pair[1])) != matched:
            form = "a matched pair, NAME 1 2" if matched else "a mismatched pair, NAME 1 OTHER 2"
            raise ValueError(f"{path}, line {number}: expected {form}, not {line[:80]!r}")
        for name, image in ((pair[1], pair[2]), (pair[3] or pair[1], pair[4])):
            if (stem := f"{name}/{name}_{int(image):04d}") not in rows:
                raise ValueError(f"{path}, line {number}: there is no image {stem} in {root}")
            pairs.append(rows[stem])
    used, indices = np.unique(pairs, return_inverse=True)
    images = ImageFiles(Path(root), tree.ids[used], tree.labels[used], resolution)
    fold_of = position // (2 * half) if folds > 1 else position % half % USUAL_FOLDS
    return Pairs(images, indices.reshape(-1, 2), same, fold_of)
