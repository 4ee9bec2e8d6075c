"""Races of PyTorch models: a field in one call, and the checkpoints of a training loop one by one."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypedDict, Unpack

import torch
from torch import nn

from rankcore._race.ask_tell import Race
from rankcore._race.renaming import renamed
from rankcore._race.results import RaceResult, Standing
from rankcore._util.atomic import PathLike
from rankcore._util.progress import Progress
from rankcore.inputs.example_weights import Aggregate
from rankcore.inputs.matching import EntriesLike
from rankcore.inputs.opening import LossesLike
from rankcore.torch.borrowing import check_model
from rankcore.torch.contenders import Contender, ContenderLosses
from rankcore.torch.examples import DatasetOrLoader
from rankcore.torch.group_runs import wants_gpu
from rankcore.torch.scoring import Device, Forward, Loss, usable
from rankcore.torch.sources import Build, Checkpoint, Models, named_sources


class ChallengeOptions(TypedDict, total=False):
    """The keywords that `BestSoFar` hands to `rankcore.Race`."""

    confidence: float
    tolerance: float
    top: int
    probes: LossesLike | None
    higher_is_better: bool
    call_cost: float
    tasks: EntriesLike | None
    aggregate: Aggregate
    example_weights: EntriesLike | None


class RaceOptions(ChallengeOptions, total=False):
    """The keywords that `race` hands to `rankcore.Race`."""

    budget: int | None
    loss_range: tuple[float, float] | None
    cost_weight: float
    max_cost: float | None


def race(
    models: Models,
    dataset: DatasetOrLoader,
    loss: Loss = "cross_entropy",
    *,
    names: Iterable[object] | None = None,
    build: Build | None = None,
    forward: Forward | None = None,
    batch_size: int | None = None,
    workers: int | None = None,
    device: Device = None,
    autocast: torch.dtype | None = None,
    memory: int | None = None,
    seed: int = 0,
    cost: Callable[[Any], float] | None = None,
    journal: PathLike | None = None,
    cluster: str | None = None,
    progress: bool | None = None,
    **options: Unpack[RaceOptions],
) -> RaceResult[Any]:
    """Find the model with the lowest mean loss on a dataset, while most models run on only a small part of it.

    The models are left as they were. One that cannot be loaded, raises an error or gives NaN is reported, and the rest
    go on.

    For "error" and the top-k errors, `loss_range` is (0, 1), so a clear winner needs no full evaluation. `call_cost` is
    estimated from the size of an example, and is four times as high if models must be built or loaded. Pass your own
    for a slow factory. A factory must give the same model whenever it is called.

    A journal refuses another `forward` or `autocast` too, and a model whose losses on 16 examples have changed is
    evaluated anew. These checks read the dataset and load each model once.

    Args:
        models: A list, or a mapping from names, of modules, factories without arguments, checkpoint files or
            `save_pretrained` folders. A nested list holds training seeds, whose losses are averaged.
        dataset: A map-style Dataset or a DataLoader, of (input, target) or of dicts with "labels".
        loss: "cross_entropy", "error", "top5_error" or another k, or `loss(outputs, targets)` with one value a row.
        names: The models' names. By default a checkpoint's path, or "model 0", "model 1" and so on.
        build: The architecture of the checkpoint files: a factory, or a module to copy.
        forward: `forward(model, batch) -> (outputs, targets)`, for other batches.
        batch_size: By default the loader's, or 256.
        workers: How many processes decode. By default as many as the loader has, or none.
        device: Where to run, or "auto" for an accelerator if there is one. By default each model runs where it is.
        autocast: torch.bfloat16 or torch.float16 runs the models in mixed precision.
        memory: How many bytes of loaded models stay in host memory between calls. By default a quarter of what is free.
        seed: Decides the samples, each example's random augmentation, and whatever factories and models draw.
        cost: A function from an entry of the list, or a key of the mapping, to its latency, size or the like.
        journal: A file that records every loss, from which the same call resumes. Other data or another loss is
            refused, and a model with other weights is evaluated anew.
        cluster: Run the models on Ray: "local", "auto" or an address. `device` is then each worker's.
        progress: Whether to show the race's progress. By default it shows on a terminal, after a second.
        **options: Further keywords of `rankcore.race`, such as `confidence`, `tolerance`, `top`, `budget` and `probes`.

    Returns:
        The result, whose `best` is an entry of the list, or a key of the mapping.

    Example:
        >>> import torch
        >>> from rankcore.torch import race
        >>> inputs = torch.randn(5000, 2)
        >>> dataset = torch.utils.data.TensorDataset(inputs, inputs.argmax(1))
        >>> result = race({"plain": torch.nn.Identity(), "clipped": torch.nn.ReLU()}, dataset, "error")
        >>> result.best, result.saving > 2
        ('plain', True)
    """
    _check_options(options, RaceOptions, loss)
    given, sources = _field(models, names, build)
    memory = 0 if memory is None and cluster is not None else memory
    own_device = usable(device) if cluster is None else None  # This machine may lack the workers' device.
    contenders = [Contender(*each) for each in sources.items()]
    modules = [source for seeds in sources.values() for source in seeds if isinstance(source, nn.Module)]
    at_hand = modules if cluster is None else []  # A worker has copies, and is sent only those that it runs.
    losses = ContenderLosses(dataset, loss, forward, batch_size, workers, device, autocast, seed, memory, at_hand)
    if "call_cost" not in options:
        options["call_cost"] = losses.call_cost(loads=len(modules) < sum(map(len, sources.values())))
    if isinstance(loss, str) and loss.endswith("error"):
        options.setdefault("loss_range", (0, 1))
    if cost is not None and not callable(cost):
        raise TypeError(f"cost must be a function of the model, not {cost!r}")
    entries = dict(zip(sources, given, strict=True))
    label, keys = ("", list(sources)) if journal is None else _identities(losses, contenders, own_device, progress)
    with Race(
        contenders,
        len(losses.examples),
        seed=seed,
        journal=journal,
        cost=None if cost is None else lambda each: cost(entries[each.name]),
        names=keys,
        label=label,
        **options,
    ) as running:
        gpus = cluster is not None and wants_gpu(device)
        return renamed(running.run(losses, cluster=cluster, gpus=gpus, progress=progress), given, list(sources))


class BestSoFar:
    """Tells a training loop whether its model is the best so far. One that is not runs on only a part of the dataset.

    No model is kept or needed again, so the same module can be handed over as it trains.

    Args:
        dataset: The validation set, as for `race`.
        loss: As for `race`.
        forward: `forward(model, batch) -> (outputs, targets)`, for other batches.
        batch_size: By default the loader's, or 256.
        workers: How many processes decode. By default as many as the loader has, or none.
        device: Where to run, or "auto" for an accelerator if there is one. By default the model runs where it is.
        autocast: torch.bfloat16 or torch.float16 runs the model in mixed precision.
        seed: Decides the samples, and each example's random augmentation.
        **options: Further keywords of `rankcore.Race`, such as `confidence`, `tolerance` and `top`.

    Example:
        >>> import torch
        >>> from rankcore.torch import BestSoFar
        >>> inputs = torch.randn(5000, 2)
        >>> best = BestSoFar(torch.utils.data.TensorDataset(inputs, inputs.argmax(1)), "error")
        >>> best.challenge(torch.nn.Identity(), 100).fate, best.challenge(torch.nn.ReLU(), 200).fate
        ('won', 'dropped')
        >>> best.result().best
        100
    """

    def __init__(
        self,
        dataset: DatasetOrLoader,
        loss: Loss = "cross_entropy",
        *,
        forward: Forward | None = None,
        batch_size: int | None = None,
        workers: int | None = None,
        device: Device = None,
        autocast: torch.dtype | None = None,
        seed: int = 0,
        **options: Unpack[ChallengeOptions],
    ) -> None:
        _check_options(options, ChallengeOptions, loss)
        self._losses = ContenderLosses(dataset, loss, forward, batch_size, workers, usable(device), autocast, seed, 0)
        if "call_cost" not in options:
            options["call_cost"] = self._losses.call_cost(loads=False)
        # A loss_range would let a leader wait for its full evaluation, until its weights are gone.
        self._race: Race[Any] = Race([], len(self._losses.examples), seed=seed, **options)
        self._count = 0

    def challenge(self, model: nn.Module, tag: object = None) -> Standing[Any]:
        """Race the model, as it is now, against the best so far. An error that it raises is passed on.

        Args:
            model: It is left as it was, and so are the global random generators.
            tag: What stands for it in results, such as its step or its file. By default its number, from 0.

        Returns:
            Its standing, whose `fate` is "won" if it is the best so far, and "failed" if a loss is not finite.
        """
        check_model("the model", model)
        number = self._race.add(self._count if tag is None else tag)
        self._count += 1
        while (batch := self._race.ask()) is not None:
            try:
                self._race.tell(batch, self._losses(Contender("the model", [model]), batch.indices))
            except BaseException as error:  # After Ctrl-C too, or the next model would be asked for this batch.
                self._race.fail(batch, repr(error))
                raise
        return self._race.standing(number)

    def result(self) -> RaceResult[Any]:
        """Sum up all challenges.

        Returns:
            The result, whose `best` is the tag of the best model.
        """
        return self._race.result()


def _check_options(options: Mapping[str, object], known: type, loss: Loss) -> None:
    if unknown := sorted(options.keys() - known.__annotations__.keys()):
        raise TypeError(f"there is no option {unknown[0]!r} here")
    if options.get("higher_is_better") and isinstance(loss, str):
        raise ValueError(f"a lower {loss!r} is better: leave higher_is_better out, or pass a callable as the loss")


def _field(
    models: Any, names: Iterable[object] | None, build: Build | None
) -> tuple[list[Any], dict[str, list[Build]]]:
    """What stands for each model in the result, and its sources by its name."""
    if isinstance(models, Mapping | nn.ModuleDict):
        return list(models), named_sources(models, names, build)
    # An iterator must reach `named_sources` as one, which then checks that it does not reload a module.
    checked, models = itertools.tee(models) if isinstance(models, Iterator) else (models, models)
    sources, given = named_sources(checked, names, build), list(models)
    if names is not None:
        return given, sources
    defaults = [_default_name(entry, place) for place, entry in enumerate(given)]
    if len(set(defaults)) < len(defaults):
        defaults = [f"{name} ({place})" for place, name in enumerate(defaults)]
    return given, dict(zip(defaults, sources.values(), strict=True))


def _default_name(entry: object, place: int) -> str:
    path = entry.path if isinstance(entry, Checkpoint) else entry
    return os.fsdecode(path) if isinstance(path, str | os.PathLike) else f"model {place}"


def _identities(
    losses: ContenderLosses, contenders: list[Contender], device: Device, progress: bool | None
) -> tuple[str, list[str]]:
    """By what a journal knows the data with the loss, and each model."""
    with Progress(progress) as bar:
        bar.stage("Checking the data")
        label, keys = losses.label(bar.report), []
        bar.stage("Checking the models")
        for each in contenders:
            keys.append(f"{each.name} [{losses.digest(each, device)}]")
            bar.report(len(keys) / len(contenders))
    return label, keys
