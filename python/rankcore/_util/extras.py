"""Optional dependencies."""

import importlib
from typing import Any

PACKAGES = {"PIL": "pillow", "inspect_ai": "inspect-ai", "sklearn": "scikit-learn"}


def require(module: str, *, extra: str) -> Any:
    """Import `module`, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        package = PACKAGES.get(error.name, error.name)
        mend = f"run `pip install {package}`, or install rankcore with its [{extra}] extra"
        raise ImportError(f"this needs {package}: {mend}") from None
