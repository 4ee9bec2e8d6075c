"""How a search on coresets spends its evaluations."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankcore._coreset.coreset import Coreset
from rankcore._matrix.arranging import MAX_PROBES
from rankcore._methods import option_names
from rankcore._select.selection import select
from rankcore._util.arguments import one_of, whole_number
from rankcore.search.spaces.base import count

SHORTLIST_GROWTH = 6
SHARED_OPTIONS = ("method", "weighted", "example_ids", "loss_kind", "threads", "device", "backend")


@dataclass
class Plan:
    """Its repr identifies the search in a journal."""

    queries: int
    size: int
    probes: int
    rounds: int
    shortlist: int
    shortlist_size: int | None
    finalists: int
    selection: dict[str, Any]

    def __post_init__(self) -> None:
        for name in "queries", "size", "rounds", "shortlist", "finalists":
            setattr(self, name, count(name, getattr(self, name)))
        self.probes = count("probes", self.probes, 2)
        wanted = SHORTLIST_GROWTH * self.size if self.shortlist_size is None else self.shortlist_size
        self.shortlist_size = whole_number("shortlist_size", wanted, self.size, 2**63)
        if self.queries < self.probes + self.rounds:
            raise ValueError(
                f"{self.queries:,} queries do not cover {self.probes:,} probes and a candidate for each of "
                f"{self.rounds:,} rounds: raise queries, or lower probes"
            )
        if self.finalists > self.shortlist:
            raise ValueError(f"the {self.finalists:,} finalists come from the shortlist: raise shortlist to as many")
        if self.probes + self.finalists * (self.rounds - 1) > MAX_PROBES:
            raise ValueError(f"probes and finalists would pass the limit of {MAX_PROBES:,} models: lower them")
        # Now, and not once the probes have been paid for.
        known = {*SHARED_OPTIONS, *option_names(self.selection.get("method", "quadrature"))}
        for name in self.selection:
            one_of("each option in selection", name, sorted(known))

    def spans(self) -> list[tuple[int, int]]:
        """The trials of each round."""
        rest = self.queries - self.probes
        return list(itertools.pairwise(self.probes + rest * done // self.rounds for done in range(self.rounds + 1)))

    def select(self, columns: list[Any], size: int, seed: int, higher_is_better: bool) -> Coreset:
        matrix = np.column_stack(columns)
        options: dict[str, Any] = {"seed": seed, "higher_is_better": higher_is_better, **self.selection}
        coreset: Coreset = select(matrix, min(size, len(matrix)), example_axis=0, progress=False, **options)
        return coreset
