"""Tables with a row for each example and model, and folders with a file for each model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import rankcore
from rankcore.inputs.opening import as_table
from tests.support.synthetic import errors

CORRECT = 1 - errors(60, 4)
IDS, NAMES = np.arange(60) + 100, ("net1", "net2", "net9", "net10")
LONG = pd.DataFrame({"doc_id": np.tile(IDS, 4), "model": np.repeat(NAMES, 60), "acc": CORRECT.T.ravel()})


def assert_pivoted(table):
    assert_array_equal(table.losses, CORRECT)
    assert (list(table.example_ids), table.probe_names, table.stated_direction()) == (list(IDS), NAMES, True)


@pytest.mark.parametrize(
    "frame",
    [
        LONG,
        LONG.sort_values("doc_id", kind="stable"),
        LONG.set_index(["doc_id", "model"]),
        LONG.set_index("doc_id"),
        LONG.rename(columns={"model": "contender"}).reset_index(),
        LONG.rename(columns={"doc_id": "prompt"}),
        LONG.assign(latency=0.5, answer="B"),
    ],
)
def test_a_long_table_is_pivoted(tmp_path, frame):
    frame.to_csv(tmp_path / "x.csv")
    frame.to_parquet(tmp_path / "x.parquet")
    for source in frame, tmp_path / "x.csv", tmp_path / "x.parquet":
        assert_pivoted(as_table(source))


def test_labels_come_along():
    assert_array_equal(as_table(LONG.assign(label=LONG.doc_id % 3)).labels, IDS % 3)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (LONG.assign(acc_norm=LONG.acc), "choose among 'acc', 'acc_norm'"),
        (LONG.assign(row=np.arange(240) // 4), "'doc_id', 'row' match up different rows"),
        (LONG.drop(61), "'net2' has no row with the id '101'"),
        (LONG[:-1], "'net10' has no row with the id '159'"),
        (pd.concat([LONG, LONG[:1]], ignore_index=True), "'net1' has several rows with the id '100'"),
        (LONG.drop(columns="model").assign(acc_norm=LONG.acc), "the id 100 more than once"),
        (LONG.drop(columns="doc_id").assign(acc_norm=LONG.acc), "no column gives the ids"),
    ],
)
def test_what_is_no_full_grid_is_refused(frame, message):
    with pytest.raises(ValueError, match=message):
        as_table(frame)


def test_options_name_the_values_and_the_model(tmp_path):
    LONG.rename(columns={"model": "label"}).assign(acc_norm=0).to_csv(tmp_path / "x.csv", index=False)
    assert_pivoted(rankcore.read_losses(tmp_path / "x.csv", probe_columns=["acc"], model_column="label"))


@pytest.mark.parametrize("place", ["{}.csv", "{}.jsonl", "{}.parquet", "{}/samples.csv", "model={}/part-0.parquet"])
def test_one_file_for_each_model(tmp_path, place):
    for number, name in enumerate(NAMES):
        rows = LONG[LONG.model == name].drop(columns="model").reset_index(drop=True)
        rows = rows[::-1].reset_index(drop=True) if number else rows
        (path := tmp_path / place.format(name)).parent.mkdir(exist_ok=True)
        if path.suffix == ".jsonl":
            rows.to_json(path, orient="records", lines=True)
        else:
            getattr(rows, f"to_{path.suffix[1:]}")(path)
    assert_pivoted(rankcore.read_losses(tmp_path))


def test_shards_of_a_long_table(tmp_path):
    for start in 0, 120:
        LONG[start : start + 120].to_parquet(tmp_path / f"{start}.parquet")
    assert_pivoted(rankcore.read_losses(tmp_path))


def test_shards_that_repeat_their_ids_are_never_more_examples(tmp_path):
    for name in NAMES:
        LONG[:60].drop(columns="model").assign(acc_norm=1).to_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(ValueError, match="the id 100 more than once"):
        rankcore.read_losses(tmp_path)
