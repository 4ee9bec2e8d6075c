import csv
import itertools
import json
import math
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import rankcore
from rankcore._methods import METHODS
from rankcore.cli import main
from rankcore.experiments import fidelity_gap, matrix, plot_distortion, run_experiments
from rankcore.experiments.grid import ABLATIONS, GridPoint
from rankcore.experiments.ledger import open_ledger
from rankcore.experiments.plan import Design
from rankcore.search.spaces import nasbench201
from tests.support import FIXTURES
from tests.support.sharded import save_npy
from tests.support.synthetic import cross_entropies, errors

FIXTURE = FIXTURES / "experiments_v1"
FIXTURE_LOSSES = np.arange(40 * 12).reshape(40, 12) ** 2 % 31
FIXTURE_GRID = {"fractions": [0.25], "probes": [4], "seeds": 2}
LOSSES = cross_entropies(300, 24)
GRID = {"selectors": ["uniform", "quadrature"], "fractions": [0.05, 0.2], "probes": [6], "seeds": 3}


def untimed(results):
    return [
        {name: value for name, value in row.items() if not name.startswith("selection_seconds")}
        for row in results.as_dict()["ranking"]
    ]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def selections(monkeypatch):
    """The matrix that each selection saw, and its coreset."""
    seen = []

    def watched(losses, size, **options):
        seen.append((losses, rankcore.select(losses, size, **options)))
        return seen[-1][1]

    monkeypatch.setattr(matrix, "select", watched)
    return seen


def test_figures_are_of_the_models_whose_groups_did_not_select(tmp_path, selections):
    groups, means = np.arange(24) // 4, LOSSES.mean(0, np.float64)
    grid = {"selectors": ["quadrature"], "fractions": [0.1], "probes": [6], "seeds": 5}
    (row,) = run_experiments(LOSSES, tmp_path, groups=groups, **grid).ranking
    taus, hits = [], []
    for seen, coreset in selections:
        probes = [column for column in range(24) if (seen == LOSSES[:, [column]]).all(0).any()]
        ranked = ~np.isin(groups, groups[probes])
        assert (len(probes), ranked.sum(), len(coreset)) == (6, 16, 30)
        scores = coreset.score(LOSSES[coreset.indices][:, ranked])
        taus.append(stats.kendalltau(scores, means[ranked]).statistic)
        hits.append(len(set(scores.argsort()[:5]) & set(means[ranked].argsort()[:5])) / 5)
    assert (row["probes"], row["size"], row["seeds"], row["ranked"].value) == (6, 30, 5, 16)
    assert vars(row["kendall_tau"]) == pytest.approx({"value": np.mean(taus), "standard_error": stats.sem(taus)})
    assert row["kendall_distance"].value == pytest.approx((1 - np.mean(taus)) / 2)
    assert row["top_5_overlap"].value == pytest.approx(np.mean(hits))
    assert "top_50_overlap" not in row


def test_a_repeat_shares_its_probes_between_grid_points():
    design = Design(100, np.arange(40) // 3, 0, {})
    few, more, other = (design.split(GridPoint(*point)) for point in [("a", 4, 9, 0), ("b", 16, 5, 0), ("a", 4, 9, 1)])
    assert set(few.selecting) < set(more.selecting) and set(more.ranked) < set(few.ranked)
    assert set(few.selecting) != set(other.selecting)


def test_the_default_is_every_method_and_ablation_that_can_run(tmp_path):
    results = run_experiments(LOSSES, tmp_path, fractions=[0.03], seeds=1, labels=np.arange(300) % 3)
    assert {row["selector"] for row in results.ranking} == {*METHODS, *ABLATIONS} - {"gradient-matching"}
    assert {row["probes"] for row in results.ranking} == {16}
    assert [reason.split()[0] for reason in results.skipped] == ["gradient-matching:", "32", "64", "128"]
    assert math.isnan(results.ranking[0]["kendall_tau"].standard_error)


def test_the_form_of_the_losses_does_not_matter(tmp_path):
    losses = errors(300, 24)
    expected = untimed(run_experiments(losses, tmp_path / "plain", **GRID))
    (tmp_path / "shards").mkdir()
    forms = [
        (1 - losses.astype("f4"), {"higher_is_better": True}),
        (losses.T, {"example_axis": 1}),
        (np.stack([losses] * 2, 2), {"third_axis": "seeds"}),
        (save_npy(tmp_path / "shards", losses, [100]), {}),
    ]
    for number, (form, options) in enumerate(forms):
        rows = untimed(run_experiments(form, tmp_path / str(number), **GRID, **options))
        assert [row["kendall_distance"] for row in rows] == pytest.approx(
            [row["kendall_distance"] for row in expected], abs=0.01
        )
    assert untimed(run_experiments(np.asfortranarray(losses, "f8"), tmp_path / "plain", **GRID)) == expected


def test_a_grid_can_be_filled_in_parts(tmp_path, selections):
    whole = run_experiments(LOSSES, tmp_path / "whole", **GRID)
    for part in {"selectors": ["quadrature"], "seeds": 2}, {"fractions": [0.2]}, {}:
        parts = run_experiments(LOSSES, tmp_path / "parts", **GRID | part)
    assert untimed(parts) == untimed(whole)
    assert len(selections) == 2 * 12


KILLED = """
import os, signal, sys, numpy as np
from rankcore.experiments import matrix, run_experiments
real, calls = matrix.select, iter(range(5))
matrix.select = lambda *a, **k: os.kill(os.getpid(), signal.SIGKILL) if next(calls, None) is None else real(*a, **k)
run_experiments(sys.argv[1], sys.argv[2], **{grid})
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_run_loses_and_repeats_nothing(tmp_path, selections):
    np.save(file := tmp_path / "losses.npy", LOSSES)
    killed = subprocess.run([sys.executable, "-c", KILLED.format(grid=GRID), file, tmp_path / "run"])
    assert killed.returncode == -signal.SIGKILL
    with (tmp_path / "run" / "results.jsonl").open("a") as journal:
        journal.write('{"of": {"kind": "rank')
    resumed = run_experiments(file, tmp_path / "run", **GRID)
    assert len(selections) == 12 - 5
    assert untimed(resumed) == untimed(run_experiments(LOSSES, tmp_path / "whole", **GRID))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"source": LOSSES[::-1]}, "another losses"),
        ({"source": LOSSES[:, 1:]}, "another shape"),
        ({"groups": np.arange(24) // 2}, "another groups"),
        ({"labels": np.arange(300) % 2}, "another labels"),
        ({"higher_is_better": True}, "another higher_is_better"),
        ({"seed": 1}, r"seed \(0, not 1"),
    ],
)
def test_a_folder_of_other_data_or_settings_is_refused(tmp_path, change, cause):
    call = {"source": LOSSES, "folder": tmp_path, **GRID, "seeds": 1}
    run_experiments(**call)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=cause):
        run_experiments(**call | change)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("experiment.json", '"version": 2', '"version": 3', "upgrade rankcore"),
        ("experiment.json", "{", "[", "damaged"),
        ("results.jsonl", '"revision": 2', '"revision": "2"', "damaged"),
        ("results.jsonl", '"probes"', '"probez"', "line 2 .* damaged"),
        ("results.jsonl", '"kendall_distance": ', '"kendall_distance": [], "": ', "line 2 .* damaged"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(tmp_path, file, old, new, cause):
    run_experiments(LOSSES, tmp_path, **GRID | {"seeds": 1})
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new, 1))
    with pytest.raises(ValueError, match=cause):
        run_experiments(LOSSES, tmp_path, **GRID)


def test_a_foreign_folder_and_a_second_writer_are_refused(tmp_path):
    with open_ledger(tmp_path / "run", {}), pytest.raises(ValueError, match="is writing"):
        open_ledger(tmp_path / "run", {}).__enter__()
    with pytest.raises(ValueError, match="not the folder of an experiment"):
        run_experiments(LOSSES, tmp_path, **GRID)


def test_version_1_opens(tmp_path, selections):
    folder = shutil.copytree(FIXTURE, tmp_path / "run")
    results = run_experiments(FIXTURE_LOSSES, folder, selectors=["uniform"], **FIXTURE_GRID)
    records = [json.loads(line) for line in (FIXTURE / "results.jsonl").read_text().splitlines()[1:]]
    assert not selections
    assert results.ranking[0]["kendall_tau"].value == np.mean([each["figures"]["kendall_tau"] for each in records[:2]])
    assert results.gap[0]["spearman"].value == pytest.approx(0.8)
    assert results.search[0]["accuracy"].value == 0.75


@pytest.mark.parametrize("selector", ["quadrature", "quadrature:weighted=False", "quadrature,pool=30"])
def test_results_of_an_earlier_design_stay_apart_from_new_ones(tmp_path, selector):
    folder, grid = shutil.copytree(FIXTURE, tmp_path / "run"), FIXTURE_GRID | {"selectors": [selector], "seeds": 3}
    stored = (FIXTURE / "results.jsonl").read_text().replace("uniform", selector)
    (folder / "results.jsonl").write_text(stored)
    (fresh,) = untimed(run_experiments(FIXTURE_LOSSES, tmp_path / "fresh", **grid))
    for _ in range(2):
        results = run_experiments(FIXTURE_LOSSES, folder, **grid)
        new, old = untimed(results)
        assert new == fresh
        assert (old["selector"], old["seeds"]) == (f"{selector} (revision 1)", 2)
        assert old["kendall_distance"] == pytest.approx(0.4375)
        assert [(row["selector"], row["accuracy"].value) for row in results.search] == [(old["selector"], 0.75)]
    assert (folder / "results.jsonl").read_text().startswith(stored)
    # A release that reads only version 1 would average the two designs.
    assert json.loads((folder / "experiment.json").read_text())["version"] == 2


def test_version_2_opens(tmp_path, selections):
    folder = shutil.copytree(FIXTURES / "experiments_v2", tmp_path / "run")
    results = run_experiments(FIXTURE_LOSSES, folder, selectors=["uniform"], **FIXTURE_GRID)
    assert not selections
    assert [row["selector"] for row in results.ranking] == ["quadrature", "quadrature (revision 1)", "uniform"]
    assert [row["seeds"] for row in results.ranking] == [2, 2, 2]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"selectors": "uniform"}, "must be a list"),
        ({"selectors": ["unifrom"]}, "unknown"),
        ({"selectors": ["apricot"]}, "cannot run"),
        ({"selectors": ["stratified"]}, "needs labels"),
        ({"selectors": ["greedy:rank=6"]}, "rank must be from 1 to 5"),
        ({"selectors": ["uniform:higher_is_better=True"]}, "no option of a method"),
        ({"fractions": [10]}, "below 1"),
        ({"probes": []}, "empty"),
        ({"probes": [17]}, "fewer than 8 of the 24 models"),
        ({"seeds": 0}, "seeds must be"),
        ({"source": np.where(LOSSES[7, 2] == LOSSES, np.nan, LOSSES)}, "NaN at row 7, column 2"),
        ({"source": np.zeros((300, 24))}, "same mean"),
        ({"source": LOSSES.T}, "transposed"),
    ],
)
def test_bad_input_is_refused_before_the_folder_is_made(tmp_path, change, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        run_experiments(**{"source": LOSSES, "folder": tmp_path / "run", **GRID, **change})
    assert not (tmp_path / "run").exists()


def test_the_gap_and_its_standard_error():
    rng = np.random.default_rng(0)
    low = rng.normal(size=(60, 100))
    high = low + rng.normal(size=low.shape)
    gaps = list(map(fidelity_gap, low, high))
    assert gaps[0]["kendall_tau"].value == pytest.approx(stats.kendalltau(low[0], high[0]).statistic)
    assert gaps[0]["spearman"].value == pytest.approx(stats.spearmanr(low[0], high[0]).statistic)
    values, claimed = np.array([list(vars(gap["kendall_tau"]).values()) for gap in gaps]).T
    assert claimed.mean() == pytest.approx(values.std(), rel=0.25)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("losses.npz", losses=LOSSES, groups=np.arange(24) // 4)
    return lambda line: (main(f"experiments --output run {line}".split()), *capsys.readouterr())


def test_the_command(run):
    line = "losses.npz --selector uniform --selector quadrature --fraction 0.05 --fraction 0.2 --probes 6 --seeds 3"
    status, out, err = run(f"{line} --json")
    assert (status, err) == (0, "Read 300 examples and 24 probes; lower is better.\n")
    results = run_experiments("losses.npz", "run", **GRID)
    assert json.loads(out) == results.as_dict()
    assert {row["ranked"].value for row in results.ranking} == {16}
    saved = list(csv.DictReader(Path("run/ranking.csv").read_text().splitlines()))
    assert [float(row["kendall_tau_se"]) for row in saved] == [r["kendall_tau"].standard_error for r in results.ranking]
    assert f"{100 * results.ranking[0]['kendall_distance'].value:.1f} +/- " in run(line)[1]


def test_the_plot(tmp_path):
    pytest.importorskip("matplotlib")
    results = run_experiments(LOSSES, tmp_path / "run", **GRID)
    plot_distortion({r"$\broken{$": results}, tmp_path / "plot.svg")
    assert all(word in (tmp_path / "plot.svg").read_text() for word in ("broken", "quadrature", "from 6 probes"))
    with pytest.raises(ValueError, match="nothing to plot"):
        plot_distortion({"": results}, tmp_path / "plot.svg", selectors=["dpp"])


def test_a_table_gives_the_gap_alone(run):
    ops = np.array(list(itertools.islice(itertools.product(range(5), repeat=6), 40)))
    low, high = np.random.default_rng(0).random((2, 40))
    low[:3] = np.nan
    table = {"ops": ops, "op_names": nasbench201.OPERATIONS, "cifar10_valid_acc": high}
    np.savez("long.npz", **table)
    np.savez("both.npz", **table, cifar10_valid_acc_12ep=low)
    assert "no short schedule" in run("--table long.npz")[2]
    results = json.loads(run("--table both.npz --json")[1])
    assert results["ranking"] == results["search"] == []
    assert [(row["low"], row["models"]) for row in results["gap"]] == [("12 epochs", 37)]
    assert results["gap"][0]["kendall_tau"] == pytest.approx(stats.kendalltau(low[3:], high[3:]).statistic)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "give one of"),
        ("losses.npz --space macro", "give one of"),
        ("losses.npz --low steps=3", "--low applies only with --space"),
        ("--space macro --higher-is-better", "applies only with LOSSES"),
        ("missing.npy", "No such file"),
    ],
)
def test_the_command_refuses_in_one_line(run, line, cause):
    status, out, err = run(line)
    assert status != 0 and out == "" and cause in err and err.count("\n") == 1
    assert not Path("run").exists()
