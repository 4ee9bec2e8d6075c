import csv
import dataclasses
import json
import os
import pickle

import numpy as np
import pandas as pd
import pytest

import rankcore
from rankcore._coreset.link import Link
from tests.support import FIXTURES
from tests.support.synthetic import cross_entropies

LOSSES = cross_entropies(500, 4)


@pytest.fixture
def coreset():
    ids = [f"=image-{row}é" for row in range(500)]
    return rankcore.select(LOSSES, 20, seed=2**63, example_ids=ids, probe_names=list("abcd"), loss_kind="nll", pool=90)


def test_score(coreset):
    chosen = LOSSES[coreset.indices]
    single = coreset.score(chosen[:, 1].tolist())
    assert isinstance(single, float) and single == pytest.approx(coreset.score(chosen)[1])
    twins = coreset.score(np.tile(np.column_stack([chosen, chosen[::-1] ** 2]), 5)).reshape(5, -1)
    assert (twins == twins[0]).all()


def test_a_subset_without_chances_scores_by_its_offset_and_scale():
    coreset = rankcore.select(LOSSES, 20, method="top-loss")
    chosen = LOSSES[coreset.indices]
    np.testing.assert_allclose(coreset.score(chosen), coreset.offset + coreset.scale * (coreset.weights @ chosen))


def test_score_refusals(coreset):
    with pytest.raises(ValueError, match=r"pass losses\[coreset.indices\]"):
        coreset.score(LOSSES)
    with pytest.raises(ValueError, match="NaN at row 3, column 0"):
        coreset.score(np.where(np.arange(20) == 3, np.nan, 0))


def test_round_trip(coreset, tmp_path):
    coreset.save(tmp_path / "subset")
    assert rankcore.load(tmp_path / "subset") == coreset == pickle.loads(pickle.dumps(coreset))
    assert coreset != dataclasses.replace(coreset, options={})
    assert [path.name for path in tmp_path.iterdir()] == ["subset"]


def test_format_version_1_still_opens():
    coreset = rankcore.load(FIXTURES / "coreset_v1.npz")
    assert coreset == rankcore.Coreset(
        indices=[7, 2, 9],
        weights=[0.5, 0.25, 0.25],
        n=12,
        offset=0.125,
        scale=0.5,
        method="quadrature",
        options={"weighted": True, "pool": 6},
        seed=3,
        higher_is_better=True,
        loss_kind="accuracy",
        example_ids=["h", "c", "é"],
        probe_names=("small", "large"),
    )
    assert coreset.score([1, 0, 1]) == 0.5


def test_format_version_2_still_opens():
    first, second = (rankcore.load(FIXTURES / f"coreset_v{version}.npz") for version in (1, 2))
    assert second == dataclasses.replace(first, options=first.options | {"error_inflation": 1.5})


def test_format_version_3_still_opens():
    coreset = rankcore.load(FIXTURES / "coreset_v3.npz")
    assert coreset == rankcore.Coreset(
        indices=[7, 2, 9, 30],
        weights=[0.5, 0.25, 0.125, 0.125],
        n=40,
        method="quadrature",
        options={"weighted": True, "pool": None},
        seed=3,
        loss_kind="error",
        example_ids=["h", "c", "é", "z"],
        probe_names=("small", "large"),
        chances=[0.05, 0.1, 0.2, 0.2],
        example_digests=np.array([1, 2, 3, 2**64 - 1], np.uint64),
        covariates=[[-0.25], [0], [0.5], [0.5]],
        leaning_weights=[0.25, 0.25, 0.25, 0.125],
        leaning_offset=0.0625,
        bad_loss=1.0,
        loss_range=(0.0, 1.0),
    )
    assert coreset.score([0, 1, 1, 0]) == 0.5625


def test_format_version_4_keeps_its_link():
    coreset = rankcore.load(FIXTURES / "coreset_v4_link.npz")
    steps = np.linspace(1, 0, 129)
    assert coreset.link == Link(steps > 0.5, steps, 0.25, 0.75, offset=0.0625, usual_gap=0.0, gap_deviation=0.125)
    # The log-odds are 1 unit from 0, where the smoothed losses are 1/4 and 3/4.
    expected = 0.25 * 0.25 + 0.75 * (0.75 * 0.25 + 0.25 * 0.75) - 0.0625
    assert coreset.score([0, 1, 0, 0], [0.75, 0.25, 0.75, 0.75]) == pytest.approx(expected)


def test_format_version_4_still_opens():
    coreset = rankcore.load(FIXTURES / "coreset_v4.npz")
    assert coreset == rankcore.Coreset(
        indices=[7, 2, 9, 30],
        weights=[0.25, 0.25, 0.375, 0.125],
        n=40,
        method="quadrature",
        options={"weighted": True, "pool": None, "example_weights": True},
        example_ids=["art:7", "art:2", "é:0", "é:21"],
        chances=[0.25, 0.25, 0.05, 0.15],
        covariates=[[-0.25], [0.25], [0.125], [-0.375]],
        bad_loss=1.0,
        loss_range=(0.0, 1.0),
        shares=[0.0625, 0.0625, 0.01875, 0.01875],
        aggregate="macro",
        tasks=["art", "art", "é", "é"],
        task_names=["art", "é"],
        task_shares=[0.5, 0.5],
        task_covariates=[[0.0], [0.0]],
        costs=[10, 20, 30, 35],
        budget=100.0,
        source={"metric": "acc"},
        document_hashes=np.array([1, 2, 3, 2**64 - 1], np.uint64),
        prompt_hashes=np.array([5, 0, 6, 7], np.uint64),
    )
    assert coreset.score([0, 1, 1, 0]) == 0.625
    assert coreset.score_by_task([0, 1, 1, 0]) == pytest.approx({"art": 0.5, "é": 0.75})


def test_a_failed_write_keeps_the_old_file(coreset, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "subset.npz"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*subset\.npz"):
        coreset.save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_damage_is_refused_or_harmless(coreset, tmp_path):
    path = tmp_path / "subset.npz"
    coreset.save(path)
    whole = path.read_bytes()
    for at in range(0, len(whole), 13):
        path.write_bytes(whole[:at])
        with pytest.raises(ValueError, match="truncated or damaged"):
            rankcore.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        try:
            loaded = rankcore.load(path)
        except ValueError:
            continue
        assert loaded == coreset


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"losses": LOSSES}, "not a file written by"),
        ({"metadata": np.array({}, object)}, "not a file written by"),
        ({"metadata": json.dumps({"format": "rankcore-coreset", "version": 5})}, "version 5.*upgrade"),
    ],
)
def test_foreign_and_newer_files_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "file.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        rankcore.load(tmp_path / "file.npz")


@pytest.mark.parametrize(
    "change",
    [
        *({"indices": [1, 1]}, {"indices": [0, 5]}, {"weights": [1.5, -0.5]}, {"weights": [1, 1]}, {"scale": 0}),
        *(
            {"chances": [0, 1]},
            {"chances": [0.5]},
            {"chances": [0.5, 2]},
            {"leaning_weights": [1, 1]},
            {"bad_loss": -1},
        ),
    ],
)
def test_an_inconsistent_coreset_is_refused(change):
    with pytest.raises(ValueError, match="a coreset's"):
        rankcore.Coreset(**{"indices": [0, 1], "weights": [0.5, 0.5], "n": 5} | change)


def test_csv_carries_weights_and_keeps_ids_as_text(coreset, tmp_path):
    coreset.export(tmp_path / "subset.csv")
    rows = list(csv.DictReader((tmp_path / "subset.csv").read_text("utf-8").splitlines()))
    assert [(int(row["index"]), float(row["weight"]), row["id"]) for row in rows] == [
        (index, weight, f"'=image-{index}é") for index, weight in zip(coreset.indices, coreset.weights, strict=True)
    ]


@pytest.mark.parametrize("method", ["quadrature", "top-variance"])
def test_an_export_is_enough_to_score(fashion_errors, tmp_path, method):
    coreset = rankcore.select(fashion_errors[:, :32], 1000, method=method)
    unseen = fashion_errors[:, 32:]
    coreset.export(tmp_path / "subset.json")
    coreset.export(tmp_path / "subset.csv")
    saved, table = json.loads((tmp_path / "subset.json").read_text()), pd.read_csv(tmp_path / "subset.csv")
    scores = saved["offset"] + saved["scale"] * (saved["weights"] @ unseen[saved["indices"]])
    means = np.average(unseen[table["index"]], 0, table["weight"])
    if method == "quadrature":
        np.testing.assert_allclose(table["chance"], coreset.chances)
    else:
        means = table["offset"][0] + table["scale"][0] * means
    np.testing.assert_allclose(means, scores)
    assert np.median(np.abs(scores - unseen.mean(0))) < 0.015
    with pytest.raises(ValueError, match=r"\.csv or \.json"):
        coreset.export(tmp_path / "subset.xlsx")
