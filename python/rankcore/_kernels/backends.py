"""Choosing the kernels that a call runs on."""

import dataclasses
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from rankcore import _native
from rankcore._kernels.cuda import CudaKernels
from rankcore._kernels.host import HostKernels
from rankcore._matrix import cuda_module as cuda
from rankcore._matrix.device_array import DeviceArray, gpu_of, gpu_reads
from rankcore._matrix.pieces import PIECE_BYTES, mapping_of
from rankcore._matrix.shards import Shards
from rankcore._matrix.view import MatrixView
from rankcore._util.arguments import one_of, whole_number
from rankcore._util.cores import requested_threads, usable_cores
from rankcore._util.memory import fits
from rankcore._util.workers import HERE, Workers

if TYPE_CHECKING:
    from rankcore._kernels.reference import ReferenceKernels

Kernels: TypeAlias = "_native.CpuKernels | ReferenceKernels"
Backend = Literal["native", "reference"]
Device = Literal["auto", "cpu", "cuda"]

MAX_THREADS = 1024
# The CUDA kernels have never run on a GPU. Set this once benchmarks/gpu_check has passed on one.
AUTO_FOLLOWS_THE_DATA = False


def instruction_set() -> str:
    return _native.choose_instruction_set(os.environ.get("RANKCORE_SIMD", ""))


def default_threads() -> int:
    return min(requested_threads() or usable_cores(), MAX_THREADS)


def cpu_kernels() -> _native.CpuKernels:
    return HostKernels(instruction_set(), default_threads(), None)


class Placement:
    """Where one call computes."""

    def __init__(
        self, data: Any, backend: Backend, device: Device, threads: int | None, workers: Workers = HERE
    ) -> None:
        if workers.remote and (backend, device, threads) not in (("native", "auto", None), ("native", "cpu", None)):
            raise ValueError(
                "a cluster runs the native kernels, one CPU core a task: leave out backend, device and threads"
            )
        self.workers = workers
        self._backend = one_of("backend", backend, ("native", "reference"))
        self._threads = default_threads() if threads is None else whole_number("threads", threads, 1, MAX_THREADS)
        self._gpu = None
        if one_of("device", device, ("auto", "cpu", "cuda")) == "cuda" and backend == "reference":
            raise ValueError("the reference back end runs on the CPU only")
        if device == "cuda" or (device == "auto" and backend == "native" and AUTO_FOLLOWS_THE_DATA):
            self._gpu = gpu_of(data)
        if device == "cuda":
            self._gpu = cuda.compiled().current_device() if self._gpu is None else self._gpu
            cuda.device_name(self._gpu)
        elif self._gpu is not None and not cuda.is_built():
            self._gpu = None

    def admit(self, data: Any) -> Any:
        """The data as input checks take it: on the GPU still, if it can be used there."""
        if self._gpu is None or gpu_of(data) is None:
            return data
        borrowed = DeviceArray.borrow(data, self._gpu)
        return borrowed if gpu_reads(borrowed) else data

    def in_pieces(self, view: MatrixView) -> MatrixView:
        """An array as shards, if it goes to a cluster or is a mapped file that memory cannot hold."""
        values = view.values
        if isinstance(values, Shards) and self.workers.remote and not values.workers.remote:
            return MatrixView(dataclasses.replace(values, workers=self.workers))
        if not isinstance(values, np.ndarray) or self._gpu is not None:
            return view
        is_large = mapping_of(values) is not None and values.nbytes > PIECE_BYTES and not fits(values.nbytes)
        return MatrixView(Shards.of_array(values, self.workers)) if is_large or self.workers.remote else view

    def host_kernels(self, report: Callable[[float], None] | None = None) -> Kernels:
        if self._backend == "native":
            return HostKernels(instruction_set(), self._threads, report)
        from rankcore._kernels.reference import ReferenceKernels

        return ReferenceKernels()

    def place(
        self, view: MatrixView, gpu_columns: int | None, report: Callable[[float], None] | None = None
    ) -> tuple[MatrixView, Kernels]:
        """The matrix on the device that will read it, and the kernels that do.

        `gpu_columns` is how many values the job needs of each row at once, or None if it has no GPU kernels.
        """
        values = view.values
        if (
            self._gpu is None
            or gpu_columns is None
            or gpu_columns >= cuda.compiled().MAX_ROW_VALUES
            or not gpu_reads(values)
        ):
            return MatrixView(values.download()) if isinstance(values, DeviceArray) else view, self.host_kernels(report)
        if not isinstance(values, DeviceArray):
            view = MatrixView(DeviceArray.upload(values, self._gpu, report))
        return view, CudaKernels(instruction_set(), self._threads, report)
