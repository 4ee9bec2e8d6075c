"""Which points of a grid can run on a matrix, and which models select in each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._methods import option_names
from rankcore._methods.request import Request
from rankcore.assessment.splits import Split
from rankcore.experiments.grid import Grid, GridPoint, method_and_options

MIN_RANKED = 8


@dataclass(frozen=True, eq=False)
class Design:
    """All that is known of a loss matrix without its values, so that a bad grid is refused before any training."""

    examples: int
    groups: NDArray[np.intp]
    seed: int
    per_example: dict[str, Any]
    """`labels` and `gradients`, or None where there are none."""

    def split(self, point: GridPoint) -> Split:
        """Whole groups in random order give the probes, and the groups that gave none are ranked.

        A repeat has one order for every selector and size, and its fewer probes are among its more.
        """
        rng = np.random.default_rng([self.seed, point.repeat])
        places = rng.permutation(self.groups.max() + 1)[self.groups]
        selecting = np.lexsort((rng.random(len(places)), places))[: point.probes]
        return Split(selecting, np.flatnonzero(places > places[selecting].max()), int(rng.integers(2**63)))

    def keywords(self, selector: str) -> dict[str, Any]:
        """The options with which `select` runs this selector."""
        method, options = method_and_options(selector)
        needed = {name: value for name, value in self.per_example.items() if name in option_names(method)}
        return {"method": method, "example_axis": 0, **needed, **options}

    def plan(self, grid: Grid) -> tuple[list[GridPoint], list[str]]:
        """The points that can run, and why the others cannot. A selector that was asked for by name has to."""
        points, skipped = [], []
        refusals: dict[GridPoint, str | None] = {}
        for point in grid.points(self.examples):
            if len(self.split(point).ranked) < MIN_RANKED:
                skipped.append(
                    f"{point.probes:,} probes, where they and their groups leave fewer than {MIN_RANKED} of the "
                    f"{len(self.groups):,} models to rank"
                )
                continue
            if (shape := point._replace(repeat=0)) not in refusals:
                refusals[shape] = self._refusal(point)
            if refusals[shape] is None:
                points.append(point)
            elif point.selector in grid.named:
                raise ValueError(f"cannot run {point.selector}: {refusals[shape]}")
            else:
                skipped.append(f"{point.selector}: {refusals[shape]}")
        if not points:
            raise ValueError(f"nothing can run with {skipped[0]}: ask for fewer probes (--probes), or add models")
        return points, list(dict.fromkeys(skipped))

    def _refusal(self, point: GridPoint) -> str | None:
        blank = np.broadcast_to(np.float32(0), (self.examples, point.probes))
        try:
            Request.checked(blank, **self.keywords(point.selector)).checked_size(point.size)
        except ValueError as error:
            return str(error)
        return None
