"""How much of the objective two-round greedy loses beside greedy on one machine: `python two_round_loss.py FILE...`.

The picks depend on the parts and not on where they run, so this needs no cluster.
"""

import sys
from pathlib import Path

import numpy as np

import rankcore
from rankcore._matrix.pieces import ArrayPiece
from rankcore._matrix.shards import Shards
from rankcore._matrix.table import LossTable
from rankcore._util.workers import ANYWHERE, Workers
from rankcore.inputs.files import read_losses

SHARDS, PROBES, SIZES = 16, 16, (50, 200)


class AsIfRemote(Workers):
    remote = True


def sharded(losses):
    edges = np.linspace(0, len(losses), SHARDS + 1, dtype=int)
    pieces = [
        ArrayPiece(first, rows, ANYWHERE, lambda: losses, first)
        for first, rows in zip(edges, np.diff(edges), strict=False)
    ]
    return LossTable(Shards(tuple(pieces), losses.shape, losses.dtype, AsIfRemote()))


def objective_lost(losses, size, objective):
    central, spread = (
        rankcore.select(each, size, method="greedy", objective=objective) for each in (losses, sharded(losses))
    )
    return 1 - spread.gains.sum() / central.gains.sum()


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        losses = read_losses(path).losses
        losses = np.ascontiguousarray(losses[:, np.linspace(0, losses.shape[1] - 1, PROBES, dtype=int)])
        for order, rows in ("as stored", losses), ("by difficulty", losses[np.argsort(losses.mean(1))]):
            lost = [objective_lost(rows, size, objective) for size in SIZES for objective in ("split", "aligned")]
            print(f"{path.stem:28}{len(rows):8,} rows {order:14} mean {np.mean(lost):7.3%}  worst {max(lost):7.3%}")
