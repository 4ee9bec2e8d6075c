import dataclasses
import json

from rankcore._select.demo import CREDIT, TOP, UNIFORM_SAMPLES, run_demo
from rankcore.cli.options import Json, Seed, Size


def demo(size: Size = 300, seed: Seed = 0, as_json: Json = False) -> None:
    """Select on embedded Fashion-MNIST errors, and rank unseen models."""
    result = run_demo(size, seed)
    if as_json:
        print(json.dumps(dataclasses.asdict(result)))
        return
    print(f"Picked {result.size:,} of {result.examples:,} images from the errors of {result.probes} architectures.")
    print(f"How {result.ranked} other architectures rank on the subset, against all images:\n")
    print(f"{'':24}{'Kendall tau':>13}{'pairs right':>13}{f'top {TOP} found':>14}")
    for name, row in {"rankcore": result.coreset, f"uniform (mean of {UNIFORM_SAMPLES})": result.uniform}.items():
        print(f"{name:24}{row.kendall_tau:13.3f}{row.sign_accuracy:13.1%}{row.top_overlap:14.0%}")
    print(f"\n{CREDIT}")
