"""The loss matrices, their splits into probes and held-out models, and the measure of worth, for the other scripts.

A matrix is an .npz file. Its `losses` has a row for each example and a column for each model. It may also have
`groups`, where near twins share a number, and `labels` or `tasks` for the rows. The scripts read the matrices in the
folder that RANKCORE_DATA names, or else the one that comes with the package.

Half of the models, and at most 32, are probes. There are three regimes:

    all       The probes are random, and every other model is ranked.
    frontier  The probes are random, and the best quarter of the others is ranked (at least 8).
    stronger  The probes come from the weaker 60%, and the best 40% is ranked.

In the first two, a probe's twins are not ranked. A subset's worth is the size of a uniform sample that flips as many
pairs of the held-out models on average, divided by the subset's size.
"""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

import rankcore
from rankcore.bench.selector import parse

REGIMES = ("all", "frontier", "stronger")
MOST_PROBES = 32
TWO_SIDED_95 = 1.959964
# The default method's constants were fitted to these matrices.
TUNED_ON = {"fashion_cross_entropy"} | {
    f"{name}_error" for name in ("arc", "bbh", "fashion", "gsm8k", "hellaswag", "snli", "squad2")
}
UNIFORM_DRAWS, DRAWS_PER_SPLIT = 1000, 50

# It takes the probes' losses, a size and a seed.
Selector = Callable[[np.ndarray, int, int], rankcore.Coreset]


def data_folder() -> Path:
    return Path(os.environ.get("RANKCORE_DATA") or Path(rankcore.__file__).parent / "data")


def data_file(name: str) -> Path:
    if not (path := data_folder() / name).exists():
        raise SystemExit(f"{path} does not exist: set RANKCORE_DATA to a folder that holds {name}")
    return path


def matrix_paths() -> list[Path]:
    folder = data_folder()
    paths = sorted(path for kind in ("error", "entropy", "loss") for path in folder.glob(f"*_{kind}.npz"))
    if not paths:
        raise SystemExit(f"{folder} has no *_error.npz, *_entropy.npz or *_loss.npz: change or unset RANKCORE_DATA")
    return paths


def selector_from(text: str, probes: int = MOST_PROBES) -> Selector:
    """The selector that `rankcore bench` knows by this text. It sees only the first so many probes."""
    method, options = parse(text)
    options = {"method": method, "threads": 1, "example_axis": 0, **options}
    return lambda losses, size, seed: rankcore.select(losses[:, :probes], size, seed=seed, **options)


class Matrix:
    def __init__(self, path: Path) -> None:
        with np.load(path) as file:
            self.name, self.losses = Path(path).stem, file["losses"].astype(np.float32)
            self.n, models = self.losses.shape
            self.groups = file.get("groups", np.arange(models))
            self.labels, self.tasks = file.get("labels"), file.get("tasks")
        self.means = self.losses.mean(0, dtype=np.float64)
        self.probe_count = min(MOST_PROBES, models // 2)
        self.sizes = [100, 300, 1000, 3000] if self.n >= 10_000 else [m for m in (30, 100, 300) if 3 * m <= self.n]

    def split(self, regime: str, seed: int | np.random.Generator, means: np.ndarray | None = None):
        """The columns of the probes and of the held-out models. Other `means` can say which models are strong."""
        rng, means = np.random.default_rng(seed), self.means if means is None else means
        if regime == "stronger":
            weak, strong = np.split(np.argsort(-means), [len(means) * 3 // 5])
            return rng.permutation(weak)[: self.probe_count], strong
        turn_of_group = rng.permutation(self.groups.max() + 1)
        shuffled = sorted(range(len(means)), key=lambda column: turn_of_group[self.groups[column]])
        probes = shuffled[: self.probe_count]
        seen = set(self.groups[probes])
        others = [column for column in shuffled if self.groups[column] not in seen]
        if regime == "frontier":
            others = sorted(others, key=means.__getitem__)[: max(8, len(others) // 4)]
        return np.array(probes), np.array(others)

    def worths(self, selector: Selector, regime: str, splits: int, sizes: Sequence[int]) -> np.ndarray:
        """The worth at each size."""
        shares = []
        for seed in range(splits):
            probes, others = self.split(regime, seed)
            seen = self.losses.take(probes, 1)
            coresets = [selector(seen, size, seed) for size in sizes]
            scores = [each.score(self.losses[np.ix_(each.indices, others)]) for each in coresets]
            shares.append(flipped(scores, self.means[others]))
        return self.matching_sizes(regime, splits, np.mean(shares, 0)) / sizes

    def matching_sizes(self, regime: str, splits: int, shares: np.ndarray) -> np.ndarray:
        """The sizes of the uniform samples that flip these shares of pairs, over the first so many splits."""
        (grid, sample_means), curves = self._uniform_samples, []
        for seed in range(splits):
            _, others = self.split(regime, seed)
            draws = (seed * DRAWS_PER_SPLIT + np.arange(DRAWS_PER_SPLIT)) % UNIFORM_DRAWS
            curves.append(flipped(sample_means[draws][..., others], self.means[others]).mean(0))
        # Interpolation needs a curve that never rises, and noise could make it do so.
        falling = np.minimum.accumulate(np.mean(curves, 0))
        return np.exp(np.interp(shares, falling[::-1], np.log(grid[::-1])))

    @cached_property
    def _uniform_samples(self) -> tuple[np.ndarray, np.ndarray]:
        """Sizes up to all rows, and the models' means on uniform samples of them, shaped (draws, sizes, models)."""
        grid, rng = np.unique(np.geomspace(3, self.n, 24).round().astype(int)), np.random.default_rng([0, 1])
        totals = [
            [self.losses[rows].sum(0) for rows in np.split(rng.permutation(self.n), grid[:-1])]
            for _ in range(UNIFORM_DRAWS)
        ]
        return grid, np.cumsum(totals, 1, dtype=np.float64) / grid[:, None]


def flipped(estimates, truth: np.ndarray) -> np.ndarray:
    """The share of the truly ordered pairs that are flipped along the last axis. A tied estimate counts half."""
    # Rounding keeps ties that the order of a sum would break.
    estimates = np.round(estimates, 9)
    agreement = rankcore.metrics.sign_accuracy(estimates.reshape(-1, len(truth)), truth)
    return 1 - agreement.reshape(estimates.shape[:-1])


def paired_test(sample: np.ndarray, n: int) -> np.ndarray:
    """A z-test of all pairs on a uniform sample of the `n` rows: 1 where the row's model wins, and 0 for no call."""
    covariance, means = np.cov(sample.T), sample.mean(0, dtype=np.float64)
    variance = (np.diag(covariance)[:, None] + np.diag(covariance) - 2 * covariance) * (1 / len(sample) - 1 / n)
    margins = means - means[:, None]
    return np.sign(margins) * (margins**2 > TWO_SIDED_95**2 * variance)


def pair_calls(ranking: rankcore.Ranking) -> np.ndarray:
    """What `compare` finds for each pair on its own, in the form of `paired_test`."""
    return -np.sign(ranking.z_scores) * (np.abs(ranking.z_scores) >= TWO_SIDED_95)


def geometric_mean(values, axis: int | None = None):
    return np.exp(np.mean(np.log(values), axis))


def matrix_sets(names: Sequence[str]) -> dict[str, list[str]]:
    """The sets of these matrices that a table sums up."""
    untuned = [name for name in names if name not in TUNED_ON]
    sets = {f"all {len(names)}": list(names)} if len(names) > 1 else {}
    return sets | ({f"the {len(untuned)} not tuned on": untuned} if 1 < len(untuned) < len(names) else {})


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
