import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

SOURCES = ROOT / "csrc"


def test_without_a_gpu_the_refusal_is_clear_and_the_cpu_still_works():
    code = """if True:
        import numpy, rankcore
        try:
            rankcore.select(numpy.eye(9), 3, device="cuda")
        except RuntimeError as error:
            print(error, len(rankcore.select(numpy.eye(9), 3)))
    """
    output = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, text=True
    )
    assert re.search("(no NVIDIA GPU|built without CUDA).*use device='cpu' 3", output)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("source", ["passes.cu", "gains.cu"])
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_no_kernel_spills_registers(tmp_path, source, architecture):
    flags = ["-std=c++17", "-O3", "-fmad=false", "--expt-relaxed-constexpr", "--resource-usage", "-cubin"]
    command = ["nvcc", *flags, f"-arch={architecture}", f"-I{SOURCES}", SOURCES / "cuda" / source]
    report = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stderr
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}, report
