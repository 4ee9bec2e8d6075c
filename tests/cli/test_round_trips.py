"""Logs in, a subset out, the new runs' logs in: with the real harnesses, their dummy models, and no network."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rankcore
from rankcore.cli import main

pytestmark = pytest.mark.slow

# Each harness takes seconds to import, so one process runs several of its command lines.
IN_TURN = """
import functools, importlib.metadata, json, os, sys
# A harness that set out to look up a host would end here.
sys.addaudithook(lambda event, details: event == "socket.getaddrinfo" and os._exit(99))
if "lm-eval" in sys.argv[1]:
    # Most of a run's time goes to listing the harness's own tasks.
    from lm_eval.tasks import TaskManager
    TaskManager.__init__ = functools.partialmethod(TaskManager.__init__, include_defaults=False)
for sys.argv in json.loads(sys.argv[1]):
    [command] = importlib.metadata.entry_points(group="console_scripts", name=sys.argv[0])
    try:
        command.load()()
    except SystemExit as exit:
        assert not exit.code, sys.argv
"""


def harness(*lines):
    home = str(Path("home").absolute())
    settings = dict.fromkeys(["HF_HOME", "LM_HARNESS_CACHE_PATH", "XDG_DATA_HOME", "XDG_CACHE_HOME"], home)
    settings |= {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "INSPECT_DISPLAY": "none"}
    commands = json.dumps([shlex.split(line) if isinstance(line, str) else line for line in lines])
    done = subprocess.run([sys.executable, "-c", IN_TURN, commands], env=os.environ | settings, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(line.split()) == status, capsys.readouterr()
        return capsys.readouterr()[status == 1]

    return run


def scores(run, line):
    return {model["name"]: model["score"] for model in json.loads(run(f"score {line} --json"))["models"]}


def write_lm_eval_tasks():
    Path("tasks").mkdir()
    choice = {"output_type": "multiple_choice", "doc_to_choice": "choices", "doc_to_target": "answer"}
    choice["metric_list"] = [{"metric": "acc"}, {"metric": "acc_norm"}]
    text = {"output_type": "loglikelihood_rolling", "doc_to_target": "question"}
    tasks = {"toy_sums": (40, choice), "toy_words": (20, choice), "text": (20, text)}
    tasks["shots"] = 20, choice | {"num_fewshot": 2, "fewshot_split": "test"}
    for name, (size, own) in tasks.items():
        rows = ({"question": f"{name}\u2028{'and ' * k}", "choices": ["a", "bb"], "answer": k % 2} for k in range(size))
        Path(f"tasks/{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        data = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": f"tasks/{name}.jsonl"}}}
        task = {"task": name, **data, "test_split": "test", "doc_to_text": "question", **own}
        Path(f"tasks/{name}.yaml").write_text(json.dumps(task))
    macro = [{"metric": "acc", "weight_by_size": False}]
    group = {"group": "toy", "task": ["toy_sums", "toy_words"], "aggregate_metric_list": macro}
    Path("tasks/toy.yaml").write_text(json.dumps(group))


def test_lm_eval(run):
    pytest.importorskip("lm_eval")
    write_lm_eval_tasks()
    full = "lm-eval --model dummy --tasks toy,shots,text --include_path tasks --log_samples --output_path probes"
    harness(*(f"{full} --model_args model=m{k} --seed {k},0,0,0 --cache_requests true" for k in range(2)))
    figures = json.loads(next(Path("probes/m0").glob("results*")).read_text())["results"]

    assert "'acc', 'acc_norm'" in run("select probes --only-tasks toy --size 20 --output toy.npz", 1)
    said = run("select probes --only-tasks toy --metric acc --size 20 --output toy.npz")
    assert "60 examples of 2 tasks and 2 probes ('m0', 'm1') by 'acc,none', with probabilities; higher" in said
    assert "scores 'toy' by the mean of task means" in said
    run("select probes --only-tasks toy --metric acc --size 60 --aggregate macro --output whole.npz")
    assert_allclose(scores(run, "whole.npz probes")["m0"], figures["toy"]["acc,none"])
    for metric in "word_perplexity", "bits_per_byte":
        run(f"select probes --only-tasks text --metric {metric} --size 20 --output text.npz")
        assert_allclose(scores(run, "text.npz probes")["m0"], figures["text"][f"{metric},none"])

    command = run("export toy.npz --for lm-eval --output samples.json").splitlines()[1]
    command = command.replace("MODEL_ARGS", "model=new")
    run("select probes --only-tasks shots --metric acc --size 8 --output shots.npz")
    said = run("export shots.npz --output shots.json").splitlines()
    assert "drawn at random" in said[3] and said[-1].endswith("--any-prompts")
    samples = json.loads(Path("samples.json").read_text())
    Path("unsorted.json").write_text(json.dumps({task: ids[::-1] for task, ids in samples.items()}))
    harness(
        command,
        f"{command} --samples unsorted.json --output_path unsorted",
        f"{command} --cache_requests true --output_path cached",
        said[1].replace("MODEL_ARGS", "model=new") + " --output_path shot-runs",
    )

    coreset, logged = rankcore.load("toy.npz"), {}
    for task in samples:
        with next(Path("subset-runs/new").glob(f"samples_{task}_*")).open("rb") as file:
            logged |= {f"{task}:{line['doc_id']}": line["acc"] for line in map(json.loads, file)}
    assert sorted(logged) == sorted(coreset.example_ids)
    assert scores(run, "toy.npz subset-runs") == {"new": coreset.score([logged[each] for each in coreset.example_ids])}
    assert "Passed" in run("compare toy.npz probes/m0 subset-runs --margin 0.9")
    assert "other documents" in run("score toy.npz unsorted", 1)
    assert "other documents" in run("score toy.npz cached", 1)
    assert "other prompts" in run("score shots.npz shot-runs", 1)
    assert list(scores(run, "shots.npz shot-runs --any-prompts")) == ["new"]


def test_inspect(run):
    read_eval_log = pytest.importorskip("inspect_ai.log").read_eval_log
    shutil.copy(Path(__file__).parents[1] / "support/inspect_tasks.py", "tasks.py")
    sums = "inspect eval tasks.py@sums --model mockllm/a"
    harness(
        "inspect eval tasks.py@sums tasks.py@odd --model mockllm/a,mockllm/b --log-dir probes",
        "inspect eval tasks.py@sums tasks.py@odd --model mockllm/c --log-dir probes --log-format json",
        "inspect eval tasks.py@repeated --model mockllm/a --log-dir repeated",
        f"{sums} -T failing=3 --log-dir failed",
        f"{sums} -T failing=3 --fail-on-error --log-dir stopped",
        f"{sums} -T turned=true --log-dir turned",
        f"{sums} --limit 3 --log-dir limited",
    )
    table = rankcore.read_losses("probes")
    assert (table.probe_names, table.stated_direction()) == (("mockllm/a", "mockllm/b", "mockllm/c"), True)
    assert (table.example_ids[13], table.costs[13]) == ("sums:1", len("0 + ") * 30)
    for log in map(read_eval_log, Path("probes").iterdir()):
        own = table.losses[table.tasks == log.eval.task, table.probe_names.index(log.eval.model)]
        assert_allclose(own.mean(), log.results.scores[0].metrics["accuracy"].value)
    assert "'match,mean', 'match,max', 'style.length,mean'" in run("select repeated --size 3 --output x.npz", 1)
    for score in read_eval_log(next(Path("repeated").iterdir())).results.scores:
        metric = "match" if score.scorer == "match" else f"style.{score.name}"
        own = rankcore.read_losses("repeated", metric=f"{metric},{score.reducer}").losses
        assert_allclose(own.mean(), next(iter(score.metrics.values())).value)

    # Each of these ids would match another one too, if it were exported as it is.
    ids = ["odd:a*", "odd:[x]", "odd: lead", "odd:7", "odd:odd:1", "odd:$(touch hacked)", "sums:2", "odd:a,b"]
    rows = np.array([list(table.example_ids).index(each) for each in ids])
    commands = []
    for name, count in ("ids.json", 8), ("ids.txt", 6):
        some = rows[:count]
        fields = {"example_ids": table.example_ids[some], "higher_is_better": True, **table.source.coreset_fields(some)}
        rankcore.Coreset(some, np.full(count, 1 / count), len(table.losses), **fields).save(f"{name}.npz")
        command = run(f"export {name}.npz --for inspect --output {name}").splitlines()[1].replace("MODEL", "mockllm/a")
        words = subprocess.run(f"printf '%s\\0' {command}", shell=True, capture_output=True, text=True, check=True)
        commands.append([*words.stdout.split("\0")[:-1], "--log-dir", f"{name}-runs"])
    assert "hold commas" in run("export ids.json.npz --output commas.txt", 1)
    harness(*commands)
    for name, count in ("ids.json", 8), ("ids.txt", 6):
        assert sorted(rankcore.read_losses(f"{name}-runs").example_ids) == sorted(ids[:count])
        assert_allclose(rankcore.load(f"{name}.npz").score(f"{name}-runs"), table.losses[rows[:count], 0].mean())
    assert not Path("hacked").exists()

    run("select probes --budget 1500 --output cheap.npz")
    assert table.costs[rankcore.load("cheap.npz").indices].sum() <= 1500
    run("select probes --only-tasks sums --size 16 --output sums.npz")
    assert list(scores(run, "sums.npz probes")) == list(table.probe_names)
    assert "no result for 1 of the coreset's 16 documents of its task, such as 'sums:3'" in run(
        "score sums.npz failed", 1
    )
    assert "its status is 'error'" in run("score sums.npz stopped", 1)
    assert "other documents" in run("score sums.npz turned", 1)
    assert "no result for 13" in run("score sums.npz limited", 1)
    for path in next(Path("probes").glob("*.eval")), next(Path("probes").glob("*.json")):
        path.write_bytes(path.read_bytes()[:-300])
        assert f"{path}: this is not a log of Inspect" in run(f"score sums.npz {path}", 1)
