"""Prints whether calls, intervals and scores hold for models unlike the probes, as a Markdown table.

The checks are those of the yardstick that lies beside RANKCORE_DATA. Each figure is the worst over the matrices, but
for the share of pairs called, which is their mean.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np

from rankcore.bench.selector import parse

POOLED = {"pair": max, "damaged": max, "cover": min, "level": max, "called": np.mean}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--selector", default="quadrature", help="written as for `rankcore bench`")
    parser.add_argument("--size", type=int, action="append", help="repeatable; by default 100, 300 and 1,000")
    parser.add_argument("--probes", type=int, default=32, help="show the selector at most this many")
    parser.add_argument("--seeds", type=int, default=400)
    parser.add_argument("--file", action="append", help="a matrix in place of those in RANKCORE_DATA")
    arguments = parser.parse_args()
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(Path(os.environ["RANKCORE_DATA"]).parent / "tools"))
    import score_trust as yardstick

    method, options = parse(arguments.selector)

    def select(losses, size, seed):
        return yardstick.Package(losses[:, : arguments.probes], size, seed, method=method, threads=1, **options)

    files = [dict(np.load(path)) for path in arguments.file or yardstick.DEFAULT_FILES]
    print("| size |", *(f"{name} |" for name in POOLED), "\n|---|---|---|---|---|---|")
    for size in arguments.size or (100, 300, 1000):
        rows = [yardstick.score(file, select, size, arguments.seeds) for file in files]
        figures = (pool([row[name] for row in rows]) for name, pool in POOLED.items())
        print(f"| {size:,} |", *(f"{figure:.3f} |" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
