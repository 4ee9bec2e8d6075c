"""Prints what probabilities add to a subset's worth, which held_out.py defines.

    python benchmarks/probabilities.py worth ZOO...
    python benchmarks/probabilities.py trust ZOO...
    python benchmarks/probabilities.py time ZOO...

A zoo such as data/fashion stands for data/fashion_error.npz and data/fashion_cross_entropy.npz, which matrices.py and
compressed_gpt2.py write. The constants were tuned on the zoos fashion, digits and subnets, and not on those of GPT-2.
"""

import argparse
import functools
import timeit
from collections import defaultdict
from pathlib import Path

import numpy as np

import rankcore
from held_out import REGIMES, Matrix, flipped, geometric_mean

SIZES = 100, 300, 1000, 3000
OTHER_CLASSES = 1.5  # How many wrong classes share the rest of the probability, in effect.


def tempered(probabilities, temperature):
    right, wrong = probabilities ** (1 / temperature), ((1 - probabilities) / OTHER_CLASSES) ** (1 / temperature)
    return right / (right + OTHER_CLASSES * wrong)


DISTORTIONS = {
    "as they are": lambda given, rng: given,
    "overconfident, T = 0.5": lambda given, rng: tempered(given, 0.5),
    "underconfident, T = 2": lambda given, rng: tempered(given, 2),
    "each its own T, 0.5 to 2": lambda given, rng: tempered(given, 2 ** rng.uniform(-1, 1, given.shape[1])),
    "random numbers": lambda given, rng: rng.random(given.shape),
    "shuffled": lambda given, rng: rng.permutation(given),
    "1 - p": lambda given, rng: 1 - given,
}


class Zoo(Matrix):
    def __init__(self, stem):
        super().__init__(Path(f"{stem}_error.npz"))
        self.name = Path(stem).name
        self.probabilities = np.exp(-Matrix(Path(f"{stem}_cross_entropy.npz")).losses)

    def trials(self, regime, sizes, splits, probes):
        """Coresets, each with the candidates' errors and probabilities on it, and their true means."""
        for seed in range(splits):
            seen, rest = self.split(regime, seed)
            errors, probabilities = (each.take(seen[:probes], 1) for each in (self.losses, self.probabilities))
            for size in sizes:
                coreset = rankcore.select(errors, size, probabilities=probabilities, seed=seed)
                cells = np.ix_(coreset.indices, rest)
                yield coreset, self.losses[cells], self.probabilities[cells], self.means[rest]


def worth(zoos, splits, probes):
    """Worth with probabilities over worth without: the mean of the regimes, and the worst of them."""
    print("| zoo |", *(f"{size:,} |" for size in SIZES), "\n|---" + "|---" * len(SIZES) + "|")
    for zoo in zoos:
        ratios = []
        for regime in REGIMES:
            distances = [
                [flipped(coreset.score(errors, each), truth) for each in (None, given)]
                for coreset, errors, given, truth in zoo.trials(regime, SIZES, splits, probes)
            ]
            plain, sharpened = zoo.matching_sizes(regime, splits, np.reshape(distances, (splits, -1, 2)).mean(0)).T
            ratios.append(sharpened / plain)
        cells = (f"{geometric_mean(each):.2f} ({each.min():.2f}) |" for each in np.transpose(ratios))
        print(f"| {zoo.name} |", *cells, flush=True)


def trust(zoos, splits, probes, size=300):
    """The candidates' probabilities are distorted, and the probes' are not."""
    rng, ratios, misses, broken = np.random.default_rng(0), defaultdict(list), defaultdict(list), defaultdict(int)
    covered, wrong_calls, calls = [], 0, 0
    for zoo in zoos:
        for regime in REGIMES:
            figures = defaultdict(list)
            for coreset, errors, given, truth in zoo.trials(regime, [size], splits, probes):
                plain, (low, high) = coreset.rank(errors), coreset.interval(errors)
                covered.extend((low <= truth) & (truth <= high))
                calls += np.count_nonzero(plain.calls > 0)
                wrong_calls += np.count_nonzero((plain.calls > 0) & (truth[:, None] > truth))
                scores = {"none": plain.scores}
                for name, distort in DISTORTIONS.items():
                    ranking = coreset.rank(errors, probabilities=distort(given, rng))
                    outside = (ranking.scores < low - 1e-12) | (ranking.scores > high + 1e-12)
                    broken[name] += np.count_nonzero(ranking.calls != plain.calls) + np.count_nonzero(outside)
                    scores[name] = ranking.scores
                for name, each in scores.items():
                    figures[name].append([flipped(each, truth), np.abs(each - truth).mean()])
            distances, errors = np.mean(list(figures.values()), 1).T
            for name, matching, error in zip(
                figures, sizes := zoo.matching_sizes(regime, splits, distances), errors, strict=True
            ):
                ratios[name].append(matching / sizes[0])
                misses[name].append(error / errors[0])
    print(f"Intervals hold {np.mean(covered):.1%} of the true means, and {wrong_calls} of {calls:,} calls are wrong.\n")
    print("| probabilities | worth | error of scores | changed calls, or scores outside intervals |\n|---|---|---|---|")
    for name in DISTORTIONS:
        gain, miss = ratios[name], misses[name]
        print(f"| {name} | {geometric_mean(gain):.2f} ({min(gain):.2f}) |", end=" ")
        print(f"{geometric_mean(miss):.2f} ({max(miss):.2f}) | {broken[name]} |")


def time(zoos, splits, probes):
    """The least of `splits` times of `select`, without probabilities and with them."""
    for zoo in zoos:
        errors, given = (np.ascontiguousarray(each[:, :probes]) for each in (zoo.losses, zoo.probabilities))
        for size in SIZES:
            calls = (functools.partial(rankcore.select, errors, size, probabilities=each) for each in (None, given))
            plain, linked = (min(timeit.repeat(call, number=1, repeat=splits)) for call in calls)
            print(f"{zoo.name}, {size:,}: {plain * 1e3:.1f} and {linked * 1e3:.1f} ms, {linked / plain:.2f} times")


def main():
    measures = {"worth": worth, "trust": trust, "time": time}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("zoos", nargs="+")
    parser.add_argument("--splits", type=int, default=48)
    parser.add_argument("--probes", type=int, default=32)
    arguments = parser.parse_args()
    measures[arguments.measure](map(Zoo, arguments.zoos), arguments.splits, arguments.probes)


if __name__ == "__main__":
    main()
