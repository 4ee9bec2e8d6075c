"""What a selector is timed on."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.backends import MAX_THREADS, cpu_kernels
from rankcore._kernels.summary import finite_summary
from rankcore._matrix.arranging import MAX_PROBES, arrange
from rankcore._util.arguments import one_of, whole_number
from rankcore._util.atomic import PathLike
from rankcore.bench.functions import FUNCTIONS, ON_VOTES
from rankcore.bench.synthetic import GENERATORS
from rankcore.inputs.files import read_losses


@dataclass(frozen=True)
class Case:
    """A problem on which selectors are timed.

    Args:
        examples: The number of rows. Of a file, the first are used.
        probes: The number of columns. Of a file, the first are used.
        size: How many examples to pick.
        threads: How many threads a selector may use. It also sets the variables of OpenMP, OpenBLAS, MKL and numba.
        data: "continuous" or "binary" for synthetic losses, "clusters" for points, "sets" for sparse 0/1 rows, or
            the path of a file.
        seed: The seed of the synthetic losses and of the selector.
        function: What the drop-in and its peers maximise: "feature-based" on the losses' votes, or on the rows
            themselves "facility-location", "graph-cut", "saturated-coverage", "sum-redundancy", "max-coverage",
            "mixture" (facility location plus 0.3 of graph cut) or "custom" (the square root as a Python function).
            Other selectors run only with "feature-based". submodlib also has facility location, graph cut and maximum
            coverage.
    """

    examples: int
    probes: int
    size: int
    threads: int = 1
    data: str = "continuous"
    seed: int = 0
    function: str = ON_VOTES

    def __post_init__(self) -> None:
        for name, low, high in (
            ("examples", 1, 2**63 - 1),
            ("probes", 2, MAX_PROBES),
            ("size", 1, self.examples),
            ("threads", 1, MAX_THREADS),
            ("seed", 0, 2**32 - 1),
        ):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), low, high))
        object.__setattr__(self, "data", os.fspath(self.data))
        one_of("function", self.function, FUNCTIONS)

    def __str__(self) -> str:
        sizes = f"n={self.examples:,} M={self.probes} m={self.size:,} threads={self.threads}"
        return sizes if self.function == ON_VOTES else f"{self.function} {sizes}"

    def losses(self) -> NDArray[Any]:
        """Generate or read the case's data.

        Returns:
            A new array shaped (examples, probes).
        """
        if self.data in GENERATORS:
            return GENERATORS[self.data](self.examples, self.probes, self.seed)
        # A copy, or the pages of a mapped file would count as the selector's memory.
        return np.array(_read(self.data, self.examples, self.probes)[: self.examples, : self.probes], order="C")


def grid(
    examples: Sequence[int] | None = None,
    probes: Sequence[int] | None = None,
    sizes: Sequence[int] | None = None,
    threads: Sequence[int] | None = None,
    *,
    data: PathLike = "continuous",
    seed: int = 0,
    functions: Sequence[str] | None = None,
) -> list[Case]:
    """Make a case of every combination.

    Args:
        examples: The numbers of rows. By default all of a file, or 5,000 and 20,000.
        probes: The numbers of columns. By default all of a file, or 12.
        sizes: The numbers of examples to pick. By default 100.
        threads: The numbers of threads. By default 1.
        data: "continuous" or "binary" for synthetic losses, "clusters" for points, "sets" for sparse 0/1 rows, or
            the path of a file.
        seed: The seed of every case.
        functions: The functions, as for `Case`. By default "feature-based".

    Returns:
        The cases, for `sweep`.

    Example:
        >>> from rankcore import bench
        >>> [str(case) for case in bench.grid([1000], sizes=[10, 50])]
        ['n=1,000 M=12 m=10 threads=1', 'n=1,000 M=12 m=50 threads=1']
    """
    data = os.fspath(data)
    if data in GENERATORS:
        examples, probes = examples or (5_000, 20_000), probes or (12,)
    else:
        rows, columns = _read(data, max(examples or [0]), max(probes or [0])).shape
        examples, probes = examples or (rows,), probes or (columns,)
    axes = examples, probes, sizes or (min(100, *examples),), threads or (1,)
    shapes = list(itertools.product(*map(dict.fromkeys, axes)))
    return [Case(n, M, m, t, data, seed, f) for f in dict.fromkeys(functions or [ON_VOTES]) for n, M, m, t in shapes]


def _read(path: str, examples: int, probes: int) -> NDArray[Any]:
    if not Path(path).exists():
        raise ValueError(f"data must be {', '.join(GENERATORS)} or a file that exists, not {path!r}")
    view = arrange(read_losses(path).losses, None, None)
    if examples > view.examples or probes > view.probes:
        raise ValueError(f"{path} has only {view.examples:,} examples and {view.probes:,} probes: ask for fewer")
    finite_summary(view, cpu_kernels())
    return np.asarray(view.values)
