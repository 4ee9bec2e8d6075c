"""An array in GPU memory, with as much of numpy's interface as input checks and methods use."""

import contextlib
import dataclasses
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix import cuda_module
from rankcore._matrix.shape_mixin import ShapeMixin
from rankcore._matrix.view import MatrixView

CUDA_DEVICE_TYPES = (2, 13)  # DLPack's numbers for device and managed memory.
COPY_BYTES = 1 << 25


def gpu_of(values: Any) -> int | None:
    """The number of the GPU that holds a tensor or CuPy array, or None."""
    if isinstance(values, np.ndarray) or not hasattr(values, "__dlpack_device__"):
        return None
    kind, number = values.__dlpack_device__()
    return int(number) if kind in CUDA_DEVICE_TYPES else None


def gpu_reads(values: Any) -> bool:
    return values.ndim == 2 and values.dtype.name in ("float16", "bfloat16", "float32", "float64", "uint8", "bool")


@dataclass(frozen=True)
class DeviceArray(ShapeMixin):
    address: int
    device: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    owner: object

    @classmethod
    def borrow(cls, values: Any, device: int) -> Self:
        """Without a copy, and ordered after the work on the producer's current stream."""
        torch: Any = sys.modules.get("torch")
        is_tensor = torch is not None and isinstance(values, torch.Tensor)
        producer = values.detach() if hasattr(values, "detach") else values
        # PyTorch exports only from the GPU that it holds to be the current one.
        with torch.cuda.device(device) if is_tensor else contextlib.nullcontext():
            capsule, (address, name, shape, steps) = cuda_module.compiled().import_dlpack(producer, device)
        if name == "bfloat16":
            import ml_dtypes

            name = ml_dtypes.bfloat16
        dtype = np.dtype(name)
        return cls(address, device, dtype, shape, _strides(shape, dtype, steps), capsule)

    @classmethod
    def upload(cls, values: NDArray[Any], device: int, report: Callable[[float], None] | None) -> Self:
        memory = cuda_module.compiled().Memory(device, values.nbytes)
        strides = _strides(values.shape, values.dtype)
        step = max(1, COPY_BYTES // strides[0])
        for start in range(0, len(values), step):
            memory.write(start * strides[0], np.ascontiguousarray(values[start : start + step]).view(np.uint8))
            if report:
                report(start / len(values))
        return cls(memory.address, device, values.dtype, values.shape, strides, memory)

    def download(self) -> NDArray[Any]:
        host = np.empty(self.shape, self.dtype)
        step = max(1, COPY_BYTES // host[0].nbytes)
        for start in range(0, len(self), step):
            host[start : start + step] = self[start : start + step]
        return host

    def __getitem__(self, rows: NDArray[np.int64] | slice) -> NDArray[Any]:
        """These rows, copied to the host."""
        listed = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        data: NDArray[np.uint8] = cuda_module.compiled().gather_rows(MatrixView(self), listed)
        return data.view(self.dtype).reshape(len(listed), *self.shape[1:])

    def swapaxes(self, first: int, second: int) -> Self:
        order = list(range(self.ndim))
        order[first], order[second] = second, first
        shape, strides = (tuple(each[axis] for axis in order) for each in (self.shape, self.strides))
        return dataclasses.replace(self, shape=shape, strides=strides)


def _strides(shape: tuple[int, ...], dtype: np.dtype[Any], steps: tuple[int, ...] | None = None) -> tuple[int, ...]:
    steps = steps or tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return tuple(step * dtype.itemsize for step in steps)
