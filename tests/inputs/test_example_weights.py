"""Each example's share of the figure."""

import numpy as np
import pandas as pd
import pytest

from rankcore.inputs.example_weights import weighting_of

TASKS = ["b", "a", "b", "b"]


@pytest.mark.parametrize(
    ("aggregate", "weights", "expected"),
    [
        ("macro", None, [1 / 6, 1 / 2, 1 / 6, 1 / 6]),
        ("macro", [1, 7, 3, 0], [1 / 8, 1 / 2, 3 / 8, 0]),
        ("micro", [1, 4, 3, 0], [1 / 8, 1 / 2, 3 / 8, 0]),
        ("micro", [1e308, 1e308, 0, 0], [1 / 2, 1 / 2, 0, 0]),
    ],
)
def test_shares(aggregate, weights, expected):
    weighting = weighting_of(4, None, TASKS, aggregate, weights)
    np.testing.assert_allclose(weighting.shares, expected)
    assert weighting.task_names[weighting.task_codes].tolist() == TASKS


def test_equal_shares_are_the_plain_mean():
    assert weighting_of(4, None, TASKS, "micro", [2] * 4).shares is None
    assert weighting_of(4, None, [0, 1, 0, 1], "macro", None).shares is None


def test_entries_are_matched_by_id():
    tasks = pd.Series(["late", "early"], index=["y", "x"])
    weighting = weighting_of(2, np.array(["x", "y"]), tasks, "micro", {"y": 1.5, "x": 0.5})
    assert weighting.shares.tolist() == [0.25, 0.75]
    assert weighting.task_names[weighting.task_codes].tolist() == ["early", "late"]


@pytest.mark.parametrize(
    ("tasks", "aggregate", "weights", "message"),
    [
        (None, "macro", None, "needs tasks"),
        (TASKS, "mean", None, "aggregate must be one of"),
        (TASKS[:3], "micro", None, "one entry for each of the 4"),
        (["a", None, "a", "a"], "micro", None, "no name at row 1"),
        (pd.Series(["a", "a", pd.NA, "a"], dtype="string"), "micro", None, "no name at row 2"),
        (np.array([1, 2, 3, np.nan]), "micro", None, "no name at row 3"),
        (None, "micro", [1, -1, 1, 1], "-1.0 at row 1"),
        (None, "micro", [1, 1, np.nan, 1], "nan at row 2"),
        (None, "micro", [0] * 4, "0 for every example"),
        (TASKS, "macro", [1, 0, 1, 1], "all of the task 'a'"),
    ],
)
def test_bad_arguments(tasks, aggregate, weights, message):
    with pytest.raises(ValueError, match=message):
        weighting_of(4, None, tasks, aggregate, weights)
