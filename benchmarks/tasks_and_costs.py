"""Prints what tasks, missing results and a budget do to the default method, as Markdown tables.

held_out.py defines the matrices, the splits of their models, and worth.

    macro      Estimates the mean of task means. The baseline gives each task an equal part, and is uniform within it.
               Damaged models fail on easy rows or on one task, or invert a model. Classes stand in for missing tasks.
    missing    Hides a fifth of the probes' cells, and gives the worth on models like the probes.
    real-gaps  Needs special/ucr_missing.npz in RANKCORE_DATA, where 32 classifiers each lack 21% of the rows.
    budget     Gives the examples lengths that vary tenfold. The uniform sample spends as much as the subset.
"""

import argparse
import itertools

import numpy as np

import rankcore
from held_out import Matrix, data_file, geometric_mean, matrix_paths, print_heading, print_row, selector_from

PATHS = matrix_paths()
WITH_TASKS = [path.stem for path in PATHS if "tasks" in np.load(path) and path.stem.endswith("_error")]


def split(matrix, truth, regime, seed):
    probes, others = matrix.split(regime, seed, truth)
    return matrix.losses[:, probes], matrix.losses[:, others], truth[others]


def stratified_errors(losses, codes, size):
    """The exact squared error of each task's and model's mean, when every task gets an equal part of the sample."""
    members = [losses[codes == task] for task in range(codes.max() + 1)]
    return np.array([rows.var(0, ddof=1) * max(len(members) / size - 1 / len(rows), 0) for rows in members])


def damaged(probes, model, codes, rng):
    """Models unlike the probes: broken on easy rows, broken on one task, and right just where the probes are wrong."""
    easy = probes.mean(1) <= np.quantile(probes.mean(1), 0.3)
    broken = [easy & (rng.random(len(model)) < 0.1), codes == rng.integers(codes.max() + 1)]
    return np.column_stack([*(np.where(rows, 1, model) for rows in broken), 1 - model])


def macro(arguments):
    print("| matrix | size | squared error, times lower | by task | covered: alike | stronger | damaged |")
    print("|---|---|---|---|---|---|---|")
    for name in arguments.file or WITH_TASKS or ["fashion_error"]:
        matrix = Matrix(data_file(f"{name}.npz"))
        codes = np.unique(matrix.labels if matrix.tasks is None else matrix.tasks, return_inverse=True)[1]
        shares = 1 / np.bincount(codes)[codes] / (codes.max() + 1)
        figures = shares @ matrix.losses
        for size in arguments.size or (100, 300, 1000):
            errors, covered = [], []
            for seed in range(arguments.splits):
                probes, others, truth = split(matrix, figures, "all", seed)
                weak, strong, _ = split(matrix, figures, "stronger", seed)
                like, weaker = (
                    rankcore.select(each, size, tasks=codes, aggregate="macro", seed=seed, example_axis=0)
                    for each in (probes, weak)
                )
                by_task = np.array(list(like.score_by_task(others[like.indices]).values()))
                task_truth = np.array([others[codes == task].mean(0) for task in range(len(by_task))])
                plain = stratified_errors(others, codes, size)
                own = np.mean((like.score(others[like.indices]) - truth) ** 2), np.mean((by_task - task_truth) ** 2)
                errors.append([plain.mean() / len(plain), plain.mean(), *own])
                unlike = damaged(probes, others[:, 0], codes, np.random.default_rng([seed, 1]))
                row = []
                for coreset, models in (like, others), (weaker, strong), (like, unlike):
                    low, high = coreset.interval(models[coreset.indices])
                    row.append(np.mean((low <= shares @ models) & (shares @ models <= high)))
                covered.append(row)
            gains = np.divide(*np.mean(errors, 0).reshape(2, 2))
            cells = [*(f"{each:.2f}" for each in gains), *(f"{each:.1%}" for each in np.mean(covered, 0))]
            print(f"| {name} | {size:,} |", *(f"{cell} |" for cell in cells), flush=True)


def worth_table(arguments, headings, selectors_for):
    print_heading("matrix", *headings)
    rows, sizes = [], arguments.size or [100, 300]
    for name in arguments.file or [path.stem for path in PATHS]:
        matrix = Matrix(data_file(f"{name}.npz"))
        worths = [matrix.worths(selector, "all", arguments.splits, sizes) for selector in selectors_for(matrix)]
        rows.append(geometric_mean(worths, 1))
        print_row(name, *(f"{each:.2f}" for each in rows[-1]))
    print_row("geometric mean", *(f"{each:.2f}" for each in geometric_mean(rows, 0)))


def missing(arguments):
    def with_gaps(stretches):
        def select(probes, size, seed):
            count = stretches or len(probes)
            gaps = np.random.default_rng([seed, 1]).random((count, probes.shape[1])) < 0.2
            gapped = np.where(gaps[np.arange(len(probes)) * count // len(probes)], np.nan, probes)
            return rankcore.select(gapped, size, seed=seed, allow_missing=True)

        return select

    headings = ["complete", "a fifth of the cells missing", "a fifth missing, in long runs"]
    worth_table(arguments, headings, lambda _: [selector_from("quadrature"), with_gaps(None), with_gaps(20)])


def real_gaps(arguments):
    """The probes are all models with gaps, and `complete` of the eight others. The rest are scored."""
    losses = np.load(data_file("special/ucr_missing.npz"))["losses"]
    whole_columns = np.flatnonzero(~np.isnan(losses).any(0))
    print("| complete probes | size | squared error, times lower | covered |\n|---|---|---|---|")
    for complete, size in itertools.product([0, 3], arguments.size or [300]):
        results = []
        for seed in range(arguments.splits):
            scored = np.random.default_rng([seed, 1]).permutation(whole_columns)[complete:]
            coreset = rankcore.select(np.delete(losses, scored, 1), size, seed=seed, allow_missing=True)
            own, truth = losses[coreset.indices][:, scored], losses[:, scored].mean(0)
            low, high = coreset.interval(own)
            uniform = losses[:, scored].var(0, ddof=1) * (1 / size - 1 / len(losses))
            results.append([uniform, (coreset.score(own) - truth) ** 2, (low <= truth) & (truth <= high)])
        uniform, error, covered = np.mean(results, (0, 2))
        print(f"| {complete} | {size:,} | {uniform / error:.2f} | {covered:.1%} |")


def budget(arguments):
    def selectors(matrix):
        rng, n = np.random.default_rng(0), len(matrix.losses)
        lengths = np.rint(100 * 10 ** rng.random(n))
        hardness = matrix.losses.mean(1) + matrix.losses.mean(1).std() * rng.standard_normal(n)

        def paying(costs):
            # A uniform sample of `size` examples costs this much on average.
            return lambda probes, size, seed: rankcore.select(
                probes, costs=costs, budget=size * costs.mean(), seed=seed
            )

        return [
            selector_from("quadrature"),
            paying(lengths),
            paying(np.sort(lengths)[np.argsort(np.argsort(hardness))]),
        ]

    worth_table(arguments, ["equal costs", "random lengths", "hard examples are longer"], selectors)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    tables = {"macro": macro, "missing": missing, "real-gaps": real_gaps, "budget": budget}
    parser.add_argument("table", choices=tables)
    parser.add_argument("--size", type=int, action="append", help="repeatable")
    parser.add_argument("--splits", type=int, default=96)
    parser.add_argument("--file", action="append", help="the name of a matrix in RANKCORE_DATA; repeatable")
    parsed = parser.parse_args()
    tables[parsed.table](parsed)
