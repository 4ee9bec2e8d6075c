"""What a search on coresets keeps for resuming: journals, coresets and losses, each in its usual format."""

import contextlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.coreset import Coreset, load
from rankcore._util.atomic import PathLike, replacing
from rankcore._util.resuming import check_folder, damaged

VERSION = 1


class Folder:
    """Without a path it keeps nothing."""

    def __init__(self, path: PathLike | None, label: str) -> None:
        self.path, self._label = None if path is None else Path(path), f"coreset search {VERSION}: {label}"
        if self.path is not None:
            check_folder(self.path, "the journal of a search on coresets", ["probes.jsonl", "search.jsonl"])
            self.path.mkdir(parents=True, exist_ok=True)

    def journal(self, name: str) -> dict[str, Any]:
        """The keywords with which a `Search` keeps its journal here."""
        return {"journal": self.path and self.path / f"{name}.jsonl", "label": self._label}

    def coreset(self, name: str, select: Callable[[], Coreset]) -> Coreset:
        """A round must go on with the very coreset that it began with, even under another release."""
        if self.path is None:
            return select()
        if not (file := self.path / f"{name}.npz").exists():
            select().save(file)
        return load(file)

    def keep_losses(self, name: str, losses: NDArray[Any]) -> None:
        if self.path is not None:
            with replacing(self.path / f"{name}.npy") as file:
                np.save(file, losses)

    def losses(self, name: str, mean: float | None) -> NDArray[Any]:
        """The mean that the journal holds serves as a checksum."""
        assert self.path is not None and mean is not None
        file = self.path / f"{name}.npy"
        with contextlib.suppress(ValueError, TypeError, FileNotFoundError), file.open("rb") as stream:
            losses = np.lib.format.read_array(stream)
            if losses.ndim == 1 and math.isclose(losses.mean(dtype=np.float64), mean, abs_tol=1e-12):
                return losses
        raise damaged(file)
