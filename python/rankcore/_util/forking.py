"""State that a forked child must not inherit."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator


def in_forked_children(action: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows does not fork.
        os.register_at_fork(after_in_child=action)


class ForkSafeLock:
    """A re-entrant lock for a module's lifetime. A forked child finds it free, since it lacks the other threads."""

    def __init__(self) -> None:
        self._renew()
        in_forked_children(self._renew)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            yield

    def _renew(self) -> None:
        self._lock = threading.RLock()
