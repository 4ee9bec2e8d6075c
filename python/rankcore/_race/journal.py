"""The journal of a race: each call's candidate, examples and losses.

It holds results and no decisions, so a race that resumes runs again from its seed, and looks up what it can.

In version 1, a line of JSON gives the number of examples and the label. Each further line has a candidate's name, and
the base64 of its indices and losses, as little-endian int32 and float64. Every line ends in its checksum.
"""

import base64
import collections
import re

import numpy as np
from numpy.typing import NDArray

from rankcore._race.ladder import Floats
from rankcore._util import journal
from rankcore._util.atomic import PathLike

Indices = NDArray[np.int64]


class Journal(journal.Journal):
    job, version = "race", 1

    def __init__(self, path: PathLike, n: int, label: str) -> None:
        super().__init__(path, {"n_examples": n, "label": label})
        self._names: set[str] = set()
        parts = collections.defaultdict(list)
        for line, event in enumerate(self.events, 2):
            try:
                indices = np.frombuffer(base64.b64decode(event["indices"]), "<i4")
                losses = np.frombuffer(base64.b64decode(event["losses"]), "<f8")
                parts[event["candidate"]].append(np.stack([indices, losses]))
            except (KeyError, TypeError, ValueError):
                self.close()
                raise self.damage(line) from None
        self.events = []
        joined = {name: np.hstack(each) for name, each in parts.items()}
        self._stored = {name: pairs[:, pairs[0].argsort()] for name, pairs in joined.items()}

    def admit(self, names: list[str]) -> None:
        """Refuses names that could stand for another candidate in a later run."""
        counts = collections.Counter(names)
        for name in names:
            if counts[name] > 1 or name in self._names or re.search(r" at 0x[0-9a-fA-F]{6}", name):
                raise ValueError(
                    f"a journal knows candidates by name, and {name[:80]!r} does not tell one from all others in "
                    "every run: give distinct names, with names= or as the candidates themselves"
                )
        self._names.update(names)

    def look_up(self, name: str, indices: Indices) -> Floats:
        """The stored losses, and NaN where there is none."""
        if (pairs := self._stored.get(name)) is None:
            return np.full(len(indices), np.nan)
        found = pairs[:, np.searchsorted(pairs[0], indices).clip(max=pairs.shape[1] - 1)]
        return np.where(found[0] == indices, found[1], np.nan)

    def store(self, name: str, indices: Indices, losses: Floats) -> None:
        packed = {"indices": indices.astype("<i4"), "losses": losses.astype("<f8")}
        event = {key: base64.b64encode(values.tobytes()).decode() for key, values in packed.items()}
        self.append({"candidate": name, **event}, awaited=0)
