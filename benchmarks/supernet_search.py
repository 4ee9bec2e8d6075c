"""Times a supernet search on coresets against one on all 30,000 examples, and compares their winners.

    python benchmarks/supernet_search.py CACHE

The first run trains the supernet and evaluates 2,000 candidates on all examples, into CACHE; it resumes if stopped.
Later runs repeat only the searches, and time full passes on a random sample of the candidates around them.
"""

import argparse
import copy
import time
from pathlib import Path

import numpy as np
import torch

from fashion_supernet import SPACE, FashionSupernet
from rankcore.search.coreset_loop import search_on_coreset

CLOSE = 0.1


def timed(function, *arguments, **options):
    began = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - began


class Benchmark:
    def __init__(self, cache, options):
        self.task, self.options = FashionSupernet(cache), options
        self.archs, self.errors = self.task.pool()
        self.rows = {arch: row for row, arch in enumerate(self.archs)}
        self.accuracies = 100 * (1 - self.errors.mean(1))
        self.count, self.n = self.errors.shape

    def cached(self, arch, coreset):
        row = self.errors[self.rows[arch]]
        return row if coreset is None else row[coreset.indices]

    def search(self, losses, seed):
        """How many points of accuracy the winner is behind the best candidate, and the outcome."""
        options = {"queries": self.count, "among": self.archs, "seed": seed, "progress": False} | self.options
        outcome = search_on_coreset(SPACE, losses, "random", **options)
        return self.accuracies.max() - self.accuracies[self.rows[outcome.best.arch]], outcome

    def one_subset_gap(self, evaluations, seed, finalists=8):
        """As many evaluations, on one uniform subset for all candidates and then on the best few in full."""
        subset = np.random.default_rng(seed).choice(self.n, (evaluations - finalists * self.n) // self.count, False)
        best = np.argsort(self.errors[:, subset].sum(1), kind="stable")[:finalists]
        return self.accuracies.max() - self.accuracies[best].max()

    def sweep_seconds(self, rows):
        """Scaled up from these candidates, by the very code that a search runs."""
        losses = self.task.errors._for_one_search()
        return timed(lambda: [losses(self.archs[row], None) for row in rows])[1] * self.count / len(rows)

    def time(self, seeds, sample):
        print("| seed | gap, points | search, wall s | sweep, wall s | ratio |\n" + "|---" * 5 + "|")
        runs = []
        for seed in seeds:
            self.task.supernet = copy.deepcopy(self.task.supernet)  # No search may use another's calibrations.
            before, after = np.random.default_rng(seed).permutation(self.count)[: 2 * sample].reshape(2, -1)
            sweep = self.sweep_seconds(before)
            (gap, _), seconds = timed(self.search, self.task.errors, seed)
            runs.append([gap, seconds, sweep := (sweep + self.sweep_seconds(after)) / 2])
            print(f"| {seed} | {gap:.3f} | {seconds:.1f} | {sweep:.0f} | {sweep / seconds:.1f} |", flush=True)
        gap, seconds, sweep = np.mean(runs, 0)
        print(f"| mean | {gap:.3f} | {seconds:.1f} | {sweep:.0f} | {sweep / seconds:.1f} |\n")

    def replay(self, seeds):
        gaps, evaluations, decided = [], [], 0
        for seed in seeds:
            gap, outcome = self.search(self.cached, seed)
            gaps.append(gap)
            evaluations.append(outcome.evaluations)
            decided += outcome.decided
        print(f"{len(seeds)} replays: {np.mean(evaluations):,.0f} evaluations each, and {decided} decided\n")
        print(f"| | gap | worst | the best | within {CLOSE} |\n" + "|---" * 5 + "|")
        rivals = {"search_on_coreset": gaps, "one uniform subset": [*map(self.one_subset_gap, evaluations, seeds)]}
        for name, found in rivals.items():
            mean = f"{np.mean(found):.3f} ± {np.std(found, ddof=1) / len(found) ** 0.5:.3f}"
            best, close = (np.count_nonzero(np.round(found, 9) <= bar) for bar in (0, CLOSE))
            print(f"| {name} | {mean} | {max(found):.3f} | {best} | {close} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--seeds", type=int, nargs="*", default=range(5), help="of the timed searches")
    parser.add_argument("--sample", type=int, default=10, help="full passes timed before each, and after it")
    parser.add_argument("--replays", type=int, default=40, help="searches replayed from the cached errors")
    parser.add_argument("--decided", action="store_true", help="search with size=None")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    benchmark = Benchmark(arguments.cache, {"size": None} if arguments.decided else {})
    ranked = np.sort(benchmark.accuracies)[::-1]
    print(
        "Accuracy by rank:", ", ".join(f"{rank}: {ranked[rank - 1]:.2f}" for rank in (1, 2, 10, 100, 1000, 2000)), "\n"
    )
    if arguments.seeds:
        benchmark.time(arguments.seeds, arguments.sample)
    if arguments.replays:
        benchmark.replay(range(100, 100 + arguments.replays))


if __name__ == "__main__":
    main()
