import dataclasses
import json

import numpy as np
from numpy.typing import NDArray

from rankcore._race.one_call import race
from rankcore._select.demo import CREDIT, TOP, UNIFORM_SAMPLES, DemoResult, embedded_errors, run_demo
from rankcore.cli.options import Json, Seed, Size


@dataclasses.dataclass(frozen=True)
class RaceDemo:
    candidates: int
    best: int
    true_best: int
    evaluations: int
    full_evaluations: int
    median_evaluations: int


def demo(size: Size = 300, seed: Seed = 0, as_json: Json = False) -> None:
    """Race for the best model, and select a subset that ranks models, on embedded Fashion-MNIST errors."""
    errors = embedded_errors()
    selected, raced = run_demo(errors, size, seed), _run_race(errors, seed)
    if as_json:
        print(json.dumps(dataclasses.asdict(selected) | {"race": dataclasses.asdict(raced)}))
        return
    _show_race(raced, len(errors))
    _show_selection(selected)
    print(f"\n{CREDIT}")


def _run_race(errors: NDArray[np.uint8], seed: int) -> RaceDemo:
    n, count = errors.shape
    result = race(lambda model, rows: errors[rows, model], range(count), n, seed=seed, loss_range=(0, 1))
    median = int(np.median([each.evaluations for each in result.standings]))
    true_best = int(errors.mean(0).argmin())
    return RaceDemo(count, result.best, true_best, result.evaluations, result.full_evaluations, median)


def _show_race(result: RaceDemo, n: int) -> None:
    saving = result.full_evaluations / result.evaluations
    print(f"race: which of {result.candidates} architectures errs least on {n:,} images?\n")
    print(f"{'':24}{'evaluations':>13}{'finds':>19}")
    print(f"{'rankcore':24}{result.evaluations:13,}{f'architecture {result.best}':>19}")
    print(f"{'all in full':24}{result.full_evaluations:13,}{f'architecture {result.true_best}':>19}")
    print(f"\nThat is {saving:.0f} times fewer. Half of them saw at most {result.median_evaluations:,} images.\n")


def _show_selection(result: DemoResult) -> None:
    print(f"select: picked {result.size:,} of the images from the errors of {result.probes} architectures.")
    print(f"How {result.ranked} other architectures rank on the subset, against all images:\n")
    print(f"{'':24}{'Kendall tau':>13}{'pairs right':>13}{f'top {TOP} found':>14}")
    for name, row in {"rankcore": result.coreset, f"uniform (mean of {UNIFORM_SAMPLES})": result.uniform}.items():
        print(f"{name:24}{row.kendall_tau:13.3f}{row.sign_accuracy:13.1%}{row.top_overlap:14.0%}")
