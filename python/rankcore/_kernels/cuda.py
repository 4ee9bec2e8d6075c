"""The CUDA back end; docs/cuda.md explains it."""

from collections.abc import Callable
from typing import Any

from rankcore import _native
from rankcore._matrix import cuda_module


class CudaKernels(_native.CpuKernels):
    """Whatever reads the matrix runs on the GPU. Work on the pool alone is small, and stays with the CPU's kernels."""

    def __init__(self, instruction_set: str, threads: int, report: Callable[[float], None] | None) -> None:
        super().__init__(instruction_set, threads, report)
        self._report = report

    def summarize(self, *arguments: Any) -> Any:
        return cuda_module.compiled().summarize(*arguments)

    def profile_rows(self, *arguments: Any) -> Any:
        return cuda_module.compiled().profile_rows(*arguments)

    def scan_pool(self, *arguments: Any) -> Any:
        return cuda_module.compiled().scan_pool(*arguments)

    def gains(self, *arguments: Any) -> Any:
        return cuda_module.compiled().gains(*arguments, self._report)

    def gain_bounds(self, *arguments: Any) -> Any:
        return cuda_module.compiled().gain_bounds(*arguments, self._report)

    def add_rows(self, *arguments: Any) -> Any:
        return cuda_module.compiled().add_rows(*arguments, self._report)

    def maximize(self, *arguments: Any) -> Any:
        return cuda_module.compiled().maximize(*arguments, self._report)
