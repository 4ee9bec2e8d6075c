import dataclasses
import json

import numpy as np
import pytest
from scipy import stats

pytest.importorskip("torch")
pytest.importorskip("sklearn")

from rankcore.cli import main
from rankcore.experiments import describe, run_experiments, training
from rankcore.experiments.grid import GridPoint
from rankcore.experiments.named_task import named_task
from rankcore.store.reader import LossStore
from rankcore.torch import Fidelity, probe_trainer
from rankcore.torch.probe_file import using_threads

SPACE = {"stages": 2, "depths": 1, "widths": (4, 6), "kernels": 3, "blocks": "plain"}
GRID = {"selectors": ["uniform", "gradient-matching"], "fractions": [0.1], "probes": [2], "seeds": 2}
EXAMPLES = 100


@pytest.fixture(scope="module")
def task():
    counts = {"architectures": 10, "references": 5, "candidates": 8}
    return named_task("macro", SPACE, None, {"max_per_class": 45}, {"steps": 2}, {"steps": 8}, 0, **counts)


@pytest.fixture(scope="module")
def finished(task, tmp_path_factory):
    folder = tmp_path_factory.mktemp("space")
    with using_threads(1):
        results = run_experiments(task, folder, **GRID)
    records = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()[1:]]
    return folder, results, records


def of_kind(records, kind):
    return [each["of"] | each["figures"] for each in records if each["of"]["kind"] == kind]


def test_no_example_is_both_searched_on_and_tested_on(task):
    assert (len(task.evaluation), len(task.test)) == (EXAMPLES, 50)
    assert not set(task.evaluation.indices) & set(task.test.indices)


def test_the_gap_is_between_the_pool_and_its_retrained_references(finished):
    folder, results, records = finished
    low = np.asarray(LossStore(folder / "pool").table().losses).mean(0)[:5]
    high = [each["loss"] for each in of_kind(records, "retrained")[:5]]
    assert results.gap[0]["kendall_tau"].value == pytest.approx(stats.kendalltau(low, high).statistic)
    assert all("high_fidelity_distance" in row for row in results.ranking)


def test_search_outcomes(task, finished):
    folder, results, records = finished
    table, layout = LossStore(folder / "pool").table(), training.described(task, 0)[0]
    means = np.asarray(table.losses).mean(0, np.float64)
    accuracies = {each["architecture"]: each["accuracy"] for each in of_kind(records, "retrained")}
    timings = np.median([[each["making"], each["evaluating"]] for each in of_kind(records, "timing")], 0)
    searches = of_kind(records, "search")
    assert len(searches) == 2 * 3 * 2
    for each in searches:
        ranked = layout.split(GridPoint("", 2, 10, each["repeat"])).ranked
        winner = ranked[np.abs(means[ranked] - each["loss"]).argmin()]
        assert each["loss"] == pytest.approx(means[winner])
        assert each["regret"] == pytest.approx(means[winner] - means[ranked].min())
        assert each["accuracy"] == accuracies[table.probe_names[winner]]
        probes = 2 if each["selector"] == "gradient-matching" else 0
        assert each["example_evaluations"] == probes * EXAMPLES + each["scored"] * each["subset"]
        assert each["seconds"] >= timings @ [probes + each["scored"], each["example_evaluations"] / EXAMPLES] - 1e-9
    shapes = {(each["budget"], each["selector"]): (each["scored"], each["subset"]) for each in searches}
    assert (shapes["equal candidates", "uniform"], shapes["equal candidates", "all examples"]) == ((8, 10), (8, 100))
    own = [each["accuracy"] for each in searches if (each["budget"], each["selector"]) == ("equal compute", "uniform")]
    assert results.search[-1]["accuracy_deviation"] == pytest.approx(np.std(own, ddof=1))
    assert "equal compute" in describe(results)


def test_equal_compute_turns_the_probes_cost_into_examples(task, finished, monkeypatch):
    monkeypatch.setattr(training.TrainedPool, "rates", lambda _: (1000.0, 1000.0))
    rows = run_experiments(dataclasses.replace(task, candidates=5), finished[0], **GRID).search
    rows = {row["selector"]: row for row in rows if (row["candidates"], row["budget"]) == (5, "equal compute")}
    # The budget is 2 x 101 for the probes and 5 x 11 for the candidates.
    assert {name: (row["scored"].value, row["subset"].value) for name, row in rows.items()} == {
        "gradient-matching": (5, 10),
        "uniform": (5, 50),
        "all examples": (2, 100),
    }


def test_a_finished_run_trains_nothing_and_another_task_is_refused(task, finished, monkeypatch):
    folder, results, _ = finished
    monkeypatch.setattr(probe_trainer, "train", None)
    assert run_experiments(task, folder, **GRID).as_dict()["ranking"] == results.as_dict()["ranking"]
    for name, value in {"high": Fidelity(9), "test": [task.test[0]], "loss": "error"}.items():
        with pytest.raises(ValueError, match=f"another {name}"):
            run_experiments(dataclasses.replace(task, **{name: value}), folder, **GRID)


def test_the_command_on_a_supernet(tmp_path, capsys):
    line = (
        f"experiments --output {tmp_path / 'run'} --space supernet --space-option stages=1 --space-option width=4 "
        "--data-option max_per_class=20 --low steps=2 --high epochs=1 --architectures 10 --references 4 "
        "--candidates 6 --strategy evolution --seeds 1 --selector quadrature --fraction 0.2 --json --probes"
    )
    assert main([*line.split(), "3"]) == 1
    assert "fewer than 8 of the 10 models" in capsys.readouterr().err and not (tmp_path / "run").exists()
    assert main([*line.split(), "2"]) == 0
    results = json.loads(capsys.readouterr().out)
    assert [len(results[name]) for name in ("ranking", "gap", "search")] == [1, 1, 4]
