"""The interface of search spaces, and its implementation for those that are a row of choices."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from rankcore._util.arguments import one_of, whole_number
from rankcore._util.extras import require
from rankcore.search.spaces.layers import Layer, size_of

if TYPE_CHECKING:
    import torch

A = TypeVar("A", bound=Hashable)
T = TypeVar("T")

MEASURES = ("macs", "parameters")
LARGEST = 2**24
MUTATION_STEPS = 10_000
SAMPLING_STEPS = 100_000


class Space(ABC, Generic[A]):
    """A set of architectures: immutable values whose `str` is what `parse` reads."""

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> A:
        """A random valid architecture."""

    @abstractmethod
    def mutate(self, arch: A, rng: np.random.Generator) -> A:
        """A valid neighbour with another key."""

    @abstractmethod
    def validate(self, arch: A) -> None:
        """Raise a ValueError that says why, unless `arch` belongs to this space."""

    @abstractmethod
    def parse(self, text: str) -> A:
        """The valid architecture whose `str` is `text`."""

    @abstractmethod
    def encode(self, arch: A) -> NDArray[np.float32]:
        """A vector whose length is the same throughout the space."""

    def build(self, arch: A, channels: int, classes: int) -> "torch.nn.Module":
        """An untrained network, initialised from PyTorch's global generator."""
        raise TypeError(f"{type(self).__name__} has no `build`: define it")

    def cost(self, arch: A, channels: int = 3, classes: int = 10, resolution: int = 32, measure: str = "macs") -> int:
        """Multiply-adds for one square image, or with `measure="parameters"` the number of parameters."""
        raise TypeError(f"{type(self).__name__} has no `cost`: define it")

    def key(self, arch: A) -> str:
        """Equal for isomorphic architectures."""
        return str(arch)

    def can_learn(self, arch: A) -> bool:
        """False for a valid architecture whose output ignores its input."""
        return True

    def __contains__(self, arch: A) -> bool:
        try:
            self.validate(arch)
        except ValueError:
            return False
        return True


class ChoiceSpace(Space[A]):
    """A space in which an architecture is a fixed number of genes, each one of a few values."""

    @property
    @abstractmethod
    def gene_sizes(self) -> tuple[int, ...]:
        """How many values each gene has."""

    @abstractmethod
    def genes(self, arch: A) -> tuple[int, ...]:
        """The number of each gene's value. Raises a ValueError for an architecture that genes cannot spell."""

    @abstractmethod
    def _assemble(self, genes: Sequence[int]) -> A: ...

    @abstractmethod
    def _read(self, text: str) -> A: ...

    @abstractmethod
    def _layers(self, arch: A, channels: int, classes: int) -> Layer: ...

    def from_genes(self, genes: Sequence[int]) -> A:
        """The inverse of `genes`. The result need not be valid: test it with `in`."""
        sizes = self.gene_sizes
        if len(genes) != len(sizes):
            raise ValueError(f"this space has {len(sizes)} genes, not {len(genes)}")
        return self._assemble([whole_number("a gene", g, 0, size - 1) for g, size in zip(genes, sizes, strict=True)])

    def from_number(self, number: int) -> A:
        """The architecture whose genes are the digits of `number`, the first the highest. It need not be valid."""
        return self._assemble([int(digit) for digit in np.unravel_index(number, self.gene_sizes)])

    def sample(self, rng: np.random.Generator) -> A:
        for _ in range(SAMPLING_STEPS):
            if (arch := self._assemble(rng.integers(self.gene_sizes).tolist())) in self:
                return arch
        raise ValueError(f"none of {SAMPLING_STEPS:,} random architectures is valid: loosen the space's rules")

    def mutate(self, arch: A, rng: np.random.Generator) -> A:
        self.validate(arch)
        key, genes, sizes = self.key(arch), list(self.genes(arch)), self.gene_sizes
        for _ in range(MUTATION_STEPS):
            changed, place = genes.copy(), rng.integers(len(sizes))
            changed[place] = int(rng.integers(sizes[place]))
            if changed != genes and (child := self._assemble(changed)) in self:
                if self.key(child) != key:
                    return child
                genes = changed  # Keep silent changes: connecting a new vertex takes two.
        raise ValueError(f"{arch} has no neighbour in this space: give the space more choices")

    def validate(self, arch: A) -> None:
        self.genes(arch)

    def parse(self, text: str) -> A:
        if not isinstance(text, str):
            raise TypeError(f"parse takes an architecture's text, not {text!r:.200}")
        try:
            arch = self._read(text.strip())
        except (ValueError, KeyError, RecursionError):
            arch = None
        if arch is None or str(arch) != text.strip():
            example = self.sample(np.random.default_rng(0))
            raise ValueError(f"cannot read {text!r:.200}: an architecture of this space looks like '{example}'")
        self.validate(arch)
        return arch

    def encode(self, arch: A) -> NDArray[np.float32]:
        """The genes, one-hot."""
        self.validate(arch)
        sizes = self.gene_sizes
        vector = np.zeros(sum(sizes), np.float32)
        vector[np.cumsum(sizes) - sizes + self.genes(arch)] = 1
        return vector

    def layers(self, arch: A, channels: int, classes: int) -> Layer:
        """The description from which both `build` and `cost` work."""
        self.validate(arch)
        return self._layers(arch, count("channels", channels), count("classes", classes))

    def build(self, arch: A, channels: int, classes: int) -> "torch.nn.Module":
        require("torch", extra="torch")
        from rankcore.search.spaces.networks import module_of

        return module_of(self.layers(arch, channels, classes))

    def cost(self, arch: A, channels: int = 3, classes: int = 10, resolution: int = 32, measure: str = "macs") -> int:
        size = size_of(self.layers(arch, channels, classes), count("resolution", resolution))
        return size.macs if one_of("measure", measure, MEASURES) == "macs" else size.parameters


def count(name: str, value: object, low: int = 1) -> int:
    return whole_number(name, value, low, LARGEST)


def gene(name: str, value: T, choices: Sequence[T]) -> int:
    return choices.index(one_of(name, value, choices))


def check_kind(arch: object, kind: type) -> None:
    if not isinstance(arch, kind):
        raise ValueError(f"this space holds {kind.__name__} values, not {arch!r}; `parse` reads one from text")


def check_choices(name: str, values: object, known: Sequence[str] | None = None) -> None:
    """Distinct words out of `known`, or without it distinct positive numbers."""
    if not isinstance(values, tuple | list) or not values or len(set(values)) < len(values):
        raise ValueError(f"{name} must be a tuple of one or more distinct choices, not {values!r}")
    for value in values:
        if known is not None:
            one_of(f"each of {name}", value, known)
        elif count(f"each of {name}", value) % 2 == 0 and name == "kernels":
            raise ValueError(f"kernels must be odd, not {value}")
