"""What a search finds when it sees only a subset. It is replayed on the pool's stored losses."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rankcore.experiments.grid import Cell, method_and_options
from rankcore.experiments.ledger import Ledger
from rankcore.experiments.matrix import Matrix
from rankcore.search import Objective, Search

if TYPE_CHECKING:
    from rankcore.experiments.training import Pool

ALL_EXAMPLES = "all examples"
WITHOUT_PROBES = ("uniform", "stratified")
EQUAL_CANDIDATES, EQUAL_COMPUTE = "equal candidates", "equal compute"


class Searches:
    def __init__(self, pool: "Pool", matrix: Matrix, ledger: Ledger) -> None:
        self._pool, self._matrix, self._ledger, self._task = pool, matrix, ledger, pool.task
        self._making, self._per_example = pool.rates()
        self._examples = matrix.design.examples
        self._columns = {arch: column for column, arch in enumerate(pool.architectures)}

    def run(self, cell: Cell) -> None:
        """The cell's selector at both budgets, and beside it the search on all examples."""
        count = min(int(self._task.candidates), len(self._matrix.design.split(cell).ranked))
        budget = self._seconds(cell.probes, self._examples) + self._seconds(count, cell.size)
        record = functools.partial(self._record, wanted=count)

        whole = cell._replace(selector=ALL_EXAMPLES)
        best = record(whole, EQUAL_CANDIDATES, count, self._examples, None)
        record(whole, EQUAL_COMPUTE, min(count, int(budget / self._seconds(1, self._examples))), self._examples, best)

        # What the probes and the selection leave of the budget goes into the subset.
        spare = budget - record(cell, EQUAL_CANDIDATES, count, cell.size, best)["seconds"]
        size = np.clip(cell.size + round(spare / count / self._per_example), 1, self._examples)
        record(cell, EQUAL_COMPUTE, count, int(size), best)

    def _record(
        self, cell: Cell, budget: str, count: int, size: int, best: dict[str, Any] | None, *, wanted: int
    ) -> dict[str, Any]:
        def measure() -> dict[str, float]:
            scores, probes, selecting = self._scores(cell._replace(size=size))
            winner = self._winner(cell, scores, count)
            loss, accuracy = float(self._matrix.means[winner]), self._pool.retrained(winner)["accuracy"]
            return {
                "scored": count,
                "subset": size,
                "loss": loss,
                "regret": loss - best["loss"] if best else 0.0,
                "accuracy": accuracy,
                "retrained_regret": best["accuracy"] - accuracy if best else 0.0,
                "example_evaluations": probes * self._examples + count * size,
                "seconds": self._seconds(probes, self._examples) + selecting + self._seconds(count, size),
            }

        setting = {"strategy": self._task.strategy, "candidates": wanted, "budget": budget}
        return self._ledger.once(measure, "search", **setting, **cell._asdict())

    def _scores(self, cell: Cell) -> tuple[NDArray[np.float64], int, float]:
        """Every model's score, how many probes that needs, and the seconds of selecting."""
        if cell.selector == ALL_EXAMPLES:
            return self._matrix.means, 0, 0.0
        coreset, seconds = self._matrix.coreset(cell)
        probes = 0 if method_and_options(cell.selector)[0] in WITHOUT_PROBES else cell.probes
        return coreset.score(self._matrix.values[coreset.indices]), probes, seconds

    def _winner(self, cell: Cell, scores: NDArray[np.float64], count: int) -> int:
        split = self._matrix.design.split(cell)
        among = [self._pool.architectures[column] for column in split.ranked]
        options: dict[str, Any] = {"objective": Objective(higher_is_better=False), "seed": split.seed, "among": among}
        search = Search(self._task.space, self._task.strategy, queries=count, **options)
        return self._columns[search.run(lambda arch: scores[self._columns[arch]], progress=False).arch]

    def _seconds(self, models: int, examples: int) -> float:
        return models * (self._making + examples * self._per_example)
