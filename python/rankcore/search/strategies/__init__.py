"""Search strategies. Each is imported when it is asked for, since the learned ones are slow to load."""

import pkgutil
from collections.abc import Mapping

from rankcore._util.arguments import keywords, one_of
from rankcore.search.strategies.base import AtFidelity, Strategy

DEFAULT_STRATEGY = "guided"
STRATEGIES = {
    "guided": "guided:Guided",
    "hep-enas": "hep_enas:HepEnas",
    "evolution": "evolution:Evolution",
    "halving": "halving:SuccessiveHalving",
    "random": "random:RandomSearch",
}

__all__ = ["DEFAULT_STRATEGY", "STRATEGIES", "AtFidelity", "Strategy", "make_strategy"]


def make_strategy(strategy: str | Strategy, options: Mapping[str, object]) -> Strategy:
    """Make the strategy that a search was asked for.

    Args:
        strategy: A key of `STRATEGIES`, or a strategy that is ready.
        options: The keywords of a named strategy.

    Returns:
        The strategy.
    """
    if isinstance(strategy, Strategy):
        if options:
            raise ValueError(f"options go with a strategy's name: give {', '.join(options)} to the strategy itself")
        return strategy
    kind: type[Strategy] = pkgutil.resolve_name(f"{__name__}.{STRATEGIES[one_of('strategy', strategy, STRATEGIES)]}")
    return keywords(kind, options)
