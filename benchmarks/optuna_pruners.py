"""`RacePruner` beside Optuna's `WilcoxonPruner`, on the loss matrices that held_out.py describes.

    python benchmarks/optuna_pruners.py [--studies 10] [NAME ...]

A study tries 30 random models of a matrix in random order, on 1,000 random rows. Both pruners get the same studies and
the objective of Wilcoxon's manual, which returns the mean so far when it is pruned. Wilcoxon's test takes longer than
all the rest, so it is asked after 15 examples, and then whenever they have grown by a tenth. Asking more often would
make it prune sooner, and err more.
"""

import argparse
import warnings

import numpy as np
import optuna

from held_out import data_file, matrix_paths
from rankcore.search.optuna_pruner import RacePruner

TRIALS, ROWS = 30, 1000
LOOKS = {round(15 * 1.1**step) for step in range(200)}
PRUNERS = {
    "race 0.95": lambda n, seed: RacePruner(n, seed=seed),
    "wilcoxon 0.1": lambda *_: optuna.pruners.WilcoxonPruner(p_threshold=0.1),
    "wilcoxon 0.01": lambda *_: optuna.pruners.WilcoxonPruner(p_threshold=0.01),
}


def run_study(losses, pruner, rng):
    """The share of a full sweep that it took, and whether its best trial is the best."""

    def objective(trial):
        column, seen = losses[:, trial.number].tolist(), []
        order = pruner.examples(trial) if isinstance(pruner, RacePruner) else rng.permutation(len(losses)).tolist()
        for example in order:
            trial.report(column[example], example)
            seen.append(column[example])
            if len(seen) in LOOKS and trial.should_prune():
                break
        return sum(seen) / len(seen)

    study = optuna.create_study(pruner=pruner, sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, losses.shape[1])
    means = losses.mean(0)
    evaluations = sum(len(trial.intermediate_values) for trial in study.get_trials(deepcopy=False))
    return evaluations / losses.size, means[study.best_trial.number] <= means.min() + 1e-12


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--studies", type=int, default=10)
    parser.add_argument("--rows", type=int, default=ROWS)
    parser.add_argument("--pruners", nargs="+", choices=PRUNERS, default=list(PRUNERS))
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    names = arguments.names or [path.stem for path in matrix_paths()]
    print("Each cell has the share of a full sweep's evaluations, and how often the best was found.\n")
    print(f"{'':24}", *(f"{name:>14}" for name in arguments.pruners))
    table = []
    for name in names:
        matrix, outcomes = np.load(data_file(f"{name}.npz"))["losses"], []
        for seed in range(arguments.studies):
            rng = np.random.default_rng(seed)
            rows, models = rng.permutation(len(matrix))[: arguments.rows], rng.permutation(matrix.shape[1])[:TRIALS]
            losses = matrix[np.ix_(rows, models)].astype(float)
            pruners = (PRUNERS[each](len(losses), seed) for each in arguments.pruners)
            outcomes.append([run_study(losses, pruner, np.random.default_rng([seed, 1])) for pruner in pruners])
        table.append(np.mean(outcomes, 0))
        show(name, table[-1])
    show("mean", np.mean(table, 0))
    show("worst", zip(np.max(table, 0)[:, 0], np.min(table, 0)[:, 1], strict=True))


def show(name, cells):
    print(f"{name:24}", *(f"{share:8.1%}{found:6.0%}" for share, found in cells), flush=True)


if __name__ == "__main__":
    main()
