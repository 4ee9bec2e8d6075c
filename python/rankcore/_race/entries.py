"""A race's candidates, and their standings."""

import itertools
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from rankcore._race.examples import Examples
from rankcore._race.results import C, Fate, Look, RaceResult, Standing
from rankcore._race.rules import MOST_CANDIDATES, Rules
from rankcore._race.track import Standings, Track
from rankcore._util.arguments import real_number
from rankcore._util.style import shortened


@dataclass
class Entry(Generic[C]):
    candidate: C
    name: str
    cost: float | None
    affordable: bool
    error: str | None = None
    looks: list[Look] = field(default_factory=list)


def entries_of(candidates: Iterable[C], names: Iterable[str] | None, rules: Rules, before: int) -> list[Entry[C]]:
    if isinstance(candidates, str | bytes | os.PathLike) or not isinstance(candidates, Iterable):
        raise TypeError(f"candidates must be a list, not one {type(candidates).__name__}")
    listed = list(itertools.islice(candidates, MOST_CANDIDATES + 1))
    if before + len(listed) > MOST_CANDIDATES:
        raise ValueError(f"a race takes at most {MOST_CANDIDATES:,} candidates: race a part of them, or search")
    texts = [str(each) for each in (listed if names is None else names)]
    if len(texts) != len(listed) or isinstance(names, str):
        raise ValueError(f"names must have one entry for each of the {len(listed):,} candidates")
    entries = []
    for candidate, name in zip(listed, texts, strict=True):
        cost = None
        if rules.cost is not None:
            cost = real_number(f"the cost of {name[:80]!r}", rules.cost(candidate), zero_allowed=True)
        entries.append(Entry(candidate, name, cost, (cost or 0) <= (rules.max_cost or math.inf)))
    return entries


def standing_of(entries: list[Entry[C]], number: int, track: Track, now: Standings) -> Standing[C]:
    entry, own = entries[number], track.state[number]
    fate: Fate
    if not own["entered"]:
        fate = "failed" if entry.affordable else "too costly"
    elif now.running[number]:
        fate = "won" if now.decided else "running"
    else:
        fate = "beaten" if now.finished[number] else "dropped"
    _, estimate, low, high = track.look(number)
    counts = int(own["seen"]), int(own["calls"])
    return Standing(
        entry.candidate,
        entry.name,
        number,
        fate,
        estimate,
        low,
        high,
        *counts,
        entry.cost,
        entry.error,
        (*entry.looks,),
    )


def result_of(
    entries: list[Entry[C]], track: Track, examples: Examples, first_error: BaseException | None
) -> RaceResult[C]:
    rules, entered, now = track.rules, track.state["entered"], track.standings()
    if not entered.any():
        raise _no_winner(entries) from first_error
    winners = _likeliest(now)[: rules.top]
    rest = np.lexsort((now.mean, ~now.running, ~entered))
    order = [*winners.tolist(), *rest[~np.isin(rest, winners)].tolist()]
    return RaceResult(
        best=entries[order[0]].candidate,
        winners=tuple(entries[number].candidate for number in winners),
        decided=now.decided,
        standings=tuple(standing_of(entries, number, track, now) for number in order),
        evaluations=track.evaluations,
        probe_evaluations=examples.probe_evaluations,
        full_evaluations=sum(each.affordable for each in entries) * len(examples.order),
        confidence=rules.confidence,
        higher_is_better=rules.higher_is_better,
    )


def live_state(entries: list[Entry[Any]], track: Track) -> tuple[str, float]:
    """A line on the race, and a share done that counts each halving of the field alike."""
    now = track.standings()
    running, ahead = max(1, int(now.running.sum())), _likeliest(now)
    leader = f", {shortened(entries[ahead[0]].name, 30)} ahead" if len(ahead) else ""
    line = f"{running:,} of {len(entries):,} running, {track.evaluations:,} evaluations{leader}"
    return line, 1 - math.log(running + 1) / math.log(len(entries) + 1)


def _likeliest(now: Standings) -> NDArray[np.intp]:
    """Those in the running, best first. A small sample's luck must not beat a large one's evidence."""
    running = np.flatnonzero(now.running)
    cautious = now.mean[running] + (0 if now.decided else now.error[running])
    return running[np.lexsort((now.mean[running], np.nan_to_num(cautious, nan=np.inf, posinf=np.inf)))]


def _no_winner(entries: list[Entry[Any]]) -> ValueError:
    if failed := next((each for each in entries if each.error is not None), None):
        return ValueError(
            f"every candidate failed, the first of them, {failed.name[:80]!r}, with {failed.error!r:.300}"
        )
    if entries:
        return ValueError(
            f"every candidate costs more than max_cost: the least is {min(each.cost or 0 for each in entries):g}"
        )
    return ValueError("a race needs at least one candidate")
