"""Reading a folder of version 1, whose search went through rounds of fixed stages.

It holds every candidate's score, but losses on single examples only for the probes and finalists.

Such a folder goes on in place, and its candidates and full evaluations carry over. Those that lost in a finished round
keep their scores and stay out of the race, so the outcome is not `decided`. Those of an unfinished round are raced
afresh.
"""

import contextlib
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from rankcore._util.resuming import check_settings, damaged
from rankcore.search.ask_tell import Search
from rankcore.search.coreset_loop.folder import FIRST_PROBES, Folder
from rankcore.search.history import History
from rankcore.search.spaces.base import A
from rankcore.search.trials import Result

LABEL = re.compile(
    r"coreset search 1: (?P<label>.*?) ?Plan\(queries=(?P<queries>\d+), size=\d+, probes=(?P<probes>\d+), "
    r"rounds=(?P<rounds>\d+), shortlist=\d+, shortlist_size=\d+, finalists=(?P<finalists>\d+), selection=.*",
    re.DOTALL,
)


@dataclass
class Inheritance(Generic[A]):
    """The full evaluations, and the numbers of the candidates that lost in a round which was finished."""

    losses: dict[A, NDArray[np.float64]] = field(default_factory=dict)
    beaten: set[int] = field(default_factory=set)


def adopt_label(folder: Folder, label: str) -> None:
    """The journals of such a folder go on under the label that they have, which holds the plan of the stages."""
    if folder.path is not None and (held := LABEL.fullmatch(str(folder.setting(FIRST_PROBES, "search", "label")))):
        check_settings(folder.path, {"label": held["label"]}, {"label": str(label).lstrip()})
        folder.label = held[0]


def inheritance(folder: Folder, history: History[A], among: Iterable[A] | None) -> Inheritance[A]:
    found: Inheritance[A] = Inheritance()
    if (path := folder.path) is None or not (path / FIRST_PROBES).exists():
        return found

    def read(stage: str, among: Iterable[A] | None = None) -> list[Result[A]]:
        options: dict[str, Any] = {"objective": history.objective, "seed": history.seed, "among": among}
        with Search(history.space, "random", verify=False, **options, **folder.journal(f"{stage}.jsonl")) as search:
            for each in search.history.successes():
                found.losses[each.arch] = _losses(path / f"{stage}-{each.number}.npy", each.value or 0)
            return search.results

    read("probes", among)
    if plan := LABEL.fullmatch(folder.label):
        queries, probes, rounds, finalists = (int(plan[name]) for name in ("queries", "probes", "rounds", "finalists"))
        for number in range(1, rounds + 1):
            start, end = (probes + (queries - probes) * done // rounds for done in (number - 1, number))
            scored = [each for each in history.results[start:end] if each.value is not None]
            if len(read(f"finalists-{number}")) >= max(1, min(finalists, len(scored))):
                found.beaten |= {each.number for each in scored if each.arch not in found.losses}
    return found


def _losses(file: Path, mean: float) -> NDArray[np.float64]:
    """The mean that the journal holds serves as a checksum."""
    with contextlib.suppress(ValueError, TypeError, FileNotFoundError), file.open("rb") as stream:
        losses = np.lib.format.read_array(stream)
        if losses.ndim == 1 and math.isclose(losses.mean(dtype=np.float64), mean, abs_tol=1e-12):
            return losses.astype(np.float64)
    raise damaged(file)
