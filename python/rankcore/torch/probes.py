"""From a search space and a dataset to the loss matrix of trained probes."""

import functools
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray
from torch import nn

from rankcore._cluster import workers_for
from rankcore._matrix.probe_losses import ProbeLosses
from rankcore._util.arguments import seed_number, whole_number
from rankcore._util.atomic import PathLike
from rankcore.search.spaces import Space, sample_distinct
from rankcore.search.spaces.base import A
from rankcore.store.reader import LossStore, Manifest
from rankcore.store.writer import writing
from rankcore.torch.collect import collect_losses
from rankcore.torch.examples import DatasetOrLoader, Examples, MapDataset
from rankcore.torch.group_runs import wants_gpu
from rankcore.torch.probe_trainer import RUNS, WEIGHTS, LossFactory, ProbeTrainer
from rankcore.torch.scoring import Device, Loss, Scorer
from rankcore.torch.training import Fidelity, seeded
from rankcore.torch.training_batches import all_labels, batch_of

TIE_STANDARD_ERRORS = 2.0


@dataclass(frozen=True, eq=False)
class Probes(Generic[A]):
    """The result of `train_probes`.

    Where the probes were trained with a `train_loss`, `model(column)[:2]` leaves out its class scores, and so gives the
    embeddings.

    Attributes:
        losses: The array for `select`, shaped (examples, probes).
        architectures: The architecture of each column.
        names: The name of each column.
        costs: The cost of each architecture, in the call's `measure`.
        seeds: How many trainings each column averages.
        model: `model(column)` gives that probe with its first seed. It is loaded from `out`, or else trained again.
    """

    losses: ProbeLosses = field(repr=False)
    architectures: tuple[A, ...] = field(repr=False)
    names: tuple[str, ...]
    costs: NDArray[np.int64]
    seeds: NDArray[np.int64]
    model: Callable[[int], nn.Sequential] = field(repr=False)


def train_probes(
    space: Space[A],
    train_data: MapDataset,
    eval_data: DatasetOrLoader,
    count: int,
    fidelity: Fidelity,
    *,
    loss: Loss = "cross_entropy",
    seed: int = 0,
    max_cost: float | None = None,
    measure: str = "macs",
    diverse: bool = False,
    tie_seeds: int = 0,
    train_loss: LossFactory | None = None,
    balance_classes: bool = False,
    out: PathLike | None = None,
    device: Device = None,
    cluster: str | None = None,
    progress: bool | None = None,
) -> Probes[A]:
    """Train `count` architectures of `space`, one at a time, and collect their losses at the fidelity's resolution.

    A supernet is trained once, and its paths are the probes. A probe that diverges gets a column of NaN and a warning.

    All probes share one training seed. Two neighbours in the ranking count as near-tied if their margin is within two
    standard errors over the examples. For a supernet, each further tie seed trains one more supernet.

    With `out`, only a training that was cut short starts again. A larger `count` is refused with `tie_seeds`, since
    further probes would change which ones are tied. Another space, training set, fidelity, training loss, seed,
    `balance_classes` or `tie_seeds` is refused too. With a callable `loss`, finished probes are loaded and checked on
    one batch. Beside the loss store's own files, the folder holds these:

    - `recipe.json` has hashes of those settings. A folder that has probes but lacks this file is refused.
    - `weights/` has each trained network. Deleting it loses no finished probe's losses.
    - `runs/` is, with `tie_seeds`, a store with a column for each training.

    Args:
        space: The search space from which the probes are drawn.
        train_data: A map-style Dataset of (float image shaped (channels, height, width), class).
        eval_data: The held-out examples on which losses are collected.
        count: The number of probes.
        fidelity: How much training each probe gets.
        loss: What is collected, as in `collect_losses`.
        seed: Fixes the architectures and their training.
        max_cost: The most that a probe may cost, in `measure`.
        measure: "macs" for the multiply-adds of one image, or "parameters".
        diverse: Spread the probes over the space, in place of drawing them independently.
        tie_seeds: Near-tied probes are trained with this many further seeds, and their losses averaged.
        train_loss: From the number of classes to a new loss module and the size of the embeddings that it takes.
            If the module has a method `logits(embeddings)`, `loss` is taken on those class scores.
        balance_classes: Train on every class equally often.
        out: The folder of a loss store, which also keeps the weights. Repeat the call to resume it, or with a larger
            `count` to extend it.
        device: Where to train and evaluate, or "auto" for an accelerator if there is one. By default the CPU.
        cluster: Train and evaluate in parallel on Ray: "local", "auto" or an address. `device` is then each worker's.
        progress: Whether to show a bar. By default it shows on a terminal, after a second.

    Returns:
        The probes' losses, architectures and costs.

    Example:
        >>> from rankcore.search.spaces import SPACES
        >>> from rankcore.torch import Fidelity, train_probes
        >>> from rankcore.torch.data import open_dataset
        >>> digits = open_dataset()
        >>> probes = train_probes(SPACES["supernet"](), digits.train, digits.evaluation, 3, Fidelity(steps=2))
        >>> probes.losses.shape
        (599, 3)
    """
    if not isinstance(space, Space) or not isinstance(fidelity, Fidelity):
        raise TypeError("space must be a Space, such as SPACES['macro'](), and fidelity a Fidelity")
    seed, scorer = seed_number(seed), Scorer(loss, None, None, None)
    whole_number("tie_seeds", tie_seeds, 0, 1000)
    held_out = Examples(eval_data, seed=seed)
    if held_out.dataset is train_data:
        raise ValueError("eval_data is train_data, whose losses would reward memorising: hold some examples out")
    workers = workers_for(cluster, gpus=wants_gpu(device))
    trainer = ProbeTrainer(space, train_data, fidelity, train_loss, balance_classes, None if workers.remote else device)
    _check_evaluation(held_out.dataset, trainer, loss)
    shape: dict[str, Any] = {"channels": trainer.channels, "classes": trainer.outputs, "resolution": trainer.resolution}
    archs = sample_distinct(space, count, seed=seed, max_cost=max_cost, measure=measure, diverse=diverse, **shape)
    names = tuple(map(str, archs))
    if out is not None:
        # Further probes would change which ones are tied, and so the finished columns.
        trainer.keep_in(
            out, seed=seed, tie_seeds=tie_seeds, **{"count or choice of probes": names if tie_seeds else ()}
        )

    def model(column: int, repeat: int = 0) -> nn.Sequential:
        return trainer.model(archs[column], (seed + repeat) % 2**64)

    def collect(runs: Mapping[str, tuple[int, int]], folder: PathLike | None) -> ProbeLosses:
        models = {name: functools.partial(model, *run) for name, run in runs.items()}
        options: dict[str, Any] = {"seed": seed, "out": folder, "device": device, "progress": progress}
        # The recipe vouches for the models, but only running them shows that a callable is the same loss.
        verify = callable(loss) and out is not None and (Path(out) / WEIGHTS).exists()
        trainings = [(archs[column], (seed + repeat) % 2**64) for column, repeat in runs.values()]
        with warnings.catch_warnings(), trainer.training_on(workers, trainings, device):
            if tie_seeds:  # The further seeds are planned again by the next call.
                warnings.filterwarnings("ignore", ".* no longer waits")
            return collect_losses(models, eval_data, loss, memory=0, verify=verify, cluster=cluster, **options)

    first = {name: (column, 0) for column, name in enumerate(names)}
    if not tie_seeds:
        losses, seeds = collect(first, out), np.ones(count, np.int64)
    else:
        with _averages(out, names, held_out, scorer) as average:
            folder = None if out is None else Path(out) / RUNS
            singles = collect(first, folder)
            runs = [[column] for column in singles.T]
            # Seed by seed, so that each further supernet is trained once.
            repeats = itertools.product(range(1, tie_seeds + 1), near_ties(singles))
            if further := {f"{names[column]} seed +{repeat}": (column, repeat) for repeat, column in repeats}:
                for (column, _), values in zip(further.values(), collect(further, folder).T, strict=True):
                    if np.isfinite(values[0]):
                        runs[column].append(values)
            losses, seeds = average(runs).view(ProbeLosses), np.array([len(each) for each in runs])
        losses.loss_kind, losses.probe_names, losses.example_digests = scorer.kind, names, singles.example_digests
    costs = np.array([space.cost(arch, measure=measure, **shape) for arch in archs])
    return Probes(losses, tuple(archs), names, costs, seeds, model)


def near_ties(losses: NDArray[Any]) -> list[int]:
    """The columns whose margin to a neighbour in the ranking is within two standard errors over the examples."""
    means = np.asarray(losses).mean(0, np.float64)
    tied: set[int] = set()
    for better, worse in itertools.pairwise(column for column in np.argsort(means) if np.isfinite(means[column])):
        margins = np.subtract(losses[:, worse], losses[:, better], dtype=np.float64)
        if margins.mean() <= TIE_STANDARD_ERRORS * margins.std() / np.sqrt(len(margins)):
            tied |= {int(better), int(worse)}
    return sorted(tied)


def _check_evaluation(data: Any, trainer: ProbeTrainer[Any], loss: Loss) -> None:
    """Refuse now what would otherwise fail after the first training."""
    with seeded(0):
        channels = batch_of(data, np.arange(1))[0].shape[1]
        if channels != trainer.channels:
            raise ValueError(f"eval_data has {channels} channels, and train_data {trainer.channels}")
        if isinstance(loss, str) and (last := all_labels(data).max()) >= trainer.classes:
            raise ValueError(f"eval_data has class {last}, and train_data only 0 to {trainer.classes - 1}")


@contextmanager
def _averages(
    out: PathLike | None, names: Sequence[str], examples: Examples, scorer: Scorer
) -> Iterator[Callable[[list[list[NDArray[Any]]]], NDArray[np.float32]]]:
    """Yield the function that averages each probe's runs, into memory or into the store at `out`."""
    if out is None:
        yield lambda runs: np.column_stack([np.mean(each, 0) for each in runs])
        return
    with seeded(0):
        wanted = Manifest(len(examples), scorer.kind, scorer.fingerprint, *examples.survey())
    with writing(out, wanted) as store:
        store.plan(names)

        def write(runs: list[list[NDArray[Any]]]) -> NDArray[np.float32]:
            singles = LossStore(Path(out) / RUNS)
            if singles.probe_names:
                table = singles.table()
                store.label(0, None if table.labels is None else np.asarray(table.labels))
                if table.example_digests is not None:
                    store.digest(0, table.example_digests)
            for name, each in zip(names, runs, strict=True):
                if store.ended(name):
                    continue
                store.begin({name: "averaged"}, names)
                if np.isnan(each[0][0]):
                    store.abandon(name)
                else:
                    store.append(name, np.mean(each, 0)[store.rows(name) :])
                    store.end([name])
            return store.columns(names)

        yield write
