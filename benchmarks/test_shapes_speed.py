"""Shapes, methods and containers other than the default's ten million rows. A read is one `losses.max()`."""

import functools

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import rankcore
from rankcore import _native
from rankcore.bench.synthetic import cross_entropies

matrix = functools.cache(cross_entropies)


@pytest.mark.parametrize("method", ["greedy", "leverage", "dpp"])
def test_two_million_rows_of_24(race, method):
    losses = matrix(2_000_000, 24)
    race(lambda: rankcore.select(losses, 1000, method=method), losses.max, "a read")


@pytest.mark.parametrize("shape", [(40_000, 1000), (14_000, 400)], ids=str)
def test_the_default_on_many_probes(race, shape):
    losses = matrix(*shape)
    race(lambda: rankcore.select(losses, 500), losses.max, "a read", rounds=15)


def test_assess_on_many_probes(race):
    losses = matrix(40_000, 1000)
    race(lambda: rankcore.assess(losses, 500), losses.max, "a read", rounds=2, their_rounds=10)


@pytest.mark.parametrize("method", ["herding", "dpp", "gradient-matching"])
def test_growth_with_the_size(race, method):
    losses = matrix(2_000_000, 24)
    options = {"gradients": losses} if method == "gradient-matching" else {}
    select = functools.partial(rankcore.select, losses, method=method, **options)
    race(lambda: select(100_000), lambda: select(10_000), "a tenth of the size", rounds=2)


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame(np.asfortranarray(matrix(1_000_000, 32)), columns=[f"net{at}" for at in range(32)])


FRAMES = {
    "one block": lambda frame: frame,
    "separate columns": lambda frame: pd.DataFrame({name: frame[name].to_numpy().copy() for name in frame}, copy=False),
    "row-major": lambda frame: pd.DataFrame(np.ascontiguousarray(frame), columns=frame.columns, copy=False),
    "text ids": lambda frame: frame.assign(id=[f"item{row}" for row in range(len(frame))]),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_a_data_frame(race, frame, kind):
    given, losses = FRAMES[kind](frame), matrix(*frame.shape)
    race(lambda: rankcore.select(given, 1000), lambda: rankcore.select(losses, 1000), "the array", their_rounds=10)


@pytest.mark.parametrize("call", ["read_losses", "select"])
def test_a_parquet_file(race, frame, tmp_path, call):
    frame.to_parquet(path := tmp_path / "losses.parquet")
    ours = (lambda: rankcore.select(path, 1000)) if call == "select" else (lambda: rankcore.read_losses(path))
    race(ours, lambda: pq.read_table(path), "pyarrow's read")


def test_parquet_shards(race, frame, tmp_path):
    for start in range(0, len(frame), 125_000):
        frame[start : start + 125_000].to_parquet(tmp_path / f"part-{start}.parquet", index=False)
    race(lambda: rankcore.select(tmp_path, 1000), lambda: pq.read_table(tmp_path), "pyarrow's read")


WORK = {
    "default": {},
    "hinge": {"method": "greedy"},
    "split": {"method": "greedy", "objective": "split"},
    "log": {"method": "greedy", "objective": "aligned", "concave": "log"},
    "leverage": {"method": "leverage"},
    "herding": {"method": "herding"},
}


@pytest.mark.skipif(not _native.instruction_sets().get("avx512"), reason="this processor has no AVX-512")
@pytest.mark.parametrize("work", WORK)
def test_avx512(race, monkeypatch, work):
    def select_with(name):
        monkeypatch.setenv("RANKCORE_SIMD", name)
        rankcore.select(matrix(2_000_000, 24), 1000, **WORK[work])

    race(lambda: select_with("avx512"), lambda: select_with("avx2"), "AVX2", rounds=10 if work == "default" else 2)
