import json

from rankcore._kernels.build_info import build_info
from rankcore.cli.options import Json


def info(as_json: Json = False) -> None:
    """Show what was built, and what this machine can use."""
    facts = build_info()
    if as_json:
        print(json.dumps(facts))
        return
    for name, value in facts.items():
        print(f"{name:20}{', '.join(value) if isinstance(value, list) else value}")
