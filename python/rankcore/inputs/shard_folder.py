"""Finding the shards in a folder, on this machine or on a cluster's nodes."""

import functools
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from rankcore._util.workers import ANYWHERE, Nodes, Workers
from rankcore.inputs.containers import reading
from rankcore.inputs.formats import format_of
from rankcore.store.reader import LOSSES

H = TypeVar("H")

SUFFIXES = (".npy", ".parquet")
HEADERS_PER_TASK = 64
_SHARD_NAME = re.compile(r"(?i)((part|shard|chunk|batch|data|train|test|val\w*?)[-_.]?)?\d+(\b|_)|[0-9a-f-]{32}|data$")


@dataclass(frozen=True)
class ShardFile:
    path: Path
    nodes: Nodes


def find_shards(path: Path, workers: Workers) -> list[ShardFile]:
    """The shards that any node has at this path, which may be a single one, in the natural order of their names."""
    holders: dict[Path, Nodes] = {}
    sizes: dict[Path, int] = {}
    listings = workers.survey(functools.partial(_sizes, path.absolute()))
    for nodes, listing in listings:
        for file, size in listing.items():
            if sizes.setdefault(file, size) != size:
                raise ValueError(f"{file} differs from node to node: give each shard a name of its own")
            holders[file] = holders.get(file, ANYWHERE) | nodes
    if len({file.suffix.lower() for file in holders}) > 1:
        raise ValueError(f"{path} holds both .npy and .parquet files: keep only the shards in it, in one format")
    everywhere = ANYWHERE.union(*(nodes for nodes, _ in listings))
    return [
        ShardFile(file, ANYWHERE if holders[file] == everywhere else holders[file])
        for file in sorted(holders, key=_natural_order)
    ]


def read_headers(read: Callable[[Path], H], files: list[ShardFile], workers: Workers) -> list[H]:
    """`read(path)` for each file, on a node that has it."""
    tasks: list[list[ShardFile]] = []
    for file in files:
        if not tasks or tasks[-1][0].nodes != file.nodes or len(tasks[-1]) == HEADERS_PER_TASK:
            tasks.append([])
        tasks[-1].append(file)
    results = workers.map(functools.partial(_read_each, read), tasks, lambda task: task[0].nodes)
    return [header for headers in results for header in headers]


def refuse_change(unchanged: bool) -> None:
    if not unchanged:
        raise ValueError("the file changed while it was being read: run again once it is written")


def files_below(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Leaves out what Spark and the like keep beside their shards, such as _SUCCESS and .part-0.crc."""
    found = []
    for entry in folder.iterdir():
        if entry.name[0] in "._":
            continue
        if not entry.is_dir():
            found += [entry] * (format_of(entry) in suffixes)
        elif not any(entry.samefile(above) for above in entry.parents):  # A link may lead back up.
            found += files_below(entry, suffixes)
    return sorted(found, key=_natural_order)


def partitions(folder: Path, file: Path) -> dict[str, str]:
    """The columns that hive partitioning keeps in the names of folders, as in "label=cat"."""
    parts = (part.partition("=") for part in file.relative_to(folder).parts[:-1])
    return {name: unquote(value) for name, equals, value in parts if equals}


def are_named_as_shards(folder: Path, paths: list[Path]) -> bool:
    """Shards are numbered, as "part-0" is, and lie in one folder or in partitions. A model's file bears its name."""
    together = len({path.parent for path in paths}) == 1 or all(partitions(folder, path) for path in paths)
    return together and all(_SHARD_NAME.match(path.stem) for path in paths)


def _sizes(path: Path) -> dict[Path, int]:
    if (path / LOSSES).exists():
        return {}
    files = files_below(path, SUFFIXES) if path.is_dir() else [path] * (path.exists() and format_of(path) in SUFFIXES)
    return {file: file.stat().st_size for file in files}


def _natural_order(path: Path) -> tuple[list[Any], Path]:
    names = (re.split(r"([0-9]+)", name) for name in (*path.parent.parts, path.stem))
    return [[int(part) if place % 2 else part for place, part in enumerate(parts)] for parts in names], path


def _read_each(read: Callable[[Path], H], files: list[ShardFile]) -> list[H]:
    headers = []
    for file in files:
        with reading(file.path):
            headers.append(read(file.path))
    return headers
