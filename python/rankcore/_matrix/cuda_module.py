"""Access to the optional compiled module."""

import functools
import importlib.util
from typing import Any


class DeviceError(RuntimeError, ValueError):
    """The GPU that was asked for cannot be used."""


def is_built() -> bool:
    return importlib.util.find_spec("rankcore._cuda") is not None


def compiled() -> Any:
    if not is_built():
        raise DeviceError(
            "this rankcore was built without CUDA: reinstall it where nvcc is on PATH, or use device='cpu'"
        )
    return importlib.import_module("rankcore._cuda")


@functools.cache
def device_name(device: int) -> str:
    """Raises DeviceError if the kernels cannot run on this device."""
    return str(compiled().describe_device(device))


def cuda_info() -> dict[str, Any]:
    name = problem = None
    try:
        name = device_name(compiled().current_device())
    except (DeviceError, MemoryError) as error:
        problem = str(error)
    return {
        "cuda_built": is_built(),
        "cuda_available": name is not None,
        "cuda_architectures": compiled().ARCHITECTURES.split() if is_built() else [],
        "cuda_device": name,
        "cuda_problem": problem,
    }
