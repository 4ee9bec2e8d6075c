"""Training one probe at a time, or loading it where an earlier call has saved it."""

import copy
import functools
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Generic

import safetensors.torch
from torch import Tensor, nn

from rankcore._util.arguments import flag
from rankcore._util.atomic import PathLike, replacing
from rankcore._util.resuming import check_settings, read_json, write_json
from rankcore._util.workers import Workers
from rankcore.search.spaces import Space, SupernetSpace
from rankcore.search.spaces.base import A
from rankcore.store.reader import MANIFEST, read_manifest
from rankcore.torch.batches import fingerprint
from rankcore.torch.examples import Examples
from rankcore.torch.scoring import Device, usable
from rankcore.torch.sources import Checkpoint
from rankcore.torch.supernet import Supernet, calibration_images
from rankcore.torch.training import Fidelity, seeded, train
from rankcore.torch.training_batches import Resize, all_labels, batch_of

LossFactory = Callable[[int], tuple[nn.Module, int]]
RECIPE, WEIGHTS, RUNS = "recipe.json", "weights", "runs"


class ClassScores(nn.Module):
    """ForkSafeLock embeddings into class scores, through the `logits` method of the loss that trained them."""

    def __init__(self, loss: nn.Module) -> None:
        super().__init__()
        self.loss: Any = loss

    def forward(self, embeddings: Tensor) -> Any:
        return self.loss.logits(embeddings)


class ProbeTrainer(Generic[A]):
    """With `alone`, each path of a supernet is trained as a network of its own."""

    def __init__(
        self,
        space: Space[A],
        data: Any,
        fidelity: Fidelity,
        train_loss: LossFactory | None,
        balance_classes: bool,
        device: Device,
        *,
        alone: bool = False,
    ) -> None:
        self._shares_weights = isinstance(space, SupernetSpace) and not alone
        self._space, self._data, self._fidelity, self._train_loss = space, data, fidelity, train_loss
        self._balance_classes, self._device = flag("balance_classes", balance_classes), usable(device)
        with seeded(0):
            self.channels, height, width = batch_of(data, fidelity.rows(data)[:1])[0].shape[1:]
            self._labels = all_labels(data)
            self.classes = int(self._labels.max()) + 1
            self.outputs = self.classes if train_loss is None else train_loss(self.classes)[1]
        self.resolution = fidelity.resolution or round(math.sqrt(height * width))
        self._folder: Path | None = None
        self._recipe: dict[str, str] = {}
        self._weights: dict[str, bytes] = {}  # From a cluster, when there is no folder to keep them in.
        self._arrivals: Iterable[tuple[str, bytes]] = ()
        self._supernet: tuple[int, list[Any], Tensor] | None = None

    def keep_in(self, folder: PathLike, **settings: object) -> None:
        """Save and find weights in this store. It trusts finished probes by name, so check what trained them."""
        with seeded(0):
            loss = nn.Module() if self._train_loss is None else self._train_loss(self.classes)[0]
            constants = {name: value for name, value in vars(loss).items() if isinstance(value, int | float | str)}
            recipe = {
                "space": [self._space, _settings_of(self._space)],
                "train_data": [Examples(self._data).survey(), self._labels],
                "fidelity": self._fidelity,
                "train_loss": [loss, constants, loss.state_dict(), self.outputs],
                "balance_classes": self._balance_classes,
            } | settings
        self._folder, self._recipe = Path(folder), {name: fingerprint([value]) for name, value in recipe.items()}
        if (self._folder / RECIPE).exists():
            check_settings(self._folder, read_json(self._folder / RECIPE), self._recipe)
        elif (self._folder / WEIGHTS).exists() or any(
            (store / MANIFEST).exists() and read_manifest(store).probes for store in (self._folder, self._folder / RUNS)
        ):
            raise ValueError(f"{folder} holds probes but no {RECIPE} to say what trained them: train into a new folder")

    @contextmanager
    def training_on(self, workers: Workers, runs: Iterable[tuple[A, int]], device: Device) -> Iterator[None]:
        """On a cluster, the first `model` that needs training starts all these architectures and seeds."""

        def arrivals() -> Generator[tuple[str, bytes], None, None]:
            missing = {key: run for run in runs if not self._has(key := self._key(*run))}
            twin = copy.copy(self)
            twin._folder, twin._weights, twin._supernet, twin._arrivals = None, {}, None, ()
            work = functools.partial(_weights_of, workers.share(twin), device)
            yield from zip(missing, workers.map(work, missing.values()), strict=True)

        with closing(arrivals()) as coming:
            self._arrivals = coming if workers.remote else ()
            try:
                yield
            finally:
                self._arrivals = ()

    def model(self, arch: A, seed: int) -> nn.Sequential:
        """The resizing, the trained network, and with a `train_loss` its class scores."""
        if self._shares_weights:
            if self._supernet is None or self._supernet[0] != seed:
                self._supernet = None  # Free the last one first.
                shared = self._trained(arch, seed, self._device)
                self._supernet = seed, list(shared), calibration_images(self._data, self._fidelity)
            _, (supernet, *scores), images = self._supernet
            parts = [supernet.subnet(arch, images), *scores]
        else:
            parts = list(self._trained(arch, seed, self._device))
        return nn.Sequential(Resize(self._fidelity.resolution), *parts).eval()

    def _trained(self, arch: A, seed: int, device: Device) -> nn.Sequential:
        """For a path of a supernet, the whole supernet."""
        space, shape, key = self._space, (self.channels, self.outputs), self._key(arch, seed)
        with seeded(seed):
            network = (
                Supernet(space, *shape)
                if self._shares_weights and isinstance(space, SupernetSpace)
                else space.build(arch, *shape)
            )
            loss = None if self._train_loss is None else self._train_loss(self.classes)[0]
        whole = nn.Sequential(network, *([ClassScores(loss)] if loss is not None and hasattr(loss, "logits") else []))
        for arrival in () if self._has(key) else self._arrivals:
            self._keep(*arrival)
            if arrival[0] == key:
                break
        if self._has(key):
            path = self._path(key)
            state = Checkpoint(path, whole)().state_dict() if path else safetensors.torch.load(self._weights[key])
            whole.load_state_dict(state)
            return whole.to(device)
        options: dict[str, Any] = {"balance_classes": self._balance_classes, "device": device}
        train(network, self._data, self._fidelity, seed=seed, loss=loss, **options)
        if self._folder:
            # Training on a GPU does not repeat exactly, so a half-evaluated probe needs its very weights.
            self._keep(key, _serialised(whole))
        return whole

    def _key(self, arch: A, seed: int) -> str:
        return fingerprint(["supernet" if self._shares_weights else str(arch), seed])[:32]

    def _path(self, key: str) -> Path | None:
        return self._folder and self._folder / WEIGHTS / f"{key}.safetensors"

    def _has(self, key: str) -> bool:
        return path.exists() if (path := self._path(key)) else key in self._weights

    def _keep(self, key: str, weights: bytes) -> None:
        if not (path := self._path(key)):
            self._weights[key] = weights
            return
        write_json(path.parent.with_name(RECIPE), self._recipe)
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as file:
            file.write(weights)


def _serialised(network: nn.Module) -> bytes:
    # Copies, since the format refuses tied or strided weights.
    return safetensors.torch.save({name: value.contiguous().clone() for name, value in network.state_dict().items()})


def _weights_of(trainer: Callable[[], ProbeTrainer[A]], device: Device, run: tuple[A, int]) -> bytes:
    return _serialised(trainer()._trained(*run, usable(device)))


def _settings_of(space: object) -> dict[str, object]:
    """Its attributes, less those that appear only once they have been asked for."""
    kind = type(space)
    return {
        name: value
        for name, value in vars(space).items()
        if not isinstance(getattr(kind, name, None), functools.cached_property)
    }
