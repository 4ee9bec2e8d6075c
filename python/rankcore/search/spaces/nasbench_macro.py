"""The chain of blocks of NAS-Bench-Macro (Su et al.)."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rankcore.search.spaces.base import ChoiceSpace, check_kind, count, gene
from rankcore.search.spaces.blocks import bottleneck, classifier, inverted, plain, shortcut
from rankcore.search.spaces.layers import Layer

DEPTHS = 2, 3, 3
BLOCKS = {"0": None, "1": (3, 3), "2": (5, 6)}  # The identity, or a kernel and an expansion.
HEAD_PER_WIDTH = 40


@dataclass(frozen=True)
class BlockChain:
    """An architecture of `NasBenchMacroSpace`.

    Attributes:
        digits: A digit for each of eight layers, as the benchmark names its networks.
    """

    digits: str

    def __str__(self) -> str:
        return self.digits

    def stages(self) -> list[str]:
        """Split the digits by stage.

        Returns:
            A string for each of the three stages.
        """
        ends = itertools.accumulate(DEPTHS, initial=0)
        return [self.digits[start:end] for start, end in itertools.pairwise(ends)]


@dataclass(frozen=True)
class NasBenchMacroSpace(ChoiceSpace[BlockChain]):
    """The chains of NAS-Bench-Macro. Each stage's first layer halves the resolution and doubles the channels.

    A chain, such as "22212220", has a digit for each of eight layers, in stages of 2, 3 and 3. The digit 0 is the
    identity, 1 is an inverted residual with kernel 3 and expansion 3, and 2 is one with kernel 5 and expansion 6. After
    a stage's first layer the identities' places do not matter, so the 6,561 chains have 3,969 keys.

    Args:
        width: The stem's channels. The benchmark has 32.
    """

    width: int = 4

    def __post_init__(self) -> None:
        count("width", self.width)

    @property
    def gene_sizes(self) -> tuple[int, ...]:
        return (len(BLOCKS),) * sum(DEPTHS)

    @property
    def gene_choices(self) -> Mapping[str, Sequence[object]]:
        return {f"layer_{place + 1}": tuple(BLOCKS) for place in range(sum(DEPTHS))}

    def genes(self, arch: BlockChain) -> tuple[int, ...]:
        check_kind(arch, BlockChain)
        if len(arch.digits) != sum(DEPTHS):
            raise ValueError(f"this space has {sum(DEPTHS)} slots, not {len(arch.digits)}")
        return tuple(gene("a block", digit, tuple(BLOCKS)) for digit in arch.digits)

    def key(self, arch: BlockChain) -> str:
        # After a stage's first layer, it does not matter where the identities stand.
        self.validate(arch)
        return "-".join(stage[0] + stage[1:].replace("0", "") for stage in arch.stages())

    def _assemble(self, genes: Sequence[int]) -> BlockChain:
        return BlockChain("".join(map(str, genes)))

    def _read(self, text: str) -> BlockChain:
        return BlockChain(text)

    def _layers(self, arch: BlockChain, channels: int, classes: int) -> Layer:
        width, head = self.width, HEAD_PER_WIDTH * self.width
        layers = [plain(channels, width, 3)]
        for stage in arch.stages():
            narrow, width = width, 2 * width
            first, *rest = (BLOCKS[digit] for digit in stage)
            layers.append(
                bottleneck(narrow, width, first[0], 2, "relu", first[1]) if first else shortcut(narrow, width, 2)
            )
            layers += [inverted(width, width, kernel, 1, expansion=times) for kernel, times in filter(None, rest)]
        return *layers, plain(width, head), classifier(head, classes)
