"""A `Task` from the names and numbers of the command line."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Subset

from rankcore._util.arguments import keywords
from rankcore.experiments.task import Task
from rankcore.search.spaces import named_space
from rankcore.torch.data import open_dataset
from rankcore.torch.training import Fidelity

TEST_EVERY = 3


def named_task(
    space: str,
    space_options: Mapping[str, object],
    data: Path | None,
    data_options: Mapping[str, object],
    low: Mapping[str, object],
    high: Mapping[str, object],
    seed: int,
    **options: Any,
) -> Task:
    """A third of each class's held-out images is kept for testing."""
    fidelities = keywords(Fidelity, low), keywords(Fidelity, high)
    chosen, splits = (
        named_space(space, space_options),
        keywords(open_dataset, {**data_options, "path": data, "seed": seed}),
    )
    by_class = np.lexsort((np.random.default_rng(seed).random(len(splits.labels)), splits.labels))
    test = np.sort(by_class[::TEST_EVERY])
    parts = [Subset(splits.evaluation, rows.tolist()) for rows in (np.setdiff1d(by_class, test), test)]
    return Task(chosen, splits.train, parts[0], parts[1], *fidelities, **options)
