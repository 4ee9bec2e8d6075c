"""Prints what tasks, missing results and a budget do to the default method, as Markdown tables.

The matrices, the splits of their models and the measure of worth are those of the yardstick beside RANKCORE_DATA.
"""

import argparse
import itertools
import os
import sys
from pathlib import Path

import numpy as np

import rankcore

DATA = Path(os.environ["RANKCORE_DATA"])
sys.dont_write_bytecode = True
sys.path.insert(0, str(DATA.parent / "tools"))
import score_quality as yardstick  # noqa: E402

WITH_TASKS = ["helm_error", "mmlu_error", "bbh_error"]


def opened(name):
    file = dict(np.load(DATA / f"{name}.npz"))
    file["losses"] = file["losses"].astype(np.float32)
    file.setdefault("groups", np.arange(file["losses"].shape[1]))
    return file


def split(file, truth, regime, seed):
    probes, others = yardstick.split(truth, file["groups"], regime, np.random.default_rng(seed))
    return file["losses"][:, probes], file["losses"][:, others], truth[others]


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
    for name in arguments.file or WITH_TASKS:
        file = opened(name)
        codes = np.unique(file["tasks"], return_inverse=True)[1]
        shares = 1 / np.bincount(codes)[codes] / (codes.max() + 1)
        figures = shares @ file["losses"]
        for size in arguments.size or (100, 300, 1000):
            errors, covered = [], []
            for seed in range(arguments.splits):
                probes, others, truth = split(file, figures, "all", seed)
                weak, strong, _ = split(file, figures, "stronger", seed)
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


def worths(file, sizes, splits, selectors):
    """For each selector, the geometric mean over the sizes, on models like the probes."""
    n, means = len(file["losses"]), file["losses"].mean(0, dtype=np.float64)
    grid = np.unique(np.geomspace(3, n, 24).astype(int))
    uniform, distances = [], []
    for seed in range(splits):
        probes, others, truth = split(file, means, "all", seed)
        others, truth = np.ascontiguousarray(others[:, :64]), truth[:64]
        uniform.append(yardstick.uniform_curve(others, truth, grid, np.random.default_rng(seed)))
        coresets = [selector(probes, size, seed) for selector in selectors for size in sizes]
        distances.append([yardstick.kendall_distance(each.score(others[each.indices]), truth) for each in coresets])
    matching = np.interp(-np.mean(distances, 0), -np.minimum.accumulate(np.mean(uniform, 0)), np.log(grid))
    return np.exp((matching.reshape(len(selectors), -1) - np.log(sizes)).mean(1))


def worth_table(arguments, headings, selectors_for):
    print("| matrix |", *(f"{each} |" for each in headings), "\n|---|" + "---|" * len(headings))
    rows = []
    for name in arguments.file or [path.stem for path in yardstick.DEFAULT_FILES]:
        file = opened(name)
        rows.append(worths(file, arguments.size or [100, 300], arguments.splits, selectors_for(file)))
        print(f"| {name} |", *(f"{each:.2f} |" for each in rows[-1]), flush=True)
    print("| geometric mean |", *(f"{each:.2f} |" for each in np.exp(np.log(rows).mean(0))))


def whole(probes, size, seed):
    return rankcore.select(probes, size, seed=seed)


def missing(arguments):
    def with_gaps(stretches):
        def select(probes, size, seed):
            count = stretches or len(probes)
            gaps = np.random.default_rng([seed, 1]).random((count, probes.shape[1])) < 0.2
            gapped = np.where(gaps[np.arange(len(probes)) * count // len(probes)], np.nan, probes)
            return rankcore.select(gapped, size, seed=seed, allow_missing=True)

        return select

    headings = ["complete", "a fifth of the cells missing", "a fifth missing, in long runs"]
    worth_table(arguments, headings, lambda _: [whole, with_gaps(None), with_gaps(20)])


def real_gaps(arguments):
    """The probes are all models with gaps, and `complete` of the eight others. The rest are scored."""
    losses = np.load(DATA / "special" / "ucr_missing.npz")["losses"]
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
    def selectors(file):
        rng, n = np.random.default_rng(0), len(file["losses"])
        lengths = np.rint(100 * 10 ** rng.random(n))
        hardness = file["losses"].mean(1) + file["losses"].mean(1).std() * rng.standard_normal(n)

        def paying(costs):
            # A uniform sample of `size` examples costs this much on average.
            return lambda probes, size, seed: rankcore.select(
                probes, costs=costs, budget=size * costs.mean(), seed=seed
            )

        return [whole, paying(lengths), paying(np.sort(lengths)[np.argsort(np.argsort(hardness))])]

    worth_table(arguments, ["equal costs", "random lengths", "hard examples are longer"], selectors)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    tables = {"macro": macro, "missing": missing, "real-gaps": real_gaps, "budget": budget}
    parser.add_argument("table", choices=tables)
    parser.add_argument("--size", type=int, action="append", help="repeatable")
    parser.add_argument("--splits", type=int, default=96)
    parser.add_argument("--file", action="append", help="the name of a matrix in RANKCORE_DATA; repeatable")
    parsed = parser.parse_args()
    tables[parsed.table](parsed)
