"""Groups of related probes, such as the checkpoints of one run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.arrays import annotation, pandas_ids, without_objects
from rankcore._methods.request import Request

MIN_GROUPS = 4
# How numpy, pandas and spreadsheets write a missing value. As a group, it would part a probe from its twins.
MISSING = ("", "nan", "NaN", "None", "<NA>", "NA", "n/a", "N/A", "#N/A")


def group_numbers(request: Request, groups: Any) -> NDArray[np.intp]:
    """Each column's group, from 0. A probe has several adjacent columns if it was measured at several fidelities."""
    groups = request.own_groups if groups is None else groups
    probes, probe_names = request.named_probes, request.probe_names
    names = np.arange(probes) if groups is None else without_objects(annotation("groups", groups, probes, "probes"))
    if (missing := np.isin(names.astype(str), MISSING)).any():
        at = np.argmax(missing)
        raise ValueError(f"groups has {str(names[at])!r} at position {at}: give every probe a group")
    if probe_names and (index := pandas_ids(groups)) is not None:
        places = {str(probe): place for place, probe in enumerate(index)}
        if len(places) == probes and places.keys() == set(probe_names):
            names = names[[places[probe] for probe in probe_names]]
    distinct, numbers = np.unique(names, return_inverse=True)
    if len(distinct) < MIN_GROUPS:
        raise ValueError(
            f"cross-validation needs at least {MIN_GROUPS} {'probes' if groups is None else 'groups of probes'}, "
            f"and there are {len(distinct)}: add unrelated models"
        )
    return np.repeat(numbers, request.view.probes // probes)
