"""What a scan of the matrix needs to decide which rows it keeps."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PoolRule:
    """See csrc/core/pool_rule.hpp."""

    spread_weight: float
    frontier_weight: float
    unsolved_weight: float
    base_interest: float
    mass_limit: float
    rate: float
    seed: int
