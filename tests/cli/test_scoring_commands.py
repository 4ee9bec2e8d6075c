"""`export`, `score` and `compare`, and the options that say what a coreset estimates."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rankcore
from rankcore.cli import main
from tests.support.harness_logs import write_run
from tests.support.synthetic import sure_models

DIFFICULTY = np.random.default_rng(0).random((600, 1)) + np.random.default_rng(1).normal(0, 0.1, (600, 7))
CORRECT = np.less(DIFFICULTY, [0.5, 0.6, 0.7, 0.8, 0.75, 0.75, 0.3]).astype(np.uint8)
CORRECT[:, 5] = CORRECT[:, 4]
TASKS = np.repeat(["law", "maths"], [500, 100])
IDS = [f"q{k}" for k in range(600)]


def tasks_of(column):
    return {"law": CORRECT[:500, column], "maths": CORRECT[500:, column]}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


@pytest.fixture
def coreset(run):
    for column, name in enumerate(["a", "b", "c", "d", "base", "same", "broken"]):
        write_run(Path("probes" if column < 4 else "new"), name, tasks_of(column))
    assert run("select probes --size 150 --output c.npz")[1].endswith("--for lm-eval --output samples.json\n")
    return rankcore.load("c.npz")


def test_score_prints_what_the_library_gives(run, coreset):
    values = CORRECT[coreset.indices][:, [4, 6, 5]]
    models = json.loads(run("score c.npz new --json --by-task --confidence 0.9")[1])["models"]
    assert [(model["name"], model["band"]) for model in models] == [("base", 1), ("broken", 2), ("same", 1)]
    expected = np.c_[coreset.score(values), *coreset.interval(values, 0.9), coreset.score_by_task(values)["maths"]]
    assert_allclose([[m["score"], m["low"], m["high"], m["tasks"]["maths"]] for m in models], expected)
    assert run("score c.npz new")[1].splitlines()[3].split()[:2] == ["2", f"{expected[1, 0]:.4f}"]


@pytest.mark.parametrize(
    ("arguments", "status", "verdict"),
    [
        ("new/base new/broken", 0, "The baseline is better"),
        ("new/base new/same --margin 0.2", 0, "Passed"),
        ("new/broken new/base --margin 0", 0, "The candidate is better"),
        ("new/base new/broken --margin 0.05", 3, "Failed"),
        ("new/base new/same --margin 0.001", 4, "Undecided"),
    ],
)
def test_compare_is_a_gate(run, coreset, arguments, status, verdict):
    found, out, err = run(f"compare c.npz {arguments}")
    assert (found, err) == (status, "") and verdict in out


def test_compare_gives_the_candidate_less_the_baseline(run, coreset):
    expected = coreset.compare(CORRECT[coreset.indices, 6], CORRECT[coreset.indices, 4])
    status, out, _ = run("compare c.npz new/base new/broken --margin 0.05 --json")
    found = json.loads(out)
    assert (status, found["better"], found["within_margin"], found["candidate"]["name"]) == (
        3,
        "baseline",
        False,
        "broken",
    )
    assert_allclose([found[key] for key in ("difference", "low", "high")], [expected.margin, *expected.interval])
    assert "the results of 3 models or runs ('base', 'broken', 'same')" in run("compare c.npz new new/same")[2]


def test_a_perplexity_is_shown_as_one_and_its_margin_is_a_share(run):
    words = np.random.default_rng(0).integers(5, 200, 300)
    for name, loss in ("a", 2.0), ("b", 2.05):
        pairs = [[-loss * count, count] for count in words.tolist()]
        write_run(Path("runs"), name, {"text": pairs}, metrics=lambda value, _: {"word_perplexity": value})
    run("select runs --size 300 --output c.npz")
    status, out, _ = run("compare c.npz runs/a runs/b --margin 0.051 --json")
    assert_allclose([json.loads(out)["baseline"]["score"], json.loads(out)["difference"]], [np.exp(2), np.expm1(0.05)])
    assert (status, run("compare c.npz runs/a runs/b --margin 0.052")[0]) == (3, 0)


def test_export_gives_sorted_lists_and_runs_no_task_without_one(run, coreset):
    out = run("export c.npz --for lm-eval --output samples.json")[1]
    rows = np.sort(coreset.indices)
    expected = {"law": rows[rows < 500].tolist(), "maths": (rows[rows >= 500] - 500).tolist()}
    assert json.loads(Path("samples.json").read_text()) == expected
    assert "--tasks law,maths --samples samples.json --log_samples" in out
    ids = np.array(["law:10", "law:9"])
    few = rankcore.Coreset(np.array([10, 9]), np.full(2, 0.5), 600, example_ids=ids, source=coreset.source)
    assert "--tasks law --samples" in few.export("few.json", "lm-eval")
    assert json.loads(Path("few.json").read_text()) == {"law": [9, 10]}
    assert run("export c.npz --output c.csv")[0] == run("export c.npz --for json --output c.json")[0] == 0
    assert list(pd.read_csv("c.csv")["id"]) == json.loads(Path("c.json").read_text())["example_ids"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("export c.npz --for inspect --output x.json", "selected from logs of lm-eval"),
        ("export c.npz --for helm --output x.json", "--for must be"),
        ("export c.npz --for csv --output x.json", "ends in .csv"),
        ("export c.npz --output c.npz", "would overwrite the input"),
        ("export plain.npz --for lm-eval --output x.json", "needs its task's name"),
        ("export plain.npz --for inspect --output x.json", "has no example ids"),
        ("score c.npz nowhere", "nowhere: No such file"),
        ("score c.npz new --metric f1", "no metric 'f1': choose among 'acc'"),
        ("score c.npz new --id-column id", "not to a harness's logs"),
        ("score plain.npz short.npy", "short.npy: losses must have the coreset's 20 rows"),
    ],
)
def test_a_refusal_is_one_line(run, coreset, line, message):
    rankcore.select(CORRECT, 20).save("plain.npz")
    np.save("short.npy", CORRECT[:19])
    status, out, err = run(line)
    assert (status, out, err.count("\n"), Path("x.json").exists()) == (1, "", 1, False) and message in err


@pytest.mark.parametrize(
    "command",
    [
        "assess --size 30 --splits 2 --aggregate macro",
        "assess --budget 90 --costs costs.txt --splits 2",
        "report --size 30 --splits 2 --aggregate macro --output r.html",
        "experiments --output results --selector uniform --fraction 0.1 --probes 3 --seeds 1",
    ],
)
def test_other_commands_read_logs(run, command):
    for column in range(12):
        write_run(
            Path("runs"), f"m{column}", tasks_of(column % 7), metrics=lambda value, _: {"acc": value, "acc_norm": 0}
        )
    np.savetxt("costs.txt", np.arange(600) % 5 + 0.5)
    status, out, err = run(f"{command} runs --metric acc")
    assert (status, err) == (0, "") and "Read 600 examples of 2 tasks and 12 probes" in out


def test_log_text_stays_text(run):
    task, name = "-t $(touch x)'", "evil\n1  0.99\x1b[2J"
    for column in range(2):
        write_run(Path("runs"), f"{name}{column}", {task: CORRECT[:, column]})
    said = [run(line)[1] for line in ("select runs --size 30 --output c.npz", "export c.npz --output s.json")]
    assert f"--tasks={task}" in shlex.split(said[1].splitlines()[1])
    said.append(run("score c.npz runs")[1])
    assert "\x1b" not in "".join(said) and len(said[2].splitlines()) == 4
    assert json.loads(run("score c.npz runs --json")[1])["models"][0]["name"] == f"{name}0"


@pytest.mark.parametrize("with_ids", [False, True])
def test_tables_and_arrays_of_subset_runs_and_full_runs(run, with_ids):
    coreset = rankcore.select(CORRECT[:, :4], 50, higher_is_better=True, example_ids=IDS if with_ids else None)
    coreset.save("c.npz")
    np.save("subset.npy", CORRECT[coreset.indices, 4])
    np.save("full.npy", CORRECT[:, 4:6])
    frame = pd.DataFrame({"id": IDS if with_ids else range(600), "correct": CORRECT[:, 4]})
    frame[::-1].to_csv("turned.csv", index=False)
    frame.iloc[coreset.indices[::-1]].assign(model="x").to_csv("long.csv", index=False)
    models = json.loads(run("score c.npz subset.npy full.npy turned.csv long.csv --json")[1])["models"]
    assert [model["name"] for model in models] == ["subset", "full[0]", "full[1]", "turned", "x"]
    assert_allclose([model["score"] for model in models], coreset.score(CORRECT[coreset.indices][:, [4, 4, 5, 4, 4]]))


def test_without_chances_there_are_no_bounds_and_no_gate_is_passed(run):
    np.save("x.npy", CORRECT[:, 0])
    rankcore.select(CORRECT, 20, method="greedy").save("c.npz")
    with pytest.warns(UserWarning, match="records no chances"):
        assert json.loads(run("score c.npz x.npy --json")[1])["models"][0]["low"] is None
        assert run("compare c.npz x.npy x.npy --margin 0.5")[0] == 4


def test_tasks_weights_costs_and_gaps_reach_select(run):
    weights, costs, values = np.arange(600) % 3 + 0.5, np.arange(600) % 7 + 1, CORRECT[:, :4].astype(float)
    values[::5, 1] = np.nan
    pd.DataFrame(values, pd.Index(IDS, name="id"), list("abcd")).to_csv("x.csv")
    for name, own in ("task", TASKS), ("weight", weights), ("tokens", costs):
        pd.DataFrame({"id": IDS, name: own})[::-1].to_csv(f"{name}.csv", index=False)
    options = "--tasks task.csv --aggregate macro --example-weights weight.csv --costs tokens.csv --allow-missing"
    status, _, err = run(f"select x.csv --budget 200 --output c.npz {options}")
    assert (status, err) == (0, "")
    keywords = {"tasks": TASKS, "aggregate": "macro", "example_weights": weights, "costs": costs, "allow_missing": True}
    assert rankcore.load("c.npz") == rankcore.select(
        values, budget=200, example_ids=IDS, probe_names=list("abcd"), **keywords
    )


def scores_in(output):
    return [model["score"] for model in json.loads(output[1])["models"]]


def test_the_probabilities_in_logs_are_used_unasked(run):
    errors, given = sure_models(600, 10)
    for column, folder in enumerate(["new", *["probes"] * 8, "new"]):
        write_run(Path(folder), f"m{column}", {"t": 1.0 - errors[:, column]}, probabilities={"t": given[:, column]})
    assert "with probabilities" in run("select probes --size 60 --output c.npz")[1]
    coreset = rankcore.load("c.npz")
    correct, given = (each[coreset.indices][:, [0, -1]] for each in (~errors, given))
    assert scores_in(run("score c.npz new --json")) == pytest.approx(coreset.score(correct, given))
    assert scores_in(run("score c.npz new --json --no-probabilities")) == pytest.approx(coreset.score(correct))
    assert coreset.score(correct, given) != pytest.approx(coreset.score(correct))
    run("select probes --size 60 --output c.npz --no-probabilities")
    assert rankcore.load("c.npz").link is None


def test_probabilities_come_in_a_file_of_their_own_or_beside_the_losses(run):
    errors, given = sure_models(2000, 14)
    for name, columns in {"probes": slice(1, -1), "best": 0, "worst": -1}.items():
        np.save(f"{name}.npy", errors[:, columns])
        np.save(f"{name}_p.npy", given[:, columns])
        np.savez(f"{name}.npz", losses=errors[:, columns], probabilities=given[:, columns])
    run("select probes.npy --probabilities probes_p.npy --size 100 --output c.npz")
    run("select probes.npz --size 100 --output beside.npz")
    coreset = rankcore.load("c.npz")
    assert coreset == rankcore.load("beside.npz")
    expected = coreset.score(*(each[coreset.indices][:, [0, -1]] for each in (errors, given)))
    files = "best.npy worst.npy --probabilities best_p.npy --probabilities worst_p.npy --json"
    for results in files, "best.npz worst.npz --json":
        assert scores_in(run(f"score c.npz {results}")) == pytest.approx(expected)
        assert json.loads(run(f"compare c.npz {results}")[1])["difference"] == pytest.approx(expected[1] - expected[0])
    assert json.loads(run("assess probes.npz --size 100 --splits 4 --json")[1])["uses_probabilities"]
    assert "once for each" in run("score c.npz best.npy worst.npy --probabilities best_p.npy")[2]
    assert "not both" in run("score c.npz best.npy --probabilities best_p.npy --no-probabilities")[2]


@pytest.mark.parametrize("command", ["score", "compare"])
@pytest.mark.parametrize("full", [False, True])
def test_files_that_contradict_each_other_are_refused(run, command, full):
    coreset = rankcore.select(CORRECT[:, :4], 100, higher_is_better=True)
    coreset.save("c.npz")
    results = pd.DataFrame({"id": IDS, "correct": CORRECT[:, 4]}).iloc[slice(None) if full else coreset.indices]
    for name, rows in {"one": results, "same": results, "reversed": results[::-1]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    assert run(f"{command} c.npz one.csv same.csv")[0] == 0
    status, _, error = run(f"{command} c.npz one.csv reversed.csv")
    assert status == 1
    assert "one.csv and reversed.csv have other ids, or their ids in different orders" in error
    for kind in "accuracy", "reward":
        np.savez(kind, losses=results["correct"].to_numpy()[:, None], loss_kind=kind)
    assert "measure both alike" in run(f"{command} c.npz accuracy.npz reward.npz")[2]


@pytest.mark.parametrize("with_ids", [False, True])
@pytest.mark.parametrize("full", [False, True])
def test_probabilities_with_ids_are_matched_beside_results_without(run, with_ids, full):
    errors, given = sure_models(600, 14)
    ids = IDS if with_ids else None
    coreset = rankcore.select(errors[:, 1:], 100, probabilities=given[:, 1:], example_ids=ids)
    coreset.save("c.npz")
    rows = slice(None) if full else coreset.indices
    np.save("new.npy", errors[rows, 0])
    pd.DataFrame({"id": ids or range(600), "new": given[:, 0]}).iloc[rows][::-1].to_csv("sure.csv", index=False)
    expected = coreset.score(errors[coreset.indices, 0], given[coreset.indices, 0])
    assert expected != pytest.approx(coreset.score(errors[coreset.indices, 0]))
    assert scores_in(run("score c.npz new.npy --probabilities sure.csv --json")) == pytest.approx([expected])


def test_a_table_may_have_gaps_outside_the_subset(run):
    coreset = rankcore.select(CORRECT[:, :4], 100, higher_is_better=True, example_ids=IDS)
    coreset.save("c.npz")
    results = pd.DataFrame({"id": IDS, "base": CORRECT[:, 4]})
    results["new"] = pd.Series(CORRECT[:, 6]).iloc[coreset.indices]
    results.to_csv("results.csv", index=False)
    expected = coreset.score(CORRECT[coreset.indices][:, [4, 6]])
    assert scores_in(run("score c.npz results.csv --json")) == pytest.approx(expected)
    assert_allclose(coreset.score(results), expected)
    results.loc[coreset.indices[3], "new"] = np.nan
    results.to_csv("results.csv", index=False)
    assert f"'new' has no result for the id 'q{coreset.indices[3]}'" in run("score c.npz results.csv")[2]


def test_costs_and_weights_come_beside_the_losses(run):
    amounts = {"costs": 1 + np.arange(600) % 10, "example_weights": 1 + np.arange(600) % 3}
    np.savez("probes.npz", losses=1 - CORRECT, **amounts)
    assert run("select probes.npz --budget 500 --output c.npz")[0] == 0
    assert rankcore.load("c.npz") == rankcore.select(1 - CORRECT, budget=500, **amounts)


def test_a_shared_subset_remembers_each_fidelitys_logs(run, coreset):
    for column, name in enumerate("abcd"):
        write_run(Path("few-shot"), name, tasks_of(column), shots="An example. ")
    for name, each in zip(("zero", "few"), rankcore.select_shared(["probes", "few-shot"], 100), strict=True):
        each.save(f"{name}.npz")
    assert run("score zero.npz new")[0] == 0
    assert "other prompts than the probes" in run("score few.npz new")[2]
