"""The greedy engine's batched kernel, for users who write their own loop."""

from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.backends import Backend, Device, Placement
from rankcore._kernels.engine.objective import Tally
from rankcore._kernels.engine.rows import require_few_enough
from rankcore._kernels.summary import normalise
from rankcore._matrix.arranging import ThirdAxis, arrange
from rankcore._matrix.arrays import row_numbers
from rankcore._methods.greedy.options import ObjectiveKeywords, ObjectiveOptions, voting_rows
from rankcore._select.keywords import TrackerOptions
from rankcore._util.arguments import flag, keywords, seed_number, whole_number
from rankcore.inputs.opening import as_table


class GainTracker:
    """A subset under a pairwise objective. The losses are checked once, and must not change afterwards.

    `size` is the subset's final size, which the default `cap` and the ceiling of `hinge` depend on. The other options
    are those of `select` with `method="greedy"`, without the optimizer's.
    """

    def __init__(
        self,
        losses: Any,
        size: int,
        *,
        higher_is_better: bool = False,
        example_axis: int | None = None,
        third_axis: ThirdAxis | None = None,
        seed: int = 0,
        threads: int | None = None,
        device: Device = "auto",
        backend: Backend = "native",
        **objective: Unpack[ObjectiveKeywords],
    ) -> None:
        losses = as_table(losses).losses
        placement = Placement(losses, backend, device, threads)
        view = arrange(placement.admit(losses), example_axis, third_axis)
        require_few_enough(view.examples)
        size = whole_number("size", size, 1, 2**31)
        options = keywords(ObjectiveOptions, objective)
        options.default_objective(submodular=True)
        options.check_objective(view.probes)
        view, kernels = placement.place(view, options.gpu_columns(view.probes))
        matrix = normalise(view, flag("higher_is_better", higher_is_better), kernels)
        self._tally = Tally(options.build(matrix, size, seed_number(seed), submodular=False), kernels)
        self._rows = voting_rows(self._tally.objective, matrix.values, matrix.low, matrix.high)
        self._taken = np.zeros(view.examples, bool)
        self.value = 0.0
        """The objective of the rows added so far, less that of the empty set."""

    def add(self, rows: Any) -> NDArray[np.float64]:
        """Add a row, or several in order, and return the gain of each."""
        listed = row_numbers("the subset", rows, len(self._taken), distinct=True)
        if self._taken[listed].any():
            raise ValueError(f"row {listed[self._taken[listed]][0]} is already in the subset")
        gains = self._tally.add(self._rows, listed).gains
        self._taken[listed] = True
        self.value += float(gains.sum())
        return gains

    def gains(self, candidates: Any = None, *, exact: bool = True) -> NDArray[np.float64]:
        """What each candidate, or every row, would add; 0 for a row in the subset.

        With `exact=False`, `split` and `aligned` give slightly high bounds, several times faster.
        """
        listed = None if candidates is None else row_numbers("candidates", candidates, len(self._taken))
        gains = (self._tally.gains if exact else self._tally.gain_bounds)(self._rows, listed)
        gains[self._taken if listed is None else self._taken[listed]] = 0
        return gains


def marginal_gains(
    losses: Any,
    subset: Any,
    candidates: Any = None,
    *,
    size: int | None = None,
    exact: bool = True,
    **options: Unpack[TrackerOptions],
) -> NDArray[np.float64]:
    """What each candidate, or every row, would add to the objective of `subset`.

    `size` defaults to one more than the subset has. Each call checks all the losses: in a loop, use a `GainTracker`.
    """
    subset = row_numbers("the subset", subset, None)
    tracker = GainTracker(losses, len(subset) + 1 if size is None else size, **options)
    tracker.add(subset)
    return tracker.gains(candidates, exact=exact)
