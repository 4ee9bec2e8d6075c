"""What every reader returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class LossTable:
    """A loss matrix with what its source says about the rows and columns.

    Ids and labels are 1-D arrays of numbers or unicode, so that they can be saved without pickling.
    """

    losses: Any
    """An array or, like the ids and labels beside it, `Shards`."""
    example_ids: Any = None
    probe_names: tuple[str, ...] | None = None
    labels: Any = None
    loss_kind: str | None = None
    groups: Any = None
    """Each probe's group of related probes. Only cross-validation reads it, and checks it."""
    example_digests: NDArray[np.uint64] | None = None
    """A hash of each example's content, where the losses were collected from a dataset."""

    def transposed(self) -> "LossTable":
        """The table as read when its examples are columns: the names of rows and columns change places."""
        return LossTable(
            self.losses,
            None if self.probe_names is None else np.array(self.probe_names),
            None if self.example_ids is None else tuple(map(str, np.asarray(self.example_ids))),
            loss_kind=self.loss_kind,
            groups=self.groups,
        )


def shared_ids(tables: Iterable[LossTable], whose: str) -> NDArray[Any] | None:
    """The example ids of the tables that have some, which must agree."""
    known = [table.example_ids for table in tables if table.example_ids is not None]
    if not all(np.array_equal(ids, known[0]) for ids in known[1:]):
        raise ValueError(f"{whose} example ids differ: put their rows in the same order")
    return next(iter(known), None)
