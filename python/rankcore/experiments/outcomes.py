"""What a search finds when it sees only a subset. It is replayed on the pool's stored losses."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rankcore.experiments.grid import GridPoint, method_and_options
from rankcore.experiments.ledger import Ledger
from rankcore.experiments.matrix import Matrix
from rankcore.search import Objective, Search

if TYPE_CHECKING:
    from rankcore.experiments.training import TrainedPool

ALL_EXAMPLES = "all examples"
WITHOUT_PROBES = ("uniform", "stratified")
EQUAL_CANDIDATES, EQUAL_COMPUTE = "equal candidates", "equal compute"


class Searches:
    def __init__(self, pool: "TrainedPool", matrix: Matrix, ledger: Ledger) -> None:
        self._pool, self._matrix, self._ledger, self._task = pool, matrix, ledger, pool.task
        self._making, self._per_example = pool.rates()
        self._examples = matrix.design.examples
        self._columns = {arch: column for column, arch in enumerate(pool.architectures)}

    def run(self, point: GridPoint) -> None:
        """The point's selector at both budgets, and beside it the search on all examples."""
        count = min(int(self._task.candidates), len(self._matrix.design.split(point).ranked))
        budget = self._seconds(point.probes, self._examples) + self._seconds(count, point.size)
        record = functools.partial(self._record, wanted=count)

        whole = point._replace(selector=ALL_EXAMPLES)
        best = record(whole, EQUAL_CANDIDATES, count, self._examples, None)
        record(whole, EQUAL_COMPUTE, min(count, int(budget / self._seconds(1, self._examples))), self._examples, best)

        # What the probes and the selection leave of the budget goes into the subset.
        spare = budget - record(point, EQUAL_CANDIDATES, count, point.size, best)["seconds"]
        size = np.clip(point.size + round(spare / count / self._per_example), 1, self._examples)
        record(point, EQUAL_COMPUTE, count, int(size), best)

    def _record(
        self, point: GridPoint, budget: str, count: int, size: int, best: dict[str, Any] | None, *, wanted: int
    ) -> dict[str, Any]:
        def measure() -> dict[str, float]:
            scores, probes, selecting = self._scores(point._replace(size=size))
            winner = self._winner(point, scores, count)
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
        return self._ledger.once(measure, "search", **setting, **point._asdict())

    def _scores(self, point: GridPoint) -> tuple[NDArray[np.float64], int, float]:
        """Every model's score, how many probes that needs, and the seconds of selecting."""
        if point.selector == ALL_EXAMPLES:
            return self._matrix.means, 0, 0.0
        coreset, seconds = self._matrix.coreset(point)
        probes = 0 if method_and_options(point.selector)[0] in WITHOUT_PROBES else point.probes
        return np.asarray(coreset.score(self._matrix.values[coreset.indices])), probes, seconds

    def _winner(self, point: GridPoint, scores: NDArray[np.float64], count: int) -> int:
        split = self._matrix.design.split(point)
        among = [self._pool.architectures[column] for column in split.ranked]
        options: dict[str, Any] = {"objective": Objective(higher_is_better=False), "seed": split.seed, "among": among}
        search = Search(self._task.space, self._task.strategy, queries=count, **options)
        return self._columns[search.run(lambda arch: scores[self._columns[arch]], progress=False).arch]

    def _seconds(self, models: int, examples: int) -> float:
        return models * (self._making + examples * self._per_example)
