"""What a search on coresets keeps for resuming: the journals of its strategy and of its losses.

In version 2 of the folder, `search.jsonl` is the journal of a `Search`, and `losses.jsonl` holds every loss as a race's
journal does.
"""

from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rankcore._race.journal import Journal
from rankcore._util.atomic import PathLike
from rankcore._util.resuming import check_folder, parsed

VERSION = 2
SEARCH, LOSSES, FIRST_PROBES = "search.jsonl", "losses.jsonl", "probes.jsonl"


class Folder:
    """Without a path it keeps nothing. `n` is the number of examples, if it holds any losses."""

    def __init__(self, path: PathLike | None, label: str) -> None:
        self.path, self.label = None if path is None else Path(path), f"coreset search {VERSION}: {label}"
        self.n: int | None = None
        self._losses: Journal | None = None
        if self.path is not None:
            check_folder(self.path, "the journal of a search on coresets", [SEARCH, LOSSES, FIRST_PROBES])
            self.path.mkdir(parents=True, exist_ok=True)

    def journal(self, name: str) -> dict[str, Any]:
        """The keywords with which a `Search` keeps its journal here."""
        return {"journal": self.path and self.path / name, "label": self.label}

    def setting(self, name: str, job: str, setting: str) -> object:
        """From a journal's first line, or None. Opening the journal checks that line."""
        if self.path is None or not (self.path / name).is_file():
            return None
        with (self.path / name).open("rb") as file:
            settings = (parsed(file.readline()) or {}).get(job)
        return settings.get(setting) if isinstance(settings, dict) else None

    def look_up(self, name: str, indices: NDArray[np.int64]) -> NDArray[np.float64]:
        """The losses that earlier calls stored, and NaN where there is none."""
        return np.full(len(indices), np.nan) if self._losses is None else self._losses.look_up(name, indices)

    def store(self, name: str, indices: NDArray[np.int64], losses: NDArray[np.float64], n: int) -> None:
        if self.path is not None:
            self._losses = self._losses or Journal(self.path / LOSSES, n, self.label)
            self._losses.store(name, indices, losses)

    def __enter__(self) -> Self:
        if self.path is not None and (self.path / LOSSES).exists():
            n = self.setting(LOSSES, Journal.job, "n_examples")
            journal = Journal(self.path / LOSSES, n if isinstance(n, int) else 0, self.label)
            if isinstance(n, int) and self.setting(LOSSES, Journal.job, "n_examples"):
                self.n, self._losses = n, journal
            else:  # Its first line was torn, and is gone now.
                journal.close()
        return self

    def __exit__(self, *_: object) -> None:
        if self._losses is not None:
            self._losses.close()
