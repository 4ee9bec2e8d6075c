"""Converting an official file once, and keeping the result in the cache."""

import contextlib
import hashlib
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from rankcore._util.atomic import replacing
from rankcore._util.progress import Progress
from rankcore.inputs.containers import load_npz
from rankcore.search.cache import cache_folder
from rankcore.search.tables.benchmarks import BENCHMARKS
from rankcore.search.tables.table import Contents

VERSION = 1


def converted(
    path: Path, sources: Sequence[Path], read: Callable[[Path, Progress], Contents], progress: bool | None
) -> Contents:
    """`read(path)`, unless the cache has it for `sources` of these names, sizes and times."""
    stamp = _digest(repr([(source.name, (status := source.stat()).st_size, status.st_mtime_ns) for source in sources]))
    name = f"{_digest(os.fspath(path.resolve()))}.v{VERSION}.npz"
    # The archive's checksums reveal damage. Whatever is wrong with the copy, the original mends it.
    with contextlib.suppress(OSError, ValueError, KeyError):
        arrays = load_npz(cache_folder("tables") / name)
        if arrays["version"] == VERSION and arrays["stamp"] == stamp:
            columns = dict(zip(arrays["names"].tolist(), arrays["columns"], strict=True))
            return Contents(BENCHMARKS[str(arrays["benchmark"])], arrays["codes"], columns)
    with Progress(progress) as bar:
        bar.stage("Converting the table, once")
        contents = read(path, bar)
    try:
        with replacing(cache_folder("tables") / name) as file:
            np.savez_compressed(
                file,
                version=VERSION,
                stamp=stamp,
                benchmark=contents.benchmark.name,
                codes=contents.codes,
                names=list(contents.columns),
                columns=list(contents.columns.values()),
            )
    except OSError as error:
        warnings.warn(f"the table will be converted again next time, since it was not cached: {error}", stacklevel=3)
    return contents


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]
