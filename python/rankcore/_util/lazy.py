"""Exports whose modules load on first use, so that importing their package stays quick."""

import importlib
import sys
from collections.abc import Callable


def lazy_exports(package: str, **modules: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. Each keyword is an exported name, with the module that defines it."""

    def find(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(modules[name]), name)

    return find, lambda: sorted({*vars(sys.modules[package]), *modules})
