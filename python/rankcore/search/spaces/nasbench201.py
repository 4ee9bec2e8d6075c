"""The cell of NAS-Bench-201 (Dong and Yang), which is also NATS-Bench's topology space."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from rankcore.search.spaces.base import ChoiceSpace, check_kind, count, gene
from rankcore.search.spaces.blocks import added, classifier, conv_norm
from rankcore.search.spaces.layers import Activation, Conv, Graph, Layer, Node, Norm, Pool, Zero

OPERATIONS = ("none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3")
EDGE_NAMES = ("edge_0_1", "edge_0_2", "edge_1_2", "edge_0_3", "edge_1_3", "edge_2_3")
EDGES = len(EDGE_NAMES)
ZERO = "#"  # Sorts before every other term, on which the benchmark's classes depend.


@dataclass(frozen=True)
class Cell201:
    """An architecture of `NasBench201Space`.

    Attributes:
        ops: The operations on the edges 0-1, 0-2, 1-2, 0-3, 1-3 and 2-3.
    """

    ops: tuple[str, ...]

    @classmethod
    def read(cls, text: str) -> Self:
        """Read a cell without checking it, which the space's `parse` does.

        Args:
            text: The cell as the benchmark writes it.

        Returns:
            The cell.
        """
        return cls(tuple(re.findall(r"\b(\w+)~", text)))

    def __str__(self) -> str:
        return "+".join("|" + "".join(f"{op}~{source}|" for source, op in edges) for edges in self._nodes())

    def _nodes(self) -> Iterator[list[tuple[int, str]]]:
        for start, end in (0, 1), (1, 3), (3, None):
            yield list(enumerate(self.ops[start:end]))

    def genes(self) -> tuple[int, ...]:
        """Spell the cell in genes.

        Returns:
            The number of each edge's operation.
        """
        if len(self.ops) != EDGES:
            raise ValueError(f"a cell has {EDGES} operations, not {len(self.ops)}")
        return tuple(gene("an operation", op, OPERATIONS) for op in self.ops)

    def formula(self) -> str:
        """Write the output in terms of the input.

        Returns:
            A text in which zero terms stay in their sums, as in the benchmark's 6,466 classes.
        """
        nodes = ["x"]
        for edges in self._nodes():
            nodes.append("+".join(sorted(_term(op, nodes[source]) for source, op in edges)))
        return nodes[-1]

    def is_connected(self) -> bool:
        """Tell whether the output depends on the input.

        Returns:
            True if some path between them has no "none".
        """
        reached = [True]
        for edges in self._nodes():
            reached.append(any(reached[source] and op != "none" for source, op in edges))
        return reached[-1]

    def layer(self, width: int) -> Layer:
        """Describe the cell as plain values.

        Args:
            width: Its channels.

        Returns:
            The graph of its layers.
        """
        choices = Zero(), (), _convolution(width, width, 1), _convolution(width, width, 3), Pool("avg")
        layers: dict[str, Layer] = dict(zip(OPERATIONS, choices, strict=True))
        return Graph(tuple(Node(tuple((source, layers[op]) for source, op in edges)) for edges in self._nodes()))


def _term(op: str, operand: str) -> str:
    if op == "none" or operand == ZERO:
        return ZERO
    return operand if op == "skip_connect" else f"({operand}){op}"


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> Layer:
    return Activation(), conv_norm(inputs, outputs, kernel, stride)


@dataclass(frozen=True)
class NasBench201Space(ChoiceSpace[Cell201]):
    """The cells of NAS-Bench-201, in a network of three stages.

    A cell's text is the benchmark's own, such as
    `|nor_conv_3x3~0|+|none~0|skip_connect~1|+|none~0|none~1|nor_conv_1x1~2|`.

    All 15,625 cells are valid, as in the benchmark. Keys follow its 6,466 isomorphism classes, which keep some cells
    apart that differ only in dead edges. Dead edges are built and counted in the cost, as they are there.

    Args:
        width: The first stage's channels. The benchmark has 16.
        cells: How many cells each stage has. The benchmark has 5.

    Example:
        >>> NasBench201Space().from_number(1).ops
        ('none', 'none', 'none', 'none', 'none', 'skip_connect')
    """

    width: int = 8
    cells: int = 1

    def __post_init__(self) -> None:
        count("width", self.width)
        count("cells", self.cells)

    @property
    def gene_sizes(self) -> tuple[int, ...]:
        return (len(OPERATIONS),) * EDGES

    @property
    def gene_choices(self) -> Mapping[str, Sequence[object]]:
        return dict.fromkeys(EDGE_NAMES, OPERATIONS)

    def genes(self, arch: Cell201) -> tuple[int, ...]:
        check_kind(arch, Cell201)
        return arch.genes()

    def key(self, arch: Cell201) -> str:
        self.validate(arch)
        return arch.formula()

    def can_learn(self, arch: Cell201) -> bool:
        return arch.is_connected()

    def _assemble(self, genes: Sequence[int]) -> Cell201:
        return Cell201(tuple(OPERATIONS[number] for number in genes))

    def _read(self, text: str) -> Cell201:
        return Cell201.read(text)

    def _layers(self, arch: Cell201, channels: int, classes: int) -> Layer:
        width = self.width
        layers = [conv_norm(channels, width, 3)]
        for stage in range(3):
            if stage:
                narrow, width = width, 2 * width
                body = _convolution(narrow, width, 3, 2), _convolution(width, width, 3)
                layers.append(added(body, (Pool("avg", halve=True), Conv(narrow, width))))
            layers += [arch.layer(width)] * self.cells
        return *layers, Norm(width), Activation(), classifier(width, classes)
