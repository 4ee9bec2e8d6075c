"""Candidates' losses must be those of the coreset's examples, and of its kind."""

import numpy as np
import pandas as pd
import pytest

import rankcore
from rankcore import LossTable
from tests.support.synthetic import cross_entropies, errors

VALUES = errors(600, 24).astype(float)
NAMES = [f"m{column}" for column in range(24)]
FRAMES = {
    "text": pd.DataFrame(VALUES, [f"x{row}" for row in range(600)], NAMES),
    "numbers": pd.DataFrame(VALUES, np.arange(600) + 1, NAMES),
    "shuffled numbers": pd.DataFrame(VALUES, np.random.default_rng(0).permutation(600), NAMES),
    "named row numbers": pd.DataFrame(VALUES, pd.Index(range(600), name="id"), NAMES),
}


@pytest.fixture(params=FRAMES)
def frame(request):
    return FRAMES[request.param]


def test_rows_are_matched_by_id_in_any_order(frame):
    coreset = rankcore.select(frame.iloc[:, :8], 50)
    plain = VALUES[coreset.indices]
    for table in frame.iloc[coreset.indices], frame.iloc[coreset.indices[::-1]], frame, frame[::-1]:
        np.testing.assert_array_equal(coreset.score(table), coreset.score(plain))
        np.testing.assert_array_equal(coreset.interval(table), coreset.interval(plain))
        np.testing.assert_array_equal(coreset.rank(table).calls, coreset.rank(plain).calls)
        assert coreset.compare(table["m9"], frame["m20"]) == coreset.compare(plain[:, 9], plain[:, 20])


def test_other_examples_are_refused(frame):
    coreset, others = rankcore.select(frame, 50), frame.iloc[:50]
    for call in coreset.score, coreset.interval, coreset.rank, lambda table: coreset.compare(table["m1"], table["m2"]):
        with pytest.raises(ValueError, match="has no row with the id"):
            call(others)


def test_ids_as_text_match_ids_as_numbers():
    frame = FRAMES["numbers"]
    coreset = rankcore.select(frame, 50)
    as_text = frame.iloc[coreset.indices[::-1]].rename(index=str)
    np.testing.assert_array_equal(coreset.score(as_text), coreset.score(VALUES[coreset.indices]))


def test_what_iloc_leaves_of_a_default_index_counts_as_row_numbers():
    plain = pd.DataFrame(VALUES, columns=NAMES)
    for frame in plain, plain.assign(id=FRAMES["text"].index):
        coreset = rankcore.select(frame, 50)
        assert coreset.score(frame["m3"].iloc[coreset.indices[::-1]]) == coreset.score(VALUES[coreset.indices, 3])
        with pytest.raises(ValueError, match="has no row with the id"):
            coreset.score(frame["m3"].iloc[100:150])


def test_a_shuffled_reference_gives_the_same_calls(frame):
    coreset = rankcore.select(frame.iloc[:, :4], 200, method="herding")
    subset, reference = VALUES[coreset.indices], frame.iloc[:, 4:]
    expected = coreset.rank(subset, reference=reference.to_numpy()).calls
    assert expected.any()
    np.testing.assert_array_equal(coreset.rank(subset, reference=reference[::-1]).calls, expected)


def test_a_column_that_is_no_candidate_is_named():
    coreset = rankcore.select(VALUES, 50)
    subset = pd.DataFrame(VALUES[coreset.indices], columns=NAMES)
    with pytest.warns(UserWarning, match="left out column 'latency_ms'"):
        scores = coreset.score(subset.assign(latency_ms=np.linspace(3.5, 9, 50)))
    np.testing.assert_array_equal(scores, coreset.score(subset))


def test_a_diverged_candidate_is_scored_like_any_other():
    coreset, losses = rankcore.select(cross_entropies(2000, 8), 300), cross_entropies(300, 8, seed=1)
    losses[:, 3] = np.random.default_rng(0).uniform(500, 600, 300)
    np.testing.assert_array_equal(coreset.score(pd.DataFrame(losses, columns=NAMES[:8])), coreset.score(losses))


def test_another_kind_or_direction_is_refused():
    coreset = rankcore.select(VALUES, 50, loss_kind="error")
    subset = VALUES[coreset.indices, :2]
    with pytest.raises(ValueError, match="holds 'cross_entropy', and the coreset was selected for 'error'"):
        coreset.score(LossTable(subset, loss_kind="cross_entropy"))
    with pytest.raises(ValueError, match="say that higher is better"):
        coreset.rank(pd.DataFrame(1 - subset, columns=["a_accuracy", "b_accuracy"]))
    with pytest.raises(ValueError, match="say that higher is better"):
        coreset.compare(pd.Series(1 - subset[:, 0], name="correct"), subset[:, 1])


def test_names_that_select_overruled_stay_overruled():
    frame = pd.DataFrame(VALUES, columns=[f"{name}_score" for name in NAMES])
    coreset = rankcore.select(frame, 50, higher_is_better=False)
    np.testing.assert_array_equal(coreset.score(frame.iloc[coreset.indices]), coreset.score(VALUES[coreset.indices]))


def test_losses_of_other_examples_are_known_by_their_digests():
    digests = np.arange(600, dtype=np.uint64) + 7
    coreset = rankcore.select(LossTable(VALUES, example_digests=digests), 50)
    right, wrong = (LossTable(VALUES[rows], example_digests=digests[rows]) for rows in (coreset.indices, np.arange(50)))
    np.testing.assert_array_equal(coreset.score(right), coreset.score(right.losses))
    with pytest.raises(ValueError, match="collected on other examples"):
        coreset.score(wrong)
    preprocessed = LossTable(right.losses, example_digests=right.example_digests + np.uint64(2**40))
    with pytest.warns(UserWarning, match="but other inputs"):
        np.testing.assert_array_equal(coreset.score(preprocessed), coreset.score(right))


def test_two_candidates_must_agree_where_the_coreset_cannot_tell():
    coreset = rankcore.select(VALUES[:, :8], 50)
    first, second = (FRAMES["text"].iloc[coreset.indices, column] for column in (8, 20))
    assert coreset.compare(first, second) == coreset.compare(first.to_numpy(), second.to_numpy())
    with pytest.raises(ValueError, match="different orders"):
        coreset.compare(first, second[::-1])
    with pytest.raises(ValueError, match="first and second have other ids"):
        coreset.compare(first, FRAMES["text"].iloc[:50, 20])
    with pytest.raises(ValueError, match="measure both alike"):
        coreset.compare(*(LossTable(first.to_numpy(), loss_kind=kind) for kind in ("error", "cross_entropy")))
