from typing import Any, Self

from rankcore._coreset.coreset import Coreset
from rankcore._matrix.arrays import to_numpy
from rankcore._select.selection import select
from rankcore.apricot.base import Selector, thread_count
from rankcore.inputs.opening import as_table


class RankingSelection(Selector):
    """rankcore's default method with equal weights. `X` holds losses, shaped (examples, probes)."""

    coreset: Coreset | None = None
    subset: Any = None

    def __init__(
        self,
        n_samples: int,
        higher_is_better: bool | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_samples, self.higher_is_better, self.random_state = n_samples, higher_is_better, random_state
        self.n_jobs, self.verbose = n_jobs, verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, sample_cost: Any = None) -> Self:
        if sample_cost is not None:
            raise ValueError("RankingSelection takes no sample_cost: every example costs the same")
        table, state = as_table(X), self.random_state
        self.coreset = select(
            table,
            self.n_samples,
            weighted=False,
            higher_is_better=self.higher_is_better,
            seed=state.randint(2**31) if hasattr(state, "randint") else state or 0,
            threads=thread_count(self.n_jobs),
            progress=bool(self.verbose),
        )
        self.ranking, self._fitted_rows = self.coreset.indices, self.coreset.n
        self.subset = to_numpy(table.losses)[self.ranking]
        return self
