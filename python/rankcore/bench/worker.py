"""The process in which one measurement runs."""

import json
import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.coreset import Coreset
from rankcore._util.atomic import replacing
from rankcore._util.memory import watch_peak
from rankcore.bench.adapters import create_adapter
from rankcore.bench.case import Case
from rankcore.bench.functions import ON_VOTES
from rankcore.bench.selector import parse
from rankcore.bench.votes import split_value


def run(selector: str, case: Case, repeats: int) -> Iterator[dict[str, Any]]:
    """Yields the figures so far after each repeat, so that a time limit loses only the last."""
    name, options = parse(selector)
    adapter = create_adapter(name, case, options)
    losses = case.losses()
    losses.setflags(write=False)
    peak = watch_peak()
    prepared = adapter.prepare(losses)
    best, figures = math.inf, dict[str, Any]()
    for repeat in range(1, repeats + 1):
        start = time.perf_counter()
        result = adapter.select(prepared)
        best = min(best, time.perf_counter() - start)
        if repeat == 1:
            figures["peak_bytes"] = peak()
            indices = chosen_rows(result, case)
            figures["objective"] = split_value(losses[indices]) if case.function == ON_VOTES else adapter.total_gain
            figures["picked"] = len(indices)
            figures["evaluations"] = getattr(result, "evaluations", None)
        yield {**figures, "status": "ok", "seconds": best, "setup_seconds": adapter.setup_seconds, "repeats": repeat}


def chosen_rows(result: Any, case: Case) -> NDArray[Any]:
    if isinstance(result, Coreset):
        result = result.indices
    elif isinstance(result, tuple) and len(result) == 2 and np.ndim(result[0]):
        result = result[0]
    indices = np.asarray(result)
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise TypeError("a selector must return integer indices, (indices, weights) or a Coreset")
    if not 1 <= len(indices) <= case.size:
        raise ValueError(f"it returned {len(indices):,} indices for a size of {case.size:,}")
    if indices.min() < 0 or indices.max() >= case.examples or len(np.unique(indices)) < len(indices):
        raise ValueError(f"its indices must be distinct, and from 0 to {case.examples - 1:,}")
    return indices


def main(job_file: str, result_file: str) -> None:
    def report(figures: dict[str, Any]) -> None:
        with replacing(result_file) as file:
            file.write(json.dumps(figures).encode())

    job = json.loads(Path(job_file).read_text())
    sys.path += job["path"]
    try:
        for figures in run(job["selector"], Case(**job["case"]), job["repeats"]):
            report(figures)
    except Exception as error:
        report({"status": "failed", "reason": " ".join(f"{type(error).__name__}: {error}".split())})


if __name__ == "__main__":
    main(*sys.argv[1:])
