"""The greedy engine's batched kernel, for users who write their own loop."""

from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.backends import Backend, Device, Placement
from rankcore._kernels.engine.objective import Tally
from rankcore._kernels.engine.rows import require_few_enough
from rankcore._kernels.summary import normalise
from rankcore._matrix.arranging import ThirdAxis, arrange
from rankcore._matrix.arrays import row_numbers
from rankcore._matrix.ids import located
from rankcore._methods.greedy.options import ObjectiveKeywords, ObjectiveOptions, voting_rows
from rankcore._methods.keywords import RowsLike, TrackerOptions
from rankcore._util.arguments import keywords, seed_number, whole_number
from rankcore.inputs.opening import LossesLike, as_table


class GainTracker:
    """A growing subset under a pairwise objective, which tells what each further row would add.

    Args:
        losses: The probes' losses, as for `select`. They are checked once, and must not change afterwards.
        size: The subset's final size, which the default `cap` and the ceiling of `hinge` depend on.
        higher_is_better: The values' direction, as for `select`.
        example_axis: The axis that holds the examples. Needed when there are more columns than rows.
        third_axis: What the last axis of a 3-D array holds, as for `select`.
        seed: It sets which pairs of probes are sampled.
        threads: By default OMP_NUM_THREADS, or else one for each core that the process may use.
        device: "cuda" computes on a GPU; "auto" and "cpu" use the CPU.
        backend: "reference" runs the slow, readable twin of the native kernels.
        **objective: The options of `select` with `method="greedy"`, without the optimizer's.

    Attributes:
        value: The objective of the rows added so far, less that of the empty set.

    Example:
        >>> errors = np.random.default_rng(0).random((500, 6)) < np.linspace(0.1, 0.5, 6)
        >>> tracker = GainTracker(errors, 10)
        >>> best = tracker.gains().argmax()
        >>> bool(tracker.add(best)[0] == tracker.value > 0)
        True
    """

    def __init__(
        self,
        losses: LossesLike,
        size: int,
        *,
        higher_is_better: bool | None = None,
        example_axis: int | None = None,
        third_axis: ThirdAxis | None = None,
        seed: int = 0,
        threads: int | None = None,
        device: Device = "auto",
        backend: Backend = "native",
        **objective: Unpack[ObjectiveKeywords],
    ) -> None:
        table = as_table(losses)
        table = table.transposed() if example_axis == 1 else table
        higher_is_better, self._ids = table.higher_is_better(higher_is_better), table.example_ids
        placement = Placement(table.losses, backend, device, threads)
        view = arrange(placement.admit(table.losses), example_axis, third_axis)
        require_few_enough(view.examples)
        size = whole_number("size", size, 1, 2**31)
        options = keywords(ObjectiveOptions, objective)
        options.default_objective(submodular=True)
        options.check_objective(view.probes)
        view, kernels = placement.place(view, options.gpu_columns(view.probes))
        matrix = normalise(view, higher_is_better, kernels)
        self._tally = Tally(options.build(matrix, size, seed_number(seed), submodular=False), kernels)
        self._rows = voting_rows(self._tally.objective, matrix.values, matrix.low, matrix.high)
        self._taken = np.zeros(view.examples, bool)
        self.value = 0.0

    def add(self, rows: RowsLike) -> NDArray[np.float64]:
        """Add rows to the subset, one after the other.

        Args:
            rows: A row number, several in order, a mask or a coreset. None of them may be in the subset already.

        Returns:
            What each row added to the objective.
        """
        listed = row_numbers("the subset", located(rows, self._ids), len(self._taken), distinct=True)
        if self._taken[listed].any():
            raise ValueError(f"row {listed[self._taken[listed]][0]} is already in the subset")
        gains = self._tally.add(self._rows, listed).gains
        self._taken[listed] = True
        self.value += float(gains.sum())
        return gains

    def gains(self, candidates: RowsLike | None = None, *, exact: bool = True) -> NDArray[np.float64]:
        """Compute what each candidate would add to the objective, without adding it.

        Args:
            candidates: Row numbers, a mask or a coreset. By default, every row is a candidate.
            exact: With False, all objectives but `absolute` give slightly high bounds, several times faster. Those
                of `split` and `aligned` are within 0.2% for float32 or narrower input.

        Returns:
            One gain for each candidate, which is 0 for a row in the subset.
        """
        candidates = located(candidates, self._ids)
        listed = None if candidates is None else row_numbers("candidates", candidates, len(self._taken))
        gains = (self._tally.gains if exact else self._tally.gain_bounds)(self._rows, listed)
        gains[self._taken if listed is None else self._taken[listed]] = 0
        return gains


def marginal_gains(
    losses: LossesLike,
    subset: RowsLike,
    candidates: RowsLike | None = None,
    *,
    size: int | None = None,
    exact: bool = True,
    **options: Unpack[TrackerOptions],
) -> NDArray[np.float64]:
    """Compute what each candidate would add to the objective of a subset.

    Each call checks all the losses. In a loop, use a `GainTracker`.

    Args:
        losses: The probes' losses, as for `select`.
        subset: The rows chosen so far, as row numbers, a mask or a coreset.
        candidates: The rows to try, in the same forms. By default, every row is a candidate.
        size: The subset's final size, by default one more than it has.
        exact: With False, all objectives but `absolute` give slightly high bounds, several times faster.
        **options: The other options of `GainTracker`.

    Returns:
        One gain for each candidate, which is 0 for a row in the subset.

    Example:
        >>> errors = np.random.default_rng(0).random((500, 6)) < np.linspace(0.1, 0.5, 6)
        >>> gains = marginal_gains(errors, [3, 7])
        >>> gains.shape, float(gains[3])
        ((500,), 0.0)
    """
    chosen = row_numbers("the subset", subset, None)
    tracker = GainTracker(losses, len(chosen) + 1 if size is None else size, **options)
    tracker.add(subset)
    return tracker.gains(candidates, exact=exact)
