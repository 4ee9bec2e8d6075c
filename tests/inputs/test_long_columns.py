"""The short cuts that long tables take must give what a look at every cell would."""

import gc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankcore._matrix.arrays import as_sortable, as_text
from rankcore._matrix.ids import require_distinct
from rankcore.inputs import stacking
from rankcore.inputs.cells import HEAD_ROWS, Column, Kind
from rankcore.inputs.opening import as_table
from tests.support.synthetic import cross_entropies

LOSSES = cross_entropies(3 * stacking.BLOCK_ROWS + 5, 6)
NAMES = [f"net{at}" for at in range(6)]


def test_a_block_of_floats_is_read_in_place_and_outlives_its_frame():
    block = np.array(LOSSES, order="F")
    losses = as_table(pd.DataFrame(block, columns=NAMES, copy=False).assign(id=np.arange(len(block)))).losses
    assert np.shares_memory(losses, block)
    assert not losses.flags.writeable
    del block
    gc.collect()
    np.testing.assert_array_equal(losses, LOSSES)


@pytest.mark.parametrize("threaded_bytes", [0, 1 << 40])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("columns", [[0, 1, 2, 3, 4, 5], [4, 2, 0], [0, 1, 3], [2, 2, 2]])
def test_columns_in_any_layout_give_their_values(monkeypatch, columns, order, threaded_bytes):
    monkeypatch.setattr(stacking, "THREADED_BYTES", threaded_bytes)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    block = np.array(LOSSES, order=order)
    frame = pd.DataFrame({name: block[:, at] for name, at in zip(NAMES, columns, strict=False)}, copy=False)
    in_chunks = pa.Table.from_batches(pa.table(frame).to_batches(1000))
    for source in frame, in_chunks:
        np.testing.assert_array_equal(as_table(source).losses, LOSSES[:, columns])


@pytest.mark.parametrize(("value", "message"), [(np.nan, "is empty"), (np.inf, "holds inf")])
def test_a_bad_fraction_far_down_is_refused_with_its_place(value, message):
    frame = pd.DataFrame(LOSSES, columns=NAMES)
    frame.iloc[20_001, 4] = value
    with pytest.raises(ValueError, match=f"row 20001 .* 'net4' {message}"):
        as_table(frame)


@pytest.mark.parametrize(
    ("head", "last", "kind"),
    [
        (1.0, 0.5, Kind.FRACTIONAL),
        (1.0, np.nan, Kind.BINARY),
        (1, 2, Kind.WHOLE),
        (1, -1, Kind.WHOLE),
        ("1", "oom", Kind.TEXT),
        ("oom", "1", Kind.TEXT),
        (None, "0.5", Kind.FRACTIONAL),
    ],
)
def test_the_last_cell_counts_for_the_kind(head, last, kind):
    assert Column("a", 0, pa.chunked_array([[head] * 2 * HEAD_ROWS + [last]])).kind is kind


@given(st.lists(st.text("ab \0", max_size=60) | st.text(max_size=3), max_size=8), st.integers(0, 3), st.integers(0, 8))
def test_arrow_text_converts_as_python_text_does(texts, skipped, cut):
    cells = pa.chunked_array([texts[:cut], texts[cut:]], pa.large_string())[skipped:]
    expected = as_sortable(cells.to_numpy())
    np.testing.assert_array_equal(as_text(cells), expected, strict=True)


@pytest.mark.parametrize("twin", ["item7", " item7", "item7\u2003"])
@pytest.mark.parametrize("dtype", [str, object])
def test_one_repeat_among_many_ids_is_refused(twin, dtype):
    ids = [f"item{at}" for at in range(5000)]
    require_distinct("losses", np.array(ids, dtype))
    with pytest.raises(ValueError, match="'item7' more than once"):
        require_distinct("losses", np.array([*ids, twin], dtype))


@given(st.lists(st.integers(-1, 9) | st.none(), min_size=1, max_size=30) | st.lists(st.integers(0, 9), min_size=10))
def test_whole_numbers_are_encoded_as_arrow_encodes_them(values):
    column = Column("id", 0, pa.chunked_array([values[:4], values[4:]], pa.int16()))
    assert column.encoded.equals(pa.array(values, pa.int16()).dictionary_encode())
    assert column.distinct_count == len(set(values))
    assert column.is_distinct == (len(set(values)) == len(values))


@pytest.mark.parametrize("losses", [LOSSES, np.floor(LOSSES * 2), LOSSES > 1])
def test_half_precision_columns(losses):
    frame = pd.DataFrame(losses.astype(np.float16), columns=NAMES)
    np.testing.assert_array_equal(as_table(frame).losses, frame.to_numpy())
