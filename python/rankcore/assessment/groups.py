"""Groups of related probes, such as the checkpoints of one run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.arrays import annotation, as_sortable
from rankcore._methods.request import Request
from rankcore.inputs.matching import lined_up

MIN_GROUPS = 4
# How numpy, pandas and spreadsheets write a missing value. As a group, it would part a probe from its twins.
MISSING = ("", "nan", "NaN", "None", "<NA>", "NA", "n/a", "N/A", "#N/A")


def group_numbers(request: Request, groups: Any) -> NDArray[np.intp]:
    """Each column's group, from 0. A probe has several adjacent columns if it was measured at several fidelities."""
    probes = request.named_probes
    groups = lined_up("groups", request.own_groups if groups is None else groups, request.probe_names, probes)
    names = np.arange(probes) if groups is None else as_sortable(annotation("groups", groups, probes, "probes"))
    if (missing := np.isin(names.astype(str), MISSING)).any():
        at = np.argmax(missing)
        raise ValueError(f"groups has {str(names[at])!r} at position {at}: give every probe a group")
    distinct, numbers = np.unique(names, return_inverse=True)
    if len(distinct) < MIN_GROUPS:
        raise ValueError(
            f"cross-validation needs at least {MIN_GROUPS} {'probes' if groups is None else 'groups of probes'}, "
            f"and there are {len(distinct)}: add unrelated models"
        )
    return np.repeat(numbers, request.view.probes // probes)
