"""Prints the worth of each method as a Markdown table, by the yardstick that lies beside RANKCORE_DATA."""

import argparse
import os
import sys
from pathlib import Path

import numpy as np

import rankcore
from rankcore.bench.selector import parse

GREEDY = ["objective=hinge", "objective=hinge,pairs=64", "objective=absolute", "objective=absolute,pairs=64"] + [
    f"objective={objective},{rest}"
    for objective in ("aligned", "split")
    for rest in ("concave=sqrt", "concave=log", "concave=cap", "pairs=64", "pair_weights=near-tie", "rank=8")
]
SELECTORS = [
    *("quadrature", "quadrature:weighted=False", "uniform", "top-loss", "top-variance"),
    *("leverage", "dpp", "dpp:mode=sample", "herding"),
    *(f"greedy:{options}" for options in GREEDY),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("selectors", nargs="*", default=SELECTORS, help="written as for `rankcore bench`")
    parser.add_argument("--splits", type=int, default=24)
    parser.add_argument("--probes", type=int, default=32, help="show the selectors at most this many")
    parser.add_argument("--file", action="append", help="a matrix in place of those in RANKCORE_DATA")
    arguments = parser.parse_args()
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(Path(os.environ["RANKCORE_DATA"]).parent / "tools"))
    import score_quality as yardstick

    curves, uniform_curve = {}, yardstick.uniform_curve

    def remembered_curve(targets, truth, sizes, rng):
        """Uniform's curve is most of the work, and is the same for every selector."""
        key = truth.tobytes(), str(rng.bit_generator.state)
        if key not in curves:
            curves[key] = uniform_curve(targets, truth, sizes, rng)
        return curves[key]

    yardstick.uniform_curve = remembered_curve
    files = [dict(np.load(path)) for path in arguments.file or yardstick.DEFAULT_FILES]
    print("| selector | all | frontier | stronger | overall | worst row |\n|---|---|---|---|---|---|")
    for selector in arguments.selectors:
        method, options = parse(selector)

        def select(losses, size, seed, method=method, options=options):
            coreset = rankcore.select(losses[:, : arguments.probes], size, method=method, seed=seed, **options)
            return coreset.indices, coreset.score

        def log_worths(file, regime):
            losses = file["losses"].astype(np.float32)
            groups = file.get("groups", np.arange(losses.shape[1]))
            cells = yardstick.score(losses, groups, regime, select, arguments.splits)
            return np.log([worth for _, worth in cells.values()])

        rows = [[log_worths(file, regime) for file in files] for regime in yardstick.REGIMES]
        means = [np.concatenate(regime).mean() for regime in rows]
        figures = np.exp([*means, np.mean(means), min(row.mean() for regime in rows for row in regime)])
        print(f"| `{selector}` |", *(f"{figure:.2f} |" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
