"""Starts a fresh process for each measurement, so that its peak memory and its thread settings are its own."""

import dataclasses
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rankcore._util.arguments import whole_number
from rankcore.bench.case import Case
from rankcore.bench.measurement import Measurement
from rankcore.bench.selector import default_selectors, parse, reason_to_skip

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
REPEATS = 3
TIME_LIMIT = 120.0


def measure(selector: str, case: Case, *, repeats: int = REPEATS, time_limit: float = TIME_LIMIT) -> Measurement:
    """Time one selector in a fresh process.

    A selector's options go to `select`, to the constructor of the drop-in or apricot, to submodlib's `maximize`, or to
    your function as keywords. The peers' input is float64, and neither building it nor compiling is timed.

    Your function is called as `function(losses, m, seed)`. `losses` is read-only, and what it prints is dropped. If it
    calls `rankcore.select`, it must pass `threads` itself.

    Args:
        selector: A method of `select`, "greedy-split", "drop-in", "apricot", "submodlib", "module:function" or
            "file.py:function". Options follow the name, as in "greedy-split:optimizer=sieve,epsilon=0.1".
        case: What to time it on.
        repeats: The fastest of this many runs counts.
        time_limit: The seconds that one measurement's process may take. The repeats that end within it count.

    Returns:
        The figures. A selector's failure is recorded in them, and not raised.

    Example:
        >>> from rankcore import bench
        >>> result = bench.measure("uniform", bench.Case(examples=1000, probes=8, size=50), repeats=1)
        >>> result.status, result.picked
        ('ok', 50)
    """
    repeats = whole_number("repeats", repeats, 1, 10**6)
    if not 0 < time_limit <= 10**6:
        raise ValueError(f"time_limit must be above 0 and at most 1,000,000 seconds, not {time_limit}")
    if reason := reason_to_skip(parse(selector)[0], case):
        return Measurement(selector, case, "skipped", reason=reason)

    path = [str(Path.cwd()), *map(str, sys.path)]
    with tempfile.TemporaryDirectory() as folder:
        job, result, log = (Path(folder, name) for name in ("job.json", "result.json", "log"))
        job.write_text(
            json.dumps({"selector": selector, "case": dataclasses.asdict(case), "repeats": repeats, "path": path})
        )
        status = _run_worker(job, result, log, case.threads, time_limit)
        figures = json.loads(result.read_text()) if result.exists() else None
        if figures and not status:
            return Measurement(selector, case, **figures)
        if status is None:
            return Measurement(selector, case, "timeout", reason=f"passed the time limit of {time_limit:g} s")
        ending = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        last_line = log.read_text(errors="replace").strip().splitlines()[-1:]
        return Measurement(selector, case, "failed", reason=": ".join([f"its process {ending}", *last_line]))


def sweep(
    selectors: Sequence[str] | None, cases: Sequence[Case], *, repeats: int = REPEATS, time_limit: float = TIME_LIMIT
) -> list[Measurement]:
    """Measure each selector on each case, one at a time.

    Args:
        selectors: Names as for `measure`. None stands for rankcore and the installed peers.
        cases: What to time them on, such as the result of `grid`.
        repeats: The fastest of this many runs counts.
        time_limit: The seconds that one measurement's process may take. The repeats that end within it count.

    Returns:
        The measurements, case by case.
    """
    # Imported late, since every command loads this module.
    from rich.console import Console
    from rich.progress import track

    selectors = list(dict.fromkeys(selectors or default_selectors({case.function for case in cases})))
    for selector in selectors:
        parse(selector)
    console = Console(stderr=True)
    jobs = track(
        list(itertools.product(cases, selectors)),
        "Measuring",
        console=console,
        transient=True,
        refresh_per_second=1,
        disable=not console.is_terminal,
    )
    return [measure(selector, case, repeats=repeats, time_limit=time_limit) for case, selector in jobs]


def _run_worker(job: Path, result: Path, log: Path, threads: int, time_limit: float) -> int | None:
    """The exit status, or None at the time limit."""
    # -P keeps a file in the working folder from shadowing a library.
    command = [sys.executable, "-P", "-m", "rankcore.bench.worker", str(job), str(result)]
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
    with log.open("wb") as output:
        try:
            return subprocess.call(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment, timeout=time_limit
            )
        except subprocess.TimeoutExpired:
            return None
