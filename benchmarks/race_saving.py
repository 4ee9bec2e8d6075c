"""Prints what a race saves over its rivals, as a Markdown table.

Each run draws three quarters of a matrix's models as the field, and up to 32 of the others as probes. A pass is as many
evaluations as there are examples. The rivals are successive halving and successive rejects on shared examples. The
better of them gets, in hindsight, the least budget with which it finds the best as often as the race did, or 98%.
"""

import argparse
from pathlib import Path

import numpy as np

import rankcore
from held_out import data_folder, matrix_paths

BUDGETS = np.geomspace(0.25, 256, 21)


def halving(means_at, count, n, budget):
    alive, size, spent = np.arange(count), 0, 0
    while len(alive) > 1 and size < n:
        step = int(np.clip((budget - spent) / np.ceil(np.log2(len(alive))) / len(alive), 1, n - size))
        size, spent = size + step, spent + step * len(alive)
        alive = alive[means_at(size)[alive].argsort()[: -(-len(alive) // 2)]]
    return alive[0], spent


def rejects(means_at, count, n, budget):
    shares = 1 / np.arange(count, 1, -1)
    sizes, out = (budget * shares / (shares.sum() + 0.5)).astype(int).clip(1, n), np.zeros(count)
    for size, rejected in zip(*np.unique(sizes, return_counts=True), strict=True):
        out[np.argpartition(means_at(size) + out, -rejected)[-rejected:]] = -np.inf
    return out.argmax(), sizes.sum() + sizes[-1]


def rival_outcomes(field, is_best, rng):
    """For each rival and budget, whether it found the best, and its passes."""
    count, n = field.shape
    sums, tie_breaks = field.take(rng.permutation(n), axis=1).cumsum(1, dtype=np.float64), 1e-7 * rng.random(count)
    runs = [
        [rival(lambda size: sums[:, size - 1] + tie_breaks, count, n, passes * n) for passes in BUDGETS]
        for rival in (halving, rejects)
    ]
    return [[(is_best[winner], spent / n) for winner, spent in each] for each in runs]


def rival_passes(outcomes, success):
    rising = 1e-6 * np.arange(len(BUDGETS))
    return min(
        np.exp(np.interp(min(success, 0.98), np.maximum.accumulate(each[:, 0]) + rising, np.log(each[:, 1])))
        for each in np.mean(outcomes, 0)
    )


def race_outcome(field, is_best, **options):
    count, n = field.shape
    result = rankcore.race(lambda number, indices: field[number][indices], range(count), n, **options)
    return is_best[result.best], result.evaluations / n


def measured(losses, seeds, confidence):
    """The size of the field, and the success, passes and saving without probes and with them."""
    by_model, rivals, races = np.ascontiguousarray(losses.T, np.float32), [], []
    means = by_model.mean(1, dtype=np.float64)
    for seed in seeds:
        rng = np.random.default_rng(seed)
        chosen, others = np.split(rng.permutation(len(means)), [len(means) * 3 // 4])
        field, is_best = by_model[chosen], means[chosen] <= means[chosen].min() + 1e-12
        rivals.append(rival_outcomes(field, is_best, rng))
        options = {"seed": seed, "confidence": confidence}
        races.append([race_outcome(field, is_best, probes=each, **options) for each in (None, by_model[others[:32]].T)])
    figures = [(success, passes, rival_passes(rivals, success) / passes) for success, passes in np.mean(races, 0)]
    return len(field), *np.ravel(figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    usual = [*matrix_paths(), *data_folder().glob("special/fashion_compressed.npz")]
    parser.add_argument("files", nargs="*", type=Path, default=usual, help="each holds the array 'losses'")
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--confidence", type=float, default=0.95)
    arguments = parser.parse_args()
    seeds, rows = range(arguments.first_seed, arguments.first_seed + arguments.runs), []
    print("| matrix | field | best found | passes | saving | with probes: best found | passes | saving |")
    print("|---" * 8 + "|")
    for path in arguments.files:
        count, *figures = measured(np.load(path)["losses"], seeds, arguments.confidence)
        rows.append(figures)
        print(f"| {path.stem} | {count} |", *(f"{each:.2f} |" for each in figures), flush=True)
    is_success = np.arange(6) % 3 == 0
    means = np.where(is_success, np.mean(rows, 0), np.exp(np.log(rows).mean(0)))
    print("| mean; geometric for passes and savings | |", *(f"{each:.2f} |" for each in means))


if __name__ == "__main__":
    main()
