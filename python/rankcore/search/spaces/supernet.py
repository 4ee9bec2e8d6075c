"""A chain of slots with a choice of block in each, whose paths can share their weights."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rankcore._util.arguments import whole_number
from rankcore.search.spaces.base import ChoiceSpace, T, check_choices, check_kind, count, gene
from rankcore.search.spaces.blocks import classifier, inverted, plain
from rankcore.search.spaces.layers import Layer


@dataclass(frozen=True)
class SinglePath:
    """An architecture of `SupernetSpace`.

    Attributes:
        ops: For each slot, "skip" or an inverted residual such as "e3k5", which has expansion 3 and kernel 5.
    """

    ops: tuple[str, ...]

    def __str__(self) -> str:
        return "-".join(self.ops)


@dataclass(frozen=True)
class SupernetSpace(ChoiceSpace[SinglePath]):
    """A chain of slots with a choice of block in each, whose paths can share their weights.

    Each stage has one fixed convolution and `depth` slots. A path's text, such as "e3k5-skip-e1k3-e3k3-skip-e1k5",
    names each slot's choice. Each slot has weights of its own, so every path has its own key. `build` gives a
    stand-alone network, and `rankcore.torch.Supernet` one whose paths share their weights.

    Args:
        width: The first stage's channels.
        stages: How many stages there are. Each after the first halves the resolution and doubles the channels.
        depth: How many slots each stage has.
        expansions: The choices of a block's expansion.
        kernels: The choices of a block's kernel, which are odd.

    Example:
        >>> SupernetSpace(expansions=(3,)).operations
        ('skip', 'e3k3', 'e3k5')
    """

    width: int = 8
    stages: int = 3
    depth: int = 2
    expansions: Sequence[int] = (1, 3)
    kernels: Sequence[int] = (3, 5)

    def __post_init__(self) -> None:
        count("width", self.width)
        whole_number("stages", self.stages, 1, 8)
        count("depth", self.depth)
        check_choices("expansions", self.expansions)
        check_choices("kernels", self.kernels)

    def _blocks(self) -> list[tuple[int, int]]:
        return [(expansion, kernel) for expansion in self.expansions for kernel in self.kernels]

    @functools.cached_property
    def operations(self) -> tuple[str, ...]:
        """The names of the choices that each slot has."""
        return "skip", *(f"e{expansion}k{kernel}" for expansion, kernel in self._blocks())

    @property
    def gene_sizes(self) -> tuple[int, ...]:
        return (len(self.operations),) * (self.stages * self.depth)

    @property
    def gene_choices(self) -> Mapping[str, Sequence[object]]:
        return {f"slot_{place + 1}": self.operations for place in range(self.stages * self.depth)}

    def genes(self, arch: SinglePath) -> tuple[int, ...]:
        check_kind(arch, SinglePath)
        if len(arch.ops) != self.stages * self.depth:
            raise ValueError(f"this space has {self.stages * self.depth} slots, not {len(arch.ops)}")
        operations = self.operations
        return tuple(gene("an operation", op, operations) for op in arch.ops)

    def parts(self, channels: int, classes: int) -> tuple[list[Layer], list[list[Layer]]]:
        """Describe the whole supernet as plain values.

        Args:
            channels: How many channels the images have.
            classes: How many outputs the network has.

        Returns:
            The layers that all paths have, around the slots, and each slot's choices in the order of `operations`.
        """
        # Only shared layers change the shape, so that every choice adds to features which mean the same on all paths.
        shared: list[Layer] = []
        slots: list[list[Layer]] = []
        inputs = count("channels", channels)
        for stage in range(self.stages):
            width = self.width << stage
            shared += [plain(inputs, width, 3, 2 if stage else 1), *[()] * (self.depth - 1)]
            slots += [[(), *(inverted(width, width, k, 1, expansion=e) for e, k in self._blocks())]] * self.depth
            inputs = width
        return [*shared, classifier(inputs, count("classes", classes))], slots

    def _assemble(self, genes: Sequence[int]) -> SinglePath:
        operations = self.operations
        return SinglePath(tuple(operations[number] for number in genes))

    def _read(self, text: str) -> SinglePath:
        return SinglePath(tuple(text.split("-")))

    def _layers(self, arch: SinglePath, channels: int, classes: int) -> Layer:
        shared, slots = self.parts(channels, classes)
        return tuple(along(self.genes(arch), shared, slots))


def along(genes: Sequence[int], shared: Sequence[T], slots: Sequence[Sequence[T]]) -> Iterator[T]:
    """One path's parts, in order."""
    yield shared[0]
    for number, slot, after in zip(genes, slots, shared[1:], strict=True):
        yield slot[number]
        yield after
