"""Whether a function still gives what a journal holds. No hash covers its code and data, so it has to run again."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from rankcore.search.history import History
from rankcore.search.spaces.base import A
from rankcore.search.trials import Result, Trial

# Rounding may move a value by the first share of its size, and by the second of the spread among such values.
ROUNDING, SPREAD_SHARE = 1e-6, 1e-3
# A noisy accuracy can repeat by chance, so two equal values do not show that there is no noise.
STEADY_REPEATS, MOST_REPEATS = 4, 8
# These are in standard deviations of the noise. Few repeats estimate that, and a winner's noise is in its favour.
MEAN_BAR, EXAMPLE_BAR = 8, 4
COUNTED_COSTS, MEASURED_COSTS = 32, 3


def mismatch(stored: ArrayLike, measure: Callable[[], ArrayLike], spread: float = 0.0) -> str | None:
    """Measure until the stored value, or each example's, is within the noise. If it never is, say what came instead.

    `measure` returns a string when it fails. A function without noise that has not changed is called once.
    """
    held, repeats, found = np.asarray(stored, float), [], ""
    rounding = ROUNDING * np.abs(held).mean() + SPREAD_SHARE * spread
    for count in range(1, MOST_REPEATS + 1):
        if isinstance(outcome := measure(), str):
            found = f"fails with {outcome}"
        elif (values := np.asarray(outcome, float)).shape != held.shape:
            return f"has {values.size:,} losses, not {held.size:,}"
        elif not np.isfinite(values).all():
            found = "is not finite"
        elif np.abs(values - held).mean() <= rounding:
            return None
        else:
            repeats.append(values)
            found = f"gives {values.mean():.6g}, not {held.mean():.6g}"
            found += f", and differs on {np.count_nonzero(values != held):,} examples" if held.ndim else ""
            if len(repeats) > 1 and _is_noise(held.ravel(), np.reshape(repeats, (len(repeats), -1)), rounding):
                return None
        if count >= STEADY_REPEATS and all(np.array_equal(each, repeats[0]) for each in repeats):
            break
    return found


def _is_noise(held: np.ndarray, repeats: np.ndarray, rounding: float) -> bool:
    shift = held - repeats.mean(0)
    if abs(shift.mean()) > MEAN_BAR * repeats.mean(1).std(ddof=1) + rounding:
        return False
    return len(held) == 1 or bool(np.mean(shift**2) <= EXAMPLE_BAR**2 * repeats.var(0, ddof=1).mean())


def stale(path: Path, culprit: str, arch: object, found: str) -> ValueError:
    return ValueError(
        f"{path} was made with another {culprit}: {arch} now {found}. Name a new journal, or pass verify=False to "
        "keep the stored results"
    )


def check_values(
    path: Path, history: History[A], stored: Sequence[Result[A]], evaluate: Callable[[Trial[A]], float | str]
) -> None:
    """Evaluate the best stored result again and, if that took one call, also the median one."""
    full = [result for result in stored if result.fidelity is None]
    if not (ranked := history.objective.best_first(full or stored)):
        return
    values, calls = np.array([result.value for result in ranked], float), []
    spread = float(np.ptp(np.quantile(values, [0.25, 0.75], method="nearest"))) if len(values) > 4 else 0.0

    def measure(trial: Trial[A]) -> float | str:
        calls.append(trial)
        return evaluate(trial)

    for place in sorted({0, len(ranked) // 2}):
        trial = ranked[place].trial
        if len(calls) < 2 and (found := mismatch(values[place], functools.partial(measure, trial), spread)):
            raise stale(path, "evaluator, or other data", trial.arch, found)


def check_costs(path: Path, history: History[A]) -> None:
    """Compute the best architectures' costs again."""
    ranked = history.objective.best_first(history.eligible())
    archs = list(
        dict.fromkeys(each.arch for part in (ranked, history.results, history.pending.values()) for each in part)
    )
    if (cost := history.objective.cost) is None or not archs:
        return
    # One latency can be an outlier, such as a first call, so a measured cost has changed only if several have.
    is_measured = cost(archs[0]) != cost(archs[0])
    archs = archs[: MEASURED_COSTS if is_measured else COUNTED_COSTS]
    changed = {
        arch: found for arch in archs if (found := mismatch(history.cost(arch) or 0, functools.partial(cost, arch)))
    }
    if len(changed) >= (len(archs) if is_measured else 1):
        raise stale(path, "cost function", *next(iter(changed.items())))
