"""The official files of NAS-Bench-101 (Ying et al.)."""

import array
import base64
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

from rankcore._util.progress import Progress
from rankcore.inputs.containers import refusing_damage
from rankcore.search.spaces import Cell101
from rankcore.search.tables.benchmarks import NASBENCH101, graph_code
from rankcore.search.tables.table import Contents
from rankcore.search.tables.tfrecord import batches, fields

FULL_EPOCHS = 108
SCHEDULES = 4, 12, 36, FULL_EPOCHS
# Field numbers: of a run's metrics, and of one evaluation.
EVALUATION, PARAMETERS = 1, 2
VALID, TEST = 4, 5
FINAL_EVALUATION = 2


def read_records(path: Path, progress: Progress) -> Contents:
    """Each accuracy is the mean of a cell's runs."""
    rows: dict[str, int] = {}
    codes: list[int] = []
    runs, size = array.array("f"), path.stat().st_size
    with path.open("rb") as file, refusing_damage("a TFRecord file of NAS-Bench-101"):
        for payloads in batches(file):
            for payload in payloads:
                name, epochs, adjacency, operations, metrics = json.loads(payload.decode())
                if epochs not in SCHEDULES:
                    raise ValueError("the benchmark has no such schedule")
                if name not in rows:
                    rows[name] = len(codes)
                    codes.append(_code(adjacency, operations.split(",")))
                runs.extend((rows[name], epochs, *_figures(base64.b64decode(metrics))))
            progress.report(file.tell() / size)
    row, schedule, valid, test, parameters = np.frombuffer(runs, np.float32).reshape(-1, 5).T

    def means(values: Any, epochs: int) -> Any:
        chosen = schedule == epochs
        cells = row[chosen].astype(np.int64)
        counts = np.bincount(cells, minlength=len(codes))
        return (np.bincount(cells, values[chosen], len(codes)) / np.where(counts, counts, np.nan)).astype(np.float32)

    columns = {"valid": valid, "test": test, "parameters": parameters}
    columns = {name: means(values, FULL_EPOCHS) for name, values in columns.items()}
    columns |= {f"valid@{int(epochs)}": means(valid, epochs) for epochs in np.unique(schedule) if epochs < FULL_EPOCHS}
    return Contents(NASBENCH101, np.array(codes, np.int64), {f"cifar10/{k}": v for k, v in columns.items()})


def _code(adjacency: str, operations: list[str]) -> int:
    matrix = (np.frombuffer(adjacency.encode(), np.uint8) == ord("1")).reshape(len(operations), -1)
    NASBENCH101.space.validate(cell := Cell101.from_matrix(matrix, operations))
    return graph_code(cell.pruned())


def _figures(metrics: bytes) -> tuple[float, float, float]:
    """The final validation and test accuracies in percent, and the parameters."""
    entries: list[tuple[int, Any]] = list(fields(metrics))
    final: dict[int, Any] = dict(fields([value for number, value in entries if number == EVALUATION][FINAL_EVALUATION]))
    valid, test = struct.unpack("<dd", final[VALID] + final[TEST])
    if not (0 <= valid <= 1 and 0 <= test <= 1):
        raise ValueError("an accuracy is no share")
    return 100 * valid, 100 * test, dict(entries).get(PARAMETERS, np.nan)
