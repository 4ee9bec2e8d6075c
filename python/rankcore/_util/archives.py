"""Reading .npz archives with their checksums."""

import math
import sys
import zipfile
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray


def read_archive(file: IO[bytes]) -> dict[str, NDArray[Any]]:
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        for entry in archive.infolist():
            with archive.open(entry) as member:
                arrays[entry.filename.removesuffix(".npy")] = _read_array(member, entry.file_size)
    return arrays


def _read_array(member: IO[bytes], size: int) -> NDArray[Any]:
    """numpy trusts the header, and so may allocate any amount, or stop short of the checksum."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(member)
    if member.tell() + math.prod(shape) * dtype.itemsize != size:
        raise ValueError("an array is not as long as its header says")
    member.seek(0)
    array = np.asarray(npy.read_array(member, allow_pickle=False))
    if dtype.kind == "U" and array.ravel("K").view(f"{dtype.byteorder}u4").max(initial=0) > sys.maxunicode:
        raise ValueError("a string is not Unicode")
    return array
