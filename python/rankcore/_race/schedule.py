"""Who is evaluated next, on how many rows, and at what risk. Lower is better here, and candidates are numbers.

A race errs only if the lower bound of one of the best ever lies above its true mean. So each candidate has the same
risk to spend over its looks, whatever the size of the field, and the order of the work cannot cause an error.
"""

import math
import os
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankcore import _native
from rankcore._race.examples import Examples
from rankcore._race.ladder import Floats, Ladder
from rankcore._race.rules import Rules


def T(name: str, value: float) -> float:
    return float(os.environ.get(name, value))


Mask = NDArray[np.bool_]

FIRST_SIZE, FIRST_PASSES = T("M0", 12), T("F0", 0.1)
# The factors by which one call may lower a candidate's variance.
LEAST_GROWTH, MOST_GROWTH = T("GMIN", 1.3), T("GMAX", 2.5)
# A sample of this share of the rows is not worth another call: the candidate is evaluated on all.
NEARLY_ALL = T("FIN", 0.85)
# After this many passes the leader is evaluated in full, since its losses sharpen every other estimate.
PILOT_PASSES = T("PILOT", 0.7)
# A new guide is learned whenever the evaluations have grown by this factor.
GUIDE_GROWTH = T("REF", 1.25)
MEDIAN_CALLS = int(T("MC", 8))
# With a known range of losses, this share of the risk goes to the upper bounds.
UPPER_SHARE = 0.1

STATE = np.dtype(
    [
        ("handicap", float),  # The term for its cost.
        ("size", float),  # What its last sample was to have.
        ("risk", float),  # What is left for its lower bound.
        ("upper_risk", float),
        ("seen", np.int64),
        ("calls", np.int64),
        ("entered", bool),  # False once it has failed, or if it never started.
        ("dropped", bool),  # For good: its model may be gone.
    ]
)


class Step(NamedTuple):
    candidate: int
    size: float
    level: float
    share: float
    """Of the risk that the candidate has left."""


class Standings(NamedTuple):
    """Means and their bounds include the handicaps."""

    mean: Floats
    low: Floats
    high: Floats
    error: Floats
    finished: Mask
    running: Mask
    """Those that may be among the best, or that set the bar."""
    leaders: NDArray[np.intp]
    decided: bool


class Schedule:
    """Works in rounds. All of a round is planned at once, so the order in which its results arrive changes nothing."""

    def __init__(self, examples: Examples, rules: Rules, seed: int) -> None:
        self._rules, self._rows, self._has_probes = rules, len(examples.order), bool(examples.probes.size)
        self.field = _native.RaceField(self._rows, examples.weights, examples.probes, seed)
        for loss in rules.loss_range or ():
            self.field.widen(rules.sign * loss)
        self._ladder = Ladder(self.field.lean_classes())
        self.state = np.zeros(0, STATE)
        self.evaluations = self._arrivals = self._guided_at = 0
        self._guide_leader = -1

    def add(self, handicaps: list[float], entered: list[bool]) -> None:
        new = np.zeros(len(handicaps), STATE)
        new["handicap"], new["entered"] = handicaps, entered
        risk = (1 - self._rules.confidence) / self._rules.top
        if self._rules.loss_range is None:
            new["risk"] = new["upper_risk"] = risk
        else:
            # Any rival's upper bound could drop the best, so all that ever arrive share this risk.
            self._arrivals += 1
            share = 1 / (self._arrivals * (self._arrivals + 1) * max(1, len(new)))
            new["risk"], new["upper_risk"] = (
                risk * (1 - UPPER_SHARE),
                (1 - self._rules.confidence) * UPPER_SHARE * share,
            )
        self.state = np.concatenate([self.state, new])
        self.field.add_candidates(len(new))

    def record(self, step: Step, losses: Floats) -> int:
        """Returns on how many rows the candidate has now been evaluated."""
        own = self.state[step.candidate]
        risk, upper_risk = own["risk"] * step.share, own["upper_risk"] * step.share
        self.field.record(step.candidate, losses, risk, upper_risk)
        own["risk"] -= risk
        own["upper_risk"] -= upper_risk
        own["size"] = step.size
        own["seen"] += len(losses)
        own["calls"] += bool(len(losses))
        return int(own["seen"])

    def whole(self, candidate: int) -> Step:
        return Step(candidate, self._rows, math.inf, 0)

    def standings(self) -> Standings:
        state, top = self.state, self._rules.top
        mean, low, high, error = self.field.estimates().T
        mean, low, high = (each + state["handicap"] for each in (mean, low, high))
        able = state["entered"] & ~state["dropped"]
        finished = state["entered"] & (state["seen"] == self._rows)
        # Without a known range, one unseen loss could be of any size, so only a full evaluation can set the bar.
        ceiling = np.where(able if self._rules.loss_range else able & finished, high, np.inf)
        leaders = np.argsort(ceiling, kind="stable")[:top]
        leaders = leaders[np.isfinite(ceiling[leaders])]
        bar = ceiling[leaders[-1]] - self._rules.tolerance if len(leaders) == top else np.inf
        running = able & (low < bar)
        running[leaders] = True
        return Standings(mean, low, high, error, finished, running, leaders, bool(running.sum() == len(leaders)))

    def next_round(self) -> list[Step]:
        """Empty once the race is decided, or the budget is spent."""
        state, now = self.state, self.standings()
        if now.decided:
            state["dropped"] |= ~now.running
            return []
        open_ = now.running & ~now.finished
        if (new := np.flatnonzero(open_ & (state["size"] == 0))).size:
            return self._steps(*self._first_sizes(new, int(now.running.sum())))
        self._steer(now)
        chosen, sizes = self._next_sizes(now, open_)
        return self._steps(*self._affordable(chosen, sizes, now))

    def _first_sizes(self, new: NDArray[np.intp], running: int) -> tuple[NDArray[np.intp], Floats]:
        size = max(FIRST_SIZE, FIRST_PASSES * self._rows / self._field_size(), self._rules.call_cost)
        if running <= self._rules.top and not self._rules.loss_range:
            size = self._rows
        left = self._rules.most_evaluations - self.evaluations
        return new, np.full(len(new), max(1, min(size, left / len(new) / math.log2(len(new) + 1))), float)

    def _steer(self, now: Standings) -> None:
        seen = int(self.state["seen"].sum())
        leader = int(now.leaders[0]) if len(now.leaders) and now.finished[now.leaders[0]] else -1
        # Until a good part of the rows has been seen, the candidates say too little about them.
        due = max(GUIDE_GROWTH * self._guided_at, 0 if self._has_probes else T("FIRST", 0.3) * self._rows)
        if seen > due or leader != self._guide_leader:
            self.field.steer(np.where(self.state["entered"], now.mean - self.state["handicap"], np.nan))
            self._ladder, self._guided_at, self._guide_leader = Ladder(self.field.lean_classes()), seen, leader

    def _next_sizes(self, now: Standings, open_: Mask) -> tuple[NDArray[np.intp], Floats]:
        rules, sizes = self._rules, self.state["size"]
        if (blind := np.flatnonzero(open_ & np.isinf(now.error))).size:
            return blind, sizes[blind] * MOST_GROWTH
        # A small sample with no bad loss has no spread, so the field's usual error stands in for its own.
        usual = np.median(now.error[open_] * np.sqrt(sizes[open_])) / np.sqrt(sizes.clip(1))
        errors = np.where(open_, np.maximum(now.error, T("USUAL", 0.7) * usual * (1 - sizes / self._rows)), 0)
        cautious = np.where(now.running, now.mean + T("CB", 1) * errors, np.inf)
        favourites = np.argsort(cautious, kind="stable")[: min(rules.top, int(now.running.sum()))]
        unproven = favourites[~now.finished[favourites]]
        # Whoever would be dropped if the best estimates came true can wait.
        hope = np.sort(now.mean[now.running])[len(favourites) - 1] - rules.tolerance
        wanted = open_ & (now.low <= hope)
        wanted[unproven] = False
        if not rules.loss_range:
            spent, left = self.state["seen"].sum(), rules.most_evaluations - self.evaluations
            pilot_is_over = spent > PILOT_PASSES * self._rows and not now.finished.any() and sizes[favourites[0]] > min(T("PSIZE", 150), self._rows / 8)
            if len(unproven) and (pilot_is_over or not wanted.any()) and left >= (1 + wanted.any()) * self._rows:
                return unproven[:1], np.array([float(self._rows)])
        wanted[unproven] = True
        chosen = np.flatnonzero(wanted if wanted.any() else open_)
        # Each call aims at the size that would just drop its candidate.
        gaps = now.mean[chosen] - (cautious[favourites[-1]] - rules.tolerance)
        reaches = now.mean[chosen] - now.low[chosen]
        with np.errstate(divide="ignore", invalid="ignore"):
            growth = np.where(gaps > 0, T("AIM", 0.55) * (reaches / gaps) ** 2, np.inf).clip(LEAST_GROWTH, MOST_GROWTH)
        old = sizes[chosen]
        grown = self._ladder.grown(old, growth).clip(old * T("SMIN", 1.15), old * MOST_GROWTH)
        # This step balances the cost of one more call against that of going too far.
        grown = np.maximum(grown, old + rules.call_cost + np.sqrt(rules.call_cost * old))
        bar = np.sort((now.mean + T("CB2", 2) * errors)[now.running])[len(favourites) - 1] - rules.tolerance
        return chosen, self._within_calls(chosen, np.maximum(grown, self._paced(chosen, now, bar)))

    def _paced(self, chosen: NDArray[np.intp], now: Standings, bar: float) -> Floats:
        """The least sizes from which even steps can drop the median candidate within `MEDIAN_CALLS`."""
        state = self.state
        known = state["entered"] & np.isfinite(now.error)
        ahead = known & now.running & (now.low < bar)
        if 2 * ahead.sum() < self._field_size():
            return np.zeros(len(chosen))
        gap = np.median(now.mean[known]) - bar
        spread = np.median(((now.mean - now.low) * np.sqrt(state["size"]))[ahead])
        goal = min(self._rows * T("GOALF", 0.5), T("GOAL", 3) * (spread / gap) ** 2 if gap > 0 else np.inf)
        old, calls_left = state["size"][chosen], np.maximum(MEDIAN_CALLS - state["calls"][chosen], 1)
        return np.asarray(old * (goal / old) ** (1 / calls_left) * (state["calls"][chosen] < MEDIAN_CALLS))

    def _within_calls(self, chosen: NDArray[np.intp], sizes: Floats) -> Floats:
        """Fewer than half of the field may go past `MEDIAN_CALLS`. For the others, that call is the last."""
        calls, unfinished = self.state["calls"], self.state["seen"] < self._rows
        past = int(((calls > MEDIAN_CALLS) | ((calls == MEDIAN_CALLS) & unfinished)).sum())
        last = np.flatnonzero(calls[chosen] == MEDIAN_CALLS - 1)
        allowed = max(0, (self._field_size() - 1) // 2 - past)
        if self._rules.budget is None:
            sizes[last[np.argsort(sizes[last], kind="stable")[allowed:]]] = self._rows
        return sizes

    def _affordable(self, chosen: NDArray[np.intp], sizes: Floats, now: Standings) -> tuple[NDArray[np.intp], Floats]:
        """Under a budget, a round gets the share that halving would give it, and the best estimates come first."""
        if self._rules.budget is None:
            return chosen, sizes
        order = np.argsort(now.mean[chosen], kind="stable")
        chosen, sizes = chosen[order], np.minimum(sizes[order], self._rows)
        old, left = self.state["size"][chosen], self._rules.budget - self.evaluations
        spent = np.cumsum(sizes - old)
        count = max(self._rules.top + 1, int(np.searchsorted(spent, left / math.log2(len(chosen) + 1))))
        chosen, sizes, old = chosen[:count], sizes[:count], old[:count]
        return chosen, old + (sizes - old) * min(1, left / max((sizes - old).sum(), 1))

    def _steps(self, chosen: NDArray[np.intp], sizes: Floats) -> list[Step]:
        rows, left = self._rows, self._rules.most_evaluations - self.evaluations
        nearly_all = (sizes >= min(NEARLY_ALL * rows, rows - self._rules.call_cost)) & (
            rows - self.state["seen"][chosen] <= left
        )
        sizes = np.where(nearly_all, rows, np.minimum(sizes, rows))
        levels = np.where(sizes >= rows, np.inf, self._ladder.levels(sizes))
        before, after, end = (self._spending(each) for each in (self.state["size"][chosen], sizes, np.array(rows)))
        shares = ((after - before) / (end - before + 1e-12)).clip(1e-9, 0.99)
        return list(map(Step, chosen.tolist(), sizes.tolist(), levels.tolist(), shares.tolist()))

    def _spending(self, sizes: Floats) -> Floats:
        """Risk is spent evenly on each doubling of the sample, once the field's samples cost about a pass."""
        return np.log1p(T("SP", 2) * self._field_size() * np.minimum(sizes / self._rows, T("FEND", NEARLY_ALL)))

    def _field_size(self) -> int:
        return max(1, int(self.state["entered"].sum()))
