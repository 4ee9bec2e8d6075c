import os
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from rankcore import _native
from rankcore._matrix.cuda_module import cuda_info

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def fashion_errors():
    with resources.files("rankcore").joinpath("data/fashion_error.npz").open("rb") as file:
        return np.load(file)["losses"]


@pytest.fixture(scope="session")
def data_folder():
    if "RANKCORE_DATA" not in os.environ:
        pytest.skip("RANKCORE_DATA does not name a folder of loss matrices")
    return Path(os.environ["RANKCORE_DATA"])


@pytest.fixture(scope="module", params=_native.instruction_sets())
def kernels(request):
    """Each instruction set in turn, which every call in the test then uses."""
    if not _native.instruction_sets()[request.param]:
        pytest.skip(f"this processor has no {request.param}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RANKCORE_SIMD", request.param)
        yield _native.CpuKernels(request.param, 2, None)


@pytest.fixture(scope="session")
def real_gpu():
    if problem := cuda_info()["cuda_problem"]:
        pytest.skip(problem)
