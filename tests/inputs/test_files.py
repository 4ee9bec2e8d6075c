import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

from rankcore.inputs.files import read_labels, read_losses

LOSSES = np.random.default_rng(0).random((40, 3)).astype(np.float32)
LABELS = np.arange(40) % 4
ARCHIVES = [".npz", ".safetensors", ".pt"]
BINARY_FORMATS = [".npy", ".parquet", *ARCHIVES]


def save_arrays(path, **arrays):
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".safetensors":
        safetensors.numpy.save_file(arrays, path)
    else:
        torch = pytest.importorskip("torch")
        torch.save({name: torch.from_numpy(array) for name, array in arrays.items()}, path)
    return path


def save_losses(path, losses):
    if path.suffix == ".npy":
        np.save(path, losses)
    elif path.suffix == ".parquet":
        pyarrow.parquet.write_table(pa.table(list(losses.T), ["a", "b", "c"]), path)
    else:
        save_arrays(path, losses=losses)
    return path


@pytest.mark.parametrize("suffix", BINARY_FORMATS)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.uint8])
def test_values_and_dtype_survive(tmp_path, suffix, dtype):
    losses = (2 * LOSSES).astype(dtype)
    assert_array_equal(read_losses(save_losses(tmp_path / f"x{suffix}", losses)).losses, losses, strict=True)


def test_npy_is_memory_mapped(tmp_path):
    assert isinstance(read_losses(save_losses(tmp_path / "x.npy", LOSSES)).losses, np.memmap)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".safetensors"])
def test_bfloat16(tmp_path, suffix):
    losses = LOSSES.astype(ml_dtypes.bfloat16)
    assert_array_equal(read_losses(save_losses(tmp_path / f"x{suffix}", losses)).losses, losses, strict=True)


def test_a_bare_bfloat16_tensor_that_requires_grad(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save(torch.from_numpy(LOSSES).bfloat16().requires_grad_(), tmp_path / "x.pt")
    assert_array_equal(read_losses(tmp_path / "x.pt").losses, LOSSES.astype(ml_dtypes.bfloat16), strict=True)


def test_tasks_come_along_if_each_example_has_one(tmp_path):
    tasks = np.array(["sums", "words"])
    np.savez(tmp_path / "each.npz", losses=LOSSES, tasks=tasks.repeat(20))
    np.savez(tmp_path / "names.npz", losses=LOSSES, tasks=tasks)
    assert_array_equal(read_losses(tmp_path / "each.npz").tasks, tasks.repeat(20))
    assert read_losses(tmp_path / "names.npz").tasks is None


def test_names_ids_and_labels_come_along(tmp_path):
    arrays = {"losses": LOSSES, "labels": LABELS, "ids": np.arange(40) + 7, "model_names": [b"a", b"b", b"c"]}
    table = read_losses(save_arrays(tmp_path / "x.npz", groups=[0, 0, 1], **arrays))
    assert table.probe_names == ("a", "b", "c")
    assert_array_equal(table.labels, LABELS)
    assert_array_equal(table.example_ids, arrays["ids"])


@pytest.mark.parametrize("suffix", ARCHIVES)
def test_key_is_needed_only_among_several_matrices(tmp_path, suffix):
    assert_array_equal(read_losses(save_arrays(tmp_path / f"x{suffix}", valid=LOSSES, labels=LABELS)).losses, LOSSES)
    path = save_arrays(tmp_path / f"y{suffix}", train=LOSSES + 1, valid=LOSSES)
    with pytest.raises(ValueError, match=r"--key.*'valid' \(40, 3\)"):
        read_losses(path)
    assert_array_equal(read_losses(path, key="valid").losses, LOSSES)


@pytest.mark.parametrize("suffix", ARCHIVES)
def test_one_vector_for_each_probe(tmp_path, suffix):
    table = read_losses(save_arrays(tmp_path / f"x{suffix}", a=LOSSES[:, 0], b=LOSSES[:, 1], labels=LABELS))
    assert_array_equal(table.losses, LOSSES[:, :2])
    assert_array_equal(table.labels, LABELS)
    assert table.probe_names == ("a", "b")


@pytest.mark.parametrize("suffix", BINARY_FORMATS)
@pytest.mark.parametrize(
    "damage",
    [lambda content: content[: len(content) // 2], lambda content: b"", lambda content: b"<html>Not found</html>"],
    ids=["truncated", "empty", "foreign"],
)
def test_damaged_files_are_refused_in_one_line(tmp_path, suffix, damage):
    path = save_losses(tmp_path / f"x{suffix}", LOSSES)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=rf"x\{suffix}: this is not a") as refusal:
        read_losses(path)
    assert "\n" not in str(refusal.value)


class MakesFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".pt"])
def test_objects_are_not_unpickled(tmp_path, suffix):
    path, marker = tmp_path / f"x{suffix}", tmp_path / "unpickled"
    if suffix == ".pt":
        pytest.importorskip("torch")
        path.write_bytes(pickle.dumps(MakesFile(marker), protocol=2))
    else:
        save_losses(path, np.array([MakesFile(marker)]))
    with pytest.raises(ValueError, match="never loaded"):
        read_losses(path)
    assert not marker.exists()


@pytest.mark.parametrize("options", [{"key": "losses"}, {"header": False}, {"id_column": "id"}])
def test_an_option_of_another_format_is_refused(tmp_path, options):
    with pytest.raises(ValueError, match="applies only to"):
        read_losses(save_losses(tmp_path / "x.npy", LOSSES), **options)


def test_unknown_and_missing_files(tmp_path):
    (tmp_path / "x.docx").touch()
    with pytest.raises(ValueError, match=r"must end in one of \.npy"):
        read_losses(tmp_path / "x.docx")
    with pytest.raises(FileNotFoundError):
        read_losses(tmp_path / "x.npy")


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("3\n1\n3\n", [3, 1, 3]),
        ("\ufeffdigit\r\n3\r\n1\r\n\r\n", [3, 1]),
        ("3.0e+00\n1.0e+00\n", [3, 1]),
        ("Classes, as of May\ndigit\n3\n1\n", [3, 1]),
        ("Families of models\n\nres net\nres net\nvit\n", ["res net", "res net", "vit"]),
        ("cat\ndog\n", ["cat", "dog"]),
        ("Group\t\nresnet\t\nvit\t\n", ["resnet", "vit"]),
        ("label\ntench, a fish\ndog\n", ["tench, a fish", "dog"]),
    ],
)
def test_labels_from_text(tmp_path, text, labels):
    (tmp_path / "labels.txt").write_bytes(text.encode())
    assert read_labels(tmp_path / "labels.txt").tolist() == labels


@pytest.mark.parametrize("top", ["", "My groups\n", "My groups\n\nmodel;group\n", "net;family\n"])
@pytest.mark.parametrize("separator", ";,\t |")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_groups_beside_their_probes_names(tmp_path, top, separator, encoding):
    (tmp_path / "groups.txt").write_text(f"{top}m0;7\nm1;7\nm2;8\n".replace(";", separator), encoding)
    assert read_labels(tmp_path / "groups.txt") == {"m0": 7, "m1": 7, "m2": 8}


def test_labels_from_npy(tmp_path):
    assert_array_equal(read_labels(save_losses(tmp_path / "labels.npy", LABELS)), LABELS)


def test_labels_must_be_one_column_beside_their_ids(tmp_path):
    (tmp_path / "labels.csv").write_text("0,cat,tabby\n1,dog,pug\n")
    with pytest.raises(ValueError, match="several columns"):
        read_labels(tmp_path / "labels.csv")
    with pytest.raises(ValueError, match="one vector"):
        read_labels(save_losses(tmp_path / "labels.npy", LOSSES))


def test_importing_the_readers_loads_no_format_library():
    script = "import sys, rankcore.inputs.files; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pyarrow", "safetensors", "ml_dtypes", "torch", "pandas"} & set(loaded)


def test_an_archive_names_its_kind_of_loss(tmp_path):
    np.savez(tmp_path / "probes.npz", losses=np.eye(3), loss_kind="error")
    assert read_losses(tmp_path / "probes.npz").loss_kind == "error"


def test_labels_in_a_workbook(tmp_path):
    pd.DataFrame({"id": ["a", "b"], "label": [3, 4]}).to_excel(tmp_path / "labels.xlsx", index=False)
    assert read_labels(tmp_path / "labels.xlsx") == {"a": 3, "b": 4}
