"""How far a short training's ranking is from a long one's, with every example in use."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rankcore import metrics
from rankcore.assessment.results import Estimate
from rankcore.experiments.ledger import Ledger
from rankcore.search.spaces import sample_distinct
from rankcore.search.tables import Table

MEASURES = {
    "kendall_distance": metrics.kendall_distance,
    "kendall_tau": metrics.kendall_tau,
    "spearman": metrics.spearman,
}
MIN_MODELS = 4
JACKKNIFE_BLOCKS = 32
TABLE_SAMPLE = 2000


def fidelity_gap(low: ArrayLike, high: ArrayLike) -> dict[str, Estimate]:
    """Measure how well two scores of the same models agree in their order.

    Args:
        low: Each model's score after a short training.
        high: Its score after a long one, in the same direction.

    Returns:
        The "kendall_distance", "kendall_tau" and "spearman", with standard errors from a jackknife over the models.

    Example:
        >>> fidelity_gap([1, 2, 3, 4, 5], [1, 2, 3, 5, 4])["kendall_distance"].value
        0.1
    """
    values = {name: measure(low, high) for name, measure in MEASURES.items()}
    low, high = np.asarray(low), np.asarray(high)
    if low.ndim != 1 or len(low) < MIN_MODELS:
        raise ValueError(f"a gap needs one score each of at least {MIN_MODELS} models, not shape {low.shape}")
    count = min(len(low), JACKKNIFE_BLOCKS)
    kept = np.arange(len(low)) % count != np.arange(count)[:, None]
    spreads = {
        name: np.std([float(measure(low[each], high[each])) for each in kept]) for name, measure in MEASURES.items()
    }
    return {name: Estimate(float(value), float(spreads[name] * np.sqrt(count - 1))) for name, value in values.items()}


def record_gap(ledger: Ledger, name: str, low: Any, high: Any) -> None:
    for measure, estimate in fidelity_gap(low, high).items():
        ledger.once(vars(estimate).copy, "gap", low=name, models=len(low), measure=measure)


def table_gaps(table: Table[Any], ledger: Ledger, seed: int) -> None:
    """Record the gap of each short schedule, on a sample of the architectures."""
    if (listed := table.among) is None:
        archs = sample_distinct(table.space, TABLE_SAMPLE, seed=seed)
    else:
        archs = [listed[row] for row in np.random.default_rng(seed).permutation(len(listed))[:TABLE_SAMPLE]]
    high = np.array([table.query(arch) for arch in archs])
    for epochs in table.fidelities:
        low = np.array([table.query(arch, epochs) for arch in archs])
        record_gap(ledger, f"{epochs} epochs", low[np.isfinite(low)], high[np.isfinite(low)])
