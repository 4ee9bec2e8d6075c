import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rankcore
from rankcore.cli import main

N = 400
ERRORS = (np.random.default_rng(0).random((N, 1)) < [0.5, 0.1, 0.9, 0.6]).astype(int)
# A candidate is a file that holds its error rate, or what it does in place of answering.
SCRIPT = """
import sys, time
candidate, *files = sys.argv[1:]
examples = (open(files[0]) if files else sys.stdin).read().split()
with open("calls.txt", "a") as log:
    log.writelines(f"{candidate}\\t{each}\\n" for each in examples)
kind = open(candidate).read()
if kind == "crash":
    sys.exit("out of \\x1b[31mmemory")
if kind == "hang":
    time.sleep(600)
special = {"chatty": ["loading"], "mean": [0.5], "nan": ["nan"] * len(examples)}
losses = special.get(kind) or [int(each.lstrip("q")) % 100 < 100 * float(kind) for each in examples]
if files:
    print("loading")
print(*losses, sep="\\n", file=open(files[1], "w") if files else sys.stdout)
"""
PROGRAM = f"{shlex.quote(sys.executable)} -IS evaluate.py"
COMMAND = ["--command", f"{PROGRAM} {{candidate}}", "--examples", str(N)]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("evaluate.py").write_text(SCRIPT)
    for name, content in {"a": "0.6", "b": "0.1", "c": "0.9"}.items():
        Path(name).write_text(content)
    pd.DataFrame(ERRORS, columns=list("pqrs")).to_csv("errors.csv", index=False)
    return lambda *words: (main(["race", *words]), *capsys.readouterr())


def calls():
    return Path("calls.txt").read_text().splitlines()


def test_a_command_finds_the_best_and_gets_no_example_twice(run):
    status, out, err = run("a", "b", "c", *COMMAND, "--json")
    result = json.loads(out)
    assert (status, err, result["best"], result["decided"]) == (0, "", "b", True)
    assert result["candidates"][0]["estimate"] == pytest.approx(0.1)
    assert len(set(calls())) == len(calls()) == result["evaluations"] < 2 * N


def test_names_stay_one_word_and_files_carry_examples_and_losses(run):
    name = "it's $(touch made); {examples} *"
    Path(name).write_text("0.95")
    Path("ids.txt").write_text("".join(f"q{each}\r\n" for each in range(N)), "utf-8-sig")
    Path("field.txt").write_text(f"{name}\n\na\n")
    command = f"{PROGRAM} {{candidate}} {{examples}} {{output}}"
    out = run("--candidates-file", "field.txt", "--command", command, "--examples", "ids.txt", "--higher-is-better")[1]
    assert out.startswith(f"Best: {name}, at 95%") and not Path("made").exists()
    assert f"{name}\tq0" in calls()


@pytest.mark.parametrize(
    ("kind", "cause"),
    [("crash", "status 1, and last printed: out of"), ("chatty", "'loading'"), ("mean", "1 numbers"), ("nan", "nan")],
)
def test_a_candidate_that_fails_is_reported(run, kind, cause):
    Path("bad").write_text(kind)
    with pytest.warns(UserWarning, match="failed"):
        status, out, _ = run("bad", "b", *COMMAND)
    assert status == 0 and out.startswith("Best: b,") and cause in out.splitlines()[-1] and "\x1b" not in out


def test_a_run_that_hangs_is_ended(run):
    Path("bad").write_text("hang")
    status, _, err = run("bad", *COMMAND, "--timeout", "0.2")
    assert status == 1 and "more than 0.2 seconds" in err


def test_a_journal_resumes_but_not_for_another_file_or_command(run):
    words = "a", "b", *COMMAND, "--journal", "race.jsonl"
    first, made = run(*words), len(calls())
    assert run(*words) == first and len(calls()) == made
    Path("b").write_text("0.9")
    assert run(*words)[1].startswith("Best: a,")
    status, _, err = run(*words, "--command", f"{PROGRAM} ./{{candidate}}")
    assert status == 1 and "the command" in err


def test_a_replay_is_the_librarys_race(run):
    pytest.importorskip("matplotlib")
    options = "--seed 3 --top 2 --confidence 0.9 --loss-range 0 1 --call-cost 20 --json --plot race.svg"
    result = json.loads(run("--replay", "errors.csv", *options.split())[1])
    terms = {"seed": 3, "top": 2, "confidence": 0.9, "loss_range": (0, 1), "call_cost": 20}
    expected = rankcore.race(lambda model, rows: ERRORS[rows, model], range(4), N, **terms)
    assert (result["winners"], result["evaluations"]) == (["q", "p"], expected.evaluations)
    assert "<svg" in Path("race.svg").read_text()


def test_a_replay_takes_its_direction_from_its_names(run):
    pd.DataFrame(1 - ERRORS, columns=list("pqrs")).to_csv("accuracy.csv", index=False)
    assert run("--replay", "accuracy.csv")[1].startswith("Best: q,")
    assert run("r", "s", "--replay", "accuracy.csv")[1].startswith("Best: s,")


def test_costs_and_a_budget_give_strict_json(run):
    Path("costs.txt").write_text("s,1\nr,1\nq,9\np,1\n")
    out = run("--replay", "errors.csv", "--costs", "costs.txt", "--max-cost", "5", "--budget", "30", "--json")[1]
    result = json.loads(out, parse_constant=pytest.fail)
    assert not result["decided"] and result["evaluations"] <= 30 and result["best"] in result["running"]
    assert [result["candidates"][-1][key] for key in ("name", "fate", "estimate")] == ["q", "too costly", None]


def test_weights_and_probes_are_matched_by_id(run):
    ids = [f"q{each}" for each in range(N)]
    Path("ids.txt").write_text("\n".join(ids))
    Path("weights.txt").write_text("".join(f"q{each},{int(each % 100 < 20)}\n" for each in reversed(range(N))))
    pd.DataFrame(ERRORS, columns=list("pqrs")).assign(id=ids)[::-1].to_csv("probes.csv", index=False)
    words = "--examples", "ids.txt", "--example-weights", "weights.txt", "--probes", "probes.csv", "--json"
    assert json.loads(run("a", "b", *COMMAND, *words)[1])["candidates"][0]["estimate"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["a"], "--command with --examples"),
        (COMMAND, "at least one candidate"),
        (["a", "a", *COMMAND], "stands twice"),
        (["a", *COMMAND, "--command", PROGRAM], "{candidate}"),
        (["a", *COMMAND, "--command", "no-such-program {candidate}"], "no such program"),
        (["a", *COMMAND, "--command", f"{PROGRAM} {{candidate}} | tail"], "without a shell"),
        (["a", *COMMAND, "--command", f"{PROGRAM} '{{candidate}}"], "closing quotation"),
        (["a", *COMMAND, "--examples", "absent.txt"], "absent.txt: No such file"),
        ([*COMMAND, "--candidates-file", "absent.txt"], "absent.txt: No such file"),
        (["a", *COMMAND, "--plot", "race.gif"], ".png"),
        (["v", "--replay", "errors.csv"], "no model 'v'"),
    ],
)
def test_a_refusal_is_one_line_and_runs_nothing(run, words, cause):
    status, out, err = run(*words, "--journal", "race.jsonl")
    assert (status, out, err.count("\n")) == (1, "", 1) and cause in err
    assert not Path("calls.txt").exists() and not Path("race.jsonl").exists()
