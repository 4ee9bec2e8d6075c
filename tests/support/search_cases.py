"""Small searches and made-up benchmark files."""

import base64
import json
import struct
from collections import OrderedDict

import numpy as np

from rankcore.search import Choices, Strategy
from rankcore.search.spaces import NasBench201Space, nasbench201

SPACE = Choices({name: range(5) for name in "abcde"})


def height(config, fidelity=None):
    """Highest, at 0, where every value is 3. A cheap look is blurred."""
    blur = 0 if fidelity is None else np.sin(sum(value * 7**i for i, value in enumerate(config.values()))) / fidelity
    return blur - sum((1 + i / 10) * (value - 3) ** 2 for i, value in enumerate(config.values()))


def size(config):
    return 1 + sum(config.values())


class Walker(Strategy):
    """Its proposals depend on what it keeps between calls."""

    def __init__(self):
        self.place = None

    def propose(self, history, rng):
        while True:
            self.place = history.space.sample(rng) if self.place is None else history.space.mutate(self.place, rng)
            yield self.place


def write_nasbench201(path, **changes):
    """A complete table in shuffled order, in which test accuracy falls as validation accuracy rises."""
    rng = np.random.default_rng(0)
    ops = rng.permutation(np.indices([5] * 6).reshape(6, -1).T)
    valid = (60 + rng.uniform(0, 5, (6, 5))[range(6), ops].sum(1)).astype(np.float32)
    arrays = {
        "ops": 4 - ops,
        "op_names": nasbench201.OPERATIONS[::-1],
        "cifar10_valid_acc": valid,
        "cifar10_valid_acc_12ep": valid - rng.uniform(9, 10, len(ops)).astype(np.float32),
        "cifar10_test_acc": 100 - valid,
        "cifar10_latency_s": 0.001 * (1 + ops.sum(1)),
    }
    np.savez(path, **arrays | changes)
    return {
        str(NasBench201Space().from_genes(genes)): value
        for genes, value in zip(ops.tolist(), valid.tolist(), strict=True)
    }


def nats_cell(name, level, schedules=("12", "200")):
    """Two seeds a point apart. Each dataset and split has a hundredth of its own, and earlier epochs are 0."""
    splits = {
        "cifar10-valid": {"x-valid": 0.01, "ori-test": 0.02},
        "cifar10": {"ori-test": 0.03},
        "cifar100": {"x-valid": 0.04, "x-test": 0.05, "ori-test": 0.06},
        "ImageNet16-120": {"x-valid": 0.07, "x-test": 0.08, "ori-test": 0.09},
    }
    cell = OrderedDict()
    for schedule, epochs in zip(schedules, (12, 200), strict=True):
        runs = {}
        for dataset, marks in splits.items():
            for seed, offset in (777, -0.5), (888, 0.5):
                accuracies = {f"{split}@11": 0.0 for split in marks}
                for split, mark in marks.items():
                    accuracies[f"{split}@{epochs - 1}"] = np.float64(level + mark + offset - 20 * (epochs == 12))
                latency = [np.float64(0.002), np.float32(0.004)]
                runs[dataset, seed] = {"eval_acc1es": accuracies, "params": 0.5, "latency": latency, "x": np.ones(2)}
        cell[schedule] = {"arch_str": name, "all_results": runs}
    return cell


def masked_crc(data):
    state = 0xFFFFFFFF
    for byte in data:
        state ^= byte
        for _ in range(8):
            state = state >> 1 ^ (0x82F63B78 if state & 1 else 0)
    state ^= 0xFFFFFFFF
    return ((state >> 15 | state << 17) + 0xA282EAD8) % 2**32


def nasbench101_record(space, cell, epochs, valid, test):
    def evaluation(*values):
        body = b"".join(struct.pack("<Bd", number << 3 | 1, value) for number, value in enumerate(values, 1))
        return bytes([10, len(body)]) + body

    metrics = evaluation(0, 0, 0.1, 0.1, 0.1) + evaluation(epochs / 2, 5, 0.2, 0.2, 0.2)
    metrics += evaluation(epochs, 9, 1, valid, test) + b"\x10\xc0\x84\x3d" + struct.pack("<Bd", 25, 9.5)  # A million.
    vertices = range(cell.output + 1)
    adjacency = "".join(str(int((i, j) in cell.edges)) for i in vertices for j in vertices)
    operations = ",".join(["input", *cell.ops, "output"])
    payload = json.dumps([space.key(cell), epochs, adjacency, operations, base64.b64encode(metrics).decode()]).encode()
    length = struct.pack("<Q", len(payload))
    return length + struct.pack("<I", masked_crc(length)) + payload + struct.pack("<I", masked_crc(payload))
