"""What a race spends on a candidate like the probes, which is what a coreset has to beat in a search for the best."""

import numpy as np

from rankcore._methods.request import Request
from rankcore._race.one_call import race

# Past these limits the race runs on a random part of the matrix.
MOST_EXAMPLES, MOST_PROBES = 50_000, 128


def examples_in_a_race(request: Request) -> float:
    """The mean over all but the winner, which a search on a coreset would evaluate in full too."""
    view, shares, rng = request.view, request.design.shares, np.random.default_rng(request.seed)
    count = view.examples if shares is None else int(np.count_nonzero(shares))
    rows = np.sort(rng.choice(count, min(MOST_EXAMPLES, count), replace=False, shuffle=False))
    rows = rows if shares is None else np.flatnonzero(shares)[rows]
    columns = rng.permutation(view.probes)[:MOST_PROBES]
    losses = np.empty((len(rows), len(columns)))
    for block in view.blocks(len(rows), 1 << 16):
        losses[block] = view.raw_rows(rows[block])[:, columns]
    losses /= max(losses.max(), -losses.min()) or 1
    result = race(
        lambda probe, indices: losses[indices, probe],
        range(len(columns)),
        len(rows),
        higher_is_better=request.higher_is_better,
        seed=request.seed,
        example_weights=None if shares is None else shares[rows],
        progress=False,
    )
    return max(1.0, float(np.mean([each.evaluations for each in result.standings[1:]])))
