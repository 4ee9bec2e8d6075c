"""Keeps these small networks apart from the user's own use of PyTorch."""

import contextlib
from collections.abc import Iterator

import torch

from rankcore._util.blas import single_threaded_blas
from rankcore._util.generators import generator_lock


@contextlib.contextmanager
def isolated(seed: int) -> Iterator[None]:
    """A seed of its own, gradients, float32 on the CPU, and one thread, since their number changes the rounding."""
    with generator_lock.held():
        threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
        try:
            torch.set_num_threads(1)
            torch.set_default_dtype(torch.float32)
            with (
                torch.random.fork_rng(devices=[]),
                torch.inference_mode(False),
                torch.enable_grad(),
                torch.device("cpu"),
                single_threaded_blas(),
            ):
                torch.default_generator.manual_seed(seed)
                yield
        finally:
            torch.set_num_threads(threads)
            torch.set_default_dtype(dtype)
