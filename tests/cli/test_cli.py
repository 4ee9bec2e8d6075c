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
    assert (status, err) == (0, "")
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
        ("losses.npy --size 2 --output nowhere/new.npz", "does not exist"),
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
