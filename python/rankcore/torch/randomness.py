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
        try:
            with torch.random.fork_rng(range(torch.cuda.device_count()) if _cuda_in_use() else (), device_type="cuda"):
                yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


def seed_generators(*key: object) -> None:
    """Seed PyTorch on the CPU, numpy and Python from `key`."""
    seed = _hashed(key)
    torch.default_generator.manual_seed(seed)  # torch.manual_seed visits every back end, at many times the cost.
    np.random.seed(seed % 2**32)
    random.seed(seed)


def seed_device(device: torch.device, *key: object) -> None:
    """Seed what a model on `device` draws from."""
    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    generator.manual_seed(_hashed(key))


def next_draws() -> tuple[Any, ...]:
    """Equal after equal seeds only if nothing was drawn in between."""
    return torch.rand(2, device="cpu").tolist(), np.random.random(), random.random()


def _hashed(key: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest())


def _cuda_in_use() -> bool:
    return bool(torch.cuda.is_initialized())  # type: ignore[no-untyped-call]
