"""Who is evaluated next, and on how many rows. Nothing here can make a race wrong: it only sets the cost.

All of a round is planned at once, so the order in which its results arrive changes nothing.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rankcore._race.ladder import Floats
from rankcore._race.track import Mask, Standings, Step, Track

Numbers = NDArray[np.intp]
Plan = tuple[Numbers, Floats]
"""Candidates, and the sizes that their samples are to have."""

# The first samples have this size at least, and together cost this share of a pass.
FIRST_SIZE, FIRST_PASSES = 12, 0.1
# The factors by which one call may lower a candidate's variance.
LEAST_GROWTH, MOST_GROWTH = 1.3, 2.2
# A call aims at this share of what would drop its candidate, since luck often does the rest.
AIM = 0.4
# After this many passes, and rows of its own, the favourite is evaluated in full: that sharpens every other estimate.
PILOT_PASSES, PILOT_SIZE = 0.5, 150
# Before that, short heats of this share of a pass pick it from among the best few.
HEAT_PASSES = 0.15
MEDIAN_CALLS = 8


def next_round(track: Track) -> list[Step]:
    """Empty once the race is decided, or its budget is spent."""
    state, now = track.state, track.standings()
    if now.decided:
        # A bar that an upper bound set can rise again, or go when its leader fails.
        if not track.rules.loss_range:
            state["dropped"] |= ~now.running
        return []
    if track.budget_left <= 0:
        return []
    track.steer(now)
    unfinished = now.running & ~now.finished
    if (new := np.flatnonzero(unfinished & (state["size"] == 0))).size:
        return track.steps(*_first_samples(track, now, new))
    if (blind := np.flatnonzero(unfinished & np.isinf(now.error))).size:
        plan = _within_calls(track, blind, state["size"][blind] * 2 * MOST_GROWTH)
    else:
        plan = _later_samples(track, now, unfinished)
    return track.steps(*_within_budget(track, now, *plan))


def _first_samples(track: Track, now: Standings, new: Numbers) -> Plan:
    size = max(FIRST_SIZE, FIRST_PASSES * track.rows / track.field_size, track.rules.call_cost)
    if now.running.sum() <= track.rules.top and not track.rules.loss_range:
        size = track.rows
    each = track.budget_left / len(new)
    # A sample far smaller than a call's cost would waste the call, so that may take up to a third of the budget.
    affordable = max(each / math.log2(len(new) + 1), min(track.rules.call_cost, each / 3))
    return new, np.full(len(new), max(1.0, min(size, affordable)))


def _later_samples(track: Track, now: Standings, unfinished: Mask) -> Plan:
    rules, sizes = track.rules, track.state["size"]
    # A small sample with no bad loss has no spread, so the field's usual error stands in for its own.
    usual = (
        np.median(now.error[unfinished] * np.sqrt(sizes[unfinished]))
        / np.sqrt(sizes.clip(1))
        * (1 - sizes / track.rows)
    )
    errors = np.where(unfinished, np.maximum(now.error, 0.7 * usual), 0)
    top = min(rules.top, int(now.running.sum()))

    def bar(caution: float) -> float:
        """Where the bar would end up, if every mean were this many errors above its estimate."""
        return float(np.partition((now.mean + caution * errors)[now.running], top - 1)[top - 1]) - rules.tolerance

    ranking = np.argsort(np.where(now.running, now.mean + errors, np.inf), kind="stable")
    favourites = ranking[:top][unfinished[ranking[:top]]]
    # Whoever would be dropped if the best estimates came true can wait.
    wanted = unfinished & (now.low <= bar(0))
    wanted[favourites] = False
    if len(favourites) and _is_time_to_finish(track, now, int(favourites[0]), bool(wanted.any())):
        size = sizes[favourites[0]]
        if wanted.any() and (count := int(HEAT_PASSES * track.rows / size)) >= 2:
            heat = ranking[:count][unfinished[ranking[:count]]]
            return _within_calls(track, heat, np.clip(MOST_GROWTH * size, 1.5 * sizes[heat], 4 * sizes[heat]))
        return favourites[:1], np.array([float(track.rows)])
    wanted[favourites] = True
    chosen = np.flatnonzero(wanted if wanted.any() else unfinished)

    old, gaps, reaches = sizes[chosen], now.mean[chosen] - bar(1), (now.mean - now.low)[chosen]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        growth = np.where(gaps > 0, AIM * (reaches / gaps) ** 2, np.inf).clip(LEAST_GROWTH, MOST_GROWTH)
    grown = track.ladder.grown(old, growth).clip(old * math.sqrt(LEAST_GROWTH), old * MOST_GROWTH)
    # This step balances the cost of one more call against that of going too far.
    worth_a_call = old + rules.call_cost + np.sqrt(rules.call_cost * old)
    return _within_calls(track, chosen, np.max([grown, worth_a_call, _paced(track, now, chosen, bar(2))], axis=0))


def _is_time_to_finish(track: Track, now: Standings, favourite: int, has_rivals: bool) -> bool:
    """A favourite that might yet be dropped goes on in steps, like any other."""
    if track.rules.loss_range or track.budget_left < (1 + has_rivals) * track.rows:
        return False
    if len(now.leaders) == track.rules.top:
        return bool(now.mean[favourite] + 2 * now.error[favourite] < now.mean[now.leaders[-1]] and not has_rivals)
    is_tried = track.state["size"][favourite] > min(PILOT_SIZE, track.rows / 8)
    return not has_rivals or (is_tried and not len(now.leaders) and track.evaluations > PILOT_PASSES * track.rows)


def _paced(track: Track, now: Standings, chosen: Numbers, bar: float) -> Floats:
    """The least sizes from which even steps can drop the median candidate within `MEDIAN_CALLS`."""
    state = track.state
    known = state["entered"] & np.isfinite(now.error)
    ahead = known & now.running & (now.low < bar)
    if 2 * ahead.sum() < track.field_size:
        return np.zeros(len(chosen))
    gap, reach = (
        np.median(now.mean[known]) - bar,
        np.median((now.mean - now.low)[ahead] * np.sqrt(state["size"][ahead])),
    )
    goal = min(track.rows / 2, 3 * (reach / max(gap, reach / track.rows)) ** 2) if reach else track.rows / 2
    old, calls_left = state["size"][chosen], MEDIAN_CALLS - state["calls"][chosen]
    return np.where(calls_left > 0, old * (goal / old) ** (1 / calls_left.clip(1)), 0)


def _within_calls(track: Track, chosen: Numbers, sizes: Floats) -> Plan:
    """Fewer than half of the field may go past `MEDIAN_CALLS`. For the others, that call is the last."""
    calls, unfinished = track.state["calls"], track.state["seen"] < track.rows
    past = int(((calls > MEDIAN_CALLS) | ((calls == MEDIAN_CALLS) & unfinished)).sum())
    last = np.flatnonzero(calls[chosen] == MEDIAN_CALLS - 1)
    allowed = max(0, (track.field_size - 1) // 2 - past)
    if track.rules.budget is None:
        sizes[last[np.argsort(sizes[last], kind="stable")[allowed:]]] = track.rows
    return chosen, sizes


def _within_budget(track: Track, now: Standings, chosen: Numbers, sizes: Floats) -> Plan:
    """A round gets the share of the budget that halving would give it, and the best estimates come first."""
    if track.rules.budget is None:
        return chosen, sizes
    order, left = np.argsort(now.mean[chosen], kind="stable"), track.budget_left
    old = track.state["size"][chosen[order]]
    more = np.minimum(sizes[order], track.rows) - old
    count = max(track.rules.top + 1, int(np.searchsorted(more.cumsum(), left / math.log2(len(chosen) + 1))))
    return chosen[order[:count]], (old + more * min(1, left / max(more[:count].sum(), 1)))[:count]
