"""The default method on shards, here and on Ray. RANKCORE_SCALE=0.1 runs both on a tenth of the rows."""

import os
import re
import shutil
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import rankcore

SCALE = float(os.environ.get("RANKCORE_SCALE", "1"))
PROBES, SIZE, SHARD_ROWS = 64, 10_000, 1_000_000


@contextmanager
def shards_of_errors(rows):
    """0/1 errors of probes of differing skill. Shards are windows of one long matrix, since drawing takes longest."""
    rng, folder = np.random.default_rng(0), Path(tempfile.mkdtemp())
    chances = rng.beta(0.5, 1.5, (SHARD_ROWS + 100_000, 1)).astype("f4") * np.linspace(0.5, 1, PROBES, dtype="f4")
    errors = (rng.random(chances.shape, "f4") < chances).view(np.uint8)
    try:
        for number, first in enumerate(range(0, rows, SHARD_ROWS)):
            with (folder / f"part-{number}.npy").open("wb") as file:
                np.save(file, errors[rng.integers(100_000) :][: min(SHARD_ROWS, rows - first)])
                os.fsync(file.fileno())
        del chances, errors
        yield folder
    finally:
        shutil.rmtree(folder)


def read_once(folder):
    buffer = bytearray(1 << 20)
    for path in folder.iterdir():
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def peak_memory(call):
    """The most that the whole process holds, in MiB and polled: private memory, and that with mapped files."""
    seen, done = [], threading.Event()

    def poll():
        while not done.wait(0.002):
            status = Path("/proc/self/status").read_text()
            seen.append([int(re.search(rf"{name}:\s*(\d+)", status)[1]) for name in ("RssAnon", "VmRSS")])

    watcher = threading.Thread(target=poll)
    watcher.start()
    try:
        call()
    finally:
        done.set()
        watcher.join()
    return np.max(seen, 0) / 1024


def test_shards_beside_one_read(race, record):
    rows = round(100_000_000 * SCALE)
    with shards_of_errors(rows) as folder:
        race(lambda: rankcore.select(folder, SIZE), lambda: read_once(folder), "one read from the page cache", rounds=3)
        private, resident = peak_memory(lambda: rankcore.select(folder, SIZE))
    record(f"{rows:,} rows: {private:.0f} MiB of private memory, {resident:.0f} MiB with mapped files")


@pytest.mark.ray
@pytest.mark.parametrize("nodes", [1, 2])
def test_two_ray_workers_beside_two_threads(race, nodes):
    pytest.importorskip("ray")
    from tests.support.ray_cluster import two_cores

    with shards_of_errors(round(20_000_000 * SCALE)) as folder, two_cores(["."] * nodes) as cluster:
        here = rankcore.select(folder, SIZE, threads=2)
        there = race(
            lambda: rankcore.select(folder, SIZE, cluster=cluster.address),
            lambda: rankcore.select(folder, SIZE, threads=2),
            "two threads",
        )
    assert there == here
