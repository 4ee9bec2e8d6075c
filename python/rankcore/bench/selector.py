"""Selectors by name: `NAME` or `NAME:option=value,option=value`."""

import importlib.util
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from rankcore._methods import METHODS, create_method
from rankcore._methods.keywords import SharedOptions
from rankcore._util.arguments import option_value
from rankcore._util.memory import available_bytes
from rankcore.bench.adapters import ON_FEATURES
from rankcore.bench.case import Case
from rankcore.bench.functions import FUNCTIONS, ON_VOTES

# The problem that the peers solve.
SPLIT = {"objective": "split", "concave": "sqrt", "pairs": "all", "pair_weights": "uniform", "optimizer": "lazy"}
NAMES = (*METHODS, "greedy-split", *ON_FEATURES)


def default_selectors(functions: Collection[str] = (ON_VOTES,)) -> list[str]:
    libraries = [name for name in ON_FEATURES if _installed(name) and any(map(ON_FEATURES[name].has, functions))]
    return ["quadrature", "greedy-split", *libraries] if ON_VOTES in functions else libraries


def parse(selector: str) -> tuple[str, dict[str, Any]]:
    """The name and the options. Refuses what can be seen to be wrong without running anything."""
    if not isinstance(selector, str):
        raise TypeError(f"a selector is a string such as 'uniform' or 'file.py:function', not {selector!r}")
    name, *settings = re.split(r"[:,]\s*(\w+)=", selector)
    options = dict(zip(settings[::2], map(option_value, settings[1::2]), strict=True))
    if fixed := sorted(options.keys() & {"threads", "n_jobs", "seed"}):
        raise ValueError(f"{selector} sets {fixed[0]}, which belongs to the case: use --threads or --seed")
    if name == "greedy-split":
        name, options = "greedy", SPLIT | options
    source, _, function = name.rpartition(":")
    if name in METHODS:
        create_method(name, {key: options[key] for key in options.keys() - SharedOptions.__optional_keys__})
    elif name not in ON_FEATURES and not (source and function.isidentifier()):
        raise ValueError(
            f"the selector {selector!r} is unknown: name one of {', '.join(NAMES)}, "
            "module:function or file.py:function, with any options as :name=value,name=value"
        )
    elif source.endswith(".py") and not Path(source).is_file():
        raise ValueError(f"the selector {selector!r} names a file that does not exist")
    return name, options


def reason_to_skip(name: str, case: Case) -> str | None:
    if name not in ON_FEATURES:
        return None if case.function == ON_VOTES else f"only {', '.join(ON_FEATURES)} take a function"
    adapter = ON_FEATURES[name]
    if not _installed(name):
        return f"not installed: run `pip install {adapter.package}`"
    if not adapter.has(case.function):
        return f"it has no {case.function} function"
    if FUNCTIONS[case.function].on_pairs:
        stored, needed = "similarities", case.examples**2 * adapter.bytes_per_pair
    else:
        columns = case.probes * (case.probes - 1) if case.function == ON_VOTES else case.probes
        stored, needed = "features", case.examples * columns * adapter.bytes_per_vote
    available = available_bytes()
    if available is not None and needed > available:
        return f"its {stored} need about {needed / 2**30:,.1f} GiB, and {available / 2**30:,.1f} GiB is available"
    return None


def _installed(name: str) -> bool:
    return importlib.util.find_spec(ON_FEATURES[name].module) is not None
