"""What was built, and what this machine can use."""

import platform
from typing import Any

import numpy as np

from rankcore import _native
from rankcore._kernels.backends import default_threads, instruction_set
from rankcore._matrix.cuda_module import cuda_info
from rankcore._version import __version__


def build_info() -> dict[str, Any]:
    sets = _native.instruction_sets()
    return {
        "version": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "platform": f"{platform.system()} {platform.machine()}",
        "compiler": _native.COMPILER,
        "simd": instruction_set(),
        "simd_built": list(sets),
        "simd_usable": [name for name, usable in sets.items() if usable],
        "threads": default_threads(),
        **cuda_info(),
    }
