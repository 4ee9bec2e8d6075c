"""For callers whose race knows candidates by other objects and names than their users do."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rankcore._race.results import C, RaceResult


def renamed(result: RaceResult[Any], candidates: Sequence[C], names: Sequence[str]) -> RaceResult[C]:
    standings = [replace(each, candidate=candidates[each.number], name=names[each.number]) for each in result.standings]
    winners = tuple(each.candidate for each in standings[: len(result.winners)])
    return replace(result, best=winners[0], winners=winners, standings=tuple(standings))
