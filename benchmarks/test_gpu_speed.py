"""Needs a GPU with 20 GiB. Each figure stands beside its target on an H100."""

import timeit

import numpy as np
import pytest

import rankcore
from rankcore.bench.synthetic import cross_entropies

pytestmark = pytest.mark.gpu

SPLIT = {"objective": "split", "concave": "sqrt"}
ROOTS_PER_MULTIPROCESSOR_CYCLE = 16


@pytest.fixture
def torch(real_gpu):
    return pytest.importorskip("torch")


def seconds(call, rounds=3):
    return min(timeit.repeat(call, number=1, repeat=rounds))


def test_default_method(torch, record):
    losses = torch.from_numpy(cross_entropies(1_000_000, 64)).half().cuda().repeat(100, 1)
    record(f"{seconds(lambda: rankcore.select(losses, 10_000, device='cuda')) * 1e3:9.1f} ms (target 100)")
    part = losses[:5_000_000]
    np.testing.assert_array_equal(*(rankcore.select(part, 10_000, device=name).indices for name in ("cuda", "cpu")))


def test_lazy_greedy(torch, record):
    losses = torch.from_numpy(cross_entropies(10_000_000, 64)).cuda()

    def select(device):
        return rankcore.select(losses, 10_000, method="greedy", device=device, **SPLIT)

    record(f"{seconds(lambda: select('cuda'), 2) * 1e3:9.1f} ms (target 1,000)")
    np.testing.assert_array_equal(select("cuda").indices, select("cpu").indices)


def test_gain_scan(torch, record):
    losses = torch.from_numpy(cross_entropies(4_000_000, 64)).cuda()
    tracker = rankcore.GainTracker(losses, 100, device="cuda", **SPLIT)
    tracker.add(range(20))
    tally, (first, second) = tracker._tally, torch.triu_indices(64, 64, 1, device="cuda")
    chosen = losses[:20, second] - losses[:20, first]
    positive, negative = chosen.clamp(min=0).sum(0), (-chosen).clamp(min=0).sum(0)

    def in_pytorch():
        gains = []
        for rows in losses.split(100_000):
            votes = rows[:, second] - rows[:, first]
            totals = torch.where(votes > 0, positive, negative)
            gains.append(((totals + votes.abs()).sqrt() - totals.sqrt()).sum(1))
        return torch.cat(gains).cpu()

    np.testing.assert_allclose(tracker.gains(exact=False)[20:], in_pytorch()[20:], rtol=5e-3, atol=1e-3)
    ours = seconds(lambda: tally.kernels.gain_bounds(tally.objective, tally.totals, tracker._rows, None))
    card = torch.cuda.get_device_properties(losses.device)
    root_rate = card.multi_processor_count * ROOTS_PER_MULTIPROCESSOR_CYCLE * card.clock_rate * 1e3
    limit = max(seconds(lambda: losses.max().item()), len(losses) * len(first) / root_rate)
    record(f"{ours * 1e3:9.1f} ms: {limit / ours:.0%} of the limit (target 60%)")
    record(f"{seconds(in_pytorch) / ours:9.0f} times faster than PyTorch (target 10)")
