"""`run_experiments`."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Unpack

from rankcore._util.arguments import seed_number
from rankcore._util.atomic import PathLike
from rankcore._util.progress import Progress
from rankcore.experiments.gap import record_gap, table_gaps
from rankcore.experiments.grid import FAMILIES, FRACTIONS, PROBES, SEEDS, Grid, GridPoint
from rankcore.experiments.ledger import Ledger, open_ledger
from rankcore.experiments.matrix import Matrix, MatrixKeywords, checked_matrix
from rankcore.experiments.outcomes import Searches
from rankcore.experiments.results import Results, summarise
from rankcore.experiments.task import Task
from rankcore.inputs.opening import LossesLike
from rankcore.search.tables import Table

# What tells a source from another, the work on it, and what of the grid it has to skip.
Work = tuple[dict[str, object], Callable[[Ledger], None], list[str]]


def run_experiments(
    source: LossesLike | Task | Table[Any],
    folder: PathLike,
    *,
    selectors: Iterable[str] = tuple(FAMILIES),
    fractions: Iterable[float] = FRACTIONS,
    probes: Iterable[int] = PROBES,
    seeds: int = SEEDS,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
    **options: Unpack[MatrixKeywords],
) -> Results:
    """Measure whatever of the grid `folder` lacks, and return all that it then holds.

    Every combination of selector, fraction and number of probes runs. In each repeat, whole groups in random order give
    the probes, and all groups that gave none are ranked. Every selector and size has the same probes. So the number of
    probes changes how many models are ranked, and top-k overlaps are comparable only at one such number. A repeat that
    would leave fewer than 8 models to rank is skipped, and so is a family's member that cannot run. The matrix must fit
    in memory.

    Other losses, groups, labels, gradients, seed, space, data or fidelities than the folder's are refused. A method has
    a revision, which rises when a redesign changes its results. Measurements of another revision stay under a name of
    their own, such as "quadrature (revision 1)", and the grid's points are measured anew.

    Args:
        source: A loss matrix, as for `select`; a `Task`, which adds the fidelity gap and searches; or a NAS `Table`,
            which gives the gap alone.
        folder: Keeps every measurement. Repeat the call to resume it, or with another grid to add to it.
        selectors: Each is a method with any options, as in "greedy:objective=split,pairs=64", or else "methods" or
            "ablations" for all of those.
        fractions: The subsets' sizes, as shares of the examples.
        probes: The numbers of models that select. The others are ranked.
        seeds: How often each grid point is repeated, with other probes, subsets and searches.
        seed: Decides all repeats, and the training.
        threads: The CPU threads that select. By default all cores.
        progress: Whether to show a bar. By default it shows on a terminal, after a second.
        **options: For a matrix, these are as in `assess`: `groups`, `labels`, `gradients`, `higher_is_better`,
            `example_axis` and `third_axis`.

    Returns:
        Every measurement in the folder, averaged over the seeds.

    Example:
        >>> import tempfile, numpy as np
        >>> losses = np.random.default_rng(0).random((200, 1)) * np.arange(1, 17)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     results = run_experiments(losses, folder, selectors=["uniform"], fractions=[0.1], probes=[4], seeds=2)
        >>> results.ranking[0]["size"], results.ranking[0]["kendall_tau"].value
        (20, 1.0)
    """
    grid, seed = Grid(selectors, fractions, probes, seeds), seed_number(seed)
    if not isinstance(source, Task | Table):
        kind, (subject, work, skipped) = "loss matrix", _on_matrix(source, grid, seed, threads, progress, options)
    elif options:
        raise ValueError(f"{min(options)} applies only to a loss matrix: leave it out")
    elif isinstance(source, Task):
        kind, (subject, work, skipped) = "space", _on_task(source, grid, seed, threads, progress, Path(folder))
    else:
        kind, (subject, work, skipped) = "NAS table", _on_table(source, seed)
    with open_ledger(folder, {"source": kind, "seed": seed, **subject}) as ledger:
        work(ledger)
        results = summarise(ledger, skipped)
        results.save(Path(folder))
    return results


def _on_matrix(
    losses: Any, grid: Grid, seed: int, threads: int | None, progress: bool | None, options: MatrixKeywords
) -> Work:
    matrix, subject = checked_matrix(losses, seed, threads, **options)
    points, skipped = matrix.design.plan(grid)
    return subject, lambda ledger: _rank(matrix, points, ledger, progress), skipped


def _on_task(task: Task, grid: Grid, seed: int, threads: int | None, progress: bool | None, folder: Path) -> Work:
    from rankcore.experiments.training import TrainedPool, described  # Loads PyTorch.

    design, subject = described(task, seed)
    points, skipped = design.plan(grid)

    def work(ledger: Ledger) -> None:
        pool = TrainedPool(task, design, folder, ledger, progress)
        matrix = pool.matrix(threads)
        record_gap(ledger, "pool", matrix.means[: task.references], matrix.high_fidelity)
        _rank(matrix, points, ledger, progress)
        if task.candidates:
            _each("Searching", points, Searches(pool, matrix, ledger).run, progress)

    return subject, work, skipped


def _on_table(table: Table[Any], seed: int) -> Work:
    if not table.fidelities:
        raise ValueError(f"this {table.name} table has no short schedule, and so no fidelity gap: name another table")
    return {"table": table.label}, lambda ledger: table_gaps(table, ledger, seed), []


def _rank(matrix: Matrix, points: list[GridPoint], ledger: Ledger, progress: bool | None) -> None:
    def rank(point: GridPoint) -> None:
        ledger.once(functools.partial(matrix.distortion, point), "ranking", **point._asdict())

    _each("Selecting and ranking", points, rank, progress)


def _each(stage: str, points: list[GridPoint], run: Callable[[GridPoint], None], progress: bool | None) -> None:
    with Progress(progress) as bar:
        bar.stage(stage)
        for done, point in enumerate(points, 1):
            run(point)
            bar.report(done / len(points))
