import dataclasses
import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rankcore
from rankcore.cli import main
from tests.support import ROOT

torch = pytest.importorskip("torch")
Image = pytest.importorskip("PIL.Image")

from rankcore.torch import probe_file  # noqa: E402
from rankcore.torch.data import open_dataset  # noqa: E402

QUICK = "--count 3 --steps 2 --batch-size 8 --space-option stages=2 --output losses.npz"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.fixture
def tree(tmp_path):
    rng = np.random.default_rng(0)
    for name, count in {"ann": 12, "bo": 6, "cy": 1}.items():
        (tmp_path / "faces" / name).mkdir(parents=True)
        for k in range(count):
            Image.fromarray(rng.integers(256, size=(20, 16, 3), dtype=np.uint8)).save(
                tmp_path / f"faces/{name}/{k}.png"
            )
    return tmp_path / "faces"


def saved():
    with np.load("losses.npz") as file:
        return dict(file)


def test_select_reads_the_output_and_names_the_examples(run):
    status, out, err = run(f"probe {QUICK} --seed 3 --json")
    summary, arrays, splits = json.loads(out), saved(), open_dataset(seed=3)
    assert (status, err, arrays["losses"].shape) == (0, "", (599, 3))
    assert summary["probe_names"] == arrays["probe_names"].tolist()
    assert summary["mean_losses"] == pytest.approx(arrays["losses"].mean(0), rel=1e-4)
    assert np.array_equal(arrays["labels"], splits.labels)
    assert run("select losses.npz --size 20 --method stratified --output subset.npz")[0] == 0
    coreset = rankcore.load("subset.npz")
    assert np.array_equal(coreset.example_ids, splits.ids[coreset.indices])


def test_a_store_gives_the_same_losses_again(run):
    assert run(f"probe {QUICK} --loss error")[0] == 0
    expected = saved()["losses"]
    assert set(np.unique(expected)) == {0, 1}
    for _ in range(2):
        assert run(f"probe {QUICK} --loss error --store store")[0] == 0
        assert np.array_equal(saved()["losses"], expected)
    assert run(f"probe {QUICK} --loss error --store store --class-count 3")[0] == 1
    assert np.array_equal(saved()["losses"], expected)


def test_faces_from_a_tree(run, tree):
    status, out, _ = run(
        f"probe faces {QUICK} --resolution 8 --min-per-class 2 --margin-loss cosface --balance-classes"
    )
    arrays = saved()
    assert status == 0 and "3 probes on 12 images of 2 classes" in out
    assert [name.split("/")[0] for name in arrays["example_ids"]] == arrays["classes"][arrays["labels"]].tolist()
    assert all((tree / name).is_file() for name in arrays["example_ids"])


def test_diverged_probes_are_named_and_left_out(run, monkeypatch):
    def spoiling(*arguments, real=probe_file.train_probes, **options):
        probes = real(*arguments, **options)
        return dataclasses.replace(probes, losses=probes.losses * np.resize([1, np.nan], len(probes.names)))

    monkeypatch.setattr(probe_file, "train_probes", spoiling)
    summary = json.loads(run(f"probe {QUICK} --json")[1])
    assert len(summary["diverged"]) == 1 and summary["diverged"][0] not in saved()["probe_names"]
    assert saved()["losses"].shape == (599, 2) and np.isfinite(saved()["losses"]).all()
    assert "1 of 2 probes diverged" in run(f"probe {QUICK} --count 2")[2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("absent", "absent: No such file"),
        ("faces --resolution 8", "cy/0.png is cut short"),
        ("--threads 0", "threads must be"),
        ("--count 1", "count must be"),
        ("--space resnet", "space must be one of"),
        ("--space-option colour=red", "no option 'colour'"),
        ("--loss hinge", "loss must be"),
        ("--margin-loss sphere", "'arcface', 'cosface'"),
        ("--epochs 1", "not both"),
        ("--class 1 --class-count 2", "not both"),
        ("--class 1 --class cat", "no class 'cat'"),
        ("--max-cost 1", "cost"),
        ("--device abacus", "abacus"),
        ("--output losses.csv", "end in .npz"),
        ("--output absent/losses.npz", "a folder that exists"),
        ("--store losses.npz", "--store"),
    ],
)
def test_a_refusal_is_one_line_and_touches_no_output(run, tree, options, cause):
    (tree / "cy/0.png").write_text("no image")
    Path("losses.npz").write_text("earlier")
    status, out, err = run(f"probe {QUICK} {options}")
    assert (status, out, err.count("\n")) == (1, "", 1) and cause in err
    assert Path("losses.npz").read_text() == "earlier"
    assert sorted(path.name for path in Path().iterdir()) == ["faces", "losses.npz"]


def test_help_does_not_import_torch():
    code = "import sys, rankcore.cli; rankcore.cli.main(['probe', '--help']); sys.exit('torch' in sys.modules)"
    assert "--count" in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout


@pytest.mark.slow
def test_the_example_ranks_its_candidates(capsys):
    with probe_file.using_threads(1):  # which also undoes the example's own setting
        result = runpy.run_path(str(ROOT / "examples/rank_candidates.py"))
    assert len(result["scores"]) == 6 and "Kendall tau" in capsys.readouterr().out
    assert rankcore.metrics.kendall_tau(result["scores"], result["full"]) > 0.7


def test_a_single_value_is_one_choice(run):
    assert run(f"probe {QUICK} --space-option widths=8 --space-option blocks=plain")[0] == 0
    assert all(name.startswith("plain") and "w8k" in name for name in np.load("losses.npz")["probe_names"])
