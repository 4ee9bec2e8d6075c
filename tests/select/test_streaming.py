import pickle

import numpy as np
import pandas as pd
import pytest

import rankcore
from tests.support.synthetic import cross_entropies

LOSSES = cross_entropies(12_000, 6)
SPLIT = {"objective": "split", "concave": "sqrt", "pairs": "all", "pair_weights": "uniform"}


def streamed(chunks, size=40, **options):
    selector = rankcore.StreamingSelector(size, **options)
    for chunk in chunks:
        selector.partial_fit(chunk)
    return selector


@pytest.mark.parametrize("optimizer", ["sieve", "threshold"])
@pytest.mark.parametrize("order", [slice(None), np.argsort(LOSSES.var(1))], ids=["shuffled", "best last"])
def test_chunks_do_not_matter(optimizer, order):
    losses = LOSSES[order]
    whole = rankcore.select(losses, 40, method="greedy", optimizer=optimizer, **SPLIT)
    for cuts in [3, 4, 5000], 37:
        result = streamed(np.array_split(losses, cuts), optimizer=optimizer, **SPLIT).result()
        np.testing.assert_array_equal(result.indices, whole.indices)
        np.testing.assert_allclose(
            [*result.gains, result.offset, result.scale], [*whole.gains, whole.offset, whole.scale]
        )


def test_the_sieve_keeps_its_guarantee_when_the_best_rows_come_last():
    losses = LOSSES[np.argsort(LOSSES.var(1))]
    lazy = rankcore.select(losses, 40, method="greedy", **SPLIT)
    assert streamed(np.array_split(losses, 9), **SPLIT).result().gains.sum() > 0.5 * lazy.gains.sum()


def test_a_plain_threshold_takes_the_first_rows_above_it():
    tracker, expected = rankcore.GainTracker(LOSSES, 10, **SPLIT), []
    for row in range(len(LOSSES)):
        if len(expected) < 10 and tracker.gains([row])[0] > 3:
            tracker.add(row)
            expected.append(row)
    assert list(streamed([LOSSES], 10, optimizer="threshold", threshold=3, **SPLIT).result().indices) == expected


def test_a_result_at_any_time_leaves_the_stream_alone():
    selector = rankcore.StreamingSelector(40)
    for chunk in np.array_split(LOSSES, [7, 100, 6000]):
        result = selector.partial_fit(chunk).result()
        assert (result.n, len(result)) == (selector.n, min(40, selector.n))
        selector = pickle.loads(pickle.dumps(selector))
    np.testing.assert_array_equal(result.indices, streamed([LOSSES]).result().indices)


def test_state_does_not_grow_with_the_stream():
    selector = streamed([LOSSES])
    early = len(pickle.dumps(selector))
    for seed in range(1, 21):
        selector.partial_fit(cross_entropies(12_000, 6, seed))
    assert len(pickle.dumps(selector)) < 1.5 * early


def test_a_refused_chunk_changes_nothing():
    selector = streamed([LOSSES[:5000]])
    for chunk, message in (np.full((9, 6), np.nan), "NaN at row 0"), (LOSSES[:, :5], "earlier ones had 6"):
        with pytest.raises(ValueError, match=message):
            selector.partial_fit(chunk)
    assert selector.partial_fit(LOSSES[5000:]).result() == streamed([LOSSES[:5000], LOSSES[5000:]]).result()


def test_refusals():
    with pytest.raises(ValueError, match="raise pilot"):
        streamed([np.zeros((5000, 6)), LOSSES])
    frame = pd.DataFrame(LOSSES, columns=list("abcdef"))
    with pytest.raises(ValueError, match="another order"):
        streamed([frame, frame[list("bacdef")]])
    with pytest.raises(ValueError, match="submodular"):
        rankcore.StreamingSelector(5, objective="absolute")
    with pytest.raises(ValueError, match="before the first"):
        rankcore.StreamingSelector(5).result()


def test_a_stream_keeps_the_chosen_ids_and_refuses_to_start_over():
    frame = pd.DataFrame(LOSSES, [f"q{row}" for row in range(len(LOSSES))], list("abcdef"))
    selector = streamed(frame[start : start + 700] for start in range(0, len(frame), 700))
    coreset = selector.result()
    assert coreset.example_ids.tolist() == [f"q{row}" for row in streamed([LOSSES]).result().indices]
    with pytest.raises(ValueError, match="the id 'q0' more than once"):
        selector.partial_fit(frame[:700])
    assert selector.result() == coreset
