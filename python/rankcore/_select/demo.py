"""Selecting on the embedded Fashion-MNIST errors."""

from dataclasses import dataclass
from importlib import resources

import numpy as np
from numpy.typing import NDArray

from rankcore import metrics
from rankcore._select.selection import select

PROBES = 32
UNIFORM_SAMPLES = 200
TOP = 10
CREDIT = "Images and labels: Fashion-MNIST, by Xiao, Rasul and Vollgraf (MIT licence)."


@dataclass(frozen=True)
class Agreement:
    kendall_tau: float
    sign_accuracy: float
    top_overlap: float


@dataclass(frozen=True)
class DemoResult:
    examples: int
    size: int
    probes: int
    ranked: int
    coreset: Agreement
    uniform: Agreement
    """The mean of many samples of the same size."""


def embedded_errors() -> NDArray[np.uint8]:
    with resources.files("rankcore").joinpath("data/fashion_error.npz").open("rb") as file:
        return np.asarray(np.load(file)["losses"])


def run_demo(errors: NDArray[np.uint8], size: int, seed: int) -> DemoResult:
    rng = np.random.default_rng(seed)
    probes, unseen = np.split(rng.permutation(errors.shape[1]), [PROBES])
    coreset = select(errors[:, probes], size, seed=seed)

    candidates = errors.take(unseen, axis=1)
    truth = candidates.mean(0)
    uniform = [candidates[rng.choice(len(errors), size, replace=False)].mean(0) for _ in range(UNIFORM_SAMPLES)]
    return DemoResult(
        examples=len(errors),
        size=size,
        probes=len(probes),
        ranked=len(unseen),
        coreset=_agreement(np.atleast_2d(coreset.score(candidates[coreset.indices])), truth),
        uniform=_agreement(np.array(uniform), truth),
    )


def _agreement(estimates: NDArray[np.float64], truth: NDArray[np.float64]) -> Agreement:
    return Agreement(
        # A tiny sample can tie every model, which orders nothing.
        float(np.nan_to_num(metrics.kendall_tau(estimates, truth)).mean()),
        float(np.mean(metrics.sign_accuracy(estimates, truth))),
        float(np.mean(metrics.top_k_overlap(estimates, truth, TOP))),
    )
