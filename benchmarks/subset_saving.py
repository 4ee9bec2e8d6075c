"""Prints what a subset saves in total, with its probes' evaluations counted, as a Markdown table.

The subset costs a full pass for each probe, and `size` evaluations for each candidate. A full sweep costs a pass for
each candidate. A uniform sample needs no probes, but must be larger by the subset's worth to rank as well. The worth is
measured on models like the probes, as held_out.py describes, and the rest is arithmetic. A saving is the rival's
evaluations divided by the subset's, so below 1 the rival is cheaper. Where the probes' results exist already, the
saving over a uniform sample is the worth.
"""

import argparse
from pathlib import Path

import numpy as np

from held_out import (
    MOST_PROBES,
    Matrix,
    geometric_mean,
    matrix_paths,
    matrix_sets,
    print_heading,
    print_row,
    selector_from,
)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--candidates", type=int, default=1000)
    parser.add_argument("--size", type=int, default=300)
    parser.add_argument("--probes", type=int, default=MOST_PROBES, help="evaluate at most this many")
    parser.add_argument("--splits", type=int, default=96)
    parser.add_argument("--file", action="append", type=Path, help="a matrix in place of the usual ones; repeatable")
    arguments = parser.parse_args()
    candidates, size, selector = arguments.candidates, arguments.size, selector_from("quadrature", arguments.probes)
    savings = {}
    print_heading(
        *("matrix", "worth", "saving over a full sweep", "over a uniform sample", "evaluations"),
        *("of a full sweep", "of a uniform sample", "candidates to break even with it"),
    )
    for matrix in map(Matrix, arguments.file or matrix_paths()):
        (worth,) = matrix.worths(selector, "all", arguments.splits, [size])
        probing = min(arguments.probes, matrix.probe_count) * matrix.n
        own, sweep, uniform = probing + candidates * size, candidates * matrix.n, candidates * size * worth
        savings[matrix.name] = worth, sweep / own, uniform / own
        break_even = f"{probing / (size * (worth - 1)):,.0f}" if worth > 1 else "never"
        counts = (f"{each:,.0f}" for each in (own, sweep, uniform))
        print_row(matrix.name, *(f"{each:.2f}" for each in savings[matrix.name]), *counts, break_even)
    for title, names in matrix_sets(list(savings)).items():
        rows = [savings[name] for name in names]
        for label, pooled in ("geometric mean", geometric_mean(rows, 0)), ("worst", np.min(rows, 0)):
            print_row(f"{title}: {label}", *(f"{each:.2f}" for each in pooled), *[""] * 4)


if __name__ == "__main__":
    main()
