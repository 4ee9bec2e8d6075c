"""The state of a race, and what it proves. Lower is better here, and candidates are numbers.

A race errs only if the lower bound of one of the best ever lies above its true mean. So each candidate has the same
risk to spend over its looks, whatever the size of the field, and the order of the work cannot cause an error.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankcore import _native
from rankcore._race.examples import Examples
from rankcore._race.ladder import Floats, Ladder
from rankcore._race.results import Look
from rankcore._race.rules import Rules

Mask = NDArray[np.bool_]

# A sample of this share of the rows is not worth another call: the candidate is evaluated on all.
NEARLY_ALL = 0.85
# Without probes, the first guide waits for this many passes. Another is learned whenever they have grown by a factor.
FIRST_GUIDE, GUIDE_GROWTH = 0.3, 1.25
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
    error: Floats
    finished: Mask
    running: Mask
    """Those that may be among the best, or that set the bar."""
    leaders: NDArray[np.intp]
    decided: bool


class Track:
    def __init__(self, examples: Examples, rules: Rules, seed: int) -> None:
        self.rules, self.rows, self._has_probes = rules, len(examples.order), bool(examples.probes.size)
        self.field = _native.RaceField(self.rows, examples.weights, examples.probes, seed)
        if rules.loss_range:
            self.field.set_range(*sorted(rules.sign * loss for loss in rules.loss_range))
        self.ladder = Ladder(self.field.lean_classes())
        self.state = self._room = np.zeros(0, STATE)
        self.evaluations = self._arrivals = self._guided_at = 0
        self._guide_leader = -1

    @property
    def budget_left(self) -> float:
        return math.inf if self.rules.budget is None else self.rules.budget - self.evaluations

    @property
    def field_size(self) -> int:
        return max(1, int(self.state["entered"].sum()))

    def add(self, handicaps: list[float], entered: list[bool]) -> None:
        new, risk = np.zeros(len(handicaps), STATE), 1 - self.rules.confidence
        new["handicap"], new["entered"] = handicaps, entered
        new["risk"] = new["upper_risk"] = risk / self.rules.top
        if self.rules.loss_range is not None:
            # Any rival's upper bound could drop the best, so all that ever arrive share this risk.
            self._arrivals += 1
            new["upper_risk"] = risk * UPPER_SHARE / (self._arrivals * (self._arrivals + 1) * len(new))
            new["risk"] *= 1 - UPPER_SHARE
        before, after = len(self.state), len(self.state) + len(new)
        if after > len(self._room):
            self._room = np.concatenate([self.state, np.zeros(after, STATE)])
        self.state = self._room[:after]
        self.state[before:] = new
        self.field.add_candidates(len(new))

    def steps(self, chosen: NDArray[np.intp], sizes: Floats) -> list[Step]:
        """The steps that bring these candidates' samples to these sizes."""
        rows, old = self.rows, self.state[chosen]
        is_last = (sizes >= min(NEARLY_ALL * rows, rows - self.rules.call_cost)) & (
            rows - old["seen"] <= self.budget_left
        )
        sizes = np.where(is_last, rows, np.minimum(sizes, rows))
        levels = np.where(sizes >= rows, np.inf, self.ladder.levels(sizes))
        # Risk is spent evenly on each doubling of the sample, where dropping a candidate saves the most: from the size
        # at which the field's samples cost half a pass, up to half of the rows.
        before, after, end = (
            np.log1p(2 * self.field_size * np.minimum(each / rows, 0.5)) for each in (old["size"], sizes, rows)
        )
        shares = ((after - before) / (end - before + 1e-12)).clip(1e-9, 0.99)
        return list(map(Step, chosen.tolist(), sizes.tolist(), levels.tolist(), shares.tolist()))

    def draw(self, step: Step) -> tuple[Step, NDArray[np.uint32]] | None:
        """A step's new rows. Their number is random, so the step shrinks until the budget allows them, if it can."""
        old = self.state["size"].item(step.candidate)
        while self.budget_left > 0:
            if len(rows := self.field.draw(step.candidate, step.level)) <= self.budget_left:
                return step, rows
            if step.size - old < 1:
                break
            (step,) = self.steps(np.array([step.candidate]), np.array([(old + step.size) / 2]))
        return None

    def record(self, step: Step, losses: Floats) -> None:
        handicap, _, risk, upper_risk, seen, calls, *flags = self.state[step.candidate].item()
        kept, seen, calls = 1 - step.share, seen + len(losses), calls + bool(len(losses))
        self.state[step.candidate] = (handicap, step.size, risk * kept, upper_risk * kept, seen, calls, *flags)
        # This comes last, since a Ctrl-C that is pressed during it is raised right after it.
        self.field.record(step.candidate, losses, risk * step.share, upper_risk * step.share)

    def look(self, candidate: int) -> Look:
        """In the user's direction. The bounds widen if a lower loss than any before has been seen since."""
        mean, low, high = self.field.estimate(candidate)
        ends = (-mean, -high, -low) if self.rules.higher_is_better else (mean, low, high)
        return Look(self.state["seen"].item(candidate), *ends)

    def standings(self) -> Standings:
        state, top = self.state, self.rules.top
        mean, low, high, error = self.field.estimates().T
        mean, low, high = (each + state["handicap"] for each in (mean, low, high))
        able = state["entered"] & ~state["dropped"]
        finished = state["entered"] & (state["seen"] == self.rows)
        # Without a known range, one unseen loss could be of any size, so only a full evaluation can set the bar.
        ceiling = np.where(able if self.rules.loss_range else able & finished, high, np.inf)
        leaders = np.flatnonzero(np.isfinite(ceiling))
        leaders = leaders[np.argsort(ceiling[leaders], kind="stable")[:top]]
        bar = ceiling[leaders[-1]] - self.rules.tolerance if len(leaders) == top else np.inf
        running = able & (low < bar)
        running[leaders] = True
        # The winners' order must be shown too. Among those evaluated in full, it always is.
        ranked = leaders[np.argsort(mean[leaders], kind="stable")]
        is_ordered = (low[ranked[1:]] >= np.maximum.accumulate(high[ranked[:-1]]) - self.rules.tolerance).all()
        decided = bool(running.sum() == len(leaders) and is_ordered)
        return Standings(mean, low, error, finished, running, leaders, decided)

    def steer(self, now: Standings) -> None:
        """Learns a new guide, if there is much more to learn it from, or a new best."""
        seen = int(self.state["seen"].sum())
        leader = int(now.leaders[0]) if len(now.leaders) and now.finished[now.leaders[0]] else -1
        due = max(GUIDE_GROWTH * self._guided_at, 0 if self._has_probes else FIRST_GUIDE * self.rows)
        if seen > due or leader != self._guide_leader:
            self.field.steer(np.where(self.state["entered"], now.mean - self.state["handicap"], np.nan))
            self.ladder, self._guided_at, self._guide_leader = Ladder(self.field.lean_classes()), seen, leader
