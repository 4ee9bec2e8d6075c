import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import rankcore
from rankcore.inputs.files import read_losses
from rankcore.store.reader import LossStore, Manifest
from rankcore.store.writer import writing
from tests.support import FIXTURES, ROOT

LOSSES = np.random.default_rng(0).random((200, 4), np.float32)
NAMES = ("a", "b", "c", "d")
DIGESTS = np.uint64(2**64 - 1) - np.arange(200, dtype=np.uint64)


def manifest():
    return Manifest(len(LOSSES), "error", "", "data", labelled=True)


@pytest.fixture
def folder(tmp_path):
    with writing(tmp_path / "store", manifest()) as writer:
        writer.begin(dict.fromkeys(NAMES, "model"), NAMES)
        writer.label(0, np.arange(200) % 5)
        for name, column in zip(NAMES, LOSSES.T, strict=True):
            writer.append(name, column)
        writer.end(NAMES)
    return tmp_path / "store"


@pytest.fixture
def cases():
    pytest.importorskip("torch")
    from tests.support import torch_cases

    return torch_cases


@pytest.fixture
def collect(cases, tmp_path):
    from rankcore.torch import collect_losses

    def call(models, dataset=None, **options):
        return collect_losses(models, dataset or cases.tensors(), out=tmp_path / "out", batch_size=10, **options)

    return call


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("opened", [str, Path, LossStore])
def test_select_reads_a_store(folder, opened):
    coreset = rankcore.select(opened(folder), 20, method="stratified")
    expected = rankcore.select(LOSSES, 20, method="stratified", labels=np.arange(200) % 5)
    np.testing.assert_array_equal(coreset.indices, expected.indices)
    assert (coreset.probe_names, coreset.loss_kind) == (NAMES, "error")


def test_the_command_reads_a_store(folder, tmp_path):
    command = ["select", folder, "--size", "20", "--output", tmp_path / "coreset.npz"]
    subprocess.run([sys.executable, "-m", "rankcore", *command], check=True)
    assert rankcore.load(tmp_path / "coreset.npz") == rankcore.select(folder, 20)
    with pytest.raises(ValueError, match="--key"):
        read_losses(folder, key="losses")


def test_the_documented_layout_is_read_in_place(folder):
    table = LossStore(folder).table()
    np.testing.assert_array_equal(np.fromfile(folder / "losses.f32", "<f4").reshape(4, 200).T, LOSSES)
    with (folder / "losses.f32").open("r+b") as file:
        file.write(np.float32(7).tobytes())
    assert table.losses[0, 0] == 7
    assert not table.losses.flags.writeable
    np.testing.assert_array_equal(LossStore(folder).columns(["d", "b"]), LOSSES[:, [3, 1]])


@pytest.mark.parametrize("name", ["losses.f32", "labels.i64", "manifest.json"])
def test_a_truncated_store_is_refused(folder, name):
    os.truncate(folder / name, (folder / name).stat().st_size - 4)
    with pytest.raises(ValueError, match=r"truncated|damaged"):
        rankcore.select(folder, 20)
    with pytest.raises(ValueError, match=r"truncated|damaged"), writing(folder, manifest()):
        pass


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"version": 4}, "upgrade"), ({"format": "other"}, "not a loss store"), ({"n": "x"}, "damaged")],
)
def test_another_format_is_refused(folder, change, cause):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=cause):
        LossStore(folder)


def test_other_files_are_left_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    for path in tmp_path, tmp_path / "notes":
        with pytest.raises(ValueError, match="not a loss store"), writing(path, manifest()):
            pass
        with pytest.raises(ValueError, match="not a loss store"):
            LossStore(path)
    assert contents(tmp_path) == {"notes": b"mine"}


def write_nothing(folder):
    with writing(folder, manifest()):
        pass


def test_a_second_writer_is_refused(folder):
    with writing(folder, manifest()):
        with pytest.raises(ValueError, match="another collection"):
            write_nothing(folder)
        with (
            multiprocessing.get_context("spawn").Pool(1) as pool,
            pytest.raises(ValueError, match="another collection"),
        ):
            pool.apply(write_nothing, [folder])
        assert LossStore(folder).probe_names == NAMES
    write_nothing(folder)


@pytest.mark.parametrize("damage", ["none", "short", "zeros"])
def test_an_unfinished_probe_resumes_unless_its_rows_were_lost(folder, damage):
    with writing(folder, manifest()) as writer:
        writer.begin({"e": "model"}, ["e"])
        writer.append("e", LOSSES[:50, 0])
    if damage != "none":
        os.truncate(folder / "losses.f32", 4 * 830 + 1)
    if damage == "zeros":
        os.truncate(folder / "losses.f32", 4 * 850)
    with writing(folder, manifest()) as writer:
        assert writer.rows("e") == (50 if damage == "none" else 0)
    with pytest.raises(ValueError, match="lacks the losses of 'e'"):
        rankcore.select(folder, 20)
    np.testing.assert_array_equal(LossStore(folder).table(partial=True).losses, LOSSES)


def watched(models):
    """Returns a list that gains the batch's size at each forward pass."""
    sizes = []
    for model in models:
        model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    return sizes


KILLED = """
import os, signal, sys
from rankcore.torch import collect_losses
from tests.support.torch_cases import Augmented, networks

models, calls = networks(4), []
die = lambda: os.kill(os.getpid(), signal.SIGKILL)
models[2].register_forward_pre_hook(lambda *_: die() if len(calls) == 6 else calls.append(1))
collect_losses([lambda each=each: each for each in models], Augmented(), out=sys.argv[1], batch_size=10, memory=600)
"""


def test_a_killed_collection_resumes_with_nothing_recomputed_or_lost(cases, collect, tmp_path):
    from rankcore.torch import collect_losses

    killed = subprocess.run([sys.executable, "-c", KILLED, tmp_path / "out"], cwd=ROOT)
    assert killed.returncode == -signal.SIGKILL
    assert LossStore(tmp_path / "out").unfinished == ("probe 2", "probe 3")
    with pytest.raises(ValueError, match="'probe 3' from another model"):
        collect([*cases.networks(3), cases.network(9)], cases.Augmented())
    sizes = watched(models := cases.networks(4))
    losses = collect(models, cases.Augmented())
    assert sum(sizes) == 2 * 40 + 4 * 10  # The missing rows, and one batch to verify each probe.
    np.testing.assert_array_equal(losses, collect_losses(models, cases.Augmented(), batch_size=10))
    np.testing.assert_array_equal(LossStore(tmp_path / "out").table().labels, cases.tensors().tensors[1])


def test_further_probes(cases, collect, tmp_path):
    sizes = watched(models := cases.networks(4))
    collect(models[:2])
    collect(models[:3])
    last = collect({"extra": models[3]})
    assert sum(sizes) == 4 * cases.N + 2 * 10
    table = LossStore(tmp_path / "out").table()
    assert table.probe_names == ("probe 0", "probe 1", "probe 2", "extra")
    np.testing.assert_allclose(table.losses, cases.plain_losses(models), rtol=1e-5)
    np.testing.assert_array_equal(last, table.losses[:, 3:])


def test_other_models_data_or_losses_are_refused(cases, collect, tmp_path):
    torch = pytest.importorskip("torch")
    collect(cases.networks())
    before, changed = contents(tmp_path / "out"), cases.tensors()
    changed.tensors[0][41, 2] += 1
    for models, options, cause in [
        (cases.networks()[::-1], {}, "another model"),
        ({"new": cases.network(8), "probe 1": cases.network(9)}, {"memory": 0}, "another model"),
        (cases.networks(), {"autocast": torch.bfloat16}, "another autocast"),
        (cases.networks(), {"dataset": changed}, "other data"),
        (cases.networks(), {"dataset": list(changed)[:50]}, "100 examples"),
        (cases.networks(), {"loss": "error"}, "not 'error'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            collect(models, **options)
    assert contents(tmp_path / "out") == before


def test_another_lambda_seed_or_label_is_refused(cases, collect):
    dataset, options = cases.Augmented(), {"loss": lambda outputs, targets: outputs[:, 0]}
    collect(cases.networks(1), dataset, **options)
    with pytest.raises(ValueError, match=r"another loss \('<lambda"):
        collect(cases.networks(1), dataset, loss=lambda outputs, targets: outputs[:, 1])
    with pytest.raises(ValueError, match="other data"):
        collect(cases.networks(1), dataset, seed=1, **options)
    dataset.dataset.tensors[1][2] += 1  # A row that the fingerprint does not sample.
    with pytest.raises(ValueError, match="labels from row 0 differ"):
        collect(cases.networks(2), dataset, **options)


def test_a_failed_first_call_can_be_mended(cases, collect):
    with pytest.raises(ValueError, match="one value for each"):
        collect(cases.networks(), loss=lambda outputs, targets: outputs.mean())
    np.testing.assert_allclose(collect([cases.network(9)]), cases.plain_losses([cases.network(9)]), rtol=1e-5)


def test_factories_give_the_same_model_again_or_are_trusted(cases, collect):
    factories = [lambda: cases.nn.Linear(4, 6)] * 2
    first = collect(factories)
    assert not np.array_equal(first[:, 0], first[:, 1])
    np.testing.assert_array_equal(collect(factories), first)
    np.testing.assert_array_equal(collect([pytest.fail] * 2, names=first.probe_names, verify=False), first)
    with pytest.raises(ValueError, match="pass names"):
        collect(factories, verify=False)


def test_select_leaves_out_a_diverged_probe(cases, collect, tmp_path):
    with pytest.warns(UserWarning, match="'nan' diverged"):
        losses = collect({"a": cases.network(0), "nan": cases.Poisoned(), "b": cases.network(1)})
    assert np.isnan(losses[:, 1]).all()
    with pytest.warns(UserWarning, match="leaving out 'nan'"):
        assert rankcore.select(tmp_path / "out", 10) == rankcore.select(losses[:, [0, 2]], 10)


def test_the_matrix_is_never_in_memory(cases, tmp_path):
    from rankcore.torch import collect_losses

    n, model = 100_000, cases.nn.Identity()
    dataset = cases.data.TensorDataset(*(each[:1].expand(n, *each.shape[1:]) for each in cases.tensors().tensors))
    options = {"loss": lambda outputs, _: outputs[:, 0], "batch_size": 2048}
    collect_losses([model], cases.tensors(), out=tmp_path / "warm", **options)
    tracemalloc.start()
    try:
        losses = collect_losses([model] * 8, dataset, out=tmp_path / "out", **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < losses.nbytes / 8


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_format_version_stays_readable(version):
    path = FIXTURES / f"store_v{version}"
    expected, labels = np.float32(np.arange(12)[:, None] * [1, 5, 7] % 12 / 4), np.arange(12) % 3
    table = LossStore(path).table()
    np.testing.assert_array_equal(table.losses, expected)
    np.testing.assert_array_equal(table.labels, labels)
    np.testing.assert_array_equal(table.example_digests, DIGESTS[:12] if version > 1 else None)
    np.testing.assert_array_equal(table.probabilities, expected / 4 if version > 2 else None)
    coreset = rankcore.select(path, 6, method="stratified")
    assert (coreset.probe_names, coreset.loss_kind) == (("a", "b", "c"), "cross_entropy")
    assert coreset.indices.tolist() == rankcore.select(expected, 6, method="stratified", labels=labels).indices.tolist()


@pytest.mark.parametrize("loss", ["cross_entropy", "error"])
def test_stale_losses_are_refused_but_another_batch_size_is_not(cases, collect, tmp_path, loss):
    from rankcore.torch import collect_losses

    models = [cases.network(0), cases.networks(2)]
    first = collect(models, loss=loss)
    options = {"dataset": cases.tensors(), "loss": loss, "out": tmp_path / "out"}
    np.testing.assert_array_equal(collect_losses(models, **options), first)
    with pytest.raises(ValueError, match="other losses for 'probe 0'"):
        collect_losses(models, forward=lambda model, batch: (-model(batch[0]), batch[1]), **options)
    models[0].register_forward_hook(lambda _, inputs, outputs: -outputs)
    with pytest.raises(ValueError, match="other losses for 'probe 0'"):
        collect_losses(models, **options)


def test_a_loss_with_other_settings_is_refused_for_a_further_probe(cases, collect):
    collect({"a": cases.network(0)}, loss=cases.nn.CrossEntropyLoss(reduction="none"))
    with pytest.raises(ValueError, match="another loss function"):
        collect({"b": cases.network(1)}, loss=cases.nn.CrossEntropyLoss(reduction="none", label_smoothing=0.1))


@pytest.mark.parametrize("changed", ["indices", "files"])
def test_a_change_between_the_sampled_examples_is_refused(cases, collect, changed):
    inner = cases.Counted(cases.tensors())
    inner.files = [f"{row}.png" for row in range(cases.N)]
    dataset = cases.data.Subset(inner, list(range(cases.N)))
    collect(cases.networks(1), dataset)
    (dataset.indices if changed == "indices" else inner.files)[2] = 0
    with pytest.raises(ValueError, match="other data"):
        collect(cases.networks(1), dataset)


def test_only_an_interruption_leaves_the_store_unfinished(cases, collect, tmp_path):
    def interrupted():
        raise KeyboardInterrupt

    collect(cases.networks(2))
    with pytest.raises(RuntimeError, match="shapes"):
        collect({"bad": cases.nn.Linear(7, 6)})
    assert rankcore.select(tmp_path / "out", 10).probe_names == ("probe 0", "probe 1")
    with pytest.raises(KeyboardInterrupt):
        collect({"c": interrupted, "d": interrupted})
    assert LossStore(tmp_path / "out").unfinished == ("c", "d")
    with pytest.warns(UserWarning, match="unfinished 'c', 'd'"):
        collect({"e": cases.network(5)})


@pytest.mark.parametrize(
    ("version", "name"),
    [(1, "losses.f32"), (2, "losses.f32"), (2, "labels.i64"), (2, "digests.u64"), (3, "probabilities.f32")],
)
def test_a_changed_number_is_refused(tmp_path, version, name):
    folder = shutil.copytree(FIXTURES / f"store_v{version}", tmp_path / "store")
    content = bytearray((folder / name).read_bytes())
    content[-8] ^= 1
    (folder / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        rankcore.select(folder, 6)


@pytest.mark.parametrize("damaged", [False, True])
def test_a_probe_resumes_only_if_its_probabilities_are_whole(tmp_path, damaged):
    wanted, given = Manifest(12, "error", "", "data", False, has_probabilities=True), np.float32(np.arange(12) / 16)
    with writing(tmp_path, wanted) as writer:
        writer.begin({"a": "model"}, ["a"])
        writer.append("a", given[:5] < 0.5, given[:5])
    if damaged:
        (tmp_path / "probabilities.f32").write_bytes(bytes(20))
    with writing(tmp_path, wanted) as writer:
        rows = writer.rows("a")
        assert rows == (0 if damaged else 5)
        writer.begin({"a": "model"}, ["a"])
        writer.append("a", given[rows:] < 0.5, given[rows:])
        writer.end(["a"])
    np.testing.assert_array_equal(LossStore(tmp_path).probabilities(["a"])[:, 0], given)


def test_a_changed_name_is_refused(folder):
    path = folder / "manifest.json"
    path.write_text(path.read_text().replace('"a"', '"z"'))
    with pytest.raises(ValueError, match="damaged"):
        LossStore(folder)


def test_a_store_of_version_1_takes_a_further_probe(tmp_path):
    folder = shutil.copytree(FIXTURES / "store_v1", tmp_path / "store")
    expected = np.column_stack([LossStore(folder).table().losses, LOSSES[:12, 0]])
    with writing(folder, LossStore(folder).manifest) as writer:
        writer.begin({"new": "model"}, ["new"])
        writer.append("new", LOSSES[:12, 0])
        writer.end(["new"])
    np.testing.assert_array_equal(LossStore(folder).table().losses, expected)
    assert None not in [probe.checksum for probe in LossStore(folder).manifest.probes]


def test_digests_arrive_in_batches_and_refuse_a_changed_example(folder):
    with writing(folder, manifest()) as writer:
        writer.digest(0, DIGESTS[:70])
        writer.digest(100, DIGESTS[100:])
    assert LossStore(folder).table().example_digests is None
    with writing(folder, manifest()) as writer:
        writer.digest(50, DIGESTS[50:])
        with pytest.raises(ValueError, match="example 199 differs"):
            writer.digest(198, DIGESTS[[198, 0]])
    np.testing.assert_array_equal(LossStore(folder).table().example_digests, DIGESTS)


def test_digests_without_losses_do_not_bind_the_folder(tmp_path):
    for digests in DIGESTS[::-1], DIGESTS:
        with writing(tmp_path, manifest()) as writer:
            writer.digest(0, digests)
    np.testing.assert_array_equal(np.fromfile(tmp_path / "digests.u64", "<u8"), DIGESTS)
