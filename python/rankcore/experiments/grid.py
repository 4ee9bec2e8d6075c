"""Which selectors run, at which sizes, from how many probes, and how often."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from rankcore._matrix.arranging import MAX_PROBES
from rankcore._methods import METHODS
from rankcore._methods.keywords import SharedOptions
from rankcore._util.arguments import real_number, whole_number
from rankcore.bench.selector import parse

FRACTIONS = (0.001, 0.003, 0.01, 0.03, 0.1)
PROBES = (16, 32, 64, 128)
SEEDS = 10
ABLATIONS = (
    "quadrature:weighted=False",
    "greedy:objective=absolute",
    "greedy:objective=absolute,concave=cap",
    "greedy:objective=split",
    "greedy:objective=aligned",
    "greedy:objective=aligned,concave=log",
    "greedy:objective=aligned,concave=cap",
    "greedy:objective=aligned,pair_weights=near-tie",
    "greedy:objective=aligned,pairs=64",
    "greedy:objective=aligned,rank=8",
    "greedy:objective=aligned,optimizer=sieve",
)
FAMILIES = {"methods": tuple(METHODS), "ablations": ABLATIONS}


class GridPoint(NamedTuple):
    selector: str
    probes: int
    size: int
    repeat: int


@dataclass
class Grid:
    selectors: Any
    fractions: Any
    probes: Any
    seeds: int

    def __post_init__(self) -> None:
        names = _listed("selectors", self.selectors)
        for name in names:
            if not (isinstance(name, str) and name in FAMILIES):
                method_and_options(name)
        self.named = [name for name in names if name not in FAMILIES]
        self.selectors = list(dict.fromkeys(each for name in names for each in FAMILIES.get(name, [name])))
        self.fractions = [real_number("each fraction", each, below=1) for each in _listed("fractions", self.fractions)]
        self.probes = [whole_number("probes", each, 2, MAX_PROBES) for each in _listed("probes", self.probes)]
        self.seeds = whole_number("seeds", self.seeds, 1, 10_000)

    def points(self, examples: int) -> list[GridPoint]:
        """Seed by seed, so that a run which is cut short has covered the whole grid."""
        sizes = sorted({max(1, round(fraction * examples)) for fraction in self.fractions})
        ways = itertools.product(range(self.seeds), sorted(set(self.probes)), sizes, self.selectors)
        return [GridPoint(selector, probes, size, repeat) for repeat, probes, size, selector in ways]


def method_and_options(selector: str) -> tuple[str, dict[str, Any]]:
    method, options = parse(selector)
    if method not in METHODS:
        raise ValueError(f"experiments cannot run {selector!r}: name one of {', '.join([*FAMILIES, *METHODS])}")
    if shared := sorted(options.keys() & SharedOptions.__optional_keys__ - {"weighted"}):
        raise ValueError(f"{selector} sets {shared[0]}, which is no option of a method: leave it out")
    return method, options


def _listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list, not {values!r}")
    if not (values := list(values)):
        raise ValueError(f"{name} is empty: give at least one")
    return list(values)
