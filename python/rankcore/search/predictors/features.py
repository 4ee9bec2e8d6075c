"""Numbers that describe an architecture without training it, in groups of like meaning.

Every space gives its `encode`, and a user's own space gives nothing else. A cell also has counts of its operations, of
joined pairs of them and of paths, its path lengths and degrees, and on NAS-Bench-101 a rough size. The other built-in
spaces have their parameters and multiply-adds, and counts of blocks or each stage's depth, width and kernel.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, Generic

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankcore.search.predictors.cells import FIRST_OPERATION, LABELS, CellGraph, cell_graph
from rankcore.search.spaces import (
    Cell101,
    MacroSpace,
    NasBench101Space,
    NasBench201Space,
    NasBenchMacroSpace,
    Space,
    SupernetSpace,
)
from rankcore.search.spaces.base import A
from rankcore.search.spaces.layers import size_of

OPERATIONS = LABELS - FIRST_OPERATION
LONGEST_NAMED_PATH = 3
NAMED_PATHS = sum(OPERATIONS**length for length in range(LONGEST_NAMED_PATH + 1))
PATH_LENGTHS = 6
TAPS = {"conv3x3-bn-relu": 9, "conv1x1-bn-relu": 1}
REFERENCE_DRAWS = 128
REMEMBERED_VALUES = 2**22


class Features(Generic[A]):
    """Scaled so that each group adds as much to the squared distance of two random architectures, 1 in all."""

    def __init__(self, space: Space[A]) -> None:
        self._space = space
        rng = np.random.default_rng(0)
        reference = [_groups(space, space.sample(rng)) for _ in range(REFERENCE_DRAWS)]
        groups = [np.array(rows, float) for rows in zip(*reference, strict=True)]
        self.group_of = np.repeat(np.arange(len(groups)), [group.shape[1] for group in groups])
        self._centre = np.hstack(groups).mean(0)
        # The columns of a user's encoding may be in any units.
        spans = np.ptp(groups[0], axis=0)
        units = [np.where(spans > 0, spans, 1), *(np.ones(group.shape[1]) for group in groups[1:])]
        self._units = np.concatenate(
            [
                unit * math.sqrt(2 * len(groups) * ((group / unit).var(0).sum() or 1))
                for group, unit in zip(groups, units, strict=True)
            ]
        )
        self._row = functools.lru_cache(REMEMBERED_VALUES // len(self.group_of))(self._describe)

    def __call__(self, archs: Sequence[A]) -> NDArray[np.float64]:
        return np.array([self._row(arch) for arch in archs]).reshape(len(archs), len(self.group_of))

    def _describe(self, arch: A) -> NDArray[np.float64]:
        return np.asarray((np.concatenate(_groups(self._space, arch)) - self._centre) / self._units)


def encoding(space: Space[A], arch: A) -> NDArray[np.float32]:
    """`space.encode`, which a user may have written."""
    vector = np.asarray(space.encode(arch), np.float32)
    if vector.ndim != 1 or not vector.size or not np.isfinite(vector).all():
        raise ValueError(f"the space's `encode` must give a vector of finite numbers, but {arch} has {vector}")
    return vector


def _groups(space: Space[Any], arch: Any) -> list[ArrayLike]:
    if isinstance(space, NasBench101Space):
        arch = arch.pruned()
        return [encoding(space, arch), *_cell_groups(cell_graph(arch)), _rough_size(arch)]
    vector = encoding(space, arch)
    if isinstance(space, NasBench201Space):
        return [vector, *_cell_groups(cell_graph(arch))]
    if not isinstance(space, MacroSpace | SupernetSpace | NasBenchMacroSpace):
        return [vector]  # A user's `cost` may be slow.
    size = size_of(space.layers(arch, channels=3, classes=10), side=32)
    groups: list[ArrayLike] = [vector, [math.log1p(size.parameters)], [math.log1p(size.macs)]]
    if isinstance(space, MacroSpace):
        return [*groups, np.log(arch.stages).ravel(), *(_cell_groups(cell_graph(arch.cell)) if arch.cell else ())]
    return [*groups, np.bincount(space.genes(arch), minlength=space.gene_sizes[0])]


def _rough_size(cell: Cell101) -> list[float]:
    """Weights for each pair of channels: a stand-in for `cost` that takes a small part of the time."""
    branches = sum(source > 0 for source in cell.sources(cell.output)) or 1  # They share the cell's width.
    inner = sum(TAPS.get(op, 0) for op in cell.ops) / branches**2
    projections = sum(1 if target == cell.output else 1 / branches for target in cell.targets(0))
    return [math.log(inner + projections)]


def _cell_groups(graph: CellGraph) -> list[ArrayLike]:
    """Counts of operations, of the pairs that edges join and of paths, and the cell's shape."""
    labels, edges = graph
    pairs = [0] * LABELS**2
    reaching: list[list[tuple[int, ...]]] = [[()], *([] for _ in labels[1:])]
    for source, target in edges:
        pairs[labels[source] * LABELS + labels[target]] += 1
        step = (labels[target] - FIRST_OPERATION,) if labels[target] >= FIRST_OPERATION else ()
        reaching[target] += [path + step for path in reaching[source]]

    named, lengths = [0] * NAMED_PATHS, [0] * PATH_LENGTHS
    for path in reaching[-1]:
        lengths[len(path)] += 1
        if len(path) <= LONGEST_NAMED_PATH:
            named[functools.reduce(lambda number, op: number * OPERATIONS + op + 1, path, 0)] += 1

    paths = reaching[-1] or [()]
    ends = sum(source == 0 for source, _ in edges), sum(target == len(labels) - 1 for _, target in edges)
    shape = [min(map(len, paths)), max(map(len, paths)), math.log(len(paths)), *ends, *map(math.sqrt, lengths)]
    for op in range(OPERATIONS):
        uses = [path.count(op) for path in paths]
        shape += min(uses), max(uses), sum(uses) / len(uses)
    return [[labels.count(label) for label in range(LABELS)], pairs, np.sqrt(named), shape]
