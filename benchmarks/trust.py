"""Checks `compare`, `rank`, `assess` and `target_tau` against the truth on held-out models, and prints Markdown tables.

held_out.py defines the matrices, and their splits into probes and held-out models.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

import rankcore
from held_out import REGIMES, Matrix, matrix_paths, pair_calls, paired_test, print_row
from rankcore import metrics
from rankcore.bench.selector import parse

UNIFORM_SAMPLES = 4
TAU_SLACK = 0.02


class Case(Matrix):
    """A matrix, with the seeds and the selector's options that it is checked with."""

    def __init__(self, path, seeds, options):
        super().__init__(path)
        self.seeds, self.options, self.sizes = seeds, options, [size for size in self.sizes if size >= 100]

    def probes(self, regime, seed):
        """The probes' losses, their groups, and the held-out columns."""
        probes, unseen = self.split(regime, seed)
        return self.losses.take(probes, 1), self.groups[probes], unseen

    def agreement(self, metric, coreset, unseen):
        return metric(coreset.score(self.losses[coreset.indices][:, unseen]), self.means[unseen])


def calls(matrices, _):
    print("| matrix | models | size | `compare` | `rank` | uniform, paired test |\n|---|---|---|---|---|---|")
    for matrix in matrices:
        n = len(matrix.losses)
        for regime in REGIMES:
            counts = defaultdict(lambda: np.zeros(3))
            for seed in matrix.seeds:
                (probes, _, unseen), rng = matrix.probes(regime, seed), np.random.default_rng(seed)
                truth = np.sign(matrix.means[unseen] - matrix.means[unseen, None])
                for size in matrix.sizes:
                    coreset = rankcore.select(probes, size, seed=seed, **matrix.options)
                    subset = matrix.losses[coreset.indices][:, unseen]
                    ranking = coreset.rank(subset)
                    made = [("compare", pair_calls(ranking)), ("rank", ranking.calls)]
                    for _ in range(UNIFORM_SAMPLES):
                        sample = matrix.losses[rng.choice(n, size, replace=False)][:, unseen].astype(np.float64)
                        made.append(("uniform", paired_test(sample, n)))
                    for name, call in made:
                        counts[size, name] += truth.size - len(truth), np.count_nonzero(call), (call * truth > 0).sum()
            for size in matrix.sizes:
                shares = (_shares(*counts[size, name]) for name in ("compare", "rank", "uniform"))
                print_row(matrix.name, regime, size, *shares)


def _shares(pairs, called, right):
    return f"{called / pairs:.1%} called, {right / called:.1%} right" if called else "none called"


def forecasts(matrices, _):
    print("| matrix | all | frontier | stronger |\n|---|---|---|---|")
    pooled = defaultdict(list)
    for matrix in matrices:
        ratios, sizes = defaultdict(list), matrix.sizes[:3]
        for seed in matrix.seeds:
            probes, groups, _ = matrix.probes("all", seed)
            assessments = rankcore.assess_sizes(probes, sizes, groups=groups, seed=seed, **matrix.options)
            for assessment in assessments:
                for regime, forecast in assessment.forecasts.items():
                    selecting, _, unseen = matrix.probes(regime, seed)
                    coreset = rankcore.select(selecting, assessment.size, seed=seed, **matrix.options)
                    truth = matrix.agreement(metrics.kendall_distance, coreset, unseen)
                    ratios[regime].append(forecast.coreset.kendall_distance.value / max(truth, 1e-9))
        print_row(matrix.name, *(_errors(ratios[regime]) for regime in REGIMES))
        for regime, values in ratios.items():
            pooled[regime] += values
    print_row("together", *(_errors(pooled[regime]) for regime in REGIMES))


def _errors(ratios):
    return f"off by {np.median(np.abs(np.subtract(ratios, 1))):.0%} (ratio {np.median(ratios):.2f})"


def targets(matrices, taus):
    print(f"| matrix | target | reached, less {TAU_SLACK} | refused | median size | median tau |\n|{'---|' * 6}")
    for matrix in matrices:
        for target in taus:
            sizes, reached = [], []
            for seed in matrix.seeds:
                probes, groups, unseen = matrix.probes("all", seed)
                try:
                    coreset = rankcore.select(probes, target_tau=target, groups=groups, seed=seed, **matrix.options)
                except ValueError as error:
                    if "no size" not in str(error):
                        raise
                else:
                    sizes.append(len(coreset))
                    reached.append(matrix.agreement(metrics.kendall_tau, coreset, unseen))
            hits = f"{sum(tau >= target - TAU_SLACK for tau in reached)} of {len(reached)}"
            medians = (f"{np.median(sizes):,.0f}", f"{np.median(reached):.3f}") if sizes else ("", "")
            print_row(matrix.name, target, hits, len(matrix.seeds) - len(sizes), *medians)


def main():
    checks = {"calls": calls, "forecasts": forecasts, "targets": targets}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=matrix_paths())
    parser.add_argument("--check", action="append", choices=checks, help="repeatable; by default all")
    parser.add_argument("--selector", default="quadrature", help="written as for rankcore bench")
    parser.add_argument("--tau", action="append", type=float, help="repeatable; by default 0.9")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    method, options = parse(arguments.selector)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.runs)
    matrices = [Case(path, seeds, {"method": method, "threads": 1, **options}) for path in arguments.files]
    for name in arguments.check or checks:
        checks[name](matrices, arguments.tau or [0.9])
        print()


if __name__ == "__main__":
    main()
