import json

import numpy as np
import pandas as pd
import pytest

import rankcore
from rankcore.cli import COMMANDS, main
from tests.support.synthetic import errors

ERRORS = errors(400, 5)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("losses.npy", ERRORS)
    np.save("nan.npy", np.full((9, 2), np.nan))
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_select_saves_what_the_library_gives(run):
    status, out, err = run("select losses.npy --size 30 --output subset.npz --seed 4 --equal-weights --json")
    expected = rankcore.select(ERRORS, 30, seed=4, weighted=False)
    assert (status, err) == (0, "Read 400 examples and 5 probes; lower is better.\n")
    assert rankcore.load("subset.npz") == expected
    assert [json.loads(out)[name] for name in ("indices", "weights")] == [list(expected.indices), [1 / 30] * 30]


@pytest.mark.parametrize("method", ["quadrature", "stratified"])
def test_table_in_and_table_out(run, method):
    labels = np.arange(400) % 3
    frame = pd.DataFrame(ERRORS, columns=list("abcde")).assign(label=labels, id=[f"x{k}" for k in range(400)])
    frame.to_csv("losses.csv", sep=";", index=False)
    assert run(f"select losses.csv --size 30 --output subset.csv --method {method}")[0] == 0
    expected = rankcore.select(ERRORS, 30, method=method, labels=labels if method == "stratified" else None)
    assert list(pd.read_csv("subset.csv")["id"]) == [f"x{k}" for k in expected.indices]


@pytest.mark.parametrize("command", ["select --output s.npz", "assess --splits 2", "report --splits 2 --output r.html"])
def test_a_command_says_what_it_read(run, command):
    frame = pd.DataFrame(1 - ERRORS, columns=[f"{name}_acc" for name in "abcde"])
    frame.assign(latency=np.linspace(9, 99, 400)).to_csv("x.csv", index=False)
    assert run(f"{command} x.csv --size 30")[1].splitlines()[0] == (
        "Read 400 examples and 5 probes ('a_acc', 'b_acc', 'c_acc' and 2 more); higher is better. "
        "Left out: column 'latency' (unlike the probes' 0 and 1)."
    )


def test_the_direction_can_be_overruled(run):
    np.save("accuracy.npy", ERRORS)
    command = "select accuracy.npy --size 30 --output s.npz --json"
    assert json.loads(run(command)[1])["higher_is_better"]
    assert not json.loads(run(f"{command} --lower-is-better")[1])["higher_is_better"]


def test_files_of_groups_labels_and_gradients_are_matched_by_id(run, tmp_path):
    ids, labels = [f"x{k}" for k in range(400)], np.arange(400) // 150
    pd.DataFrame(ERRORS, ids, list("abcde")).to_csv("x.csv")
    (tmp_path / "groups.txt").write_text("Families of models\ne;4\nd;3\nc;2\nb;1\na;1\n")
    expected = rankcore.assess(ERRORS, 30, groups=[1, 1, 2, 3, 4], splits=2).as_dict()
    assert json.loads(run("assess x.csv --size 30 --splits 2 --groups groups.txt --json")[1]) == expected
    gradients = np.random.default_rng(0).normal(size=(400, 4)) * [1, 1, 1, 1e4]
    for name, method, values in ("labels", "stratified", labels), ("gradients", "gradient-matching", gradients):
        pd.DataFrame(values, ids).add_prefix("v")[::-1].to_csv("own.csv", index_label="id")
        assert run(f"select x.csv --size 30 --output s.npz --method {method} --{name} own.csv")[0] == 0
        expected = rankcore.select(ERRORS, 30, method=method, **{name: values})
        assert list(rankcore.load("s.npz").indices) == list(expected.indices)


def test_method_options(run):
    run("select losses.npy --size 9 --output s.npz --method greedy --option concave=log --option pairs=[[0,1],[2,4]]")
    assert rankcore.load("s.npz") == rankcore.select(ERRORS, 9, method="greedy", concave="log", pairs=[[0, 1], [2, 4]])


def test_table_with_a_row_for_each_model(run):
    pd.DataFrame(ERRORS.T, index=list("abcde"), columns=[f"q{k}" for k in range(400)]).to_csv("models.csv")
    assert run("select models.csv --size 30 --output subset.npz --example-axis 1")[0] == 0
    coreset = rankcore.load("subset.npz")
    assert coreset.probe_names == tuple("abcde")
    assert list(coreset.example_ids) == [f"q{k}" for k in rankcore.select(ERRORS, 30).indices]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("losses.npy --size 401 --output old.npz", "size must be from 1 to 400"),
        ("nan.npy --size 2 --output old.npz", "NaN at row 0, column 0"),
        ("missing.npy --size 2 --output old.npz", "missing.npy: No such file"),
        ("losses.npy --size many --output old.npz", "--size"),
        ("losses.npy --output old.npz", "--size"),
        ("losses.npy --size 2 --output old.npz --method uniform --pool 9", "does not use"),
        ("losses.npy --size 2 --output new.tsv", "use .npz, .csv or .json"),
        ("losses.npy --size 2 --output losses.npy", "overwrite the input"),
        ("losses.npy --size 2 --output nowhere/new.npz", "a folder that exists"),
    ],
)
def test_a_refusal_is_one_line_and_touches_nothing(run, tmp_path, arguments, cause):
    (tmp_path / "old.npz").write_bytes(b"old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, err = run(f"select {arguments}")
    assert status != 0 and out == ""
    assert cause in err and err.count("\n") == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_info(run, monkeypatch):
    monkeypatch.setenv("RANKCORE_SIMD", "baseline")
    facts = json.loads(run("info --json")[1])
    assert (facts["simd"], facts["version"]) == ("baseline", rankcore.__version__)
    assert "baseline" in run("info")[1]


def test_info_shows_the_threads_that_the_environment_asks_for(run, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert json.loads(run("info --json")[1])["threads"] == 3


def test_version(run):
    assert run("--version") == (0, f"rankcore {rankcore.__version__}\n", "")


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_h_is_short_for_help(run, command):
    status, out, err = run(f"{command} -h")
    assert (status, out, err) == (0, run(f"{command} --help")[1], "")
    assert out.startswith(f"Usage: rankcore {command}")


def test_demo(run):
    result = json.loads(run("demo --json")[1])
    assert (result["probes"], result["ranked"]) == (32, 128)
    assert result["coreset"]["kendall_tau"] > result["uniform"]["kendall_tau"]
    assert f"{result['coreset']['kendall_tau']:.3f}" in run("demo")[1]
    race = result["race"]
    assert race["best"] == race["true_best"] and race["evaluations"] < race["full_evaluations"] / 5
