"""Losses that are never in memory as a whole must give the very coreset that the whole matrix gives."""

import itertools
import json
import subprocess
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rankcore
from rankcore._kernels.backends import cpu_kernels
from rankcore._matrix import pieces
from rankcore._matrix.shards import Shards
from rankcore._matrix.view import MatrixView
from rankcore._util import memory
from rankcore.cli import main
from rankcore.inputs import files, parquet_shards
from rankcore.inputs.files import read_losses
from tests.support.sharded import EDGES, LOSSES, save_npy

N = len(LOSSES)
NAMES = [f"net{k}" for k in range(LOSSES.shape[1])]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1 << 18)
    monkeypatch.setattr(parquet_shards, "PIECE_BYTES", 1 << 18)
    monkeypatch.setattr(parquet_shards, "CHUNK_CELLS", 1 << 14)
    monkeypatch.setattr(parquet_shards, "HEAD_CELLS", 1 << 14)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_npy(tmp_path_factory.mktemp("shards"), LOSSES, EDGES)


def save_parquet(folder, frame, edges=EDGES):
    for number, (start, stop) in enumerate(itertools.pairwise([0, *edges, len(frame)])):
        frame.iloc[start:stop].to_parquet(folder / f"part-{number}.parquet", row_group_size=3001)
    return folder


@settings(max_examples=15)
@given(
    st.lists(st.integers(0, N) | st.sampled_from([4095, 4096, 4097, 8192]), max_size=12),
    st.sampled_from([np.float32, np.float64, np.uint8, ml_dtypes.bfloat16, ">f4"]),
    st.sampled_from("CF"),
    st.booleans(),
)
def test_any_cut_gives_the_same_coreset(tmp_path_factory, edges, dtype, order, weighted):
    losses = np.asarray(LOSSES.astype(dtype), order=order)
    folder = save_npy(tmp_path_factory.mktemp("cut"), losses, sorted(edges))
    assert rankcore.select(folder, 60, weighted=weighted) == rankcore.select(losses, 60, weighted=weighted)


@pytest.mark.parametrize(
    "options",
    [
        {"higher_is_better": True, "threads": 1},
        {"threads": 4},
        {"backend": "reference"},
        {"method": "top-variance"},
        {"method": "uniform"},
        {"method": "stratified", "labels": np.arange(N) % 7},
        {"method": "herding", "pool": 500},
        {"method": "dpp", "pool": 500},
        {"method": "leverage"},
        {"method": "greedy", "optimizer": "lazy", "pairs": 8},
        {"method": "greedy", "optimizer": "sieve", "pairs": 8, "initial": [N - 1, 5]},
    ],
    ids=lambda options: "-".join(str(value)[:12] for value in options.values()),
)
def test_every_method_agrees(folder, options):
    assert rankcore.select(folder, 30, **options) == rankcore.select(LOSSES, 30, **options)


def test_tied_rows_are_ranked_by_their_place_in_the_whole(tmp_path):
    errors = LOSSES[:, :3] > 1
    chosen = rankcore.select(save_npy(tmp_path, errors, EDGES), 40, method="top-loss")
    assert chosen == rankcore.select(errors, 40, method="top-loss")


@pytest.mark.parametrize("third_axis", ["seeds", "fidelities"])
def test_a_third_axis(tmp_path, third_axis):
    losses = LOSSES.reshape(N, -1, 3)
    chosen = rankcore.select(save_npy(tmp_path, losses, EDGES), 30, third_axis=third_axis)
    assert chosen == rankcore.select(losses, 30, third_axis=third_axis)


def test_a_diverged_probe_is_set_aside(tmp_path):
    losses = LOSSES.copy()
    losses[12_345, 2] = 1e9
    assert rankcore.select(save_npy(tmp_path, losses, EDGES), 30) == rankcore.select(losses, 30)


def test_types_are_promoted_and_side_files_ignored(tmp_path):
    parts = [LOSSES[:9000].astype(np.uint8), LOSSES[9000:].astype(np.float64) / 3]
    for name, part in zip(["b9", "b10", "_scratch", ".hidden"], [*parts, parts[0], parts[0]], strict=True):
        np.save(tmp_path / name, part)
    (tmp_path / "manifest.json").write_text("{}")
    assert rankcore.select(tmp_path, 30) == rankcore.select(np.concatenate(parts), 30)


@pytest.mark.parametrize(
    "indexed",
    [
        lambda frame: frame,
        lambda frame: frame.set_axis(pd.RangeIndex(7, 7 + 2 * N, 2)),
        lambda frame: frame.set_axis([f"image {k}.png" for k in range(N)]),
        lambda frame: frame.assign(id=np.arange(N)[::-1] * 3, label=np.array(["cat", "ox", "emu"])[np.arange(N) % 3]),
        lambda frame: frame.assign(id=[f"{k:06}" for k in range(N)]),
        lambda frame: frame.assign(id=[str(k + 1) for k in range(N)]),
        lambda frame: frame > 1,
    ],
)
def test_parquet_shards_read_as_the_whole_table(tmp_path, indexed):
    frame = indexed(pd.DataFrame(LOSSES, columns=NAMES))
    method = "stratified" if "label" in frame else "quadrature"
    chosen = rankcore.select(save_parquet(tmp_path, frame), 30, method=method)
    assert chosen == rankcore.select(frame, 30, method=method)
    assert chosen.probe_names == tuple(NAMES)


def test_parquet_columns_go_by_name(tmp_path):
    frame = pd.DataFrame(LOSSES, columns=NAMES)
    save_parquet(tmp_path, frame, [9000])
    frame.iloc[9000:, ::-1].to_parquet(tmp_path / "part-1.parquet")
    assert rankcore.select(tmp_path, 30) == rankcore.select(frame, 30)


def test_a_large_parquet_file_is_decoded_twice_and_never_whole(tmp_path, monkeypatch):
    frame = pd.DataFrame(LOSSES, columns=NAMES)
    frame.to_parquet(tmp_path / "all.parquet", row_group_size=5000)
    monkeypatch.setattr(files, "LARGE_TABLE_CELLS", 1000)
    decoded, batches = [], parquet_shards.ParquetPiece._batches
    monkeypatch.setattr(parquet_shards.ParquetPiece, "_batches", lambda p: decoded.append(p.rows) or batches(p))
    assert rankcore.select(tmp_path / "all.parquet", 30) == rankcore.select(frame, 30)
    assert max(decoded) == 5000
    assert sum(decoded) == 2 * N


def test_the_commands_take_a_folder(folder, tmp_path, capsys):
    assert main(["select", str(folder), "--size", "30", "--output", str(tmp_path / "out.npz")]) == 0
    assert rankcore.load(tmp_path / "out.npz") == rankcore.select(LOSSES, 30)
    np.save(tmp_path / "whole.npy", LOSSES)
    capsys.readouterr()
    forecasts = []
    for source in folder, tmp_path / "whole.npy":
        assert main(["assess", str(source), "--size", "30", "--splits", "2", "--json"]) == 0
        forecasts.append(json.loads(capsys.readouterr().out))
    assert forecasts[0] == forecasts[1]


def test_other_calls_read_small_shards_whole(folder):
    np.testing.assert_array_equal(
        rankcore.marginal_gains(folder, [3], [5, 6]), rankcore.marginal_gains(LOSSES, [3], [5, 6])
    )


@pytest.mark.parametrize("order", "CF")
def test_a_mapped_file_beyond_memory_is_read_in_pieces(tmp_path, monkeypatch, order):
    np.save(tmp_path / "all.npy", np.asarray(LOSSES, order=order))
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    monkeypatch.setattr("rankcore._kernels.backends.PIECE_BYTES", 0)
    swept, sweep = [], Shards.sweep
    monkeypatch.setattr(Shards, "sweep", lambda *arguments: swept.append(1) or sweep(*arguments))
    for method in "quadrature", "leverage":
        assert rankcore.select(tmp_path / "all.npy", 30, method=method) == rankcore.select(LOSSES, 30, method=method)
    assert swept


def test_memory_does_not_grow_with_the_shards(tmp_path):
    peaks = []
    for count in 20, 80:
        for number in range(count):
            np.save(tmp_path / f"{number}.npy", LOSSES)
        tracemalloc.start()
        rankcore.select(tmp_path, 30)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 3 * LOSSES.nbytes


@pytest.mark.parametrize("options", [{"method": "dpp"}, {"method": "leverage"}, {"method": "greedy"}])
def test_methods_that_need_all_rows_say_so_before_reading(folder, monkeypatch, options):
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    monkeypatch.delattr(Shards, "sweep")
    with pytest.raises(ValueError, match=r"needs all rows at once.*sieve"):
        rankcore.select(folder, 30, **options)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("part-99.npy", LOSSES[:9, :5], r"part-99.npy has shape \(9, 5\).*same probes"),
        ("labels.npy", np.arange(N), r"labels.npy: a shard is a matrix"),
        ("part-99.npy", LOSSES[:9].astype(str), "real numbers"),
        ("part-99.npy", b"\x93NUMPY", "part-99.npy: .*cut short"),
        ("part-99.parquet", b"", "both .npy and .parquet"),
        ("part-99.npy", np.where(np.eye(9, 18, -4), np.nan, 1), f"NaN at row {N + 4}, column 0"),
    ],
)
def test_an_odd_shard_is_refused(tmp_path, name, content, cause):
    path = save_npy(tmp_path, LOSSES, EDGES) / name
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    with pytest.raises(ValueError, match=cause):
        rankcore.select(tmp_path, 30)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.drop_columns("net3"), "has a column 'net3'"),
        (lambda table: table.set_column(2, "net2", [[0.5, None, 1.0]]), r"z.parquet: row 1 .* 'net2' is empty"),
        (lambda table: table.set_column(2, "net2", [["1", "2", "oom"]]), r"z.parquet: row 2 .* 'oom'"),
    ],
)
def test_an_odd_parquet_shard_is_refused(tmp_path, change, cause):
    save_parquet(tmp_path, pd.DataFrame(LOSSES, columns=NAMES))
    pq.write_table(change(pa.table(list(LOSSES[:3].T), NAMES)), tmp_path / "z.parquet")
    with pytest.raises(ValueError, match=cause):
        rankcore.select(tmp_path, 30)


def test_other_refusals(folder, tmp_path):
    with pytest.raises(ValueError, match=r"no \.npy or \.parquet shards"):
        rankcore.select(tmp_path, 30)
    with pytest.raises(ValueError, match="row for each of its examples"):
        rankcore.select(folder, 3, example_axis=1)
    with pytest.raises(ValueError, match="only to tables"):
        read_losses(folder, id_column="id")
    table = read_losses(save_npy(tmp_path, LOSSES, [9000]))
    np.save(tmp_path / "part-1.npy", LOSSES[:5])
    with pytest.raises(ValueError, match=r"part-1\.npy: the file changed"):
        rankcore.select(table, 30)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 16), (37, 17), (9001, 64), (4100, 45), (70_000, 2)])
def test_bytes_take_their_own_path_to_the_same_bits(kernels, shape, order):
    values = np.asarray(np.random.default_rng(0).integers(3, 256, shape, np.uint8), order=order)
    values[:, 1] = 255
    sums, low, high, _ = kernels.summarize(MatrixView(values))
    assert (sums.tolist(), low, high) == (values.sum(0).tolist(), values.min(), 255)
    ranking = np.random.default_rng(0).permutation(shape[1])
    for rows in np.arange(len(values)), np.arange(len(values))[::-3]:
        as_bytes, as_floats = (MatrixView(each, -(2.0**-8), -0.75) for each in (values, values.astype(np.float32)))
        np.testing.assert_array_equal(
            kernels.profile_rows(as_bytes, ranking, rows), cpu_kernels().profile_rows(as_floats, ranking, rows)
        )
    size = min(20, shape[0])
    assert rankcore.select(values, size, example_axis=0) == rankcore.select(as_floats.values, size, example_axis=0)


def test_the_sieve_takes_an_iterator():
    options = {"method": "greedy", "optimizer": "sieve", "objective": "split", "concave": "sqrt"}
    frames = (pd.DataFrame(chunk, columns=NAMES[:6]) for chunk in np.split(LOSSES[:, :6], np.unique(EDGES)))
    streamed = rankcore.select(frames, 30, loss_kind="hinge", **options)
    np.testing.assert_array_equal(streamed.indices, rankcore.select(LOSSES[:, :6], 30, **options).indices)
    assert (streamed.n, streamed.probe_names, streamed.loss_kind) == (N, tuple(NAMES[:6]), "hinge")
    with pytest.raises(ValueError, match="gave 0 rows"):
        rankcore.select(frames, 30, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "read only once"),
        ({"method": "greedy", "optimizer": "lazy"}, "read only once"),
        ({"method": "greedy", "example_ids": [1]}, "example_ids does not apply"),
    ],
)
def test_what_an_iterator_cannot_serve_is_refused_before_it_is_touched(options, cause):
    chunks = iter([LOSSES])
    with pytest.raises(ValueError, match=cause):
        rankcore.select(chunks, 30, **options)
    assert next(chunks) is LOSSES


def test_shards_in_subfolders_count(tmp_path):
    for name, rows in {"a.npy": LOSSES[:600], "run9/a.npy": LOSSES[600:900], "run10/x/a.npy": LOSSES[900:]}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        np.save(tmp_path / name, rows)
    (tmp_path / "run9" / "up").symlink_to(tmp_path)
    assert rankcore.select(tmp_path, 30) == rankcore.select(LOSSES, 30)


def test_hive_partitions_give_the_labels(tmp_path):
    rows = np.arange(len(LOSSES))
    frame = pd.DataFrame(LOSSES, columns=NAMES).assign(id=rows, label=rows * 11 // len(rows))
    frame.to_parquet(tmp_path, partition_cols=["label"], index=False)
    assert rankcore.select(tmp_path, 30, method="stratified") == rankcore.select(frame, 30, method="stratified")


def test_parquet_shards_need_no_pandas(tmp_path):
    pq.write_table(pa.table(list(LOSSES.T), NAMES), tmp_path / "a.parquet")
    (tmp_path / "pandas.py").write_text("raise ImportError")
    script = "import sys; sys.path.insert(0, sys.argv[1]); import rankcore; print(rankcore.select(sys.argv[1], 9).n)"
    printed = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert int(printed.stdout) == len(LOSSES)
