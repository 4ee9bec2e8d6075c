"""The official files of NATS-Bench's topology space and of NAS-Bench-201 (Dong et al.)."""

import bz2
import collections
import statistics
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rankcore._util.memory import available_bytes
from rankcore._util.progress import Progress
from rankcore.inputs.containers import refusing_damage
from rankcore.search.tables.benchmarks import NASBENCH201
from rankcore.search.tables.table import Contents
from rankcore.search.tables.unpickling import load_plain

# Our dataset: the file's dataset and split, for validation and for test.
SPLITS = {
    "cifar10": (("cifar10-valid", "x-valid"), ("cifar10", "ori-test")),
    "cifar100": (("cifar100", "x-valid"), ("cifar100", "x-test")),
    "imagenet16": (("ImageNet16-120", "x-valid"), ("ImageNet16-120", "x-test")),
}
SCHEDULES = {"12": 12, "less": 12, "200": 200, "full": 200}
# Suffix: roughly the memory that a byte of such a file takes once it is unpickled.
GROWTH = {".pbz2": 24, ".pickle": 6, ".pth": 6}
TORCH_MAGIC = 0x1950A86A20F9469CFC6C
EXPECTED = "a file of NATS-Bench's topology space or of NAS-Bench-201"

Row = tuple[int, dict[str, float]]


def cell_files(folder: Path) -> list[Path]:
    """One file for each cell; the official API leaves unpacked copies beside the packed ones."""
    found = {path.name[:6]: path for end in (".pbz2", "") for path in folder.glob(f"{'[0-9]' * 6}.pickle{end}")}
    if not found:
        raise ValueError("it holds no file like 000000.pickle.pbz2: name the unpacked NATS-tss-*-simple folder")
    return sorted(found.values())


def read_folder(folder: Path, progress: Progress) -> Contents:
    paths, rows = cell_files(folder), []
    for path in paths:
        try:
            rows.append(_row(_load(path)))
        except ValueError as error:
            raise ValueError(f"{path.name}: {error}") from error
        progress.report(len(rows) / len(paths))
    return _contents(rows)


def read_whole(path: Path, progress: Progress) -> Contents:
    needed, free = GROWTH[path.suffix.lower()] * path.stat().st_size, available_bytes()
    if free is not None and needed > free:
        raise ValueError(
            f"unpickling it takes about {needed / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} GiB are free:"
            " use the NATS-tss-*-simple folder, which holds the same results and is read a cell at a time"
        )
    whole = _load(path)
    if not isinstance(whole, Mapping) or not isinstance(cells := whole.get("arch2infos"), Mapping) or not cells:
        raise ValueError("it holds no 'arch2infos'; if it is part of a NATS-tss-*-simple folder, name the folder")
    rows = []
    for cell in cells.values():
        rows.append(_row(cell))
        progress.report(len(rows) / len(cells))
    return _contents(rows)


def _load(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix == ".pth" and zipfile.is_zipfile(path):
        with refusing_damage(EXPECTED):
            archive = zipfile.ZipFile(path)
            member = archive.open(next(name for name in archive.namelist() if name.endswith("/data.pkl")))
        with archive, member:
            return load_plain(member)
    with bz2.open(path) if suffix == ".pbz2" else path.open("rb") as file:
        content = load_plain(file)
        if content == TORCH_MAGIC:  # PyTorch's older form: then come a version, the platform and the object.
            _, _, content = (load_plain(file) for _ in range(3))
        elif suffix == ".pbz2":
            with refusing_damage(EXPECTED):
                file.read(1)  # Reaching the end checks the last block.
    return content


def _row(cell: Any) -> Row:
    with refusing_damage(EXPECTED):
        names = {str(results["arch_str"]) for results in cell.values()}
    if any(":" in name for name in names):
        raise ValueError("it belongs to NATS-Bench's size space (sss), and only the topology space (tss) is read")
    with refusing_damage(EXPECTED):
        (name,) = names
        runs: dict[str, list[float]] = collections.defaultdict(list)
        for schedule, results in cell.items():
            for (dataset, _seed), run in results["all_results"].items():
                for column, value in _figures(run, dataset, SCHEDULES[str(schedule)]).items():
                    if value is not None:
                        runs[column].append(value)
        (code,) = NASBENCH201.codes(NASBENCH201.space.parse(name))
        return code, {column: statistics.fmean(values) for column, values in runs.items()}


def _figures(run: Any, dataset: str, epochs: int) -> dict[str, float | None]:
    """What one seed's training adds to our columns."""
    figures, full = {}, epochs == max(SCHEDULES.values())
    for ours, (valid, test) in SPLITS.items():
        if dataset == valid[0]:
            column = f"{ours}/valid" if full else f"{ours}/valid@{epochs}"
            figures[column] = run["eval_acc1es"].get(f"{valid[1]}@{epochs - 1}")
        if dataset == valid[0] and full:
            figures[f"{ours}/parameters"] = 1e6 * run["params"] if run.get("params") else None
            figures[f"{ours}/latency"] = 1e3 * statistics.fmean(run["latency"]) if run.get("latency") else None
        if dataset == test[0] and full:
            figures[f"{ours}/test"] = run["eval_acc1es"].get(f"{test[1]}@{epochs - 1}")
    return figures


def _contents(rows: Iterable[Row]) -> Contents:
    cells = dict(rows)
    names = sorted({f"{dataset}/valid" for dataset in SPLITS}.union(*cells.values()))
    columns = {name: np.array([cell.get(name, np.nan) for cell in cells.values()], np.float32) for name in names}
    return Contents(NASBENCH201, np.array(list(cells), np.int64), columns)
