"""How fast, and in how much memory, logs of lm-evaluation-harness are read, beside pyarrow's JSON reader.

Run `python -m benchmarks.log_reading FOLDER` from the repository's root. The logs are written on the first run.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.json

import rankcore
from tests.support.harness_logs import write_run


def with_pyarrow(folder):
    for path in folder.glob("*/samples_*.jsonl"):
        pyarrow.json.read_json(path)


def measured(read, folder):
    start = time.perf_counter()
    read(folder)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", type=int, default=40)
    parser.add_argument("--tasks", type=int, default=1, help="how many share the 14,000 documents")
    parser.add_argument("--prompt", type=int, default=300, help="characters in each of a document's four prompts")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for model in range(0 if options.folder.exists() else options.models):
        parts = np.array_split(np.random.default_rng(model).integers(2, size=14_000).astype(float), options.tasks)
        tasks = {f"task_{number}": part for number, part in enumerate(parts)}
        write_run(options.folder, f"model{model}", tasks, shots="x" * options.prompt)
    print(f"{sum(path.stat().st_size for path in options.folder.glob('*/*')) / 1e9:.2f} GB")
    for read in (with_pyarrow, rankcore.read_losses) * options.repeats:
        with ProcessPoolExecutor(1) as fresh:
            print(
                "{:14}{:6.2f} s {:6.0f} MB".format(
                    read.__name__, *fresh.submit(measured, read, options.folder).result()
                )
            )


if __name__ == "__main__":
    main()
