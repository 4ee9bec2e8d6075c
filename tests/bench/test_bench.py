import csv
import importlib.util
import json
import math
import sys
from pathlib import Path

import numpy as np
import pytest

import rankcore
import rankcore.apricot
from rankcore import bench
from rankcore.bench import Case, Measurement, measure, synthetic, worker
from rankcore.bench.adapters import Submodlib
from rankcore.bench.functions import FUNCTIONS as FUNCTIONS_OF_SUBSETS
from rankcore.bench.selector import default_selectors, parse, reason_to_skip
from rankcore.bench.votes import split_value, vote_features
from rankcore.bench.worker import chosen_rows
from rankcore.cli import main

CASE = Case(300, 4, 12)
FUNCTIONS = """
import os, time
import numpy as np

def first(losses, m, seed):
    print("chatter")
    return range(m)

def by_threads(losses, m, seed, extra):
    return np.arange(int(os.environ["OMP_NUM_THREADS"]) + seed + extra), None

def hungry(losses, m, seed):
    return np.ones(64 << 20, np.uint8).cumsum(dtype=np.uint8)[:m]

def raises(losses, m, seed):
    raise KeyError("lost")

def exits(losses, m, seed):
    os._exit(3)

def overwrites(losses, m, seed):
    losses *= 2

def hangs(losses, m, seed):
    time.sleep(600)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(FUNCTIONS)


@pytest.fixture
def run(capsys):
    return lambda line: (main(["bench", *line.split()]), *capsys.readouterr())


def greedy_value(losses, size):
    chosen = []
    for _ in range(size):
        rest = (row for row in range(len(losses)) if row not in chosen)
        chosen.append(max(rest, key=lambda row: split_value(losses[[*chosen, row]])))
    return split_value(losses[chosen])


def test_objective_by_hand():
    rows = np.array([[0, 1, 4], [3, 1, 3]], np.uint8)
    expected = (1 + math.sqrt(2)) + 2 + math.sqrt(5)
    assert split_value(rows) == pytest.approx(expected)
    assert np.sqrt(vote_features(rows).sum(0)).sum() == pytest.approx(expected)


def test_later_blocks_follow_the_same_probes_with_any_threads(monkeypatch):
    n = 2 * synthetic.HEAD_ROWS
    losses = synthetic.cross_entropies(n, 6, seed=1)
    head, tail = np.split(losses, 2)
    np.testing.assert_allclose(tail.mean(0), head.mean(0), rtol=0.03)
    np.testing.assert_allclose(np.corrcoef(tail.T), np.corrcoef(head.T), atol=0.02)
    assert len(np.unique(losses, axis=0)) == n
    monkeypatch.setattr(synthetic, "default_threads", lambda: 1)
    np.testing.assert_array_equal(synthetic.errors(n, 6, seed=1), losses > np.log(2))


def test_options_are_typed():
    assert parse("quadrature:pool=50,weighted=false") == ("quadrature", {"pool": 50, "weighted": False})
    assert parse("a.b:f:rate=1e-2,mode=two-stage,k=(1,2)") == (
        "a.b:f",
        {"rate": 0.01, "mode": "two-stage", "k": (1, 2)},
    )


def test_method_is_scored_on_the_rows_it_picks():
    case = Case(300, 4, 12, data="binary", seed=5)
    result = measure("quadrature:pool=40", case, repeats=2)
    indices = rankcore.select(case.losses(), 12, pool=40, seed=5).indices
    assert (result.status, result.repeats, result.picked, result.gains_per_second) == ("ok", 2, 12, None)
    assert result.objective == split_value(case.losses()[indices])


@pytest.mark.parametrize("selector", ["greedy-split", "drop-in", "apricot", "submodlib"])
@pytest.mark.slow
def test_exact_selectors_solve_the_same_problem(selector):
    if selector not in default_selectors():
        pytest.skip(f"{selector} is not installed")
    # Unequal ranges and a probe that always loses, both of which submodlib would normalise away.
    losses = synthetic.cross_entropies(120, 4) * [1, 1, 30, 1] + [0, 0, 0, 9]
    np.save("losses.npy", losses)
    result = measure(selector, Case(120, 4, 12, data="losses.npy"), repeats=2)
    assert result.objective == pytest.approx(greedy_value(losses, 12)), result.reason
    assert (result.setup_seconds is not None) == (selector == "submodlib")
    assert (result.gains_per_second is not None) == (selector == "greedy-split")


def test_function_gets_the_threads_the_seed_and_its_options():
    assert measure("mine:by_threads:extra=4", Case(300, 4, 12, threads=3, seed=2)).picked == 9


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
def test_peak_memory_leaves_the_input_out():
    case = Case(500_000, 32, 5)
    assert measure("mine.py:first", case, repeats=1).peak_bytes < 8 << 20
    assert 120 << 20 < measure("mine.py:hungry", case, repeats=1).peak_bytes < 140 << 20


def test_run_goes_on_after_failures():
    results = bench.sweep([f"mine.py:{name}" for name in ("raises", "exits", "overwrites", "first")], [CASE])
    assert [result.status for result in results] == ["failed", "failed", "failed", "ok"]
    for text in ("KeyError: 'lost'", "exited with status 3", "read-only"):
        assert text in bench.table(results)


def test_time_limit():
    assert measure("mine.py:hangs", CASE, time_limit=0.5).status == "timeout"


@pytest.mark.parametrize("result", [None, [0.0, 1.0], [1, 1], [-1], [300], range(13), np.ones(300, bool), [[1, 2]]])
def test_bad_indices_are_refused(result):
    with pytest.raises((TypeError, ValueError), match="indices"):
        chosen_rows(result, CASE)


@pytest.mark.parametrize("function", list(FUNCTIONS_OF_SUBSETS)[1:])
def test_every_function_runs_on_the_rows_themselves(function):
    data = {"max-coverage": "sets", "custom": "continuous"}.get(function, "clusters")
    case = Case(90, 40, 6, data=data, function=function)
    drop_in = next(worker.run("drop-in", case, 1))
    direct = FUNCTIONS_OF_SUBSETS[function].selector(rankcore.apricot, 6).fit(case.losses())
    assert (drop_in["picked"], drop_in["objective"]) == (6, pytest.approx(direct.gains.sum()))


@pytest.mark.slow
def test_command_with_another_function(run):
    pytest.importorskip("submodlib")
    status, out, _ = run("--function graph-cut --data clusters -n 200 -m 5 --repeats 1 --json")
    rows = {row["selector"]: row for row in json.loads(out)["measurements"]}
    assert (status, list(rows)) == (0, ["drop-in", "apricot", "submodlib"])
    assert {(row["function"], row["picked"]) for row in rows.values()} == {("graph-cut", 5)}
    assert rows["drop-in"]["objective"] == pytest.approx(rows["apricot"]["objective"])


@pytest.mark.parametrize(
    ("selector", "function", "reason"),
    [("uniform", "mixture", "take a function"), ("drop-in", "mixture", None), ("apricot", "graph-cut", "similarities")],
)
def test_who_is_skipped_for_a_function(selector, function, reason):
    found = reason_to_skip(selector, Case(10**6, 16, 10, function=function))
    assert found is None if reason is None else reason in found


def test_peer_is_skipped_with_the_reason(monkeypatch):
    monkeypatch.setattr(Submodlib, "module", "no_such_peer")
    assert "pip install submodlib-py" in measure("submodlib", CASE).reason
    assert "submodlib" not in default_selectors()
    monkeypatch.setattr(Submodlib, "module", "numpy")
    monkeypatch.setattr("rankcore.bench.selector.available_bytes", lambda: 2**30)
    result = measure("submodlib", Case(10**6, 16, 10))
    assert (result.status, result.reason) == ("skipped", "its features need about 29.1 GiB, and 1.0 GiB is available")


def test_command_on_a_file(run):
    losses = CASE.losses()
    np.savetxt("losses.csv", losses, delimiter=",")
    status, out, err = run("--selector mine.py:first --data losses.csv -M 3 -m 5 -m 9 --json --output out.json")
    assert (status, err.partition(" and")[0]) == (0, "Read 300 examples")
    assert json.loads(out) == json.loads(Path("out.json").read_text())
    rows = [(row["examples"], row["objective"]) for row in json.loads(out)["measurements"]]
    assert rows == [(300, pytest.approx(split_value(losses[:size, :3]))) for size in (5, 9)]


def test_names_do_not_become_formulas():
    bench.save([Measurement("=a.py:f", CASE, "failed", reason="@b")], "out.csv")
    (row,) = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert [row[name] for name in ("selector", "reason", "examples", "seconds")] == ["'=a.py:f", "'@b", "300", ""]


@pytest.mark.skipif(not importlib.util.find_spec("matplotlib"), reason="matplotlib is not installed")
@pytest.mark.parametrize("status", ["ok", "failed"])
def test_plot_names_each_selector_and_axis(status):
    figures = {"seconds": 0.1, "peak_bytes": 0, "objective": 2.0} if status == "ok" else {}
    cases = bench.grid([100, 200], threads=[1, 2])
    bench.plot([Measurement(name, case, status, **figures) for case in cases for name in ("_a:f", "$^$:g")], "out.svg")
    for text in ("_a:f", "^", "<!-- threads -->", "<!-- examples n -->"):
        assert text in Path("out.svg").read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--selector fastest", "is unknown"),
        ("--selector uniform:pool=3", "does not use"),
        ("--selector uniform:threads=3", "--threads"),
        ("--selector absent.py:f", "does not exist"),
        ("-n 10 -m 11", "size must be"),
        ("--repeats 0", "repeats must be"),
        ("--time-limit nan", "time_limit must be"),
        ("--data binar", "continuous, binary, clusters, sets or a file"),
        ("--function cover", "function must be one of"),
        ("--data nan.npy", "row 1, column 0"),
        ("--data nan.npy -n 9", "has only 3 examples"),
        ("--data losses.csv --output losses.csv", "overwrite the input"),
        ("--output out.txt", ".csv or .json"),
        ("--output absent/out.csv", "folder that exists"),
        ("--plot out.png", "pip install matplotlib"),
    ],
)
def test_refusals_come_before_any_measurement(run, monkeypatch, line, cause):
    np.save("nan.npy", [[0.5, 0.1], [np.nan, 0.2], [0.3, 0.7]])
    Path("losses.csv").touch()
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delattr("rankcore.bench.runner._run_worker")
    status, out, err = run(f"--selector uniform {line}")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err
