"""A space with some of its genes held fixed."""

from collections.abc import Mapping, Sequence

from rankcore.search.spaces.base import A, ChoiceSpace
from rankcore.search.spaces.layers import Layer


class Restricted(ChoiceSpace[A]):
    """The architectures of `space` whose genes have the `fixed` values, by place. Such a gene has one value here."""

    def __init__(self, space: ChoiceSpace[A], fixed: Mapping[int, int]) -> None:
        self._space, self._fixed = space, fixed

    @property
    def gene_sizes(self) -> tuple[int, ...]:
        return tuple(1 if place in self._fixed else size for place, size in enumerate(self._space.gene_sizes))

    def genes(self, arch: A) -> tuple[int, ...]:
        genes = self._space.genes(arch)
        if any(genes[place] != gene for place, gene in self._fixed.items()):
            raise ValueError(f"{arch} differs in a gene that is fixed")
        return tuple(0 if place in self._fixed else gene for place, gene in enumerate(genes))

    def validate(self, arch: A) -> None:
        self._space.validate(arch)
        self.genes(arch)

    def key(self, arch: A) -> str:
        return self._space.key(arch)

    def can_learn(self, arch: A) -> bool:
        return self._space.can_learn(arch)

    def _assemble(self, genes: Sequence[int]) -> A:
        return self._space.from_genes([self._fixed.get(place, gene) for place, gene in enumerate(genes)])

    def _read(self, text: str) -> A:
        return self._space.parse(text)

    def _layers(self, arch: A, channels: int, classes: int) -> Layer:
        return self._space.layers(arch, channels, classes)
