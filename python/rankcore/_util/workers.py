"""Where a job's tasks run: in this process, unless a cluster takes its place."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

Nodes = frozenset[str]
"""The nodes of a cluster that can run a task. Empty means any."""
ANYWHERE: Nodes = frozenset()


class Workers:
    """Runs tasks here, one after another."""

    remote = False

    def cores(self) -> int:
        """How many tasks can run at once."""
        return 1

    def map(
        self, function: Callable[[T], R], items: Iterable[T], nodes: Callable[[T], Nodes] = lambda _: ANYWHERE
    ) -> Iterator[R]:
        """The results in the order of the items. Only a bounded number wait to be taken."""
        return map(function, items)

    def as_completed(
        self, function: Callable[[T], R], ask: Callable[[], T | None]
    ) -> Iterator[tuple[T, R | ChildProcessError]]:
        """Asks for an item whenever a core is free, until there is none and no task is left.

        An item whose workers keep dying comes back with that error.
        """
        while (item := ask()) is not None:
            yield item, function(item)

    def survey(self, function: Callable[[], R]) -> list[tuple[Nodes, R]]:
        """What `function` returns on each node."""
        return [(ANYWHERE, function())]

    def share(self, value: T, *, reused: bool = False) -> Callable[[], T]:
        """A handle that is cheap to send with a task, and gives the value where it is called.

        With `reused`, a worker keeps its copy from one task to the next, and with it whatever the value has cached.
        """
        return lambda: value


class TwoAtOnce(Workers):
    """One task computes while the other maps, decodes or unmaps its rows, which takes a single core."""

    def map(
        self, function: Callable[[T], R], items: Iterable[T], nodes: Callable[[T], Nodes] = lambda _: ANYWHERE
    ) -> Iterator[R]:
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(2)
        try:
            started = (pool.submit(function, item) for item in items)
            running = collections.deque(itertools.islice(started, 3))
            while running:
                running.extend(itertools.islice(started, 1))
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


HERE = Workers()
