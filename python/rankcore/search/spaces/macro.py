"""ResNet- and MobileNet-like networks, with a depth, a width and a kernel for each stage."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from rankcore._util.arguments import flag, whole_number
from rankcore.search.spaces.base import ChoiceSpace, check_choices, check_kind, gene
from rankcore.search.spaces.blocks import classifier, inverted, plain, residual
from rankcore.search.spaces.layers import Activation, Layer, Linear, Pool
from rankcore.search.spaces.nasbench201 import Cell201, NasBench201Space

BLOCKS: dict[str, Callable[[int, int, int, int, str], Layer]] = {
    "plain": plain,
    "residual": residual,
    "inverted": inverted,
}
ACTIVATIONS = ("relu", "silu", "tanh")
REDUCTIONS = ("stride", "max", "avg")
HEADS = ("mean", "grid", "mlp")
GRID_SIDE = 2
HIDDEN_UNITS = 64
CELLS = NasBench201Space()


class Stage(NamedTuple):
    """The blocks of a `MacroNet` that work at one resolution.

    Attributes:
        depth: How many blocks there are.
        width: Their channels.
        kernel: The side of their kernels.
    """

    depth: int
    width: int
    kernel: int


@dataclass(frozen=True)
class MacroNet:
    """An architecture of `MacroSpace`.

    Attributes:
        block: "plain", "residual" or "inverted".
        activation: "relu", "silu" or "tanh".
        reduction: How the resolution is halved: "stride", "max" or "avg".
        head: "mean", "grid" or "mlp".
        stages: The stages, from the input on.
        cell: The cell in which every stage ends, if the space has one.
    """

    block: str
    activation: str
    reduction: str
    head: str
    stages: tuple[Stage, ...]
    cell: Cell201 | None = None

    def __str__(self) -> str:
        stages = (f"d{depth}w{width}k{kernel}" for depth, width, kernel in self.stages)
        name = "-".join([self.block, self.activation, self.reduction, self.head, *stages])
        return name if self.cell is None else f"{name}:{self.cell}"


@dataclass(frozen=True)
class MacroSpace(ChoiceSpace[MacroNet]):
    """ResNet- and MobileNet-like networks, with a depth, a width and a kernel for each stage.

    An architecture's text, such as "residual-relu-max-mean-d1w8k3-d2w16k5-d1w48k3", gives its block, activation,
    reduction and head, and then each stage's depth, width and kernel. A searched cell follows after a colon.

    A "plain" block is one convolution, "residual" is ResNet's basic block, and "inverted" is MobileNetV2's inverted
    residual. The head "mean" takes the global mean, "grid" takes a 2 x 2 grid of means, and "mlp" adds a hidden layer
    to that grid.

    Args:
        stages: How many stages there are. Each after the first halves the resolution.
        depths: The choices of a stage's number of blocks.
        widths: The choices of the first stage's channels. They double from each stage to the next.
        kernels: The choices of a stage's kernel, which are odd.
        blocks: Some of "plain", "residual" and "inverted".
        activations: Some of "relu", "silu" and "tanh".
        reductions: Some of "stride", "max" and "avg".
        heads: Some of "mean", "grid" and "mlp".
        cell: Whether every stage ends in one searched NAS-Bench-201 cell.

    Example:
        >>> MacroSpace(stages=2).parse("plain-relu-max-mean-d1w8k3-d2w16k5").stages[1]
        Stage(depth=2, width=16, kernel=5)
    """

    stages: int = 3
    depths: Sequence[int] = (1, 2)
    widths: Sequence[int] = (8, 12, 16, 24)
    kernels: Sequence[int] = (3, 5)
    blocks: Sequence[str] = tuple(BLOCKS)
    activations: Sequence[str] = ACTIVATIONS
    reductions: Sequence[str] = REDUCTIONS
    heads: Sequence[str] = HEADS
    cell: bool = False

    def __post_init__(self) -> None:
        whole_number("stages", self.stages, 2, 8)
        flag("cell", self.cell)
        words = {"blocks": tuple(BLOCKS), "activations": ACTIVATIONS, "reductions": REDUCTIONS, "heads": HEADS}
        for name in "depths", "widths", "kernels", *words:
            check_choices(name, getattr(self, name), words.get(name))

    def _choices(self) -> dict[str, Sequence[Any]]:
        choices: dict[str, Sequence[Any]] = {
            "block": self.blocks,
            "activation": self.activations,
            "reduction": self.reductions,
            "head": self.heads,
        }
        for stage in range(self.stages):
            offered = self.depths, [width << stage for width in self.widths], self.kernels
            choices |= {f"stage_{stage + 1}_{n}": values for n, values in zip(Stage._fields, offered, strict=True)}
        return choices

    @property
    def gene_sizes(self) -> tuple[int, ...]:
        return *map(len, self._choices().values()), *(CELLS.gene_sizes if self.cell else ())

    @property
    def gene_choices(self) -> Mapping[str, Sequence[object]]:
        return {**self._choices(), **(CELLS.gene_choices if self.cell else {})}

    def genes(self, arch: MacroNet) -> tuple[int, ...]:
        check_kind(arch, MacroNet)
        if len(arch.stages) != self.stages or (arch.cell is not None) != self.cell:
            raise ValueError(f"{arch} must have {self.stages} stages and {'a' if self.cell else 'no'} cell")
        values = arch.block, arch.activation, arch.reduction, arch.head, *(n for stage in arch.stages for n in stage)
        genes = (gene(name, v, offered) for v, (name, offered) in zip(values, self._choices().items(), strict=True))
        return *genes, *(CELLS.genes(arch.cell) if arch.cell else ())

    def validate(self, arch: MacroNet) -> None:
        super().validate(arch)
        if arch.cell and not arch.cell.is_connected():
            raise ValueError(f"no path leads from input to output in the cell {arch.cell}")

    def key(self, arch: MacroNet) -> str:
        self.validate(arch)
        return f"{replace(arch, cell=None)}:{CELLS.key(arch.cell)}" if arch.cell else str(arch)

    def _assemble(self, genes: Sequence[int]) -> MacroNet:
        values = [offered[number] for offered, number in zip(self._choices().values(), genes, strict=False)]
        block, activation, reduction, head, *numbers = values
        stages = tuple(Stage(*numbers[start : start + 3]) for start in range(0, len(numbers), 3))
        cell = CELLS.from_genes(genes[len(values) :]) if self.cell else None
        return MacroNet(block, activation, reduction, head, stages, cell)

    def _read(self, text: str) -> MacroNet:
        name, _, cell = text.partition(":")
        block, activation, reduction, head, rest = name.split("-", 4)
        stages = tuple(Stage(*map(int, numbers)) for numbers in re.findall(r"d(\d+)w(\d+)k(\d+)", rest))
        return MacroNet(block, activation, reduction, head, stages, Cell201.read(cell) if cell else None)

    def _layers(self, arch: MacroNet, channels: int, classes: int) -> Layer:
        width = arch.stages[0].width
        layers = [plain(channels, width, 3, activation=arch.activation)]
        for number, stage in enumerate(arch.stages):
            stride = 2 if number and arch.reduction == "stride" else 1
            if number and stride == 1:
                layers.append(Pool(arch.reduction, halve=True))
            for _ in range(stage.depth):
                layers.append(BLOCKS[arch.block](width, stage.width, stage.kernel, stride, arch.activation))
                width, stride = stage.width, 1
            if arch.cell:
                layers.append(arch.cell.layer(width))
        if arch.head == "mlp":
            hidden = classifier(width, HIDDEN_UNITS, GRID_SIDE), Activation(arch.activation)
            return *layers, hidden, Linear(HIDDEN_UNITS, classes)
        return *layers, classifier(width, classes, GRID_SIDE if arch.head == "grid" else 1)
