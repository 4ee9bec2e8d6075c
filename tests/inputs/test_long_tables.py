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
    with pytest.raises(ValueError, match="choose among 'acc', 'acc_norm'"):
        rankcore.read_losses(tmp_path)
    assert rankcore.read_losses(tmp_path, metric="acc").losses.shape == (60, 4)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("others", [{}, {"acc_norm": 1}])
def test_files_without_ids_are_models_and_never_more_examples(tmp_path, suffix, others):
    def write(name, values):
        getattr(pd.DataFrame({"acc": values, **others}), f"to_{suffix}")(tmp_path / f"{name}.{suffix}", index=False)

    for name, values in zip(NAMES, CORRECT.T, strict=True):
        write(name, values)
    if others:
        with pytest.raises(ValueError, match="choose among 'acc', 'acc_norm'"):
            rankcore.read_losses(tmp_path)
    table = rankcore.read_losses(tmp_path, metric="acc" if others else ())
    assert_array_equal(table.losses, CORRECT)
    assert (table.example_ids, table.probe_names, table.stated_direction()) == (None, NAMES, True)
    write("short", CORRECT[1:, 0])
    with pytest.raises(ValueError, match=r"short.* has 59 rows .* no ids"):
        rankcore.read_losses(tmp_path, metric="acc")


def test_a_named_metric_is_found_in_any_case_and_beside_any_other_columns(tmp_path):
    for name in NAMES:
        rows = LONG[LONG.model == name].drop(columns="model").assign(**{f"{name}_note": 1})
        rows.rename(columns=str.upper).to_csv(tmp_path / f"{name}.csv", index=False)
    assert_pivoted(rankcore.read_losses(tmp_path, metric="acc"))


def test_numbered_shards_of_one_model_stay_shards(tmp_path):
    for part, values in enumerate(np.split(CORRECT[:, 0], 2)):
        pd.DataFrame({"acc": values}).to_parquet(tmp_path / f"part-{part}.parquet")
    assert_array_equal(rankcore.read_losses(tmp_path).losses, CORRECT[:, :1])


@pytest.mark.parametrize("melted", [False, True])
def test_the_coreset_remembers_the_metric(tmp_path, melted):
    frame = LONG.assign(acc_norm=1 - LONG.acc)
    frame = frame.melt(["doc_id", "model"], var_name="metric") if melted else frame
    frame.to_csv(path := tmp_path / "x.csv", index=False)
    with pytest.raises(ValueError, match=r"'acc', 'acc_norm'.*--metric"):
        rankcore.read_losses(path)
    assert_pivoted(table := rankcore.read_losses(path, metric="acc"))
    coreset = rankcore.select(table, 20)
    expected = coreset.score(CORRECT[coreset.indices])
    assert_array_equal(coreset.score(path), expected)
    assert_array_equal(coreset.score(frame[frame.model == "net2"]), expected[1:2])
    with pytest.raises(ValueError, match="by the metric 'acc_norm', and the coreset was selected for 'acc'"):
        coreset.score(rankcore.read_losses(path, metric="acc_norm"))


def test_tasks_and_costs_come_along_and_ids_may_start_again_in_each_task(tmp_path):
    frame = LONG.assign(task=np.where(LONG.doc_id < 130, "law", "maths"), doc_id=(LONG.doc_id - 100) % 30)
    frame.assign(tokens=np.arange(240)).to_csv(tmp_path / "x.csv", index=False)
    table = rankcore.read_losses(tmp_path / "x.csv", cost_column="tokens")
    assert_array_equal(table.losses, CORRECT)
    assert list(table.example_ids[29:31]) == ["law:29", "maths:0"]
    assert list(table.tasks) == ["law"] * 30 + ["maths"] * 30
    assert_array_equal(table.costs, np.arange(60) + 90)

    # No id stands twice among these rows, so nothing there shows that they start again.
    rows = np.array([3, 4, 40, 41])
    coreset = rankcore.Coreset(rows, np.full(4, 0.25), 60, example_ids=table.example_ids[rows], higher_is_better=True)
    assert_array_equal(coreset.score(frame[np.isin(np.arange(240) % 60, rows)]), CORRECT[rows].mean(0))


def test_gaps_are_nan_if_they_are_allowed(tmp_path):
    expected = CORRECT.astype(float)
    expected[1, 1] = np.nan
    LONG.drop(61).to_csv(tmp_path / "long.csv", index=False)
    wide = pd.DataFrame(expected, pd.Index(IDS, name="id"), NAMES)
    wide.to_csv(tmp_path / "empty.csv")
    wide.to_csv(tmp_path / "text.csv", na_rep="n/a")
    for source in wide, *tmp_path.iterdir():
        assert_array_equal(as_table(source, allow_missing=True).losses, expected)
    with pytest.raises(ValueError, match="holds inf"):
        as_table(wide.fillna(np.inf), allow_missing=True)
