"""Adding rows to a coreset, so that its own rows need no second evaluation."""

import numpy as np

from rankcore._coreset.coreset import Coreset
from rankcore._methods.base import Choice


def extend(old: Coreset, new: Choice, weighted: bool, rng: "np.random.Generator") -> Choice:
    """The old rows, then a random part of the other rows of `new`, which was chosen independently at the final size.

    The old coreset is one estimate of the full set. Another takes the old rows for themselves alone, and the added rows
    for all others. Their mixture is Des Raj's estimator, which is unbiased if both samples have chances.
    """
    size = len(new.indices)
    fresh = np.flatnonzero(~np.isin(new.indices, old.indices))
    added = np.sort(rng.choice(fresh, size - len(old), replace=False))
    indices, share = np.append(old.indices, new.indices[added]), len(added) / len(fresh)

    if new.chances is None or (old.chances is None and not weighted):
        if new.weights is None and not np.ptp(old.weights):
            return Choice(indices)
        weights = np.full(size, 1 / size) if new.weights is None else new.weights / new.weights.sum()
        return Choice(indices, np.append((1 - share) * old.weights + share / old.n, weights[added]))
    if old.chances is None:
        chances = np.append(np.ones(len(old)), share * new.chances[added])
    elif not np.ptp(old.chances) and not np.ptp(new.chances):
        chances = new.chances
    elif weighted:
        chances = np.append(1 / ((1 - share) / old.chances + share), new.chances[added])
    else:
        raise ValueError("this coreset's rows need their weights, so weighted=False cannot keep them: set keep=False")
    return Choice(indices, chances=chances, forecast=new.forecast)
