"""Prints how often a race finds the best in fields that are made to fool it, as a Markdown table."""

import argparse
import sys
from pathlib import Path

import numpy as np

import rankcore

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.support.fields import HARD_FIELDS


def outcome(make, arguments, seed, with_probes):
    """Whether the best won, and the share of the intervals that hold their means."""
    rng = np.random.default_rng(seed)
    losses = make(rng, arguments.examples, arguments.candidates + 8)
    field, probes = losses[:, :-8], losses[:, -8:] if with_probes else None
    result = rankcore.race(
        lambda number, indices: field[indices, number],
        rng.permutation(field.shape[1]),
        len(field),
        confidence=arguments.confidence,
        probes=probes,
        seed=seed,
    )
    means = field.mean(0)
    holds = [each.low - 1e-9 <= means[each.candidate] <= each.high + 1e-9 for each in result.standings]
    return means[result.best] == means.min(), np.mean(holds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fields", nargs="*", default=HARD_FIELDS)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--examples", type=int, default=3000)
    parser.add_argument("--candidates", type=int, default=12)
    parser.add_argument("--confidence", type=float, default=0.95)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.runs)
    print("| field | best found | with probes | intervals hold |\n|---|---|---|---|")
    for name in arguments.fields:
        alone, steered = (
            np.mean([outcome(HARD_FIELDS[name], arguments, seed, with_probes) for seed in seeds], 0)
            for with_probes in (False, True)
        )
        print(
            f"| {name.replace('_', ' ')} | {alone[0]:.3f} | {steered[0]:.3f} | {min(alone[1], steered[1]):.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
