"""Compares all methods and ablations by `run_experiments`, prints the tables and draws FOLDER/distortion.png.

    python benchmarks/experiment_tables.py FOLDER

It uses those of six matrices that are in RANKCORE_DATA, or else the one that comes with the package, and resumes from
FOLDER. Figures are Kendall distances in percent, with standard errors over the seeds. The grid is a cross through a
subset of 1% of the examples and 32 probes. The ranked models are like the probes, which flatters `greedy`: quality.py
also ranks stronger ones.
"""

import argparse
from pathlib import Path

from held_out import matrix_paths
from rankcore._methods import METHODS
from rankcore.experiments import plot_distortion, run_experiments
from rankcore.experiments.grid import ABLATIONS, FRACTIONS, PROBES

MATRICES = {
    "Fashion, errors": "fashion_error",
    "Fashion, cross-entropy": "fashion_cross_entropy",
    "ImageNet": "imagenet_error",
    "SNLI": "snli_error",
    "LegalBench": "legalbench_error",
    "ARC": "arc_error",
}
PLOTTED = {
    "Fashion-MNIST, 160 small CNNs": "Fashion, errors",
    "ImageNet, 64 classifiers": "ImageNet",
    "SNLI, 90 checkpoints": "SNLI",
}
MAIN = ["quadrature", "greedy", "leverage", "top-variance", "uniform"]
FRACTION, COUNT = 0.01, 32


def run(file, folder, seeds):
    """A cross through the grid."""
    options = {"seeds": seeds, "threads": 1}
    run_experiments(file, folder, fractions=[FRACTION], probes=[COUNT], **options)
    run_experiments(file, folder, selectors=MAIN, fractions=[FRACTION], **options)
    return run_experiments(file, folder, selectors=MAIN, probes=[COUNT], **options)


def cell(results, selector, fraction=FRACTION, probes=COUNT, figure="kendall_distance"):
    size = sorted({row["size"] for row in results.ranking})[FRACTIONS.index(fraction)]
    for row in results.ranking:
        if (row["selector"], row["size"], row["probes"]) == (selector, size, probes):
            return f"{100 * row[figure].value:.1f} ± {100 * row[figure].standard_error:.1f}"
    return ""


def show(everything, heading, lines):
    print("\n|", " | ".join([*heading, *everything]), "|\n" + "|---" * (len(heading) + len(everything)) + "|")
    for labels, choice in lines:
        if any(cells := [cell(results, **choice) for results in everything.values()]):
            print("|", " | ".join([*labels, *cells]), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    paths, folder = {path.stem: path for path in matrix_paths()}, arguments.folder
    everything = {
        title: run(paths[name], folder / name, arguments.seeds) for title, name in MATRICES.items() if name in paths
    }

    show(everything, ["selector"], [([f"`{name}`"], {"selector": name}) for name in [*METHODS, *ABLATIONS]])
    for heading, keyword, values, style, names in [
        ("m / n", "fraction", FRACTIONS, ".1%", ["quadrature", "greedy", "uniform"]),
        ("M", "probes", PROBES, "d", ["quadrature", "greedy"]),
        ("figure", "figure", ["frontier_distance", "top_5_overlap"], "s", ["quadrature", "greedy", "uniform"]),
    ]:
        lines = [([f"`{n}`", f"{value:{style}}"], {"selector": n, keyword: value}) for n in names for value in values]
        show(everything, ["selector", heading], lines)
    panels = {title: everything[name] for title, name in PLOTTED.items() if name in everything}
    plot_distortion(panels, folder / "distortion.png", probes=COUNT, selectors=MAIN)


if __name__ == "__main__":
    main()
