"""Running a race's batches, here or on a cluster."""

import collections
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rankcore._race.losses import CandidateError, Evaluate, checked_losses, described
from rankcore._race.results import Batch, C
from rankcore._race.rules import Rules
from rankcore._util.workers import Workers

Outcome: TypeAlias = NDArray[np.float64] | CandidateError

# A piece smaller than this is not worth a task of its own.
SMALLEST_PIECE = 256


@dataclass
class Assembly:
    """A batch, and the outcomes of the pieces that it was cut into."""

    batch: Batch[Any]
    pieces: int
    outcomes: dict[int, Outcome] = field(default_factory=dict)


class Piece(NamedTuple):
    number: int
    part: int
    candidate: Callable[[], Any]
    indices: NDArray[np.int64]


def run_batches(
    ask: Callable[[], tuple[Batch[C], int] | None], evaluate: Evaluate[C], workers: Workers, rules: Rules
) -> Iterator[tuple[Batch[C], Outcome]]:
    """`ask` gives a batch and the size of its round. Where that would leave cores idle, batches are cut into pieces."""
    waiting: collections.deque[Piece] = collections.deque()
    open_batches: dict[int, Assembly] = {}
    shared: dict[int, Callable[[], Any]] = {}

    def next_piece() -> Piece | None:
        if not waiting and (asked := ask()) is not None:
            batch, round_size = asked
            most = int(len(batch.indices) // max(SMALLEST_PIECE, rules.call_cost))
            count = max(1, min(workers.cores() // round_size, most))
            open_batches[batch.number] = Assembly(batch, count)
            if batch.number not in shared:
                shared[batch.number] = workers.share(batch.candidate)
            parts = np.array_split(batch.indices, count) if count > 1 else [batch.indices]
            waiting.extend(Piece(batch.number, part, shared[batch.number], each) for part, each in enumerate(parts))
        return waiting.popleft() if waiting else None

    task = functools.partial(_evaluated, workers.share(evaluate, reused=True), rules.higher_is_better, workers.remote)
    for piece, outcome in workers.as_completed(task, next_piece):
        assembly = open_batches[piece.number]
        assembly.outcomes[piece.part] = CandidateError(outcome) if isinstance(outcome, ChildProcessError) else outcome
        if len(assembly.outcomes) == assembly.pieces:
            del open_batches[piece.number]
            outcomes = [assembly.outcomes[part] for part in range(assembly.pieces)]
            failed = [each for each in outcomes if isinstance(each, CandidateError)]
            yield assembly.batch, failed[0] if failed else np.concatenate(outcomes)  # type: ignore[arg-type]


def _evaluated(evaluate: Callable[[], Evaluate[Any]], higher_is_better: bool, remote: bool, piece: Piece) -> Outcome:
    function, candidate = evaluate(), piece.candidate()
    try:
        losses = function(candidate, piece.indices)
    except Exception as error:
        # Not every exception can be sent back from a worker.
        return CandidateError(described(error) if remote else error)
    return checked_losses(losses, len(piece.indices), higher_is_better)
