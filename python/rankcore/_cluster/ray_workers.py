"""Tasks on Ray, which places them, and runs them again when their worker or node dies."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, cast

import ray

from rankcore._util.workers import ANYWHERE, Nodes, Workers

T = TypeVar("T")
R = TypeVar("R")

TASKS_PER_CORE = 4
PATIENCE_SECONDS = 2
GRACE_SECONDS = 1


def _rankcore_task(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


class RayWorkers(Workers):
    """Each task takes one core, and with `gpus` also a GPU, if the cluster has any."""

    remote = True

    def __init__(self, *, gpus: bool = False) -> None:
        self._nodes = _living_nodes()
        self._gpus = int(gpus and any(each.get("GPU") for each in self._nodes.values()))

    def cores(self) -> int:
        return max(1, int(sum(each.get("GPU" if self._gpus else "CPU", 0) for each in self._nodes.values())))

    def map(
        self, function: Callable[[T], R], items: Iterable[T], nodes: Callable[[T], Nodes] = lambda _: ANYWHERE
    ) -> Iterator[R]:
        started = ((self.start(function, item, nodes=nodes(item)), nodes(item)) for item in items)
        running: collections.deque[tuple[Any, Nodes]] = collections.deque()
        try:
            while True:
                running.extend(itertools.islice(started, TASKS_PER_CORE * self.cores() - len(running)))
                if not running:
                    return
                yield result_of(*running[0])
                running.popleft()
        finally:
            cancel(task for task, _ in running)

    def as_completed(
        self, function: Callable[[T], R], ask: Callable[[], T | None]
    ) -> Iterator[tuple[T, R | ChildProcessError]]:
        running: dict[Any, T] = {}
        try:
            while True:
                self._nodes = _living_nodes()  # A search is long enough for the cluster to grow or shrink.
                while len(running) < self.cores() and (item := ask()) is not None:
                    running[self.start(function, item)] = item
                if not running:
                    return
                (task,), _ = ray.wait(list(running))
                outcome: R | ChildProcessError
                try:
                    outcome = result_of(task)
                except ChildProcessError as error:
                    outcome = error
                yield running.pop(task), outcome
        finally:
            cancel(running)

    def survey(self, function: Callable[[], R]) -> list[tuple[Nodes, R]]:
        each_node = [frozenset([node]) for node in self._nodes]
        tasks = {self.start(function, nodes=node): node for node in each_node}
        # A task without a core can make Ray start a new process, so that is only for nodes that are full.
        _, waiting = ray.wait(list(tasks), num_returns=len(tasks), timeout=PATIENCE_SECONDS, fetch_local=False)
        cancel(waiting, patience=0)
        for node in map(tasks.pop, waiting):
            tasks[self.start(function, nodes=node, cores=0)] = node
        return [(node, result_of(task, node)) for task, node in tasks.items()]

    def share(self, value: T, *, reused: bool = False) -> Callable[[], T]:
        _require_connection()
        return cast(Callable[[], T], functools.partial(_latest_reused if reused else ray.get, ray.put(value)))

    def start(self, function: Callable[..., Any], *arguments: Any, nodes: Nodes = ANYWHERE, cores: int = 1) -> Any:
        _require_connection()
        if nodes and not any(self._nodes[node].get("CPU") for node in nodes):
            cores = 0  # A head node often offers none, and the task would wait forever.
        return _task_with(cores, self._gpus, nodes).remote(function, *arguments)


def result_of(task: Any, nodes: Nodes = ANYWHERE) -> Any:
    """Raises what the task raised."""
    _require_connection()
    while nodes and not ray.wait([task], timeout=PATIENCE_SECONDS, fetch_local=False)[0]:
        if not nodes & _living_nodes().keys():
            raise ConnectionError("every node that held a shard has left the cluster: bring one back, and run again")
    try:
        return ray.get(task)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise ChildProcessError(f"Ray gave up on a task: {error}") from error


def cancel(tasks: Iterable[Any], patience: float = GRACE_SECONDS) -> None:
    """Ray can abort this process if a task is cancelled just as it goes to a worker.

    So short tasks are left to end, and queued ones go before the running ones whose workers they would get.
    """
    if (listed := list(tasks)) and ray.is_initialized():
        _, unfinished = ray.wait(listed, num_returns=len(listed), timeout=patience, fetch_local=False)
        for task in reversed(unfinished):
            ray.cancel(task)


@functools.lru_cache(maxsize=1)
def _latest_reused(reference: Any) -> Any:
    return ray.get(reference)


@functools.lru_cache
def _task_with(cores: int, gpus: int, nodes: Nodes) -> Any:
    selector = {"ray.io/node-id": f"in({','.join(sorted(nodes))})"} if nodes else None
    # Only the end of its process frees a task's GPU memory, and `max_calls` cannot be set later through `options`.
    # By default Ray places tasks by load reports that are older than a short task, and leaves a pass to a single node.
    options: dict[str, Any] = {
        "max_calls": gpus,
        "max_retries": 3,
        "scheduling_strategy": "SPREAD",
        "label_selector": selector,
    }
    return ray.remote(num_cpus=cores, num_gpus=gpus, **options)(_rankcore_task)


def _living_nodes() -> dict[str, dict[str, float]]:
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    return {node["NodeID"]: node["Resources"] for node in nodes if node["Alive"]}


def _require_connection() -> None:
    """Without one, Ray would start a cluster of its own accord, open on every interface."""
    if not ray.is_initialized():
        raise ConnectionError("the connection to Ray was shut down: call again with cluster=")
