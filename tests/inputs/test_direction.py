"""Values that the input itself calls accuracies are never taken for losses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import rankcore
from rankcore._matrix.direction import direction_of
from tests.support.synthetic import errors

CORRECT = 1 - errors(300, 8)
NAMES = [f"m{k}_accuracy" for k in range(8)]
FRAME = pd.DataFrame(CORRECT, columns=NAMES)


@pytest.mark.parametrize(
    ("direction", "names"),
    [
        (True, "vit_accuracy isCorrect top1acc acc_norm Score(gpt-4) rewards f1 exact_match focal_loss_acc neg_mse"),
        (False, "error cross_entropy top5_error brier_score reward_model_loss incorrect not_correct 1-accuracy"),
        (True, "valacc testaccuracy bertscore meanreward numcorrect exactmatch"),
        (False, "valloss testerror brierscore numincorrect logloss_score"),
        (None, "resnet swin_b accelerated underscore 7"),
        (None, "7ebdf754f1f84ef19022990b8c42bd78-0 part-0-0b5d7e22-4acc-4f1e-9c3d-77aa01b2c3d4-c000 run_3acc9e1"),
        (True, "acc1000 1000acc accuracy_7ebdf754 f1-0b5d7e22-4acc-4f1e-9c3d-77aa01b2c3d4"),
        (False, "loss_7ebd54f1a84e"),
    ],
)
def test_what_names_say(direction, names):
    assert {name: direction_of(name) for name in names.split()} == dict.fromkeys(names.split(), direction)


def test_a_random_file_name_gives_no_direction(tmp_path):
    pd.DataFrame(CORRECT).add_prefix("m").to_parquet(tmp_path / "7ebdf754f1f84ef19022990b8c42bd78-0.parquet")
    assert not rankcore.select(tmp_path, 30).higher_is_better


@pytest.fixture(params=["columns", "rows", "array", "loss_kind", "probe_names", "renamed"])
def named(request, tmp_path):
    np.savez(tmp_path / "x.npz", correct=CORRECT)
    return {
        "columns": (FRAME, {}),
        "rows": (FRAME.T, {"example_axis": 1}),
        "array": (tmp_path / "x.npz", {}),
        "loss_kind": (CORRECT, {"loss_kind": "accuracy"}),
        "probe_names": (CORRECT, {"probe_names": NAMES}),
        "renamed": (FRAME, {"probe_names": list("abcdefgh")}),
    }[request.param]


def test_select_and_assess_follow_the_names(named):
    losses, options = named
    coreset = rankcore.select(losses, 30, **options)
    assert coreset.higher_is_better
    assert_array_equal(coreset.indices, rankcore.select(CORRECT, 30, higher_is_better=True).indices)
    expected = rankcore.assess(CORRECT, 30, splits=2, higher_is_better=True).as_dict()
    assert rankcore.assess(losses, 30, splits=2, **options).as_dict() == expected


def titled(path, title):
    path.write_text(f"{title}\n\n{FRAME.set_axis(list('abcdefgh'), axis=1).to_csv(index=False)}")
    return path


@pytest.mark.parametrize("place", ["title", "sheet", "axis", "metric", "shards"])
def test_a_caption_gives_the_direction(place, tmp_path):
    source = FRAME.set_axis(list("abcdefgh"), axis=1)
    if place == "title":
        source = titled(tmp_path / "x.csv", "Accuracy per example")
    elif place == "sheet":
        source.to_excel(source := tmp_path / "x.xlsx", sheet_name="accuracy")
    elif place == "axis":
        source = source.rename_axis(columns="accuracy")
    elif place == "metric":
        source = source.reset_index(names="id").melt("id", var_name="model").assign(metric="accuracy")
    else:
        for number, part in enumerate(np.split(CORRECT, 2)):
            np.save((source := tmp_path) / f"correct_{number}.npy", part)
    assert rankcore.select(source, 30).higher_is_better


@pytest.mark.parametrize("title", ["Errors of the models with the best accuracy", "Second pass"])
def test_a_title_about_something_else_says_nothing(title, tmp_path):
    assert not rankcore.select(titled(tmp_path / "x.csv", title), 30).higher_is_better


def test_polars_names_count_and_a_lazy_frame_is_refused():
    pl = pytest.importorskip("polars")
    coreset = rankcore.select(1 - CORRECT, 30)
    with pytest.raises(ValueError, match="say that higher is better"):
        coreset.score(pl.Series("accuracy", CORRECT[coreset.indices, 0]))
    with pytest.raises(TypeError, match="collect"):
        rankcore.select(pl.DataFrame(CORRECT).lazy(), 30)


def test_an_explicit_direction_wins(named):
    assert not rankcore.select(named[0], 30, higher_is_better=False, **named[1]).higher_is_better


def test_names_that_disagree_are_refused_until_a_direction_is_given():
    frame = FRAME.rename(columns={"m3_accuracy": "m3_loss"})
    with pytest.raises(ValueError, match=r"'m0_accuracy' says that higher .* 'm3_loss' does not"):
        rankcore.select(frame, 30)
    assert rankcore.select(frame, 30, higher_is_better=True).higher_is_better


def test_a_word_in_one_models_name_says_nothing():
    assert not rankcore.select(CORRECT, 30, probe_names=["mixed_precision", *"abcdefg"]).higher_is_better


def test_streams_and_gains_follow_the_names():
    expected = rankcore.select(iter([CORRECT]), 9, method="greedy", higher_is_better=True)
    for chunk, options in (FRAME, {}), (CORRECT, {"loss_kind": "reward"}), (CORRECT, {"probe_names": NAMES}):
        coreset = rankcore.select(iter([chunk]), 9, method="greedy", **options)
        assert coreset.higher_is_better
        assert_array_equal(coreset.indices, expected.indices)
    with pytest.raises(ValueError, match="another direction"):
        rankcore.StreamingSelector(9).partial_fit(CORRECT).partial_fit(FRAME)
    assert_array_equal(
        rankcore.marginal_gains(FRAME, [0]), rankcore.marginal_gains(CORRECT, [0], higher_is_better=True)
    )


def test_refining_for_another_measure_forgets_the_old_one():
    accuracy, error = rankcore.select(CORRECT, 30, loss_kind="accuracy"), rankcore.select(1 - CORRECT, 30)
    assert not rankcore.refine(accuracy, 1 - CORRECT, loss_kind="error").higher_is_better
    assert rankcore.refine(error, CORRECT, loss_kind="accuracy").higher_is_better
    assert rankcore.refine(accuracy, 1 - CORRECT, higher_is_better=False).loss_kind is None
    assert rankcore.refine(accuracy, CORRECT, loss_kind="top5").higher_is_better


@pytest.mark.parametrize("measure", ["accuracy_drop", "acc gap", "errorFree", "loss_reduction"])
def test_a_derived_measure_needs_its_direction(measure):
    values = np.random.default_rng(0).random((40, 3))
    frame = pd.DataFrame(values, columns=[f"{model}_{measure}" for model in "abc"])
    for losses, options in (frame, {}), (values, {"loss_kind": measure}):
        with pytest.raises(ValueError, match="leaves open whether higher"):
            rankcore.select(losses, 5, **options)
        coreset = rankcore.select(losses, 5, higher_is_better=False, **options)
        assert (
            len(coreset.rank(losses.iloc[coreset.indices] if losses is frame else values[coreset.indices]).order) == 3
        )
