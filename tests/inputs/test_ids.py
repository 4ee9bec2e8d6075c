"""Rows are matched by id wherever both sides have ids."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import rankcore
from rankcore._matrix.ids import rows_by_id
from rankcore.assessment import bounds, objectives
from tests.support.synthetic import errors

ERRORS = errors(200, 8)
LABELS = np.arange(200) // 40
IDS = np.arange(200) * 3 + 1000
FRAME = pd.DataFrame(ERRORS, IDS, [f"m{k}" for k in range(8)])


def stratified(losses, labels, **options):
    return rankcore.select(losses, 20, method="stratified", labels=labels, **options).indices.tolist()


@pytest.mark.parametrize(
    "ids",
    [[9, 7, 5, 8], ["9", "7", "5", "8"], np.array([9.0, 7, 5, 8]), np.array([9, 7, 5, 8], ">u8"), [9, "7", "x", 8]],
)
@pytest.mark.parametrize("wanted", [np.array([7, 8, 9], np.int32), ("7", "8", "9"), np.array([b"7", b"8", b"9"])])
def test_ids_match_whatever_their_type(ids, wanted):
    assert rows_by_id("labels", ids, wanted).tolist() == [1, 3, 0]


def test_only_wanted_ids_must_stand_exactly_once():
    assert rows_by_id("labels", [1, 1, 2], [2]).tolist() == [2]
    with pytest.raises(ValueError, match="labels has the id 1 more than once"):
        rows_by_id("labels", [1, 1, 2], [1])
    with pytest.raises(ValueError, match="labels has no row with the id '007'"):
        rows_by_id("labels", [7], ["007"])


@pytest.mark.parametrize(
    "form",
    [
        lambda series: series,
        lambda series: series.rename(str),
        lambda series: series.to_dict(),
        lambda series: series.to_frame("label"),
        lambda series: pd.DataFrame({"label": series.to_numpy(), "id": series.index}),
        lambda series: pl.DataFrame({"picture": series.index.to_numpy(), "label": series.to_numpy()}),
    ],
)
def test_labels_in_any_order_with_extra_rows(form):
    labels = pd.Series([*LABELS, 9], [*IDS, 5]).sample(frac=1, random_state=0)
    assert stratified(FRAME, form(labels)) == stratified(ERRORS, LABELS)
    assert stratified(ERRORS, form(labels), example_ids=IDS) == stratified(ERRORS, LABELS)
    with pytest.raises(ValueError, match=r"labels has no row with the id '?1003"):
        stratified(FRAME, form(labels.drop(1003)))


def test_an_index_that_only_numbers_the_rows_is_matched_as_pandas_would():
    frame, labels = FRAME.reset_index(names="id"), pd.Series(LABELS)
    assert stratified(frame.drop(columns="id"), labels.sample(frac=1, random_state=0)) == stratified(ERRORS, LABELS)
    assert stratified(frame, labels[::-1]) == stratified(ERRORS, LABELS)
    assert stratified(frame[::2], labels[::2]) == stratified(ERRORS[::2], LABELS[::2])
    assert stratified(frame.drop(columns="id")[::-1], labels) == stratified(ERRORS[::-1], LABELS[::-1])
    assert stratified(FRAME, labels) == stratified(ERRORS, LABELS)


def test_gradients_and_example_ids_are_matched_too():
    gradients = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4)), IDS)
    names = pd.Series([f"x{k}" for k in range(200)], IDS)
    options = {"method": "gradient-matching", "size": 20}
    expected = rankcore.select(FRAME, gradients=gradients.to_numpy(), example_ids=names.to_numpy(), **options)
    assert rankcore.select(FRAME, gradients=gradients[::-1], example_ids=names[::-1], **options) == expected
    assert_array_equal(
        rankcore.select(FRAME, gradients=gradients[::-1].reset_index(names="id"), **options).indices, expected.indices
    )


def test_groups_may_name_more_probes_but_not_fewer():
    groups = pd.Series(np.arange(10) // 2, [f"m{k}" for k in range(10)])
    expected = rankcore.assess(ERRORS, 20, groups=np.arange(8) // 2, splits=2).as_dict()
    assert rankcore.assess(FRAME, 20, groups=groups[::-1], splits=2).as_dict() == expected
    with pytest.raises(ValueError, match="groups has no row with the id 'm0'"):
        rankcore.assess(FRAME, 20, groups=groups[1:9], splits=2)


@pytest.mark.parametrize(
    ("losses", "options"),
    [
        (pd.concat([FRAME, FRAME[:1]]), {}),
        (pd.concat([FRAME, FRAME]).reset_index(names="id")[::-1], {}),
        (rankcore.LossTable(ERRORS, np.minimum(IDS, 1000)), {}),
        (ERRORS, {"example_ids": ["1000", *IDS[:-1].tolist()]}),
    ],
)
def test_an_id_that_stands_twice_is_refused(losses, options):
    with pytest.raises(ValueError, match=r"the id '?1(000|597)'? more than once"):
        rankcore.select(losses, 20, **options)


@pytest.mark.parametrize("source", ["index", "csv", "list", "label"])
def test_one_long_id_takes_no_memory_from_the_others(tmp_path, source):
    ids, losses = ["x" * 2000, *(f"q{k}" for k in range(19_999))], errors(20_000, 3)
    frame = pd.DataFrame(losses, ids, list("abc"))
    frame.to_csv(tmp_path / "x.csv")
    losses, options = {
        "index": (frame, {}),
        "csv": (tmp_path / "x.csv", {}),
        "list": (losses, {"example_ids": ids}),
        "label": (frame.assign(label=[ids[0], *["a"] * 19_999]), {"method": "stratified"}),
    }[source]
    tracemalloc.start()
    coreset = rankcore.select(losses, 20, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert coreset.example_ids.tolist() == [ids[row] for row in coreset.indices]
    assert peak < 40e6  # Padded to one width, the ids alone take 160 MB.


def test_a_shuffled_default_index_is_matched_with_one_in_order():
    frame = FRAME.reset_index(drop=True)
    old, new = frame.iloc[:, :5], frame.iloc[:, 5:]
    shuffled, coreset = new.sample(frac=1, random_state=0), rankcore.select(old, 20)
    for call in lambda new: rankcore.refine(coreset, old, new), lambda new: rankcore.select_shared([old, new], 20)[1]:
        assert_array_equal(call(shuffled).indices, call(new).indices)
        assert_array_equal(call(shuffled).weights, call(new).weights)


def test_metrics_match_models_by_name():
    truth = pd.Series([1.0, 2, 3, 4], list("abcd"))
    assert rankcore.metrics.kendall_tau(truth[::-1], truth) == 1
    assert rankcore.metrics.spearman(pd.DataFrame([truth[::-1], -truth[::-1]]), truth).tolist() == [1, -1]
    with pytest.raises(ValueError, match="no row with the id 'x'"):
        rankcore.metrics.kendall_tau(truth.rename({"a": "x"}), truth)


def test_bounds_and_objectives_match_models_by_name():
    scores, costs = pd.Series([1.0, 2, 3], list("abc")), pd.Series([30.0, 20, 10], list("abc"))
    assert bounds.measure_deviation(scores, scores[::-1]).epsilon == 0
    front = objectives.pareto_front(scores, costs[::-1], epsilon=0)
    assert repr(front) == repr(objectives.pareto_front(scores.to_numpy(), costs.to_numpy(), epsilon=0))
    expected = objectives.preserved(scores.to_numpy(), scores.to_numpy(), costs.to_numpy())
    assert objectives.preserved(scores, scores[::-1], costs.iloc[[1, 0, 2]]) == expected


def test_a_coreset_given_as_a_subset_is_found_by_its_ids():
    coreset = rankcore.select(FRAME, 10)
    longer = rankcore.select(FRAME[::-1], 15, method="greedy", initial=coreset)
    assert_array_equal(longer.example_ids[:10], coreset.example_ids)
    expected = rankcore.marginal_gains(FRAME[::-1], 199 - coreset.indices)
    assert_array_equal(rankcore.marginal_gains(FRAME[::-1], coreset), expected)
    with pytest.raises(ValueError, match="selected from 200 examples"):
        rankcore.marginal_gains(np.vstack([ERRORS, ERRORS]), coreset)
