"""Builds the kernels without Python, for this machine and for Arm under qemu, and compares their results."""

import platform
import shutil
import subprocess

import pytest

from tests.support import ROOT

ARM_COMPILER = "aarch64-linux-gnu-g++"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        platform.machine() != "x86_64" or not all(map(shutil.which, ["cmake", ARM_COMPILER, "qemu-aarch64", "nm"])),
        reason=f"needs an x86-64 machine with cmake, nm, {ARM_COMPILER} and qemu-aarch64",
    ),
]


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(folder, *definitions):
    output_of("cmake", "-S", ROOT, "-B", folder, "-DRANKCORE_PYTHON=OFF", "-DCMAKE_BUILD_TYPE=Release", *definitions)
    output_of("cmake", "--build", folder, "--parallel", "2")
    return folder / "kernel_digest"


@pytest.fixture(scope="module")
def host_program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("host"))


def test_every_instruction_set_gives_the_same_bits(host_program, tmp_path):
    cross = ["-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_CXX_COMPILER={ARM_COMPILER}", "-DCMAKE_EXE_LINKER_FLAGS=-static"]
    lines = output_of(host_program) + output_of("qemu-aarch64", build(tmp_path, *cross))
    names, digests = zip(*map(str.split, lines.splitlines()), strict=True)
    assert {"baseline", "neon"} <= set(names)
    assert len(set(digests)) == 1, lines


@pytest.mark.parametrize("name", ["avx2", "avx512"])
def test_wide_code_exports_only_its_table(host_program, name):
    """The linker could pick any other symbol for the baseline path, and crash an older processor."""
    (kernels,) = host_program.parent.glob(f"CMakeFiles/kernels_{name}.dir/**/*.o")
    symbols = output_of("nm", "--defined-only", "--extern-only", "--demangle", "--format=just-symbols", kernels)
    assert symbols.split() == [f"rankcore::kernels_{name}"]
