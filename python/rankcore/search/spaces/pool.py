"""Choosing the architectures that serve as probes."""

import math

import numpy as np

from rankcore._util.arguments import flag, real_number, seed_number, whole_number
from rankcore.search.spaces.base import A, Space

CANDIDATES_PER_PICK = 8
PATIENCE = 2000


def sample_distinct(
    space: Space[A],
    count: int,
    *,
    seed: int = 0,
    max_cost: float | None = None,
    diverse: bool = False,
    channels: int = 3,
    classes: int = 10,
    resolution: int = 32,
    measure: str = "macs",
) -> list[A]:
    """Draw architectures that can learn, and of which no two are isomorphic.

    With `diverse`, one of every eight draws is kept.

    Args:
        space: The space to draw from.
        count: How many to draw. A larger count only appends to the list.
        seed: Decides the draws.
        max_cost: The most that an architecture may cost.
        diverse: Whether each is the one of several draws whose encoding is farthest from those before it.
        channels: The images' channels, for the cost.
        classes: The network's outputs, for the cost.
        resolution: The images' side, for the cost.
        measure: The unit of `max_cost`: "macs" or "parameters".

    Returns:
        The architectures.

    Example:
        >>> from rankcore.search.spaces import MacroSpace
        >>> len(set(sample_distinct(MacroSpace(), 5, max_cost=50_000, measure="parameters")))
        5
    """
    whole_number("count", count, 1, 2**24)
    limit = math.inf if max_cost is None else real_number("max_cost", max_cost)
    draws = CANDIDATES_PER_PICK if flag("diverse", diverse) else 1
    rng = np.random.default_rng(seed_number(seed))
    chosen: dict[str, A] = {}
    encodings: list[np.ndarray] = []
    cheapest = math.inf
    while len(chosen) < count:
        candidates = []
        for _ in range(PATIENCE):
            arch = space.sample(rng)
            if space.can_learn(arch) and space.key(arch) not in chosen:
                cost = space.cost(arch, channels, classes, resolution, measure)
                cheapest = min(cheapest, cost)
                if cost <= limit:
                    candidates.append(arch)
                if len(candidates) == draws:
                    break
        if not candidates:
            found = f"found only {len(chosen)} of {count} distinct architectures"
            if max_cost is None:
                raise ValueError(f"{found}: ask for fewer, or give the space more choices")
            raise ValueError(f"{found} within max_cost={max_cost:,} {measure}; the cheapest seen costs {cheapest:,}")
        best = candidates[0]
        if diverse and encodings:
            taken = np.array(encodings)
            best = max(candidates, key=lambda arch: np.abs(taken - space.encode(arch)).sum(1).min())
        chosen[space.key(best)] = best
        encodings.append(space.encode(best))
    return list(chosen.values())
