"""The cell of NAS-Bench-101 (Ying et al.)."""

import functools
import hashlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from rankcore.search.spaces.base import ChoiceSpace, check_kind, count, gene
from rankcore.search.spaces.blocks import classifier, plain
from rankcore.search.spaces.layers import FirstChannels, Graph, Layer, Node, Pool

OPERATIONS = ("conv3x3-bn-relu", "conv1x1-bn-relu", "maxpool3x3")
INNER_VERTICES = 5
MAX_EDGES = 9
REMEMBERED = 4096  # A search meets the same cells again and again.
ALL_EDGES = tuple(itertools.combinations(range(INNER_VERTICES + 2), 2))


@dataclass(frozen=True)
class Cell101:
    """An architecture of `NasBench101Space`. Vertex 0 is the input, and the last vertex is the output.

    Attributes:
        ops: The operations. Vertex `i` applies `ops[i - 1]`.
        edges: The pairs of a source and a later target.
    """

    ops: tuple[str, ...]
    edges: frozenset[tuple[int, int]]

    @classmethod
    def from_matrix(cls, adjacency: ArrayLike, ops: Sequence[str]) -> Self:
        """Read a cell in the benchmark's own form.

        Args:
            adjacency: A square matrix that is not zero where the row's vertex feeds the column's.
            ops: Each vertex's operation, starting with "input" and ending with "output".

        Returns:
            The cell.
        """
        matrix = np.asarray(adjacency)
        if matrix.shape != (len(ops), len(ops)) or len(ops) < 2 or (ops[0], ops[-1]) != ("input", "output"):
            raise ValueError("ops must run from 'input' to 'output', and adjacency have a row and a column for each")
        return cls(tuple(map(str, ops[1:-1])), frozenset((int(i), int(j)) for i, j in np.argwhere(matrix)))

    def __str__(self) -> str:
        return ",".join(self.ops) + "|" + ",".join(f"{i}-{j}" for i, j in sorted(self.edges))

    @property
    def output(self) -> int:
        """The number of the output vertex."""
        return len(self.ops) + 1

    def sources(self, vertex: int) -> list[int]:
        """Follow a vertex's edges backward.

        Args:
            vertex: The vertex's number.

        Returns:
            The vertices that feed it, in order.
        """
        return sorted(i for i, j in self.edges if j == vertex)

    def targets(self, vertex: int) -> list[int]:
        """Follow a vertex's edges forward.

        Args:
            vertex: The vertex's number.

        Returns:
            The vertices that it feeds, in order.
        """
        return sorted(j for i, j in self.edges if i == vertex)

    def pruned(self) -> "Cell101":
        """Drop the vertices that lie on no path from input to output.

        Returns:
            The smaller cell, which computes the same.
        """
        return _pruned(self)


@functools.lru_cache(REMEMBERED)
def _pruned(cell: Cell101) -> Cell101:
    fed, feeding, ordered = {0}, {cell.output}, sorted(cell.edges)
    for i, j in ordered:
        if i in fed:
            fed.add(j)
    for i, j in reversed(ordered):
        if j in feeding:
            feeding.add(i)
    kept = sorted((fed & feeding) | {0, cell.output})
    edges = frozenset((kept.index(i), kept.index(j)) for i, j in ordered if i in kept and j in kept)
    return Cell101(tuple(cell.ops[vertex - 1] for vertex in kept[1:-1]), edges)


@functools.lru_cache(REMEMBERED)
def _graph_hash(cell: Cell101) -> str:
    labels = -1, *map(OPERATIONS.index, cell.ops), -2
    around = [(cell.sources(vertex), cell.targets(vertex)) for vertex in range(len(labels))]
    hashes = [_md5(str((len(out), len(into), label))) for (into, out), label in zip(around, labels, strict=True)]
    for _ in labels:
        of = hashes.__getitem__
        hashes = [
            _md5(f"{''.join(sorted(map(of, into)))}|{''.join(sorted(map(of, out)))}|{own}")
            for own, (into, out) in zip(hashes, around, strict=True)
        ]
    return _md5(str(sorted(hashes)))


def _md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


def _vertex_widths(cell: Cell101, outputs: int) -> dict[int, int]:
    """Vertices that feed the output share its channels; any other is as wide as the widest that it feeds."""
    last = [vertex for vertex in cell.sources(cell.output) if vertex]
    widths = {vertex: outputs // len(last) + (place < outputs % len(last)) for place, vertex in enumerate(last)}
    for vertex in range(cell.output - 1, 0, -1):
        if vertex not in widths:
            widths[vertex] = max(widths[target] for target in cell.targets(vertex))
    return widths


def _cell_layer(cell: Cell101, inputs: int, outputs: int) -> Layer:
    if not cell.ops:
        return plain(inputs, outputs)
    widths, nodes = _vertex_widths(cell, outputs), []
    for vertex, op in enumerate(cell.ops, 1):
        width = widths[vertex]
        edges = tuple((i, FirstChannels(width) if i else plain(inputs, width)) for i in cell.sources(vertex))
        nodes.append(Node(edges, (plain(width, width, 3), plain(width, width), Pool("max"))[OPERATIONS.index(op)]))
    nodes.append(Node(tuple((i, ()) for i in cell.sources(cell.output) if i), join="concatenate"))
    if (0, cell.output) in cell.edges:
        nodes.append(Node(((cell.output, ()), (0, plain(inputs, outputs)))))
    return Graph(tuple(nodes))


@dataclass(frozen=True)
class NasBench101Space(ChoiceSpace[Cell101]):
    """The cells of NAS-Bench-101, in a network of three stages. A cell's key is the benchmark's own hash.

    A cell's text, such as `conv3x3-bn-relu,maxpool3x3|0-1,0-2,1-3,2-3`, lists the inner vertices' operations and then
    the edges. Vertices that lie on no path from input to output are pruned before a cell is built, hashed or checked
    against the limit of 9 edges, but `encode` keeps them.

    Sampling is uniform over valid matrices, and not over distinct cells. So under 1% of the draws keep five operations,
    which 85% of the benchmark's cells have.

    Args:
        width: The first stage's channels. The benchmark has 128.
        cells: How many cells each stage has. The benchmark has 3.
    """

    width: int = 16
    cells: int = 1

    def __post_init__(self) -> None:
        count("width", self.width, 2 * INNER_VERTICES)
        count("cells", self.cells)

    @property
    def gene_sizes(self) -> tuple[int, ...]:
        return (2,) * len(ALL_EDGES) + (len(OPERATIONS),) * INNER_VERTICES

    @property
    def gene_choices(self) -> Mapping[str, Sequence[object]]:
        return {
            **{f"edge_{i}_{j}": (False, True) for i, j in ALL_EDGES},
            **{f"vertex_{place + 1}": OPERATIONS for place in range(INNER_VERTICES)},
        }

    def genes(self, arch: Cell101) -> tuple[int, ...]:
        check_kind(arch, Cell101)
        if len(arch.ops) > INNER_VERTICES:
            raise ValueError(f"a cell has at most {INNER_VERTICES} operations, not {len(arch.ops)}")
        for i, j in arch.edges:
            if not 0 <= i < j <= arch.output:
                raise ValueError(f"edge {i}-{j} must point forward, within vertices 0 to {arch.output}")
        # A small cell is padded with unconnected vertices before its output.
        edges = {(i, INNER_VERTICES + 1 if j == arch.output else j) for i, j in arch.edges}
        ops = [gene("an operation", op, OPERATIONS) for op in arch.ops] + [0] * (INNER_VERTICES - len(arch.ops))
        return *(int(edge in edges) for edge in ALL_EDGES), *ops

    def validate(self, arch: Cell101) -> None:
        super().validate(arch)
        edges = len(arch.pruned().edges)
        if not edges:
            raise ValueError(f"no path leads from input to output in {arch}")
        if edges > MAX_EDGES:
            raise ValueError(f"a cell has at most {MAX_EDGES} edges on paths from input to output, not {edges}")

    def key(self, arch: Cell101) -> str:
        self.validate(arch)
        return _graph_hash(arch.pruned())

    def _assemble(self, genes: Sequence[int]) -> Cell101:
        ops = tuple(OPERATIONS[number] for number in genes[len(ALL_EDGES) :])
        return Cell101(ops, frozenset(itertools.compress(ALL_EDGES, genes)))

    def _read(self, text: str) -> Cell101:
        ops, edges = text.split("|")
        ends = (edge.split("-") for edge in edges.split(","))
        return Cell101(tuple(filter(None, ops.split(","))), frozenset((int(i), int(j)) for i, j in ends))

    def _layers(self, arch: Cell101, channels: int, classes: int) -> Layer:
        cell, width = arch.pruned(), self.width
        layers = [plain(channels, width, 3)]
        for stage in range(3):
            if stage:
                layers.append(Pool("max", halve=True))
            for _ in range(self.cells):
                layers.append(_cell_layer(cell, width, self.width << stage))
                width = self.width << stage
        return *layers, classifier(width, classes)
