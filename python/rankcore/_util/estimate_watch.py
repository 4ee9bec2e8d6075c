"""Noticing that an evaluation's value is an estimate from a fixed subset, and asking for the full set's instead.

The best of many estimates from one subset is too good, so a search must not report it as its winner's value.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class EstimateWatch:
    wants_full: bool = False
    saw_estimate: bool = False
    can_give_full: bool = False
    """Whether a scorer was used that honours `wants_full`."""


_watch: ContextVar[EstimateWatch | None] = ContextVar("estimate watch", default=None)


def current_watch() -> EstimateWatch:
    """Outside `watching`, one that nobody reads."""
    return _watch.get() or EstimateWatch()


@contextlib.contextmanager
def watching(*, wants_full: bool = False) -> Iterator[EstimateWatch]:
    token = _watch.set(watch := EstimateWatch(wants_full))
    try:
        yield watch
    finally:
        _watch.reset(token)
