"""Reading lm-evaluation-harness's logs."""

import gzip
import json
import math
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rankcore
from rankcore import read_losses
from rankcore.inputs.logs import lm_eval_samples
from tests.support.harness_logs import sha, write_run
from tests.support.synthetic import errors

CORRECT = 1 - errors(100, 5)
NAMES = ("org/a", "org/b", "org/c")


def tasks_of(column):
    return {"high_law": CORRECT[:60, column], "maths": CORRECT[60:, column]}


@pytest.fixture
def logs(tmp_path):
    for column, name in enumerate(NAMES):
        write_run(
            tmp_path / "probes", name, tasks_of(column), group_subtasks={"all": ["law", "maths"], "law": ["high_law"]}
        )
    return tmp_path / "probes"


@pytest.fixture
def coreset(logs):
    return rankcore.select(logs, 30)


def chosen(coreset):
    rows = np.sort(coreset.indices)
    return {"high_law": rows[rows < 60].tolist(), "maths": (rows[rows >= 60] - 60).tolist()}


def samples_of(logs, name="org__b"):
    return next((logs / name).glob("samples_maths*"))


def test_a_folder_gives_values_names_tasks_and_direction(logs):
    table = read_losses(logs)
    assert_array_equal(table.losses, CORRECT[:, :3])
    assert (table.probe_names, table.stated_direction(), table.costs) == (NAMES, True, None)
    assert list(table.example_ids[59:61]) == ["high_law:59", "maths:0"]
    assert list(table.tasks) == ["high_law"] * 60 + ["maths"] * 40


def test_the_hashes_that_coresets_store_never_change(logs):
    assert read_losses(logs).source.document_hashes[0] == 2227164279659326087


def test_a_results_file_is_its_run_and_a_samples_file_its_task(logs):
    assert_array_equal(read_losses(next((logs / "org__b").glob("results*"))).losses, CORRECT[:, 1:2])
    assert_array_equal(read_losses(samples_of(logs)).losses, CORRECT[60:, 1:2])


@pytest.mark.parametrize("pattern", ["high_law", "law", "high*"])
def test_tasks_are_chosen_by_name_group_or_wildcard(logs, pattern):
    assert_array_equal(read_losses(logs, only_tasks=pattern).losses, CORRECT[:60, :3])
    with pytest.raises(ValueError, match="no task 'art': choose from 'all', 'law', 'high_law', 'maths'"):
        read_losses(logs, only_tasks="art")


def test_a_folder_is_not_a_model(tmp_path):
    write_run(tmp_path, "/models/x", tasks_of(0), arguments={"dtype": "half", "token": "hf_secret"})
    for second, (task, values) in enumerate(tasks_of(1).items(), 1):
        write_run(tmp_path, "/models/x", {task: values}, second=second, arguments={"dtype": "int8"})
    write_run(tmp_path, "./y", tasks_of(2))
    write_run(tmp_path, "./y", tasks_of(3), second=7)
    table = read_losses(tmp_path)
    assert dict(zip(table.probe_names, table.losses.T.tolist(), strict=True)) == {
        "/models/x (dtype=half)": CORRECT[:, 0].tolist(),
        "/models/x (dtype=int8)": CORRECT[:, 1].tolist(),
        "./y (2026-03-01T10-00-00)": CORRECT[:, 2].tolist(),
        "./y (2026-03-01T10-00-07)": CORRECT[:, 3].tolist(),
    }


def test_a_later_run_replaces_a_trial_but_no_earlier_one_hides_it(logs):
    trial = {"ids": {"high_law": [0, 1], "maths": [0, 1]}}
    write_run(logs, "org/d", tasks_of(4), **trial)
    write_run(logs, "org/d", tasks_of(3), second=1)
    write_run(logs, "org/a", {"maths": CORRECT[60:, 4]}, second=1)
    table = read_losses(logs)
    assert_array_equal(table.losses, np.c_[np.r_[CORRECT[:60, 0], CORRECT[60:, 4]], CORRECT[:, 1:4]])
    assert [each.endswith("which a later run replaces") for each in table.left_out] == [True, True]
    write_run(logs, "org/d", tasks_of(4), second=2, **trial)
    with pytest.raises(ValueError, match=r"02\.000000\.jsonl: it has no result for 58 of the 60"):
        read_losses(logs)


def test_missing_results_are_refused_or_nan(logs):
    write_run(logs, "org/d", {"maths": CORRECT[60:, 3]})
    with pytest.raises(ValueError, match=r"org__d.*no run of the task 'high_law'.*--only-tasks.*--allow-missing"):
        read_losses(logs)
    assert_array_equal(read_losses(logs, allow_missing=True).losses[:, 3], np.r_[[np.nan] * 60, CORRECT[60:, 3]])


def test_an_open_choice_is_listed_and_the_coreset_remembers_it(tmp_path):
    def metrics(value, name):
        return {"exact_match": value if name == "strict" else 1 - value, "brier": 0.5}

    for column, name in enumerate(NAMES):
        directions = {task: {"exact_match": True, "brier": False} for task in tasks_of(0)}
        write_run(
            tmp_path, name, tasks_of(column), filters=("loose", "strict"), metrics=metrics, higher_is_better=directions
        )
    with pytest.raises(ValueError, match="'exact_match,loose', 'brier,loose', 'exact_match,strict', 'brier,strict'"):
        read_losses(tmp_path)
    with pytest.raises(ValueError, match=r"among 'exact_match,loose', 'exact_match,strict' \(--metric"):
        read_losses(tmp_path, metric="exact_match")
    assert read_losses(tmp_path, metric="brier,loose").stated_direction() is False
    rankcore.select(read_losses(tmp_path, metric="exact_match,strict"), 30).save(tmp_path / "coreset.npz")
    coreset = rankcore.load(tmp_path / "coreset.npz")
    assert_array_equal(coreset.score(tmp_path), coreset.score(CORRECT[coreset.indices, :3]))
    with pytest.raises(ValueError, match="by the metric 'exact_match,loose'"):
        coreset.score(read_losses(tmp_path, metric="exact_match,loose"))


def test_each_task_takes_the_first_metric_that_it_has(tmp_path):
    for second, (task, name) in enumerate([("high_law", "acc"), ("maths", "exact_match"), ("text", "wer")]):
        values = {task: tasks_of(0).get(task, [1])}
        write_run(tmp_path, "a", values, second=second, metrics=lambda value, _, name=name: {name: value, "f": 0})
    assert_array_equal(read_losses(tmp_path, metric=["acc", "exact_match", "f"]).losses[:, 0], [*CORRECT[:, 0], 0])
    with pytest.raises(ValueError, match="differ in direction or scale"):
        read_losses(tmp_path, metric=["acc", "exact_match", "wer"])


@pytest.mark.parametrize(("name", "base"), [("word_perplexity", math.e), ("bits_per_byte", 2)])
def test_pairs_of_a_perplexity_are_a_weighted_mean(tmp_path, name, base):
    write_run(tmp_path, "a", {"text": [[-6.0, 2], [-8.0, 8], [0, 0]]}, metrics=lambda value, _: {name: value})
    table = read_losses(tmp_path)
    assert_allclose(base ** np.average(table.losses[:, 0], weights=table.example_weights), math.exp(14 / 10))
    assert table.stated_direction() is False


def test_what_is_no_mean_is_refused(tmp_path):
    def metrics(value, _):
        return {"f1": [value, 1], "median": value}

    configs = {"t": {"metric_list": [{"metric": "median", "aggregation": "median"}]}}
    write_run(tmp_path, "a", {"t": [0, 0.5, 7]}, metrics=metrics, configs=configs)
    with pytest.raises(ValueError, match=r"'f1' has no single number for each document, but values such as \[0, 1\]"):
        read_losses(tmp_path, metric="f1")
    with pytest.raises(ValueError, match="'median' is not the mean"):
        read_losses(tmp_path, metric="median")


def test_booleans_long_lines_and_compression(tmp_path, monkeypatch):
    monkeypatch.setattr(lm_eval_samples, "BLOCK_BYTES", 100)
    write_run(tmp_path, "a", {"t": [True, 0, 0.5, False]}, ids={"t": [2, 0, 3, 1]}, shots="x" * 5000)
    path = next(tmp_path.glob("a/samples*"))
    path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    assert read_losses(tmp_path).losses[:, 0].tolist() == [1, 0, 0.5, 0]


def test_memory_does_not_grow_with_the_prompts(tmp_path):
    write_run(tmp_path, "a", {"t": [1] * 400}, shots="x" * 25_000)
    tracemalloc.start()
    read_losses(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < next(tmp_path.glob("a/samples*")).stat().st_size / 4


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-40], "the line at byte [0-9,]+ is cut short"),
        (lambda content: content[: content.rindex(b'{"doc_id')], "it has 39 documents, and its results file counts 40"),
        (lambda content: b"", "it has 0 documents"),
        (lambda content: content * 2, "it has the doc_id 0 twice"),
        (lambda content: b'{"question": 1}\n', "a line has no doc_id"),
        (lambda content: b"[1, 2]\n", "the line at byte 0 is .* no sample"),
        (lambda content: bytes(range(256)), "this is not a samples file"),
        (lambda content: content.replace(b'"doc_hash": "', b'"doc_hash": 1, "x": "'), "the line at byte 0 is"),
    ],
)
def test_a_damaged_samples_file_is_named(logs, damage, message):
    (path := samples_of(logs)).write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"org__b.{path.name}: {message}"):
        read_losses(logs)


@pytest.mark.parametrize("content", ['{"results": {"a', "[]", '{"name": "other"}'])
def test_a_damaged_results_file_is_named(logs, content):
    (path := next(logs.glob("org__b/results*"))).write_text(content)
    with pytest.raises(ValueError, match=f"org__b.{path.name}: this is not a results file"):
        read_losses(logs)


def test_half_of_a_run_is_refused(logs):
    samples_of(logs).unlink()
    with pytest.raises(ValueError, match=r"org__b.results.*: its samples_maths_.* is missing"):
        read_losses(logs)
    next(logs.glob("org__b/results*")).unlink()
    with pytest.raises(ValueError, match=r"org__b.samples_high_law.*: there is no results_"):
        read_losses(logs)


def test_a_run_without_samples_is_left_out(logs):
    write_run(logs, "org/d", {}, task_hashes={})
    assert read_losses(logs).left_out[0].endswith("a run without --log_samples")
    with pytest.raises(ValueError, match="run it with --log_samples"):
        read_losses(logs / "org__d")


def test_the_probe_with_other_documents_is_named(logs):
    write_run(logs, "org/a", tasks_of(0), documents={"high_law": range(60), "maths": range(39, -1, -1)})
    with pytest.raises(ValueError, match=r"org__a.samples_maths.*other documents .* 40 of 100 ids"):
        read_losses(logs)


def test_subset_runs_and_full_runs_score_alike(tmp_path, coreset):
    write_run(tmp_path / "new", "full", tasks_of(3) | {"art": [1]})
    write_run(tmp_path / "new", "subset", tasks_of(4), ids=chosen(coreset))
    write_run(tmp_path / "new", "unrelated", {"art": [1]})
    expected = coreset.score(CORRECT[coreset.indices, 3:])
    assert_array_equal(coreset.score(tmp_path / "new"), expected)
    assert_allclose(coreset.score(read_losses(tmp_path / "new/subset")), expected[1:])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda ids: {"ids": {task: own[::-1] for task, own in ids.items()}, "documents": ids}, "other documents"),
        (
            lambda ids: {"ids": ids, "documents": {task: range(len(own)) for task, own in ids.items()}},
            "other documents",
        ),
        (lambda ids: {"ids": {task: range(len(own)) for task, own in ids.items()}}, "no result for|no row with"),
        (lambda ids: {"ids": ids, "shots": "other examples"}, "other prompts"),
    ],
    ids=["unsorted", "cached", "limited", "few-shot"],
)
def test_a_wrong_run_is_never_scored(tmp_path, coreset, fault, message):
    write_run(tmp_path / "new", "x", tasks_of(3), **fault(chosen(coreset)))
    for results in tmp_path / "new", read_losses(tmp_path / "new"):
        with pytest.raises(ValueError, match=message):
            coreset.score(results)


def test_an_older_harness_counts_a_subset_run_as_full(tmp_path):
    hashes = "".join(2 * sha(f"t question\u2028{doc_id}") + sha("1") for doc_id in (1, 3))
    logged = {"n-samples": {"t": {"original": 4, "effective": 4}}, "task_hashes": {"t": sha(hashes)}}
    write_run(tmp_path, "a", {"t": [0, 1, 0, 0.5]}, ids={"t": [1, 3]}, **logged)
    assert read_losses(tmp_path).losses[:, 0].tolist() == [1, 0.5]


def test_a_data_set_of_another_size_is_refused(tmp_path, coreset):
    write_run(tmp_path / "new", "x", tasks_of(3) | {"maths": [1] * 41})
    with pytest.raises(ValueError, match="'maths' has 41 documents in full, and that of the probes 40"):
        coreset.score(tmp_path / "new")


def test_other_prompts_pass_if_asked_for_or_if_the_probes_differ_too(tmp_path, logs, coreset):
    write_run(tmp_path / "new", "x", tasks_of(3), shots="<user>")
    table = read_losses(tmp_path / "new", coreset=coreset, any_prompts=True)
    assert coreset.score(table) == coreset.score(CORRECT[coreset.indices, 3])
    write_run(logs, "org/chat", tasks_of(4), shots="[INST]")
    assert read_losses(logs).source.notes == ("The runs' prompts differ, so those of later runs will not be checked.",)
    mixed = rankcore.select(logs, 30)
    assert mixed.score(tmp_path / "new") == mixed.score(CORRECT[mixed.indices, 3])


def test_a_coreset_from_an_array_takes_doc_ids_for_its_rows(tmp_path):
    coreset = rankcore.select(CORRECT[:, :3], 30, method="uniform", higher_is_better=True)
    coreset.export(tmp_path / "samples.json", "lm-eval", task="t")
    write_run(tmp_path / "new", "x", {"t": CORRECT[:, 3]}, ids=json.loads((tmp_path / "samples.json").read_text()))
    assert coreset.score(tmp_path / "new") == coreset.score(CORRECT[coreset.indices, 3])
    with pytest.raises(ValueError, match="the coreset has no ids"):
        coreset.score(read_losses(tmp_path / "new"))


def test_a_table_of_the_only_task_needs_just_the_doc_ids(tmp_path, logs):
    coreset = rankcore.select(read_losses(logs, only_tasks="maths"), 10)
    (tmp_path / "x.csv").write_text("doc_id,acc\n" + "".join(f"{k},{CORRECT[60 + k, 3]}\n" for k in coreset.indices))
    assert coreset.score(tmp_path / "x.csv") == coreset.score(CORRECT[60 + coreset.indices, 3])


def test_inspect_is_an_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "inspect_ai", None)
    (tmp_path / "run.eval").touch()
    with pytest.raises(ImportError, match="pip install inspect-ai"):
        read_losses(tmp_path)


def test_refining_keeps_the_metric_and_the_hashes(tmp_path, logs, coreset):
    write_run(tmp_path / "new", "x", tasks_of(3), metrics=lambda value, _: {"acc": value, "acc_norm": 0})
    refined = rankcore.refine(coreset, logs, tmp_path / "new", size=40)
    assert refined.source == coreset.source
    assert_array_equal(refined.document_hashes, read_losses(logs).source.document_hashes[refined.indices])
