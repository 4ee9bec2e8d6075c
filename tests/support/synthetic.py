"""Synthetic loss matrices, and a strategy that draws them."""

import numpy as np
from hypothesis import strategies as st

from rankcore.bench.synthetic import cross_entropies, errors


@st.composite
def matrices(draw, max_rows=5000, max_probes=40):
    """Of any kind and layout, with sizes on both sides of the tile and block edges."""
    probes = draw(st.integers(2, max_probes))
    n = draw(st.integers(probes, 80) | st.integers(probes, max_rows))
    losses = draw(st.sampled_from([cross_entropies, errors]))(n, probes, draw(st.integers(0, 2**32)))
    if losses.dtype == np.float32:
        losses = draw(st.sampled_from([losses, losses.astype(np.float16), np.float64(1e5) * losses - 0.1]))
    return draw(st.sampled_from([losses, np.asfortranarray(losses), np.repeat(losses, 2, 1)[::-1, ::2]]))


def stacked(n, probes, dtype=np.float32):
    losses = np.concatenate([cross_entropies(100_000, probes)] * (n // 100_000))
    return (losses > 0.7).view(np.uint8) if dtype == np.uint8 else losses.astype(dtype, copy=False)


def sure_models(examples, models):
    """Errors between two classes, with the probabilities of the right one. The best model comes first."""
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(examples, 1)) + np.linspace(1.3, 0.6, models) + 0.4 * rng.normal(size=(examples, models))
    return margins < 0, 1 / (1 + np.exp(-2 * margins))
