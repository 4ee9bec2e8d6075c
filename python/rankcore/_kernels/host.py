"""The CPU's kernels, for arrays and for shards. A pass over shards merges its parts to the very bits of one pass."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore import _native
from rankcore._matrix.shards import Kept, Shards, joined
from rankcore._matrix.view import SAMPLE_SIZES, MatrixView
from rankcore._util.workers import HERE, TwoAtOnce

KEPT_BYTES = 1 << 27


class _PartKernels(_native.CpuKernels):
    def __reduce__(self) -> tuple[Any, ...]:
        return task_kernels, ()


def task_kernels() -> _native.CpuKernels:
    """A cluster's task has one core, on a processor of its own."""
    return _native.CpuKernels(_native.choose_instruction_set(""), 1, None)


class HostKernels(_native.CpuKernels):
    def __init__(self, instruction_set: str, threads: int, report: Callable[[float], None] | None) -> None:
        super().__init__(instruction_set, threads, report)
        self._here, task_threads = (HERE, threads) if threads % 2 else (TwoAtOnce(), threads // 2)
        self.for_tasks, self._report = _PartKernels(instruction_set, task_threads, None), report

    def summarize(self, view: MatrixView) -> tuple[NDArray[np.float64], float, float, int]:
        if not isinstance(shards := view.values, Shards):
            return super().summarize(view)
        sample = np.unique(np.concatenate([*map(view.spaced_rows, SAMPLE_SIZES), *shards.needed_next]))
        shards.needed_next.clear()
        sample = sample if len(sample) * shards.nbytes <= KEPT_BYTES * len(shards) else sample[:0]
        sums, low, high, kept = np.zeros(view.probes), np.inf, -np.inf, []
        work = functools.partial(_summarize, self.for_tasks, sample)
        for first, summary, rows in shards.sweep(work, self._report, self._here):
            block_sums, part_low, part_high, bad_row = summary
            sums, low, high = _added_in_order(sums, block_sums), min(low, part_low), max(high, part_high)
            if not np.isfinite(sums).all():
                return sums, low, high, bad_row if bad_row < 0 else first + bad_row
            kept.append(rows)
        shards.kept["sample"] = joined(kept)
        return sums, low, high, -1

    def profile_rows(
        self, view: MatrixView, best_first: NDArray[np.intp], rows: NDArray[np.int64]
    ) -> NDArray[np.float32]:
        view, places = view.at_hand(rows)
        return super().profile_rows(view, best_first, places)

    def scan_pool(self, view: MatrixView, best_first: NDArray[np.intp], rule: Any) -> Any:
        """Candidates are joined, and the totals are summed block by block."""
        if not isinstance(shards := view.values, Shards):
            return super().scan_pool(view, best_first, rule)
        shards.kept.pop("candidates", None)
        work = functools.partial(_scan, self.for_tasks, view.scale, view.shift, best_first, rule)
        kept, kept_bytes = [], 0
        candidates: list[NDArray[Any]] = []
        totals = np.zeros(4)
        for (found, block_totals), rows in shards.sweep(work, self._report, self._here):
            candidates.append(found)
            totals, kept_bytes = _added_in_order(totals, block_totals), kept_bytes + rows.nbytes
            if kept_bytes <= KEPT_BYTES:
                kept.append((found["row"], rows))
        if kept:
            shards.kept["candidates"] = joined(kept)
        return np.concatenate(candidates, dtype=candidates[0].dtype), totals

    def top_rows(
        self, view: MatrixView, best_first: NDArray[np.intp], field: int, count: int, seed: int
    ) -> NDArray[np.int64]:
        if not isinstance(shards := view.values, Shards):
            return super().top_rows(view, best_first, field, count, seed)
        work = functools.partial(_top, self.for_tasks, view.scale, view.shift, (best_first, field, count, seed))
        parts: list[NDArray[Any]] = []
        for part in shards.sweep(work, self._report, self._here):
            parts.append(part)
            if sum(map(len, parts)) > 2 * count:
                parts = [_best(parts, count)]
        return np.asarray(_best(parts, count)["row"])


def _added_in_order(total: NDArray[np.float64], rows: NDArray[np.float64]) -> NDArray[np.float64]:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(np.add.accumulate(np.vstack([total, rows]))[-1])


def _best(parts: list[NDArray[Any]], count: int) -> NDArray[Any]:
    ranked = np.concatenate(parts)
    return np.asarray(ranked[np.lexsort((ranked["hash"], -ranked["value"]))[:count]])


def _summarize(
    kernels: _native.CpuKernels, sample: NDArray[np.int64], values: NDArray[Any], first: int
) -> tuple[int, tuple[NDArray[np.float64], float, float, int], Kept]:
    rows = sample[slice(*np.searchsorted(sample, (first, first + len(values))))]
    return first, kernels.summarize_part(MatrixView(values)), (rows, values[rows - first])


def _scan(
    kernels: _native.CpuKernels,
    scale: float,
    shift: float,
    best_first: NDArray[np.intp],
    rule: Any,
    values: NDArray[Any],
    first: int,
) -> tuple[list[NDArray[Any]], NDArray[Any]]:
    results = kernels.scan_part(MatrixView(values, scale, shift), first, best_first, rule)
    return results, values[results[0]["row"] - first]


def _top(
    kernels: _native.CpuKernels,
    scale: float,
    shift: float,
    arguments: tuple[Any, ...],
    values: NDArray[Any],
    first: int,
) -> NDArray[Any]:
    return kernels.top_part(MatrixView(values, scale, shift), first, *arguments)
