"""What an assessment returns."""

import math
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Estimate:
    """A figure with its uncertainty. It formats as "value +/- standard error".

    The error is that of a jackknife which leaves out one group of probes at a time, or a sixteenth of a training run,
    and then one split at a time. It is NaN where too few probes were ranked. The error of a worth is relative: 2.0 +/-
    0.4 means 20%. Where uniform samples of very different sizes all rank about as well as the coreset, it is widened to
    cover those sizes, so it is very large for a ranking near chance.

    Attributes:
        value: The figure itself.
        standard_error: Its standard error, which is NaN where too few probes were ranked to tell.
    """

    value: float
    standard_error: float

    def __format__(self, style: str) -> str:
        return f"{self.value:{style}} +/- {self.standard_error:{style}}".replace("nan", "?")


@dataclass(frozen=True)
class Agreement:
    """How well a subset's ranking agrees with the full set's, by the definitions of `rankcore.metrics`.

    Attributes:
        kendall_distance: The share of pairs in the wrong order. A tie counts half.
        kendall_tau: The rank correlation, from -1 to 1.
        sign_accuracy: The share of pairs with different full scores whose margin keeps its sign.
        top_k_overlap: The share of the best k probes that is found, where k is a quarter of those ranked in a split.
    """

    kendall_distance: Estimate
    kendall_tau: Estimate
    sign_accuracy: Estimate
    top_k_overlap: Estimate


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The probes that one split ranked, on a coreset that was chosen without them.

    Attributes:
        probes: Their columns in the loss matrix.
        subset_scores: Their scores on that coreset.
        full_scores: Their means over all examples.
    """

    probes: NDArray[np.intp]
    subset_scores: NDArray[np.float64]
    full_scores: NDArray[np.float64]


@dataclass(frozen=True)
class Forecast:
    """How well one kind of unseen model is expected to rank.

    Attributes:
        coreset: The agreement of the coreset's ranking with the full set's.
        uniform: The same for uniform samples of the same size, on the same pairs of probes.
        worth: The size of a uniform sample with the same Kendall distance, divided by the coreset's size.
        pairs: How many distinct pairs of probes the figures rest on.
        held_out: The scores behind the figures, split by split.
    """

    coreset: Agreement
    uniform: Agreement
    worth: Estimate
    pairs: int
    held_out: tuple[HeldOut, ...] = field(repr=False, compare=False)


@dataclass(frozen=True)
class Assessment:
    """Cross-validated forecasts for coresets of one size.

    Attributes:
        size: How many examples the coreset has.
        examples: How many examples the full set has.
        probes: How many columns the loss matrix has.
        groups: How many groups of related probes there are.
        chronological: Whether earlier checkpoints selected and later ones were ranked, as with fewer than four groups.
        method: The selector that was assessed.
        sampled_examples: How many rows the splits selected from.
        all: The forecast for models like the probes.
        frontier: The forecast for models like the best quarter of the probes. It is None if no two of those that
            differ were held out together.
        stronger: The forecast for models that beat every probe that selected. It is None if no two such probes differ.
        figure: What models are ranked by: their "mean", "weighted mean" or "mean of task means". For the last two, a
            uniform sample is one whose chances follow the examples' shares, so that it is uniform within each task.
        budget: What the coreset may cost, if that took the place of a size. `size` is then that of a uniform sample
            which costs as much.
        uses_probabilities: Whether the models' probabilities sharpened the coreset's scores. They never sharpen those
            of the uniform sample beside it.
    """

    size: int
    examples: int
    probes: int
    groups: int
    chronological: bool
    method: str
    sampled_examples: int
    all: Forecast
    frontier: Forecast | None
    stronger: Forecast | None
    figure: str = "mean"
    budget: float | None = None
    uses_probabilities: bool = False

    @property
    def kendall_distance(self) -> float:
        """The share of pairs that the coreset puts in the wrong order, among models like the probes."""
        return self.all.coreset.kendall_distance.value

    @property
    def uniform_kendall_distance(self) -> float:
        """The share of those pairs that a uniform sample of the same size puts in the wrong order."""
        return self.all.uniform.kendall_distance.value

    @property
    def kendall_tau(self) -> float:
        """The correlation of the coreset's ranking with the full set's, among models like the probes."""
        return self.all.coreset.kendall_tau.value

    @property
    def worth(self) -> float:
        """How many times as many examples a uniform sample needs to rank models like the probes as well."""
        return self.all.worth.value

    @property
    def forecasts(self) -> dict[str, Forecast]:
        """The forecasts that could be measured, under the names "all", "frontier" and "stronger"."""
        named = {"all": self.all, "frontier": self.frontier, "stronger": self.stronger}
        return {name: forecast for name, forecast in named.items() if forecast is not None}

    def as_dict(self) -> dict[str, Any]:
        """Convert the figures to plain JSON values, as `rankcore assess --json` prints them.

        Returns:
            The attributes and the four headline figures by name, with None for NaN and without the held-out scores.
        """
        headlines = ("kendall_distance", "uniform_kendall_distance", "kendall_tau", "worth")
        return {**{name: _plain(getattr(self, name)) for name in headlines}, **_plain(self)}


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value) if each.repr}
    return None if isinstance(value, float) and math.isnan(value) else value
