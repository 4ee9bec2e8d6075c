"""What `partial_fit` keeps of a stream: the rows that may still be chosen, and a sample of all rows."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.objective import NO_PICKS
from rankcore.apricot.problem import Indices
from rankcore.apricot.sieve import SieveBank


@dataclass(frozen=True)
class HeldRows:
    """Rows with their costs, and their rising numbers in the stream. Those of an initial matrix are negative."""

    data: Any
    names: Indices
    costs: NDArray[np.float64]

    def then(self, later: Self) -> Self:
        if later.data.shape[1] != self.data.shape[1]:
            raise ValueError(f"X has {later.data.shape[1]} columns, and earlier rows had {self.data.shape[1]}")
        if hasattr(self.data, "tocsr") or hasattr(later.data, "tocsr"):
            import scipy.sparse

            data = scipy.sparse.vstack([scipy.sparse.csr_matrix(part.data, dtype=float) for part in (self, later)])
        else:
            data = np.concatenate([self.data, later.data])
        return type(self)(data, np.append(self.names, later.names), np.append(self.costs, later.costs))

    def named(self, names: Indices) -> Self:
        places = np.searchsorted(self.names, names)
        return type(self)(self.data[places], names, self.costs[places])


@dataclass(frozen=True)
class Reservoir:
    """A uniform sample of the rows so far, drawn as apricot draws it."""

    size: int
    rng: Any
    """None stands for numpy's global generator, which cannot be pickled."""
    rows: Any = None

    def after(self, batch: NDArray[Any], seen: int) -> Self:
        held = batch[:0] if self.rows is None else self.rows
        room = min(self.size - len(held), len(batch))
        rows = np.concatenate([held, batch[:room]], dtype=np.float64)
        slots = (self.rng or np.random).randint(0, seen + np.arange(room, len(batch)))
        for row in np.flatnonzero(slots < self.size):
            rows[slots[row]] = batch[room + row]
        return replace(self, rows=rows)


@dataclass(frozen=True)
class Stream:
    """Nothing is changed in place, so a batch that fails or is interrupted leaves the stream as it was."""

    sieves: SieveBank | None
    """None where each batch is selected from again, together with the picks so far."""
    reservoir: Reservoir
    initial: Indices = field(default_factory=lambda: NO_PICKS.rows)
    held: HeldRows | None = None
    seen: int = 0
    ceiling: float = 0.0
    """The largest distance so far."""
    compiled: dict[Any, Any] = field(default_factory=dict)


def without_empty_columns(rows: Any) -> Any:
    """A sparse matrix that is no wider than it has values."""
    used, columns = np.unique(rows.indices, return_inverse=True)
    return type(rows)((rows.data, columns, rows.indptr), (rows.shape[0], max(len(used), 1)))
