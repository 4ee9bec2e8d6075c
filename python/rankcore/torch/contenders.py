"""Evaluating the models of a race on the rows that it asks for."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rankcore._util.arguments import seed_number, whole_number
from rankcore._util.loss_watch import note_losses
from rankcore._util.memory import available_bytes
from rankcore.torch.batches import fingerprint, leaves
from rankcore.torch.borrowing import borrowed, check_model, tensors_of
from rankcore.torch.examples import DatasetOrLoader, Examples
from rankcore.torch.randomness import generators_restored, seed_device
from rankcore.torch.scoring import Device, Forward, Loss, Scorer, code_fingerprint, usable
from rankcore.torch.sources import Build, built

# What a call costs beside its examples, in uses of each weight on a CPU: to borrow a model, and to load one.
BORROWING, LOADING = 128, 512
ACCELERATION = 16
PIXELS_OF_A_TOKEN = 16 * 16
# The estimate is rough, so it may never force much more than this share of the examples on a call.
MOST_CALL_COST = 1 / 20
SAMPLE_ROWS = 16


class Contender(NamedTuple):
    name: str
    sources: list[Build]
    """One for each training seed."""


class ContenderLosses:
    """The `evaluate` of a race. It keeps the models that it built last, as far as `memory` goes.

    `modules` are the contenders that no factory may reload.
    """

    def __init__(
        self,
        dataset: DatasetOrLoader,
        loss: Loss,
        forward: Forward | None,
        batch_size: int | None,
        workers: int | None,
        device: Device,
        autocast: torch.dtype | None,
        seed: int,
        memory: int | None,
        modules: Sequence[nn.Module] = (),
    ) -> None:
        self._scorer, self._seed = Scorer(loss, None, forward, autocast), seed_number(seed)
        self.examples = Examples(dataset, batch_size, workers, seed)
        self._forward, self._device, self._modules = forward, device, modules
        self._memory = (
            (available_bytes() or 4 << 30) // 4 if memory is None else whole_number("memory", memory, 0, 2**63)
        )
        self._kept: dict[tuple[str, int], tuple[nn.Module, dict[int, int]]] = {}

    def __call__(self, contender: Contender, indices: NDArray[np.int64]) -> NDArray[np.float64]:
        total = np.zeros(len(indices))
        with generators_restored():
            for place in range(len(contender.sources)):
                total += self._losses(self._model(contender, place), indices.tolist(), usable(self._device))
        note_losses()
        return total / len(contender.sources)

    def call_cost(self, loads: bool) -> float:
        """A call and an example both take time in proportion to the weights, so their ratio depends on the data alone.

        It is not timed, since the same seed must give the same race.
        """
        with generators_restored():
            sample = [batch for _, batch in self.examples.batches(self.examples.spaced(SAMPLE_ROWS))]
        on_cpu = not torch.accelerator.is_available() if self._device in (None, "auto") else str(self._device) == "cpu"
        cost = (LOADING if loads else BORROWING) * (1 if on_cpu else ACCELERATION) / np.mean([*map(_tokens, sample)])
        return min(float(cost), MOST_CALL_COST * len(self.examples))

    def label(self, report: Callable[[float], None]) -> str:
        """It changes with the loss and with any example, which takes a pass over the data."""
        examples, data = self.examples, hashlib.sha256()
        with generators_restored():
            data.update(examples.survey()[0].encode())  # Unlike the digests, it covers the collation.
            for rows, _, digests in examples.digested_batches(range(len(examples))):
                data.update(digests.tobytes())
                report((rows[-1] + 1) / len(examples))
        code = fingerprint([self._scorer.fingerprint, code_fingerprint(self._forward), self._scorer.autocast])
        return f"loss {self._scorer.kind} {code[:12]}, data {data.hexdigest()[:12]}"

    def digest(self, contender: Contender, device: Device) -> str:
        """It changes with the weights. No hash covers all the code behind a loss, so a few rounded losses count too."""
        parts, rows = [], self.examples.spaced(SAMPLE_ROWS)
        try:
            with generators_restored():
                for place in range(len(contender.sources)):
                    model = self._model(contender, place)
                    losses = torch.tensor(self._losses(model, rows, usable(device)))
                    parts.append(fingerprint([repr(model), model.state_dict(), losses.bfloat16()]))
        except Exception:  # The race meets the error again, and reports it.
            return "unchecked " + np.random.default_rng().bytes(6).hex()
        return fingerprint(parts)[:12]

    def _losses(self, model: nn.Module, rows: list[int], device: torch.device | None) -> NDArray[np.float32]:
        with borrowed([model], device) as (loan,):
            parts = []
            for run, batch in self.examples.batches(rows):
                seed_device(loan.device, self._seed, run[0])
                parts.append(self._scorer(loan, batch, len(run)))
            return torch.cat(parts).numpy(force=True)

    def _model(self, contender: Contender, place: int) -> nn.Module:
        key, source = (contender.name, place), contender.sources[place]
        if key in self._kept:
            self._kept[key] = self._kept.pop(key)
            return self._kept[key][0]
        model = built(source, self._seed, *key)
        check_model(repr(contender.name), model)
        if model is not source:
            if any(model is each for each in self._modules):
                raise ValueError("its factory gave a module that is in the race itself: return a new module")
            self._keep(key, model)
        return model

    def _keep(self, key: tuple[str, int], model: nn.Module) -> None:
        tensors = list(tensors_of(model))
        sizes = {id(model): 0} | {id(each): each.numel() * each.element_size() for each in tensors}
        # A factory may have reloaded a network, or a part of one, that an earlier factory gave.
        self._kept = {other: held for other, held in self._kept.items() if held[1].keys().isdisjoint(sizes)}
        if self._memory and all(each.device.type == "cpu" for each in tensors):
            self._kept[key] = model, sizes
        total = sum(sum(held.values()) for _, held in self._kept.values())
        while total > self._memory:
            total -= sum(self._kept.pop(next(iter(self._kept)))[1].values())


def _tokens(batch: Any) -> float:
    """About how often an example uses each weight: once for each token, or for each patch of an image."""
    if isinstance(batch, Mapping) and isinstance(ids := batch.get("attention_mask", batch.get("input_ids")), Tensor):
        return max(1, int(ids.count_nonzero()) / len(ids))
    inputs = next((each for each in leaves(batch) if isinstance(each, Tensor) and each.ndim > 1), torch.empty(0))
    return max(1, math.prod(inputs.shape[2:]) / PIXELS_OF_A_TOKEN if inputs.is_floating_point() else inputs[0].numel())
