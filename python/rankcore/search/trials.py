"""What passes between a search and its evaluator."""

import re
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, SupportsFloat

from rankcore.search.spaces.base import A

MOST_ALIKE = 10


@dataclass(frozen=True)
class Trial(Generic[A]):
    """An architecture to evaluate.

    Attributes:
        number: Its place among the search's trials, from 0.
        arch: The architecture.
        fidelity: The size of a cheap evaluation, or None for the full one.
    """

    number: int
    arch: A
    fidelity: float | None = None


@dataclass(frozen=True)
class Result(Generic[A]):
    """A finished trial.

    Attributes:
        number: The trial's place among the search's trials, from 0.
        arch: The architecture.
        fidelity: The size of a cheap evaluation, or None for the full one.
        value: What the evaluation gave, or None if it failed.
        cost: The architecture's cost, or None if the objective has none.
        error: Why the evaluation failed, or None if it did not.
    """

    number: int
    arch: A
    fidelity: float | None
    value: float | None
    cost: float | None = None
    error: str | None = None

    @property
    def trial(self) -> Trial[A]:
        """The trial whose result this is."""
        return Trial(self.number, self.arch, self.fidelity)


def as_value(value: SupportsFloat) -> float:
    if not isinstance(value, SupportsFloat):
        raise TypeError(f"a trial's value must be a number, not {value!r}")
    return float(value)


def described(error: object) -> str:
    if not isinstance(error, BaseException):
        return str(error)
    places = [f" ({Path(frame.filename).name}:{frame.lineno})" for frame in traceback.extract_tb(error.__traceback__)]
    return f"{type(error).__name__}{''.join(places[-1:])}: {error}"


def is_retried(error: str | None) -> bool:
    """True for a raised exception and for a value that is not finite. A reason that the user gave in words stands."""
    return error is not None and re.match(r"\w+ \(.+?:\d+\): |the value is (nan|-?inf)$", error) is not None


def is_hopeless(results: Sequence[Result[A]], earlier: int) -> bool:
    """Whether none has succeeded, and the first results after the `earlier` ones all failed alike, at one place.

    The earlier ones are not counted, so that repeating the call gets through a space in which most trials fail.
    """
    if len(results) != earlier + MOST_ALIKE or any(result.error is None for result in results):
        return False
    return len({str(result.error).partition(": ")[0] for result in results[earlier:]}) == 1


def attempt(evaluate: Callable[..., SupportsFloat], trial: Trial[A]) -> float | str:
    """Return the trial's value, or what went wrong. It needs no search, so it can run in another process."""
    try:
        return as_value(evaluate(trial.arch) if trial.fidelity is None else evaluate(trial.arch, trial.fidelity))
    except Exception as error:
        return described(error)  # The error itself would keep a network that ran out of memory alive.
