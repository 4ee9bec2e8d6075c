"""Groups of related probes, such as the checkpoints of one run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.arrays import annotation, as_sortable
from rankcore._methods.request import Request
from rankcore.inputs.matching import lined_up

# Two must select while two others are ranked.
MIN_PROBES = MIN_GROUPS = 4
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
    if probes < MIN_PROBES:
        raise ValueError(f"cross-validation needs at least {MIN_PROBES} probes, and there are {probes}: add models")
    return np.repeat(np.unique(names, return_inverse=True)[1], request.view.probes // probes)


def training_order(runs: NDArray[np.intp], probes: int) -> NDArray[np.intp]:
    """Number the checkpoints of all runs from 0, by how far each is through its own run's columns."""
    fidelities = len(runs) // probes
    runs, progress = runs[::fidelities], np.empty(probes)
    for run, length in enumerate(np.bincount(runs)):
        progress[runs == run] = (np.arange(length) + 0.5) / length
    return np.repeat(np.argsort(np.argsort(progress, kind="stable")), fidelities)
