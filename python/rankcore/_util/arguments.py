"""Checks of scalar arguments."""

import ast
import inspect
import math
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def whole_number(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low:,} to {high:,}, not {value:,}")
    return int(value)


def seed_number(seed: object) -> int:
    return whole_number("seed", seed, 0, 2**64 - 1)


def real_number(name: str, value: object, *, zero_allowed: bool = False, below: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = math.inf if isinstance(value, int) and abs(value) > sys.float_info.max else float(value)
    if not 0 <= number < below or (number == 0 and not zero_allowed):
        upper = "finite" if below == math.inf else f"below {below:g}"
        raise ValueError(f"{name} must be {'at least' if zero_allowed else 'above'} 0 and {upper}, not {value}")
    return number


def checked_confidence(confidence: object) -> float:
    confidence = real_number("confidence", confidence, below=1)
    if confidence < 0.5:
        raise ValueError(f"confidence must be at least 0.5, not {confidence}: for 95%, pass 0.95")
    return confidence


def check_cost_terms(cost: object, cost_weight: float, max_cost: float | None) -> None:
    real_number("cost_weight", cost_weight, zero_allowed=True)
    if max_cost is not None:
        real_number("max_cost", max_cost)
    if cost is None and (cost_weight or max_cost):
        raise ValueError("cost_weight and max_cost need a cost: say what a candidate costs")
    if cost is not None and not callable(cost):
        raise TypeError(f"cost must be a function of the candidate, such as space.cost, not {cost!r}")


def keywords(options: Callable[..., T], given: Mapping[str, object]) -> T:
    """An options dataclass from keyword arguments."""
    known = inspect.signature(options).parameters
    for name in given:
        if name not in known:
            raise ValueError(f"there is no option {name!r} here")
    return options(**given)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def one_of(name: str, value: T, choices: Collection[object]) -> T:
    if not isinstance(value, str | int | np.integer | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def option_value(text: str) -> Any:
    """A Python literal from the command line, or else a word."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return {"true": True, "false": False}.get(text, text)


def optional_text(name: str, value: object) -> str | None:
    if not isinstance(value, str | None):
        raise TypeError(f"{name} must be a string, not {value!r}")
    return value
