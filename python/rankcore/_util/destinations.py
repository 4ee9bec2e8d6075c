"""Checks of an output's path. Call them before a long run, too."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from rankcore._util import extras
from rankcore._util.atomic import PathLike

OTHER_FORMATS = (".npy", ".tsv", ".txt", ".jsonl", ".gz", ".parquet", ".pt", ".safetensors", ".xlsx")


def check_destination(path: PathLike, suffixes: Collection[str], source: PathLike | None = None) -> str:
    """Returns the suffix."""
    path = Path(path)
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"cannot write {path}: its name must end in {' or '.join(suffixes)}")
    check_writable(path, [source])
    return path.suffix.lower()


def check_coreset_destination(path: Path, sources: Iterable[PathLike | None]) -> None:
    """A coreset file may have any name, unless that promises another format."""
    check_writable(path, sources)
    if path.suffix.lower() in OTHER_FORMATS:
        raise ValueError(f"{path} names a format that a coreset is not written in: use .npz, .csv or .json")


def check_writable(path: Path, sources: Iterable[PathLike | None]) -> None:
    if (path.exists() and not path.is_file()) or not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: name a file in a folder that exists")
    if not os.access(path.resolve().parent, os.W_OK):
        raise ValueError(f"cannot write {path}: name a folder that you may write to")
    if path.exists() and any(source and Path(source).exists() and path.samefile(source) for source in sources):
        raise ValueError(f"{path} would overwrite the input: choose another name")


def check_plot(path: PathLike) -> str:
    """Returns the picture's format."""
    extras.require("matplotlib", extra="plot")
    return check_destination(path, (".png", ".svg", ".pdf"))[1:]
