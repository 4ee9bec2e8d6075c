"""The selection methods, by name."""

import dataclasses
from typing import Any

from rankcore._methods.base import Method
from rankcore._methods.dpp import Dpp
from rankcore._methods.gradient_matching import GradientMatching
from rankcore._methods.greedy import Greedy
from rankcore._methods.herding import Herding
from rankcore._methods.leverage import Leverage
from rankcore._methods.quadrature import Quadrature
from rankcore._methods.stratified import Stratified
from rankcore._methods.top import TopLoss, TopVariance
from rankcore._methods.uniform import Uniform
from rankcore._util.arguments import one_of

METHODS: dict[str, type[Method]] = {
    "quadrature": Quadrature,
    "greedy": Greedy,
    "dpp": Dpp,
    "leverage": Leverage,
    "herding": Herding,
    "gradient-matching": GradientMatching,
    "uniform": Uniform,
    "stratified": Stratified,
    "top-loss": TopLoss,
    "top-variance": TopVariance,
}


def option_names(method: str) -> list[str]:
    return [field.name for field in dataclasses.fields(METHODS[one_of("method", method, METHODS)])]


def create_method(method: str, options: dict[str, Any]) -> Method:
    known = option_names(method)
    for name in options:
        if name not in known:
            owners = [repr(other) for other in METHODS if name in option_names(other)]
            hint = f"it belongs to {' and '.join(owners)}" if owners else f"its options: {', '.join(known) or 'none'}"
            raise ValueError(f"method {method!r} does not use the option {name!r} ({hint})")
    return METHODS[method](**options)
