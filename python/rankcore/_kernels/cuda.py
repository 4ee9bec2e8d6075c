"""The CUDA back end.

The GPU runs both passes of `quadrature`, and `greedy` with the lazy, naive and stochastic optimizers. It also gives the
gains of `GainTracker`, `marginal_gains` and a dense `FeatureBasedSelection`, but not with `sample_cost`,
"approximate-lazy", "greedi" or a sieve. It reads float16, bfloat16, float32, float64, uint8 and bool. Other types, 3-D
arrays and 1,536 or more columns, counting `rank`, stay on the CPU.

A tensor is read through DLPack on its own device, after the work that is queued on its producer's current stream. A
host array is copied to the current device. Too little memory raises `MemoryError`, and the process stays usable.

Exact gains are summed in the CPU's order, and ties are broken as there. Lazy greedy keeps its bounds, queue and totals
on the device, in 9 bytes an example. The host queues many picks at a time, and looks back only to report progress.
Every copy of a repeated row is evaluated, so 0/1 losses from very few probes suit the CPU better.
"""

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
