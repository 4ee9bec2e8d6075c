"""Seeding the global generators that datasets and models draw from, and giving them back."""

# ruff: noqa: NPY002

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from rankcore._util.generators import generator_lock


@contextmanager
def generators_restored() -> Iterator[None]:
    with generator_lock.held():
        python, numpy = random.getstate(), np.random.get_state(legacy=False)
        kind, devices = _accelerators()
        try:
            with torch.random.fork_rng(devices, device_type=kind):
                yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


def seed_generators(*key: object) -> None:
    """Seed PyTorch on every device, numpy and Python from `key`."""
    seed_host(*key)
    if torch.accelerator.is_available():  # Without one, PyTorch only queues the seed, with a slow trace of the stack.
        torch.manual_seed(_hashed(key))


def seed_host(*key: object) -> None:
    """Seed what a dataset draws from. Visiting the accelerators too would cost more than an example does."""
    seed = _hashed(key)
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


def seed_device(device: torch.device, *key: object) -> None:
    """Seed what a model on `device` draws from."""
    (torch.default_generator if device.type == "cpu" else torch).manual_seed(_hashed(key))


def next_draws() -> tuple[Any, ...]:
    """Equal after equal seeds only if nothing was drawn in between."""
    return torch.rand(2, device="cpu").tolist(), np.random.random(), random.random()


def _hashed(key: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest())


def _accelerators() -> tuple[str, range]:
    """The type and numbers of the GPUs. One that is still unused counts, since a factory may build its model there."""
    accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    if accelerator is None:
        return "cpu", range(0)
    backend = torch.get_device_module(accelerator.type)
    # A process that was forked after its parent used a GPU cannot reach one.
    is_forked = getattr(backend, "_is_in_bad_fork", lambda: False)()
    return accelerator.type, range(0 if is_forked else backend.device_count())
