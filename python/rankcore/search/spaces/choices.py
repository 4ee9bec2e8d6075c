"""A space of your own, from named choices."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rankcore.search.spaces.base import ChoiceSpace, check_kind
from rankcore.search.spaces.layers import Layer


class Config(Mapping[str, Any]):
    """An architecture of `Choices`: a read-only dictionary with one value for each name. Its `str` is JSON.

    Args:
        values: Each name's value.
    """

    def __init__(self, values: Mapping[str, object]) -> None:
        self._values = dict(values)
        self._text = _text(self._values)

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        # Texts keep 1, 1.0 and True apart.
        return self._text == other._text if isinstance(other, Config) else self._values == other

    def __hash__(self) -> int:
        return hash(self._text)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Config({self._values})"


class Choices(ChoiceSpace[Config]):
    """A space of every combination of some named choices.

    Args:
        choices: The values of each name. They are numbers, strings, booleans, None or tuples of them.
        valid: A rule that returns False for the combinations to leave out.

    Example:
        >>> space = Choices({"heads": [2, 4, 6], "width": [64, 96]}, valid=lambda c: c["width"] % c["heads"] == 0)
        >>> print(space.config(heads=6, width=96))
        {"heads": 6, "width": 96}
    """

    def __init__(self, choices: Mapping[str, Iterable[object]], valid: Callable[[Config], bool] | None = None) -> None:
        if not isinstance(choices, Mapping) or not choices or not all(isinstance(name, str) for name in choices):
            raise TypeError(f"choices must map names to values, as in {{'depth': [1, 2, 3]}}, not {choices!r}")
        self.choices = {name: _values(name, values) for name, values in choices.items()}
        self._valid = valid
        self._numbers = {name: {_text(v): i for i, v in enumerate(values)} for name, values in self.choices.items()}

    def __repr__(self) -> str:
        return f"Choices({self.choices})"

    @property
    def gene_sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.choices.values()))

    def config(self, **values: object) -> Config:
        """Name an architecture by its values.

        Args:
            **values: One of its choices for each name.

        Returns:
            The valid architecture with these values.
        """
        self.validate(config := self._assemble(self.genes(Config(values))))
        return config

    @property
    def gene_choices(self) -> Mapping[str, Sequence[object]]:
        return self.choices

    def genes(self, arch: Config) -> tuple[int, ...]:
        check_kind(arch, Config)
        if arch.keys() != self.choices.keys():
            raise ValueError(f"this space has the names {', '.join(self.choices)}, not {', '.join(arch)}")
        genes = []
        for name, numbers in self._numbers.items():
            if (text := _text(arch[name])) not in numbers:
                raise ValueError(f"{name} must be one of {', '.join(numbers)}, not {text}")
            genes.append(numbers[text])
        return tuple(genes)

    def validate(self, arch: Config) -> None:
        super().validate(arch)
        if self._valid is not None and not self._valid(arch):
            raise ValueError(f"`valid` rejects {arch}")

    def _assemble(self, genes: Sequence[int]) -> Config:
        return Config({name: values[i] for (name, values), i in zip(self.choices.items(), genes, strict=True)})

    def _read(self, text: str) -> Config:
        if not isinstance(values := json.loads(text), dict):
            raise ValueError(text)
        return self._assemble(self.genes(Config(values)))

    def _layers(self, arch: Config, channels: int, classes: int) -> Layer:
        raise TypeError("Choices describes no network: build it yourself, and give Objective your own cost function")


_text = json.JSONEncoder(sort_keys=True, allow_nan=False).encode


def _values(name: str, given: Iterable[Any]) -> tuple[Any, ...]:
    # A set's order changes from run to run, and with it the search.
    if not isinstance(given, Iterable) or isinstance(given, str | set | frozenset):
        raise TypeError(f"the choices of {name} must be a list of values, not {given!r}")
    values = tuple(value.item() if isinstance(value, np.generic) else value for value in given)
    try:
        texts = set(map(_text, values))
    except (TypeError, ValueError):
        kinds = "finite numbers, strings, booleans, None or tuples of them; list other objects by name"
        raise TypeError(f"the choices of {name} must be {kinds}") from None
    if not values or len(texts) < len(values):
        raise ValueError(f"the choices of {name} must be one or more distinct values, not {values!r}")
    return values
