"""The options that describe a pairwise objective, and the objective that they give on a matrix."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, get_args

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.concave import Concave, custom_concave, require_concave
from rankcore._kernels.engine.objective import SUBMODULAR_SHAPES, GreedyObjective
from rankcore._kernels.engine.rows import DenseRows, exact_in_single, working_scale
from rankcore._matrix.shards import Shards
from rankcore._matrix.view import LARGE_SAMPLE, LossMatrix, MatrixView
from rankcore._methods.base import check_probes
from rankcore._methods.greedy import pairs as pair_rules
from rankcore._util.arguments import one_of, real_number, whole_number

Shape = Literal["split", "aligned", "hinge", "absolute"]
ConcaveName = Literal["sqrt", "log", "cap"]

SHAPES = get_args(Shape)
MAX_PAIRWISE_PROBES = 2048
CAP_PER_PICK, GAMMA = 1.0, 0.3  # In mean absolute votes.

WHY_NOT_SUBMODULAR = {
    "hinge": "a vote of the wrong sign lowers a pair's total, and so raises later gains",
    "absolute": "votes of opposite sign cancel, so one pick can raise another's gain",
}


class ObjectiveKeywords(TypedDict, total=False):
    objective: Shape
    concave: ConcaveName | Callable[[float], float]
    eta: float
    unit: float
    cap: float
    gamma: float
    pairs: Any
    pair_weights: Any
    pilot: int
    rank: int


@dataclass
class ObjectiveOptions:
    """None stands for the default, so that an option which has no effect can be refused."""

    objective: str | None = None
    concave: Any = None
    eta: float | None = None
    unit: float | None = None
    cap: float | None = None
    gamma: float | None = None
    pairs: Any = None
    pair_weights: Any = None
    pilot: int | None = None
    rank: int | None = None

    def refuse_unless(self, applies: bool, name: str, condition: str) -> None:
        if not applies and getattr(self, name) is not None:
            raise ValueError(f"the option {name!r} applies only {condition}")

    def default_objective(self, *, submodular: bool) -> None:
        """Hinge ranks held-out models best. Aligned stands in where other options rule it out."""
        if self.objective is not None:
            return
        implied = "sqrt" if self.eta is not None else "cap" if self.cap is not None else None
        concave_wanted = submodular or implied or self.concave is not None or self.unit is not None
        self.objective = "aligned" if concave_wanted and self.gamma is None else "hinge"
        if self.objective == "aligned" and self.concave is None:
            self.concave = implied or "log"

    def check_objective(self, probes: int) -> None:
        """Also fills in the other defaults."""
        if probes > MAX_PAIRWISE_PROBES:
            raise ValueError(
                f"losses has {probes:,} probes, and a pairwise objective takes at most {MAX_PAIRWISE_PROBES:,}"
            )
        hinge = one_of("objective", self.objective, SHAPES) == "hinge"
        self.refuse_unless(not hinge, "concave", "to objectives other than 'hinge'")
        self.refuse_unless(hinge, "gamma", "to objective='hinge'")
        if not hinge and not callable(self.concave):
            self.concave = one_of("concave", self.concave or "sqrt", ("sqrt", "log", "cap"))
        for name, owner in {"eta": "sqrt", "unit": "log", "cap": "cap"}.items():
            self.refuse_unless(self.concave == owner, name, f"to concave={owner!r}")
        for name in "eta", "unit", "cap", "gamma":
            if getattr(self, name) is not None:
                setattr(self, name, real_number(name, getattr(self, name), zero_allowed=name == "eta"))
        if self.pilot is not None:
            self.pilot = whole_number("pilot", self.pilot, 1, 2**62)
        for name in "pairs", "pair_weights":
            self.refuse_unless(self.rank is None, name, "without 'rank', whose directions take the place of pairs")
        if self.rank is not None:
            check_probes("greedy with rank", probes)
            self.rank = whole_number("rank", self.rank, 1, probes - 1)
            return
        self.pairs = pair_rules.checked_pairs("all" if self.pairs is None else self.pairs, probes)
        weights = "uniform" if self.pair_weights is None else self.pair_weights
        self.pair_weights = pair_rules.checked_weights(weights, self.pairs, probes)

    def require_submodular(self, who: str, mend: str) -> None:
        if one_of("objective", self.objective, SHAPES) not in SUBMODULAR_SHAPES:
            raise ValueError(
                f"{who} needs a submodular objective, and {self.objective!r} is not: "
                f"{WHY_NOT_SUBMODULAR[str(self.objective)]}. {mend}"
            )

    def gpu_columns(self, probes: int) -> int | None:
        return None if callable(self.concave) else probes + (self.rank or 0)

    def as_json(self) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            if callable(value):
                return f"custom: {getattr(value, '__name__', type(value).__name__)}"
            return value.tolist() if isinstance(value, np.ndarray) else value

        values = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        return {name: plain(value) for name, value in values.items() if value is not None}

    def build(self, losses: LossMatrix, size: int, seed: int, *, submodular: bool) -> GreedyObjective:
        # A user's function takes votes in the user's units.
        magnitude = 1.0 if callable(self.concave) else working_scale(losses.high - losses.low)
        view = MatrixView(losses.values, float(np.copysign(magnitude, losses.scale)))
        means = losses.means if self.pilot is None else _pilot_means(view, self.pilot, seed)
        needs_sample = self.rank is not None or self.concave in ("log", "cap", None)
        sample = view.rows(view.spaced_rows(LARGE_SAMPLE if needs_sample else 1))

        basis = np.empty((0, losses.probes))
        if self.rank is None:
            first, second = pair_rules.choose_pairs(self.pairs, means)
            weights = pair_rules.weigh_pairs(self.pair_weights, means[second] - means[first])
        else:
            basis = _principal_directions(sample, self.rank)
            first, second = np.full(self.rank, losses.probes), losses.probes + 1 + np.arange(self.rank)
            weights = np.ones(self.rank)
        heaviest = float(weights.max())

        if self.objective in ("aligned", "hinge"):
            true_values = _with_projections(means[None], basis)[0]
            margins = true_values[second] - true_values[first]
            first, second = np.where(margins < 0, second, first), np.where(margins < 0, first, second)
            weights = weights * (margins != 0)

        some = slice(None, None, max(1, len(first) // 256))
        values = _with_projections(sample, basis)
        typical_vote = float(np.abs(values[:, second[some]] - values[:, first[some]]).mean()) or 1.0
        concave = self._concave(typical_vote, magnitude, size)
        if submodular:
            require_concave(concave, size * (losses.high - losses.low))
        gain_unit = heaviest * concave.gain_unit(magnitude)
        ends = first.astype(np.int32), second.astype(np.int32)
        return GreedyObjective(
            str(self.objective), concave, losses.probes, *ends, weights / heaviest, view.scale, gain_unit, basis
        )

    def _concave(self, typical_vote: float, scale: float, size: int) -> Concave:
        def given_or(given: float | None, default: float) -> float:
            return default if given is None else given * scale

        if self.objective == "hinge":
            return Concave("cap", size * given_or(self.gamma, GAMMA * typical_vote))
        if callable(self.concave):
            return custom_concave(self.concave)
        parameters = {
            "sqrt": given_or(self.eta, 0),
            "log": given_or(self.unit, typical_vote),
            "cap": given_or(self.cap, CAP_PER_PICK * size * typical_vote),
        }
        return Concave(self.concave, parameters[self.concave])


def voting_rows(objective: GreedyObjective, values: NDArray[Any] | Shards, low: float, high: float) -> DenseRows:
    """`values`, which lie from `low` to `high`, as rows for this objective. Shards are read whole."""
    values = np.asarray(values) if isinstance(values, Shards) else values
    rounding = 2.0**-23 * abs(objective.scale)
    error = 0.0 if exact_in_single(values) else rounding * max(abs(low), abs(high))
    if len(objective.basis):
        error = (error + rounding * (high - low) * objective.columns) * float(np.abs(objective.basis).sum(1).max())
    return DenseRows(values, objective.scale, vote_error=error)


def _pilot_means(view: MatrixView, count: int, seed: int) -> NDArray[np.float64]:
    rows = np.sort(np.random.default_rng(seed).choice(view.examples, min(count, view.examples), replace=False))
    sums = np.sum([view.rows(rows[block]).sum(0) for block in view.blocks(len(rows))], axis=0)
    return np.asarray((sums - sums.min()) / len(rows), np.float64)


def _principal_directions(sample: NDArray[np.float64], rank: int) -> NDArray[np.float64]:
    """Of the rows centred over the probes; each direction sums to zero."""
    centred = sample - sample[:, :1]
    centred -= centred.mean(1, keepdims=True)
    gram = centred.T @ centred
    gram -= (np.trace(gram) or 1) / len(gram)  # Puts the direction of all ones last, even among those with no variance.
    return np.ascontiguousarray(np.linalg.eigh(gram)[1][:, : -rank - 1 : -1].T)


def _with_projections(rows: NDArray[np.float64], basis: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.hstack([rows, np.zeros((len(rows), 1)), (rows - rows[:, :1]) @ basis.T])
