"""Search spaces. Only `build` needs PyTorch."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from rankcore._util.arguments import keywords, one_of
from rankcore.search.spaces.base import ChoiceSpace, Space
from rankcore.search.spaces.choices import Choices, Config
from rankcore.search.spaces.macro import MacroNet, MacroSpace, Stage
from rankcore.search.spaces.nasbench101 import Cell101, NasBench101Space
from rankcore.search.spaces.nasbench201 import Cell201, NasBench201Space
from rankcore.search.spaces.nasbench_macro import BlockChain, NasBenchMacroSpace
from rankcore.search.spaces.pool import sample_distinct
from rankcore.search.spaces.supernet import SinglePath, SupernetSpace

SPACES: dict[str, Callable[..., Space[Any]]] = {
    "macro": MacroSpace,
    "nasbench201": NasBench201Space,
    "nasbench101": NasBench101Space,
    "nasbench_macro": NasBenchMacroSpace,
    "supernet": SupernetSpace,
}

__all__ = [
    "SPACES",
    "BlockChain",
    "Cell101",
    "Cell201",
    "ChoiceSpace",
    "Choices",
    "Config",
    "MacroNet",
    "MacroSpace",
    "NasBench101Space",
    "NasBench201Space",
    "NasBenchMacroSpace",
    "SinglePath",
    "Space",
    "Stage",
    "SupernetSpace",
    "named_space",
    "sample_distinct",
]


def named_space(name: str, options: Mapping[str, object]) -> Space[Any]:
    """Make a built-in space as the command line gives it, where `widths=8` stands for the one choice 8.

    Args:
        name: A key of `SPACES`.
        options: The keywords of that space's class.

    Returns:
        The space.
    """
    kind = SPACES[one_of("space", name, SPACES)]
    lists = {key for key, each in inspect.signature(kind).parameters.items() if isinstance(each.default, tuple)}
    lone = {key: (value,) for key, value in options.items() if key in lists and isinstance(value, int | str)}
    return keywords(kind, {**options, **lone})
