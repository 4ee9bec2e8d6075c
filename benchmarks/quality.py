"""Prints the worth of selectors on held-out models, as a Markdown table.

held_out.py defines worth, the regimes and the matrices. Each figure is a geometric mean over the sizes: 100, 300, 1,000
and 3,000 rows, or 30, 100 and 300 where a matrix has under 10,000. The worst case is the lowest worth on one matrix in
one regime. Such a figure strays by about 15% at 24 splits of the models, and by 7% at 96.
"""

import argparse
from pathlib import Path

import numpy as np

from held_out import (
    MOST_PROBES,
    REGIMES,
    Matrix,
    geometric_mean,
    matrix_paths,
    matrix_sets,
    print_heading,
    print_row,
    selector_from,
)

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


def figures(worths):
    """The table's cells, from each matrix's worths, which are shaped (regimes, sizes)."""
    by_regime = geometric_mean(np.hstack(worths), 1)
    worst = min(geometric_mean(each, 1).min() for each in worths)
    return [f"{each:.2f}" for each in (*by_regime, geometric_mean(by_regime), worst)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("selectors", nargs="*", default=["quadrature"], help="written as for `rankcore bench`")
    parser.add_argument("--every-selector", action="store_true", help="every method, and greedy's main options")
    parser.add_argument("--splits", type=int, default=96)
    parser.add_argument("--probes", type=int, default=MOST_PROBES, help="show the selectors at most this many")
    parser.add_argument("--file", action="append", type=Path, help="a matrix in place of the usual ones; repeatable")
    arguments = parser.parse_args()
    matrices = [Matrix(path) for path in arguments.file or matrix_paths()]
    print_heading("selector", "matrix", *REGIMES, "overall", "worst case")
    for text in SELECTORS if arguments.every_selector else arguments.selectors:
        selector, worths = selector_from(text, arguments.probes), {}
        for matrix in matrices:
            worths[matrix.name] = [matrix.worths(selector, each, arguments.splits, matrix.sizes) for each in REGIMES]
            print_row(f"`{text}`", matrix.name, *figures([worths[matrix.name]]))
        for title, names in matrix_sets(list(worths)).items():
            print_row(f"`{text}`", title, *figures([worths[name] for name in names]))


if __name__ == "__main__":
    main()
