"""A third of supernet_search.py's search, for its time alone: that needs neither data nor training."""

import time

import pytest

torch = pytest.importorskip("torch")

from fashion_supernet import BATCH_SIZE, SPACE  # noqa: E402
from rankcore.search.coreset_loop import search_on_coreset  # noqa: E402
from rankcore.torch import CandidateLosses, Supernet  # noqa: E402

QUERIES, SAMPLE = 667, 20


def test_a_search_on_coresets_against_full_passes(record):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    supernet, images = Supernet(SPACE, 4, 10), torch.rand(30_000, 4, 7, 7)
    data = torch.utils.data.TensorDataset(images, torch.randint(10, (len(images),)))
    losses = CandidateLosses(lambda arch: supernet.fused(arch, images[:256]), data, "error", batch_size=BATCH_SIZE)
    began = time.perf_counter()
    outcome = search_on_coreset(SPACE, losses, "random", queries=QUERIES)
    searched = time.perf_counter()
    for result in outcome.results[-SAMPLE:]:
        losses(result.arch)
    own, full = searched - began, (time.perf_counter() - searched) * QUERIES / SAMPLE
    assert len(outcome.results) == QUERIES and not outcome.failures
    record(f"{own:9.1f} s, {full / own:.1f} times faster than full passes ({full:.0f} s, from {SAMPLE} of them)")
