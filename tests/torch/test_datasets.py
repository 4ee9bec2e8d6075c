import gzip
import struct

import numpy as np
import pytest

torch = pytest.importorskip("torch")
Image = pytest.importorskip("PIL.Image")

from rankcore.torch.data import ImageFiles, open_dataset  # noqa: E402

PIXELS = np.random.default_rng(0).integers(256, size=(36, 3, 32, 32), dtype=np.uint8)
LABELS = np.arange(36, dtype=np.uint8) % 3


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def write_idx(folder, suffix=""):
    for part, rows in {"train": slice(30), "t10k": slice(30, 36)}.items():
        for kind, array in {"images-idx3": PIXELS[rows, 0, :6, :4], "labels-idx1": LABELS[rows]}.items():
            (folder / f"{part}-{kind}-ubyte{suffix}").write_bytes(gzip.compress(idx(array)) if suffix else idx(array))


def write_cifar(folder, classes=10):
    labels = [LABELS] if classes == 10 else [19 - LABELS, 97 + LABELS]
    records = np.column_stack([*labels, PIXELS.reshape(36, -1)])
    train = [f"data_batch_{k}.bin" for k in range(1, 6)] if classes == 10 else ["train.bin"]
    for name, part in zip(train, np.split(records[:30], len(train)), strict=True):
        part.tofile(folder / name)
    records[30:].tofile(folder / ("test_batch.bin" if classes == 10 else "test.bin"))


def write_tree(root, counts):
    for name, count in counts.items():
        (root / name).mkdir(parents=True)
        for k in reversed(range(count)):
            Image.new("RGB", (12, 9), (k, len(name), 0)).save(root / name / f"{k:02}.png")


def as_bytes(dataset):
    return (torch.stack([image for image, _ in dataset]) * 255).round().byte().numpy()


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_idx_ids_name_each_row_and_the_splits_share_none(tmp_path, suffix):
    write_idx(tmp_path, suffix)
    splits = open_dataset(tmp_path, eval_fraction=0.2, with_test=True)
    rows = [int(name.split(":")[1]) + 30 * name.startswith("t10k-images-idx3-ubyte:") for name in splits.ids]
    assert len(rows) == 12 and rows[6:] == list(range(30, 36))
    assert np.array_equal(as_bytes(splits.evaluation), PIXELS[rows, :1, :6, :4])
    assert np.array_equal(as_bytes(splits.train), np.delete(PIXELS, rows, 0)[:, :1, :6, :4])
    assert splits.labels.tolist() == splits.evaluation.tensors[1].tolist() == LABELS[rows].tolist()
    assert all(name.startswith("train") for name in open_dataset(tmp_path).ids)


@pytest.mark.parametrize(("classes", "names"), [(10, ("0", "1", "2")), (100, ("97", "98", "99"))])
def test_cifar_records(tmp_path, classes, names):
    write_cifar(tmp_path, classes)
    splits = open_dataset(tmp_path, eval_fraction=0, with_test=True)
    assert np.array_equal(as_bytes(splits.train), PIXELS[:30])
    assert np.array_equal(as_bytes(splits.evaluation), PIXELS[30:])
    assert splits.classes == names and splits.labels.tolist() == LABELS[30:].tolist()


def test_cifar_classes_by_name(tmp_path):
    write_cifar(tmp_path)
    (tmp_path / "batches.meta.txt").write_text("\r\n".join("abcdefghij") + "\r\n\r\n", "utf-8-sig")
    splits = open_dataset(tmp_path, classes=["c", "a"], eval_fraction=0, with_test=True)
    assert splits.classes == ("a", "c") and splits.labels.tolist() == [0, 1, 0, 1]
    assert splits.ids.tolist() == [f"test_batch.bin:{row}" for row in (0, 2, 3, 5)]


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("train-images-idx3-ubyte", lambda content: content[:-1]),
        ("train-images-idx3-ubyte", lambda content: content + b"\0"),
        ("train-images-idx3-ubyte", lambda content: content[:4] + b"\xff" * 12),
        ("train-images-idx3-ubyte", lambda content: b"\0\0\x0d" + content[3:]),
        ("train-labels-idx1-ubyte", lambda content: b""),
        ("train-labels-idx1-ubyte", lambda content: idx(LABELS[:29])),
        ("train-images-idx3-ubyte.gz", lambda content: content[:-20]),
        ("train-images-idx3-ubyte.gz", lambda content: b"<html>Not found</html>"),
        ("data_batch_2.bin", lambda content: content[:-1]),
        ("data_batch_2.bin", lambda content: b""),
        ("data_batch_2.bin", lambda content: b"\x0a" + content[1:]),
    ],
)
def test_damaged_files_are_named(tmp_path, name, damage):
    write_cifar(tmp_path) if name.endswith(".bin") else write_idx(tmp_path, ".gz" * name.endswith(".gz"))
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(ValueError, match=name):
        open_dataset(tmp_path)


@pytest.mark.parametrize(("name", "cause"), [("data_batch_1", "binary version"), ("notes.txt", "no class folders")])
def test_foreign_folders(tmp_path, name, cause):
    (tmp_path / name).touch()
    with pytest.raises(ValueError, match=cause):
        open_dataset(tmp_path)
    with pytest.raises(ValueError, match="is a file"):
        open_dataset(tmp_path / name)


def test_tree_is_sorted_and_skips_stray_files(tmp_path):
    write_tree(tmp_path, {"train": 4, "cat": 4, ".thumbnails": 2, "empty": 0})
    for stray in ("README.txt", "cat/._00.png", "cat/Thumbs.db"):
        (tmp_path / stray).write_text("no image")
    splits = open_dataset(tmp_path, resolution=4, eval_fraction=0.5)
    assert splits.classes == ("cat", "train") and splits.ids.tolist() == sorted(splits.ids)
    assert sorted([*splits.train.files, *splits.ids]) == [f"{c}/{k:02}.png" for c in splits.classes for k in range(4)]
    assert as_bytes(splits.evaluation)[:, 0, 0, 0].tolist() == [int(name[-6:-4]) for name in splits.ids]
    assert [label for _, label in splits.evaluation] == [0, 0, 1, 1]


def test_tree_with_train_and_val(tmp_path):
    write_tree(tmp_path, {"train/a": 3, "train/b": 3, "train/c": 3, "val/a": 1, "val/c": 2})
    splits = open_dataset(tmp_path, classes=["b", "c"], eval_fraction=0, with_test=True)
    assert splits.ids.tolist() == ["val/c/00.png", "val/c/01.png"] and splits.labels.tolist() == [1, 1]
    assert len(splits.train) == 6 and splits.train[0][0].shape == (3, 64, 64)
    write_tree(tmp_path, {"val/d": 1})
    with pytest.raises(ValueError, match="class 'd'"):
        open_dataset(tmp_path, with_test=True)


@pytest.mark.parametrize(
    ("mode", "colour", "name", "expected"),
    [
        ("L", 100, "grey.JPEG", (100, 100, 100)),
        ("I;16", 100 << 8, "deep.png", (100, 100, 100)),
        ("1", 1, "bits.bmp", (255, 255, 255)),
        ("CMYK", (255, 0, 255, 0), "print.jpg", (0, 255, 0)),
        ("RGBA", (0, 0, 255, 51), "glass.png", (204, 204, 255)),
        ("LA", (0, 0), "clear.png", (255, 255, 255)),
        ("P", (10, 20, 30), "palette.gif", (10, 20, 30)),
    ],
)
def test_every_mode_becomes_rgb(tmp_path, mode, colour, name, expected):
    write_tree(tmp_path, {"a": 0, "b": 2})
    Image.new(mode, (90, 70), colour).save(tmp_path / "a" / name)
    image, _ = open_dataset(tmp_path, resolution=8).train[0]
    assert image.shape == (3, 8, 8) and image.dtype == torch.float32
    assert np.allclose(image.permute(1, 2, 0) * 255, expected, atol=1)


def test_images_are_turned_upright_and_cut_to_the_centre(tmp_path):
    write_tree(tmp_path, {"a": 0, "b": 2})
    exif = Image.Exif()
    exif[0x0112] = 3  # upside down
    Image.fromarray(PIXELS[0, 0, :4, :8]).save(tmp_path / "a/turned.png", exif=exif)
    assert np.array_equal(as_bytes(open_dataset(tmp_path, resolution=4).train)[0, 0], PIXELS[0, 0, 3::-1, 5:1:-1])


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("kept", [0, 40, 900])
def test_a_damaged_image_is_named(tmp_path, suffix, kept):
    write_tree(tmp_path, {"a": 0, "b": 2})
    path = tmp_path / f"a/broken.{suffix}"
    Image.fromarray(PIXELS[0].transpose(1, 2, 0)).save(path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=f"broken.{suffix} is cut short"):
        open_dataset(tmp_path).train[0]


def test_imbalanced_classes(tmp_path):
    write_tree(tmp_path, {"many": 40, "one": 1, "some": 6})
    splits = open_dataset(tmp_path, eval_fraction=0.9)
    assert np.bincount(splits.train.targets).tolist() == [4, 1, 1]
    splits = open_dataset(tmp_path, min_per_class=2, max_per_class=9)
    assert splits.classes == ("many", "some")
    assert (np.bincount(splits.train.targets).tolist(), np.bincount(splits.labels).tolist()) == ([6, 4], [3, 2])


def test_digits_follow_the_seed():
    first, again, other = (open_dataset(classes=4, seed=seed) for seed in (1, 1, 2))
    assert first.ids.tolist() == again.ids.tolist() and len(first.classes) == 4
    assert first.classes != other.classes
    assert open_dataset(seed=1).ids.tolist() != open_dataset(seed=2).ids.tolist()


def test_a_lower_resolution_keeps_the_examples_and_their_brightness():
    full, small = (open_dataset(resolution=side).evaluation.tensors for side in (None, 4))
    assert (full[0].shape, small[0].shape) == ((599, 1, 8, 8), (599, 1, 4, 4))
    assert (full[0].min(), full[0].max()) == (0, 1) and torch.equal(full[1], small[1])
    assert torch.allclose(full[0].mean((1, 2, 3)), small[0].mean((1, 2, 3)), atol=0.04)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"classes": ["3", "cat"]}, "no class 'cat'"),
        ({"classes": ["3"]}, "2 classes or more"),
        ({"classes": "35"}, "list of names"),
        ({"classes": 11}, "from 2 to 10"),
        ({"min_per_class": 999}, "0 of 10 remain"),
        ({"eval_fraction": 1}, "below 1"),
        ({"eval_fraction": 0}, "no image is left"),
        ({"with_test": True}, "no test images"),
        ({"resolution": 0}, "resolution"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        open_dataset(**options)


@pytest.mark.parametrize(
    "folders",
    [
        ("Train/a", "Train/b", "Test/a"),
        ("train.X1/b", "train.X2/a", "val.X/a"),
        ("train/a", "train/b", "train", "val/a"),
    ],
)
def test_split_folders_are_not_classes(tmp_path, folders):
    for folder in folders:
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4)).save(tmp_path / folder / "0.png")
    splits = open_dataset(tmp_path, with_test=True)
    assert (splits.classes, len(splits.train), splits.ids.tolist()) == (("a", "b"), 2, [f"{folders[-1]}/0.png"])


@pytest.mark.parametrize(
    ("folders", "cause"),
    [(("train", "test"), "no training folder"), (("train.X1/a", "train.X2/a", "val.X/a"), "in several of")],
)
def test_unclear_split_folders_are_refused(tmp_path, folders, cause):
    write_tree(tmp_path, dict.fromkeys(folders, 3))
    with pytest.raises(ValueError, match=cause):
        open_dataset(tmp_path)


def test_classes_may_be_named_like_splits_and_a_named_one_is_not_dropped(tmp_path):
    write_tree(tmp_path, {"cat": 2, "test_tube": 3, "train_station/platform": 3})
    assert open_dataset(tmp_path).classes == ("cat", "test_tube", "train_station")
    with pytest.raises(ValueError, match="'cat' has too few"):
        open_dataset(tmp_path, classes=["cat", "test_tube", "train_station"], min_per_class=3)


def decoded(path, side):
    return ImageFiles(path.parent, [path.name], [0], side)[0][0].numpy()


def exif_block(*entries):
    """Each entry is a tag, a type, a count and four bytes of value."""
    fields = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + fields + bytes(4)


UPSIDE_DOWN = (0x0112, 3, 1, b"\3\0\0\0")


@pytest.mark.parametrize(
    ("exif", "turns"),
    [
        (exif_block(UPSIDE_DOWN, (0x011A, 2, 4, b"abc\0")), 2),  # The resolution is text.
        (exif_block(UPSIDE_DOWN, (0x0128, 9, 1, b"\xff" * 4)), 2),  # The resolution's unit is negative.
        (exif_block((0x0112, 2, 4, b"top\0")), 0),
        (b"Exif\0\0not a directory", 0),
    ],
)
def test_odd_exif_tags_do_not_stop_an_image(tmp_path, exif, turns):
    Image.fromarray(PIXELS[0, 0]).save(tmp_path / "odd.png", exif=exif)
    np.testing.assert_allclose(decoded(tmp_path / "odd.png", 32)[0] * 255, np.rot90(PIXELS[0, 0], turns), atol=1e-3)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_undone_once(tmp_path, suffix, orientation):
    from PIL import ImageOps

    exif, path = Image.Exif(), tmp_path / f"turned.{suffix}"
    exif[0x0112] = orientation
    Image.fromarray(PIXELS[0, 0]).save(path, exif=exif)
    with Image.open(path) as image:
        np.testing.assert_allclose(decoded(path, 32)[0] * 255, ImageOps.exif_transpose(image), atol=1e-3)


RAMP = np.linspace(0, 1, 16).reshape(4, 4)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (np.float32(RAMP / 2), RAMP / 2),
        (np.float32(RAMP * 102), RAMP * 0.4),
        (np.float32(RAMP * 1.02), RAMP),
        (np.float32(RAMP * 2 - 1), RAMP),
        (np.int32(np.round(RAMP * 255)), RAMP),
        (np.int32(RAMP * 65535 / 2), RAMP / 2),
        (np.int32(RAMP * 2**30), RAMP),
        (np.uint16(np.round(RAMP * 255)), RAMP * 255 / 65535),
    ],
)
def test_deep_tiffs_keep_their_picture(tmp_path, stored, expected):
    Image.fromarray(stored).save(tmp_path / "deep.tif")
    np.testing.assert_allclose(decoded(tmp_path / "deep.tif", 4), [expected] * 3, atol=2e-5)


def test_an_image_with_nan_is_named(tmp_path):
    Image.fromarray(np.full((4, 4), np.nan, np.float32)).save(tmp_path / "holes.tif")
    with pytest.raises(ValueError, match=r"holes\.tif.*NaN"):
        decoded(tmp_path / "holes.tif", 4)


def test_tiny_imagenet(tmp_path):
    write_tree(tmp_path, {"train/n01/images": 2, "train/n02/images": 2, "val/images": 3, "test/images": 2})
    (tmp_path / "train/n01/n01_boxes.txt").write_text("00.png\t0\t0\t9\t9\n")
    lines = [f"{k:02}.png\t{name}\t0\t0\t9\t9\n" for k, name in enumerate(["n02", "n01", "n02"])]
    (tmp_path / "val/val_annotations.txt").write_text("".join(lines))
    splits = open_dataset(tmp_path, eval_fraction=0, with_test=True)
    assert (splits.classes, len(splits.train)) == (("n01", "n02"), 4)
    labels = dict(zip(splits.ids, splits.labels, strict=True))
    assert labels == {"val/images/00.png": 1, "val/images/01.png": 0, "val/images/02.png": 1}
    (tmp_path / "val/val_annotations.txt").write_text("".join(lines[:2]))
    with pytest.raises(ValueError, match=r"no class for val/images/02\.png"):
        open_dataset(tmp_path, with_test=True)
