"""The coreset file: an .npz of plain arrays, with the other fields as JSON.

Each field of `Subset` that is an array is a member of its name. The member "metadata" is a JSON string with "format"
("rankcore-coreset"), "version", "arrays" (the other members' names), and the remaining fields.

Every earlier version opens, and scores as it did. Versions 1 and 2 have no chances. Version 2's `error_inflation` is
kept among the options, unless it is 1.
"""

import json
import zipfile
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rankcore._coreset.link import Link
from rankcore._coreset.subset import PER_ROW_FIELDS, PER_TASK_FIELDS, Subset
from rankcore._util.archives import read_archive
from rankcore._util.arguments import whole_number
from rankcore._util.atomic import PathLike, replacing

S = TypeVar("S", bound=Subset)

FORMAT = "rankcore-coreset"
VERSION = 4
FLOATS = ("offset", "scale", "leaning_offset", "bad_loss")
TUPLES = ("probe_names", "loss_range")


def split_fields(coreset: Subset) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields that are plain JSON values, and those that hold one value for each index or task."""
    values = {each.name: getattr(coreset, each.name) for each in fields(coreset)}
    names = PER_ROW_FIELDS + PER_TASK_FIELDS
    arrays = {name: np.asarray(array) for name in names if (array := values.pop(name)) is not None}
    link = values.pop("link")
    return values | ({} if link is None else {"link": asdict(link)}), arrays


def write_coreset(coreset: Subset, path: PathLike) -> None:
    values, arrays = split_fields(coreset)
    metadata = json.dumps({"format": FORMAT, "version": VERSION, "arrays": list(arrays), **values})
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        # Unlike numpy.savez before 2.2, this can refuse to pickle.
        for name, array in {"metadata": np.array(metadata), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_coreset(path: PathLike, kind: type[S]) -> S:
    with Path(path).open("rb") as file:
        try:
            archive = read_archive(file)
            metadata = json.loads(archive["metadata"].item())
            if metadata.pop("format") != FORMAT:
                raise ValueError("another format")
            if (version := whole_number("version", metadata.pop("version"), 1, 2**31)) <= VERSION:
                metadata.update({name: archive[name] for name in metadata.pop("arrays")})
                metadata.update({name: float(metadata[name]) for name in FLOATS if name in metadata})
                metadata.update({name: tuple(metadata[name]) for name in TUPLES if metadata.get(name) is not None})
                # Version 2 widened its errors by this figure. No estimate uses it now, so it joins the other records.
                if (inflation := metadata.pop("error_inflation", 1)) != 1:
                    metadata["options"]["error_inflation"] = inflation
                if "link" in metadata:
                    metadata["link"] = Link(**metadata["link"])
                return kind(**metadata)
        except Exception as error:  # Damage surfaces as a dozen kinds of error from zipfile, numpy and json.
            raise ValueError(f"{path} is not a file written by Coreset.save, or is truncated or damaged") from error
    raise ValueError(f"{path} has format version {version}, and this release reads up to {VERSION}: upgrade rankcore")
