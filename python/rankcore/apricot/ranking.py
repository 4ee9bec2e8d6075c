"""The default method, in the shape of apricot's selectors."""

from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore._coreset.coreset import Coreset
from rankcore._matrix.arrays import to_numpy
from rankcore._select.selection import select
from rankcore.apricot.base import Matrix, Selector, thread_count
from rankcore.apricot.optimizers import Seed
from rankcore.inputs.opening import as_table


class RankingSelection(Selector):
    """Picks rows on which models rank as on all rows, by rankcore's default method with equal weights.

    Args:
        n_samples: How many rows to pick.
        higher_is_better: Whether the values are scores such as accuracies, and not losses. By default the names of a
            table's values decide.
        random_state: A seed, or a `RandomState` from which to draw one.
        n_jobs: The number of threads. By default all cores are used.
        verbose: Whether to show a progress bar.

    Attributes:
        ranking: The chosen row numbers.
        subset: The chosen rows.
        coreset: The same selection as a `Coreset`, which scores and compares models.

    Example:
        >>> import numpy as np
        >>> from rankcore.apricot import RankingSelection
        >>> losses = np.random.default_rng(0).random((500, 8))
        >>> RankingSelection(50).fit_transform(losses).shape
        (50, 8)
    """

    coreset: Coreset | None = None
    subset: NDArray[Any] | None = None

    def __init__(
        self,
        n_samples: int,
        higher_is_better: bool | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_samples, self.higher_is_better, self.random_state = n_samples, higher_is_better, random_state
        self.n_jobs, self.verbose = n_jobs, verbose

    def fit(
        self,
        X: Matrix,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        sample_cost: ArrayLike | None = None,
    ) -> Self:
        """Select from `X`, starting afresh.

        Args:
            X: The probes' losses, shaped (examples, probes).
            y: It is ignored, as in apricot.
            sample_weight: It is ignored, as in apricot.
            sample_cost: It must be None, since every example costs the same here.

        Returns:
            The selector.
        """
        if sample_cost is not None:
            raise ValueError("RankingSelection takes no sample_cost: every example costs the same")
        table, state = as_table(cast(ArrayLike, X)), self.random_state
        self.coreset = select(
            table,
            self.n_samples,
            weighted=False,
            higher_is_better=self.higher_is_better,
            seed=state.randint(2**31) if isinstance(state, np.random.RandomState) else state or 0,
            threads=thread_count(self.n_jobs),
            progress=bool(self.verbose),
        )
        self.ranking, self._fitted_rows = self.coreset.indices, self.coreset.n
        self.subset = to_numpy(table.losses)[self.ranking]
        return self
