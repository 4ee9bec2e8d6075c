"""The interface of search spaces, and its implementation for those that are a row of choices."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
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
    """A set of architectures, which are immutable values whose `str` is what `parse` reads.

    A search needs `sample`, `mutate`, `validate`, `parse` and `encode`. Training probes also needs `build` and `cost`.

    A journal tells spaces apart by their `repr`, so put a space's settings in it.

    In the built-in spaces, `build` gives a `Sequential` that takes any resolution from 8 x 8 and ends in a `Linear`,
    and `cost` counts the multiply-adds of convolutions and linear layers.
    """

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> A:
        """Draw an architecture at random.

        Args:
            rng: The only source of randomness.

        Returns:
            A valid architecture.
        """

    @abstractmethod
    def mutate(self, arch: A, rng: np.random.Generator) -> A:
        """Make a small random change to an architecture.

        Args:
            arch: An architecture of this space.
            rng: The only source of randomness.

        Returns:
            A valid neighbour with another key.
        """

    @abstractmethod
    def validate(self, arch: A) -> None:
        """Raise a ValueError that says why, unless the architecture belongs to this space.

        Args:
            arch: The value to check.
        """

    @abstractmethod
    def parse(self, text: str) -> A:
        """Read an architecture from its text.

        Args:
            text: What `str(arch)` gives.

        Returns:
            The valid architecture with that text.
        """

    @abstractmethod
    def encode(self, arch: A) -> NDArray[np.float32]:
        """Describe an architecture by numbers, for a predictor.

        Args:
            arch: An architecture of this space.

        Returns:
            A vector whose length is the same throughout the space. A space of genes gives them one-hot.
        """

    def build(self, arch: A, channels: int, classes: int) -> "torch.nn.Module":
        """Build an architecture's network.

        Args:
            arch: An architecture of this space.
            channels: How many channels the images have.
            classes: How many outputs the network has.

        Returns:
            An untrained network, initialised from PyTorch's global generator.
        """
        raise TypeError(f"{type(self).__name__} has no `build`: define it")

    def cost(self, arch: A, channels: int = 3, classes: int = 10, resolution: int = 32, measure: str = "macs") -> int:
        """Count the size of an architecture's network, without building it.

        Args:
            arch: An architecture of this space.
            channels: How many channels the images have.
            classes: How many outputs the network has.
            resolution: The side of a square image, in pixels.
            measure: "macs" or "parameters".

        Returns:
            The multiply-adds for one image, or the number of parameters.
        """
        raise TypeError(f"{type(self).__name__} has no `cost`: define it")

    def key(self, arch: A) -> str:
        """Identify the network that an architecture stands for.

        Args:
            arch: An architecture of this space.

        Returns:
            A string that isomorphic architectures share.
        """
        return str(arch)

    def can_learn(self, arch: A) -> bool:
        """Tell whether an architecture's output depends on its input.

        Args:
            arch: An architecture of this space.

        Returns:
            False for a valid architecture that no training can improve.
        """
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

    @property
    def gene_choices(self) -> Mapping[str, Sequence[object]]:
        """Each gene's name, and what its values stand for."""
        return {f"gene_{place}": range(size) for place, size in enumerate(self.gene_sizes)}

    @abstractmethod
    def genes(self, arch: A) -> tuple[int, ...]:
        """Spell an architecture in genes. One that they cannot spell raises a ValueError.

        Args:
            arch: An architecture of this space.

        Returns:
            The number of each gene's value.
        """

    @abstractmethod
    def _assemble(self, genes: Sequence[int]) -> A: ...

    @abstractmethod
    def _read(self, text: str) -> A: ...

    @abstractmethod
    def _layers(self, arch: A, channels: int, classes: int) -> Layer: ...

    def from_genes(self, genes: Sequence[int]) -> A:
        """Undo `genes`.

        Args:
            genes: The number of each gene's value.

        Returns:
            The architecture. It need not be valid, so test it with `in`.
        """
        sizes = self.gene_sizes
        if len(genes) != len(sizes):
            raise ValueError(f"this space has {len(sizes)} genes, not {len(genes)}")
        return self._assemble([whole_number("a gene", g, 0, size - 1) for g, size in zip(genes, sizes, strict=True)])

    def from_number(self, number: int) -> A:
        """Find an architecture by its place among all rows of genes.

        Args:
            number: Its digits are the genes, of which the first is the highest.

        Returns:
            The architecture. It need not be valid, so test it with `in`.
        """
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
        self.validate(arch)
        sizes = self.gene_sizes
        vector = np.zeros(sum(sizes), np.float32)
        vector[np.cumsum(sizes) - sizes + self.genes(arch)] = 1
        return vector

    def layers(self, arch: A, channels: int, classes: int) -> Layer:
        """Describe an architecture's network as plain values, from which both `build` and `cost` work.

        Args:
            arch: An architecture of this space.
            channels: How many channels the images have.
            classes: How many outputs the network has.

        Returns:
            The layers, in nested tuples.
        """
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
    """The values must be distinct words out of `known`, or without it distinct positive numbers."""
    if not isinstance(values, tuple | list) or not values or len(set(values)) < len(values):
        raise ValueError(f"{name} must be a tuple of one or more distinct choices, not {values!r}")
    for value in values:
        if known is not None:
            one_of(f"each of {name}", value, known)
        elif count(f"each of {name}", value) % 2 == 0 and name == "kernels":
            raise ValueError(f"kernels must be odd, not {value}")
