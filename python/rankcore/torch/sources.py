"""Turning modules, factories and checkpoints into named probes, each built when it is needed."""

import copy
import functools
import inspect
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from rankcore._util.atomic import PathLike
from rankcore.inputs.containers import refusing_damage
from rankcore.torch.borrowing import tensors_of
from rankcore.torch.pretrained import check_folder, load_folder
from rankcore.torch.randomness import seed_generators

Build = Callable[[], nn.Module] | nn.Module
Probe = Build | PathLike | Sequence[Build | PathLike]
Models = Iterable[Probe] | Mapping[Any, Probe] | nn.ModuleDict
STATE_KEYS = ("state_dict", "model_state_dict", "model")


@dataclass(frozen=True)
class Checkpoint:
    """A factory that loads a saved state dict. Nothing but tensors and plain values is unpickled.

    Args:
        path: A file from `torch.save`, or a .safetensors file.
        build: The architecture: a function without arguments that returns a module, or a module to copy.
        key: The entry that holds the state dict. By default it is "state_dict", "model_state_dict" or "model" where
            the file has one, and otherwise the whole file.
    """

    path: PathLike
    build: Build
    key: str | None = None

    def __post_init__(self) -> None:
        _check_factory(self.build)
        Path(self.path).open("rb").close()  # Fail before the other probes have taken hours.

    def __call__(self) -> nn.Module:
        """Read the file.

        Returns:
            A new module with the saved weights.
        """
        try:
            with refusing_damage("a state dict (other objects, such as whole models, are never loaded)"):
                if Path(self.path).suffix == ".safetensors":
                    from safetensors.torch import load_file

                    state = load_file(self.path)
                else:
                    state = dict(torch.load(self.path, map_location="cpu", weights_only=True).items())
            key = self.key or next((key for key in STATE_KEYS if isinstance(state.get(key), Mapping)), None)
            if key is not None and key not in state:
                raise ValueError(f"there is no entry {key!r}")
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from error.__cause__
        model = copy.deepcopy(self.build) if isinstance(self.build, nn.Module) else self.build()
        try:
            model.load_state_dict(state if key is None else state[key])  # type: ignore[arg-type]
        except RuntimeError as error:
            raise ValueError(f"{self.path} does not fit the model that build gives: {error}") from None
        return model


def named_sources(models: Any, names: Iterable[Any] | None, build: Build | None) -> dict[str, list[Build]]:
    """Each probe's training seeds, by its name."""
    if isinstance(models, Mapping | nn.ModuleDict):
        if names is not None:
            raise ValueError("models is a mapping, which names them already: leave names out")
        names, models = models.keys(), models.values()
    if isinstance(models, str | nn.Sequential) or not isinstance(models, Iterable):
        raise TypeError("models must be a list or a mapping: for one model, pass [model]")
    entries = (list(entry) if isinstance(entry, list | tuple) else [entry] for entry in models)
    probes = _drained(entries) if isinstance(models, Iterator) else list(entries)
    if not probes or not all(probes):
        raise ValueError("models is empty, or holds an empty list")
    listed = [f"probe {place}" for place in range(len(probes))] if names is None else [str(name) for name in names]
    if len(listed) != len(probes) or isinstance(names, str):
        raise ValueError(f"names must have one entry for each of the {len(probes):,} models")
    if len(set(listed)) < len(listed):
        raise ValueError(f"names must be distinct, and {Counter(listed).most_common(1)[0][0]!r} repeats")
    return {name: [_source(each, build) for each in seeds] for name, seeds in zip(listed, probes, strict=True)}


def built(source: Build, *key: object) -> nn.Module:
    """A factory runs under a seed of its own, so that a resumed collection gets the same model from it."""
    if isinstance(source, nn.Module):
        return source
    seed_generators(*key)
    model: object = source()
    if not isinstance(model, nn.Module):
        raise TypeError(f"a factory must return a torch.nn.Module, not {type(model).__name__}")
    return model


def stamp(model: nn.Module) -> list[tuple[int, str]]:
    """Changes when the model is reloaded. The sums catch writes through `.data`, which leave the version alone."""
    tensors = [each for each in tensors_of(model) if not nn.parameter.is_lazy(each) and not each.is_meta]
    summed = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
    return [
        (0 if each.is_inference() else each._version, repr(each.detach().sum().item()) if each.dtype in summed else "")
        for each in tensors
    ]


def _drained(entries: Iterator[list[Any]]) -> list[list[Any]]:
    """An iterator ends before any model runs, so one that reloads a network would leave only its last weights."""
    probes, stamps = [], []
    for seeds in entries:
        probes.append(seeds)
        stamps += [(each, stamp(each)) for each in seeds if isinstance(each, nn.Module)]
    if len({id(each) for each, _ in stamps}) < len(stamps) or any(stamp(each) != old for each, old in stamps):
        raise ValueError(
            "the iterator of models reuses a module, so its probes would get the same losses: "
            "yield a new module each time, or pass factories"
        )
    return probes


def _source(entry: Any, build: Build | None) -> Build:
    if isinstance(entry, str | os.PathLike):
        if Path(entry).is_dir():
            check_folder(Path(entry))
            return functools.partial(load_folder, Path(entry).resolve())
        if build is None:
            raise TypeError(
                f"{entry} is no folder from save_pretrained, so it needs an architecture: pass build=, or "
                "Checkpoint(path, build). For a model on a hub, pass a factory that loads it"
            )
        return Checkpoint(entry, build)
    if not callable(entry):
        raise TypeError(f"a model must be a module, a factory or a checkpoint's path, not {type(entry).__name__}")
    return _check_factory(entry)


def _check_factory(factory: Build) -> Build:
    if not isinstance(factory, nn.Module):
        try:
            inspect.signature(factory).bind()
        except (TypeError, ValueError):
            raise TypeError(
                f"{getattr(factory, '__name__', type(factory).__name__)} is neither a torch.nn.Module nor a factory, "
                "which takes no arguments and returns one: wrap a function from inputs to outputs in a module, "
                "or bind a factory's arguments with functools.partial"
            ) from None
    return factory
