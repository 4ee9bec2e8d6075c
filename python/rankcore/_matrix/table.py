"""What every reader returns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.direction import direction_of, require_plain_measure, shared_direction
from rankcore._matrix.shards import Shards
from rankcore._matrix.source import Source
from rankcore._util.arguments import flag


@dataclass(frozen=True, eq=False)
class LossTable:
    """A loss matrix with what its source says about the rows and columns. Every call that takes losses takes one.

    Attributes:
        losses: An array with a row for each example and a column for each probe. That of a folder of shards stays on
            disk, as do its ids and labels, and gives copies of the rows that it is indexed with.
        example_ids: Each example's id, as a number or text.
        probe_names: Each probe's name.
        labels: Each example's class.
        loss_kind: What the values are, such as "error" or "accuracy".
        groups: Each probe's group of related probes. Only cross-validation reads it, and checks it.
        example_digests: A hash of each example's content, where the losses were collected from a dataset.
        value_name: What the source calls all the values: the name of their array, Series, column, sheet or file.
        left_out: The source's columns and rows that are neither probes nor examples, each with the reason.
        tasks: Each example's task, such as a subject of a benchmark.
        costs: What evaluating a model on each example costs, such as its tokens.
        example_weights: How much each example counts in the mean. For a perplexity, these are its words or bytes.
        source: The metric that was read and, of a harness's logs, the tasks and the documents' and prompts' hashes.
        probabilities: In the shape of `losses`, each model's probability for the right answer, or NaN if it is unknown.

    Example:
        >>> LossTable(np.eye(2), probe_names=("resnet_accuracy", "vit_accuracy")).higher_is_better()
        True
    """

    losses: NDArray[Any] | Shards
    example_ids: NDArray[Any] | Shards | None = None
    probe_names: tuple[str, ...] | None = None
    labels: NDArray[Any] | Shards | None = None
    loss_kind: str | None = None
    groups: NDArray[Any] | None = None
    example_digests: NDArray[np.uint64] | None = None
    value_name: str | None = None
    left_out: tuple[str, ...] = ()
    tasks: NDArray[Any] | None = None
    costs: NDArray[np.float64] | None = None
    example_weights: NDArray[np.float64] | None = None
    source: Source | None = None
    probabilities: NDArray[Any] | None = None

    def stated_direction(self) -> bool | None:
        """Tell what the table itself says of its direction, by its `source`, `loss_kind` or names.

        Returns:
            True if it calls its values accuracies, scores or rewards, False if it calls them losses or errors, and
            None if it says neither.

        Raises:
            ValueError: If only some of the probes' names say that higher is better, or a name leaves it open.
        """
        if self.source is not None and "higher_is_better" in self.source.record:
            return bool(self.source.record["higher_is_better"])
        # Files hold any values under the name "losses", since that is the name which the readers look for.
        for name in self.loss_kind, None if self.value_name == "losses" else self.value_name:
            require_plain_measure([name])
            if (said := direction_of(name)) is not None:
                return said
        return shared_direction(() if self.probe_names is None else [str(name) for name in self.probe_names])

    def higher_is_better(self, given: bool | None = None) -> bool:
        """Decide the direction in which the values are ranked.

        Args:
            given: The caller's own `higher_is_better`, which wins unless it is None.

        Returns:
            Whether higher values are better. They are not if neither the caller nor the table says so.
        """
        return bool(self.stated_direction()) if given is None else flag("higher_is_better", given)

    def transposed(self) -> "LossTable":
        """Take the table's columns for its examples.

        Returns:
            A table with the same `losses`, in which the names of rows and columns have changed places.
        """
        return replace(
            self,
            example_ids=None if self.probe_names is None else np.array(self.probe_names),
            probe_names=None if self.example_ids is None else tuple(map(str, np.asarray(self.example_ids))),
            labels=None,
            example_digests=None,
            tasks=None,
            costs=None,
            example_weights=None,
            source=None,
        )


def rows_of(table: LossTable, rows: NDArray[np.int64]) -> LossTable:
    """The table with only these rows, in this order."""
    names = "example_ids", "labels", "example_digests", "tasks", "costs", "example_weights", "probabilities"
    parts: dict[str, Any] = {
        name: np.asarray(each)[rows] for name in names if (each := getattr(table, name)) is not None
    }
    return replace(table, losses=table.losses[rows], source=table.source and table.source.of_rows(rows), **parts)


def captioned(table: LossTable, *captions: str) -> LossTable:
    """Names the values by the first caption which says that higher is better, unless the table's own names decide."""
    inside = table.value_name if table.value_name != "losses" else None, *(table.probe_names or ())
    caption = next(filter(direction_of, captions), None)
    if caption is None or any(direction_of(name) is not None for name in inside):
        return table
    return replace(table, value_name=caption)
