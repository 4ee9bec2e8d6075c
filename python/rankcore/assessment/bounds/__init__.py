"""What can be proved about a subset's scores."""

from rankcore.assessment.bounds.measured import Deviation, close_pairs, measure_deviation
from rankcore.assessment.bounds.sampling import (
    Guarantee,
    deviation_bound,
    deviation_floor,
    guarantee,
    necessary_size,
    sufficient_size,
)

__all__ = [
    "Deviation",
    "Guarantee",
    "close_pairs",
    "deviation_bound",
    "deviation_floor",
    "guarantee",
    "measure_deviation",
    "necessary_size",
    "sufficient_size",
]
