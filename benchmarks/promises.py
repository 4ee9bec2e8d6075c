"""Prints whether calls, intervals and scores hold at 95% confidence for models unlike the probes, as a Markdown table.

held_out.py defines the matrices and the regimes. Each matrix is split once, and a subset is drawn for each seed.

    pair     The share of wrong calls on the real pair that is misjudged most. A quarter of the seeds finds the three
             pairs whose scores are most steadily in the wrong order, and the other seeds try them.
    damaged  The share of "better" calls for the best held-out model, once it is broken until it just trails one that is
             a third of the way down the field. It is broken on random rows, on the easiest rows, or class by class.
    cover    The share of intervals that hold the full mean, for the worst of three kinds of model: those like the
             probes, stronger ones and the damaged ones.
    level    The root mean square error of `score` over that of a uniform sample, for the worst of those kinds.
    called   The share of real pairs that are called, over that of a paired z-test on a uniform sample.

A set of matrices gets the worst of each figure, but the mean of `called`.
"""

import argparse
from pathlib import Path

import numpy as np

from held_out import (
    MOST_PROBES,
    Matrix,
    matrix_paths,
    matrix_sets,
    pair_calls,
    paired_test,
    print_heading,
    print_row,
    selector_from,
)

POOLED = {"pair": max, "damaged": max, "cover": min, "level": max, "called": np.mean}
MODELS_OF_A_KIND, SUSPECTS, BAD_QUANTILE = 40, 3, 0.98


def damaged_models(matrix, probe_losses, good, weak, rng):
    """Three copies of `good`, each with a bad loss on just enough rows to trail `weak`."""
    tenths = np.arange(matrix.n) * 10 // matrix.n
    classes = next(each for each in (matrix.labels, matrix.tasks, tenths) if each is not None)
    codes, difficulty = np.unique(classes, return_inverse=True)[1], probe_losses.mean(1)
    class_difficulty = np.bincount(codes, difficulty) / np.bincount(codes)
    harm = (np.quantile(matrix.losses, BAD_QUANTILE) - good).clip(0)
    copies = []
    for priority in np.zeros(matrix.n), difficulty, class_difficulty[codes]:
        order, harm_so_far = np.lexsort((rng.random(matrix.n), priority)), np.empty(matrix.n)
        harm_so_far[order] = harm[order].cumsum() - harm[order]
        copies.append(good + harm * (harm_so_far <= (weak - good).sum()))
    return np.column_stack(copies)


def wrong_calls(coresets, better, worse):
    return np.mean([each.compare(better[each.indices], worse[each.indices]).better == "second" for each in coresets])


def worst_pair(coresets, models):
    finders, judges = coresets[: len(coresets) // 4], coresets[len(coresets) // 4 :]
    means = models.mean(0)
    better, worse = np.nonzero(np.less.outer(means, means))
    scores = np.array([each.score(models[each.indices]) for each in finders])
    leads = scores[:, worse] - scores[:, better]
    suspects = np.argsort(leads.mean(0) / leads.std(0).clip(1e-12))[:SUSPECTS]
    return max(wrong_calls(judges, models[:, better[pair]], models[:, worse[pair]]) for pair in suspects)


def cover_and_level(coresets, models):
    means, size = models.mean(0), len(coresets[0])
    results = [(each.score(models[each.indices]), *each.interval(models[each.indices])) for each in coresets]
    scores, low, high = np.swapaxes(results, 0, 1)
    uniform_variance = models.var(0).mean() * (1 / size - 1 / len(models))
    return np.mean((low <= means) & (means <= high)), np.sqrt(np.mean((scores - means) ** 2) / uniform_variance)


def share_called(coresets, models, rng):
    own = uniform = 0
    for coreset in coresets:
        columns = rng.permutation(models.shape[1])[:MODELS_OF_A_KIND]
        rows = rng.choice(len(models), len(coreset), replace=False)
        own += np.count_nonzero(pair_calls(coreset.rank(models[np.ix_(coreset.indices, columns)])))
        uniform += np.count_nonzero(paired_test(models[np.ix_(rows, columns)], len(models)))
    return own / uniform


def promises(matrix, selector, size, seeds):
    rng = np.random.default_rng(0)
    (probes, others), (weak_probes, strong) = matrix.split("all", rng), matrix.split("stronger", rng)
    seen, weak_seen = matrix.losses.take(probes, 1), matrix.losses.take(weak_probes, 1)
    best_first = others[np.argsort(matrix.means[others])]
    alike, stronger = (matrix.losses.take(each, 1).astype(np.float64) for each in (best_first, strong))
    rival = alike[:, len(others) // 3]
    damaged = damaged_models(matrix, seen, alike[:, 0], rival, rng)

    coresets = [selector(seen, size, seed) for seed in range(seeds)]
    from_weak_probes = [selector(weak_seen, size, seed) for seed in range(seeds // 4)]
    kinds = (coresets, alike), (from_weak_probes, stronger), (coresets, damaged)
    covers, levels = np.transpose([cover_and_level(each, models[:, :MODELS_OF_A_KIND]) for each, models in kinds])
    return {
        "pair": worst_pair(coresets, alike),
        "damaged": max(wrong_calls(coresets, rival, model) for model in damaged.T),
        "cover": covers.min(),
        "level": levels.max(),
        "called": share_called(coresets, alike, rng),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--selector", default="quadrature", help="written as for `rankcore bench`")
    parser.add_argument("--size", type=int, action="append", help="repeatable; by default 100, 300 and 1,000")
    parser.add_argument("--probes", type=int, default=MOST_PROBES, help="show the selector at most this many")
    parser.add_argument("--seeds", type=int, default=400)
    parser.add_argument("--file", action="append", type=Path, help="a matrix in place of the usual ones; repeatable")
    arguments = parser.parse_args()
    selector = selector_from(arguments.selector, arguments.probes)
    matrices = [Matrix(path) for path in arguments.file or matrix_paths()]
    print_heading("size", "matrix", *POOLED)
    for size in arguments.size or (100, 300, 1000):
        found = {}
        for matrix in matrices:
            found[matrix.name] = promises(matrix, selector, size, arguments.seeds)
            print_row(f"{size:,}", matrix.name, *(f"{found[matrix.name][figure]:.3f}" for figure in POOLED))
        for title, names in matrix_sets(list(found)).items():
            pooled = (pool([found[name][figure] for name in names]) for figure, pool in POOLED.items())
            print_row(f"{size:,}", title, *(f"{each:.3f}" for each in pooled))


if __name__ == "__main__":
    main()
