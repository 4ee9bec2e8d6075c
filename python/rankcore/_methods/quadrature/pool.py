"""The pool: a sample with chances in proportion to the rows' masses, spread evenly over difficulty."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._methods.quadrature.scan import Scan
from rankcore._methods.sampling import pareto_keys, round_quotas


def chances(scan: Scan, records: NDArray[Any]) -> NDArray[np.float64]:
    return np.minimum(records["mass"].astype(np.float64) * scan.chance_per_mass, 1)


def draw_pool(scan: Scan, size: int, dither: float) -> NDArray[Any]:
    """The records of `size` candidates, in row order."""
    candidates, strata = scan.candidates, len(scan.stratum_mass)
    chance, draw = chances(scan, candidates), candidates["draw"]
    excess = candidates["mass"].astype(np.float64) * scan.chance_per_mass - chance
    quotas = scan.stratum_mass * scan.chance_per_mass - np.bincount(candidates["stratum"], excess, strata)
    counts = round_quotas(np.maximum(quotas, 0), size, dither)

    # Pareto sampling in each stratum. A row's fate hangs on its own key, so rounding elsewhere cannot change it.
    best_first = np.argsort(pareto_keys(draw, chance))
    stratum = candidates["stratum"][best_first]
    members = np.bincount(stratum, minlength=strata)
    in_quota = np.arange(len(candidates)) < np.repeat(np.cumsum(members) - members + counts, members)
    taken = np.empty(len(candidates), bool)
    taken[np.argsort(stratum, kind="stable")] = in_quota
    if missing := size - int(np.count_nonzero(taken)):
        taken[np.flatnonzero(~taken)[:missing]] = True
    return candidates[np.sort(best_first[taken])]
