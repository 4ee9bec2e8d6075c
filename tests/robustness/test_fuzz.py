"""Damaged input gives a right result or a clear ValueError, in little time and memory.

RANKCORE_FUZZ sets the number of inputs for each parser, and RANKCORE_FUZZ_SEED which they are.
"""

import base64
import functools
import gzip
import io
import json
import math
import os
import random
import shutil
import struct
import sys
import time
import zipfile

import numpy as np
import pytest

import rankcore
from rankcore._util.progress import Progress
from rankcore.search import SPACES, Objective, Search, open_table
from rankcore.search.spaces import NasBench101Space, sample_distinct
from rankcore.search.tables import tfrecord
from rankcore.store.reader import LossStore, Manifest
from rankcore.store.writer import writing
from tests.support import FIXTURES, written_files
from tests.support.forked import in_child, limit_memory
from tests.support.mutation import altered, is_deliberate, mutated
from tests.support.search_cases import SPACE, height, masked_crc, nasbench101_record, size

INPUTS, SEED = int(os.environ.get("RANKCORE_FUZZ", 150)), os.environ.get("RANKCORE_FUZZ_SEED", "0")
MOST_BYTES, MOST_CPU_SECONDS = 2**28, 2

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="limits memory in Linux's way")


def fuzz(parse, sound, damage=mutated, check=lambda result, given: None, also=()):
    """`check` must pass for whatever `parse` accepts."""

    def work():
        check(parse(sound), sound)
        limit_memory(MOST_BYTES)
        refusals = 0
        for number in range(-len(also), INPUTS):
            given = also[number] if number < 0 else damage(sound, random.Random(f"{SEED} {number}"))
            start = time.process_time()
            try:
                try:
                    result = parse(given)
                except ValueError as error:
                    assert is_deliberate(error), "an unclear refusal"
                    refusals += 1
                else:
                    check(result, given)
                assert time.process_time() - start < MOST_CPU_SECONDS
            except Exception as error:
                error.add_note(f"input {number}: {given!r:.1000}")
                raise
        assert refusals

    in_child(work)


def through(path, read):
    def parse(content):
        path.write_bytes(content)
        return read(path)

    return parse


def equal_to(expected):
    def check(result, _):
        assert result == expected

    return check


@pytest.mark.parametrize("space", [*(kind() for kind in SPACES.values()), SPACE], ids=[*SPACES, "choices"])
def test_architecture_strings(space):
    def check(arch, text):
        assert str(arch).encode() == text.decode().strip().encode() and arch in space
        space.encode(arch)

    texts = [str(arch).encode() for arch in sample_distinct(space, 8)] if space is not SPACE else []
    texts = texts or [str(SPACE.from_number(7)).encode()]
    fuzz(
        lambda text: space.parse(text.decode(errors="replace")),
        texts[0],
        lambda _, rng: mutated(rng.choice(texts), rng),
        check,
        also=[b"[" * 100_000, b"a" * 100_000, b"", texts[0] * 2000],
    )


@pytest.mark.parametrize("name", ["images", "images.gz"])
def test_idx(tmp_path, name):
    pytest.importorskip("torch")
    from rankcore.torch.data.idx import read_idx

    def check(images, content):
        content = gzip.decompress(content) if name.endswith("gz") else content
        assert content == struct.pack(">4I", 0x803, *images.shape) + images.tobytes()

    sound = struct.pack(">4I", 0x803, 4, 3, 5) + bytes(range(60))
    parse = through(tmp_path / name, functools.partial(read_idx, dimensions=3))
    if name.endswith("gz"):
        bomb = gzip.compress(sound) + gzip.compress(bytes(2**20)) * 1000
        damage = lambda packed, rng: rng.choice([mutated(packed, rng), gzip.compress(mutated(sound, rng))])  # noqa: E731
        fuzz(parse, gzip.compress(sound, mtime=0), damage, check, also=[bomb])
    else:
        fuzz(parse, sound, check=check)


SPACE_101 = NasBench101Space()
CELLS = sample_distinct(SPACE_101, 3)
RECORDS = [nasbench101_record(SPACE_101, cell, 108, 0.5 + place / 8, 0.25) for place, cell in enumerate(CELLS)]
ROW = json.loads(RECORDS[0][12:-4])


@pytest.fixture
def open_records(tmp_path, monkeypatch):
    monkeypatch.setattr("rankcore.search.tables.converted", lambda path, _, read, __: read(path, Progress(False)))
    return through(tmp_path / "table.tfrecord", open_table)


def test_tfrecord(open_records):
    def check(table, _):
        assert {table.query(cell) for cell in table.among} <= {50, 62.5, 75}
        assert all(table.query(cell) == 50 + 12.5 * place for place, cell in enumerate(CELLS[: len(table)]))

    fuzz(open_records, b"".join(RECORDS), check=check)


def test_tfrecord_with_right_checksums(open_records):
    def damage(payload, rng):
        metrics = base64.b64encode(mutated(base64.b64decode(ROW[-1]), rng)[:2000]).decode()
        row = rng.choice([altered(ROW, rng), [*ROW[:-1], metrics]])
        return rng.choice([mutated(payload, rng)[:5000], json.dumps(row).encode()])

    def parse(payload):
        return open_records(
            RECORDS[1] + struct.pack("<QI", len(payload), 0) + payload + struct.pack("<I", masked_crc(payload))
        )

    def check(table, _):
        assert all(0 <= table.query(cell) <= 100 for cell in table.among)
        assert set(table.fidelities) <= {4, 12, 36}

    fuzz(parse, RECORDS[0][12:-4], damage, check)


def test_protocol_buffers_as_their_own_library_reads_them():
    empty = pytest.importorskip("google.protobuf.empty_pb2").Empty
    unknown = pytest.importorskip("google.protobuf.unknown_fields").UnknownFieldSet

    def check(fields, message):
        sizes = tfrecord.FIXED_SIZES
        assert fields == [
            (
                each.field_number,
                each.data.to_bytes(sizes[kind], "little") if (kind := each.wire_type) in sizes else each.data,
            )
            for each in unknown(empty.FromString(message))
        ]

    fuzz(lambda message: list(tfrecord.fields(message)), base64.b64decode(ROW[-1]), check=check)


@pytest.fixture(scope="module")
def coreset():
    """Its arrays are longer than one read of an archive, after which zipfile would compare the checksum."""
    return rankcore.select(written_files.LOSSES, 700, example_ids=[f"image {row}" for row in range(1500)])


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def npy(value):
    np.save(file := io.BytesIO(), value)
    return file.getvalue()


def test_coreset(tmp_path, coreset):
    coreset.save(path := tmp_path / "coreset.npz")
    sound = path.read_bytes()
    headers = [sound.replace(b"'<U10'", b"'<U1' "), sound.replace(b"(700,), }" + b" " * 9, b"(700000000000,), }")]
    assert sound not in headers
    fuzz(through(path, rankcore.load), sound, check=equal_to(coreset), also=headers)


@pytest.mark.parametrize("fixture", ["coreset_v2.npz", "coreset_v3.npz", "coreset_v4.npz"])
def test_coreset_with_right_checksums(tmp_path, fixture):
    members = members_of(FIXTURES / fixture)
    metadata = json.loads(np.load(FIXTURES / fixture)["metadata"].item())

    def damage(_, rng):
        name = rng.choice(list(members))
        edited = {"metadata.npy": npy(json.dumps(altered(metadata, rng)))}
        return zipped(members | rng.choice([edited, {name: mutated(members[name], rng)}]))

    def check(coreset, _):
        assert math.isfinite(coreset.score(np.ones(len(coreset))))
        coreset.export(tmp_path / "coreset.json")

    fuzz(through(tmp_path / "coreset.npz", rankcore.load), zipped(members), damage, check)


def test_store_manifest(tmp_path):
    folder = shutil.copytree(FIXTURES / "store_v1", tmp_path / "store")
    sound, whole = (folder / "manifest.json").read_bytes(), np.array(LossStore(folder).table().losses)

    def damage(content, rng):
        return rng.choice([mutated(content, rng), json.dumps(altered(json.loads(content), rng)).encode()])

    def check(table, _):
        assert len(set(table.probe_names)) == table.losses.shape[1]
        assert {type(each) for each in (*table.probe_names, table.loss_kind)} == {str}
        assert all(column.tolist() in whole.T.tolist() for column in table.losses.T)

    parse = through(folder / "manifest.json", lambda _: LossStore(folder).table())
    fewer_rows = json.dumps(json.loads(sound) | {"n": len(whole) - 1}).encode()
    fuzz(parse, sound, damage, check, also=[b"[" * 100_000, fewer_rows])


def test_store_progress(tmp_path):
    column, wanted = written_files.LOSSES[:100, 0], Manifest(100, "error", "", "data", labelled=False)
    with writing(tmp_path, wanted) as writer:
        writer.begin({"a": "model"}, ["a"])
        writer.append("a", column[:60])
    sound = {name: (tmp_path / name).read_bytes() for name in ("progress.u64", "losses.f32")}
    for number in range(INPUTS):
        rng = random.Random(f"{SEED} {number}")
        for name, content in sound.items():
            (tmp_path / name).write_bytes(rng.choice([content, mutated(content, rng)]))
        with writing(tmp_path, wanted) as writer:
            assert writer.head("a", 100).tolist() in ([], column[:60].tolist())


def test_journal(tmp_path):
    def search(path):
        return Search(SPACE, "random", queries=4, objective=Objective(cost=size), journal=path)

    with search(path := tmp_path / "search.jsonl") as first:
        first.run(height)

    def damage(content, rng):
        events = altered([json.loads(line) for line in content.splitlines()], rng)
        return rng.choice([mutated(content, rng), b"".join(json.dumps(event).encode() + b"\n" for event in events)])

    def check(resumed, _):
        with resumed:
            for result in resumed.results:
                assert type(result.number) is int and result.arch in SPACE
                assert type(result.error) is str if result.value is None else result.error is None
                assert type(result.value) in (int, float, type(None))
            resumed.run(height)
        assert sorted(result.number for result in resumed.results) == [0, 1, 2, 3]
        with search(path) as again:
            assert again.results == resumed.results

    sound = path.read_bytes()
    fuzz(through(path, search), sound, damage, check, also=[sound + b"[" * 100_000, sound + b"[]"])


@pytest.mark.parametrize("kind", [written_files.table_cache, written_files.autoencoder_cache])
def test_caches(tmp_path, monkeypatch, kind):
    (folder := tmp_path / "cache").mkdir()
    write, read, _ = kind(tmp_path, monkeypatch)
    write(folder, 0)
    (path,) = folder.iterdir()
    fuzz(through(path, read), path.read_bytes(), check=equal_to(read(path)))
