import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from rankcore.inputs.columns import from_frame
from rankcore.inputs.files import read_losses

RNG = np.random.default_rng(0)
FLOATS = RNG.random((12, 3)).round(4)
ERRORS = RNG.integers(0, 2, (12, 3))
NAMES = ("a", "b", "c")
CLASSES = np.arange(12) % 4
SHUFFLED_IDS = RNG.permutation(12) * 7 + 100
TEXT_IDS = [f"img_{row}.png" for row in range(12)]

both_kinds = pytest.mark.parametrize("losses", [FLOATS, ERRORS], ids=["floats", "errors"])


def frame_of(losses, **extra):
    return pd.DataFrame(extra | dict(zip(NAMES, losses.T, strict=True)))


def csv_of(losses, header=True, **extra):
    return frame_of(losses, **extra).to_csv(index=False, header=header, lineterminator="\n")


def with_line(text, position, line):
    lines = text.splitlines()
    lines.insert(position, line)
    return "\n".join(lines) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "losses.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_losses(path, **options)

    return read


@pytest.fixture(params=["pandas", "polars", "arrow", "csv", "parquet"])
def convert(request, tmp_path, read):
    def through_parquet(frame):
        frame.to_parquet(tmp_path / "losses.parquet")
        return read_losses(tmp_path / "losses.parquet")

    return {
        "pandas": from_frame,
        "polars": lambda frame: from_frame(pl.from_pandas(frame)),
        "arrow": lambda frame: from_frame(pa.Table.from_pandas(frame)),
        "csv": lambda frame: read(frame.to_csv(index=False)),
        "parquet": through_parquet,
    }[request.param]


SPELLINGS = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "no final newline": str.rstrip,
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " "),
    "padded": lambda text: text.replace(",", " , "),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "title": lambda text: "Losses of run 7\n\n" + text,
    "padded title": lambda text: "Losses,,\n,,\n" + text,
    "blank lines": lambda text: "\n" + with_line(with_line(text, 4, ""), 7, "  ") + "\n\n",
    "empty rows at the end": lambda text: text + ",,\n,,\n",
    "trailing delimiter": lambda text: text.replace("\n", ",\n"),
}


@both_kinds
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_give_the_clean_result(read, losses, header, spelling):
    table = read(SPELLINGS[spelling](csv_of(losses, header)))
    assert_array_equal(table.losses, losses)
    assert table.probe_names == (NAMES if header else None)
    assert table.example_ids is None
    assert table.labels is None


@both_kinds
@pytest.mark.parametrize("ids", [SHUFFLED_IDS, TEXT_IDS, [f"{row:03}" for row in range(12)]])
@pytest.mark.parametrize("labels", [CLASSES, CLASSES % 2, ["cat", "dog"] * 6])
def test_named_ids_and_labels(convert, losses, ids, labels):
    table = convert(frame_of(losses, imageId=ids).assign(Label=labels))
    assert_array_equal(table.losses, losses)
    assert table.example_ids.tolist() == list(ids)
    assert table.labels.tolist() == list(labels)
    assert table.probe_names == NAMES
    assert object not in (table.example_ids.dtype, table.labels.dtype)


@both_kinds
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("ids", [range(12), range(1, 13), SHUFFLED_IDS, TEXT_IDS])
def test_ids_are_known_by_their_values(read, losses, header, ids):
    table = read(csv_of(losses, header, picture=ids))
    assert_array_equal(table.losses, losses)
    assert table.example_ids.tolist() == list(ids)


@both_kinds
@pytest.mark.parametrize("index", [True, False])
def test_pandas_numeric_header_is_not_a_row(read, losses, index):
    table = read(pd.DataFrame(losses).to_csv(index=index))
    assert_array_equal(table.losses, losses)
    assert table.probe_names == ("0", "1", "2")


@pytest.mark.parametrize(
    "index",
    [pd.Index(SHUFFLED_IDS), pd.Index(TEXT_IDS), pd.RangeIndex(5, 29, 2), pd.Index(SHUFFLED_IDS, name="picture")],
)
def test_pandas_index_gives_the_ids(tmp_path, read, index):
    frame = frame_of(ERRORS).set_axis(index)
    frame.to_parquet(tmp_path / "losses.parquet")
    for table in (from_frame(frame), read(frame.to_csv()), read_losses(tmp_path / "losses.parquet")):
        assert_array_equal(table.losses, ERRORS)
        assert table.example_ids.tolist() == list(index)


def test_an_id_column_wins_over_an_unnamed_index(read):
    frame = frame_of(FLOATS, id=TEXT_IDS).set_axis(SHUFFLED_IDS)
    assert from_frame(frame).example_ids.tolist() == read(frame.to_csv()).example_ids.tolist() == TEXT_IDS


def test_headers_of_numpy_and_r(read):
    assert read("# " + csv_of(FLOATS)).probe_names == NAMES
    table = read("a,b,c\n" + csv_of(FLOATS, header=False, id=TEXT_IDS))
    assert (table.probe_names, table.example_ids.tolist()) == (NAMES, TEXT_IDS)


def test_categorical_labels(convert):
    animals = ["cat", "dog", "eel"] * 4
    assert convert(frame_of(FLOATS, animal=pd.Categorical(animals))).labels.tolist() == animals


@pytest.mark.parametrize("dtype", [bool, np.int64, np.float64])
def test_errors_take_one_byte(convert, dtype):
    table = convert(frame_of(ERRORS.astype(dtype)))
    assert table.losses.dtype == np.uint8
    assert_array_equal(table.losses, ERRORS)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_narrow_floats_stay_narrow(dtype):
    assert from_frame(frame_of(FLOATS.astype(dtype))).losses.dtype == dtype


def test_whole_number_losses_are_probes(convert):
    losses = np.arange(36).reshape(12, 3) % 5 * 100 - 100
    assert_array_equal(convert(frame_of(losses)).losses, losses)
    assert_array_equal(convert(frame_of(losses, picture=range(12))).losses, losses)


def test_an_empty_id_column_is_left_out(convert):
    table = convert(frame_of(FLOATS, id=[None] * 12))
    assert (table.probe_names, table.example_ids) == (NAMES, None)


def test_every_digit_is_kept_across_blocks(read):
    losses = np.random.default_rng(1).standard_normal((20_000, 3)) * 1e-8
    assert_array_equal(read(csv_of(losses)).losses, losses)


def test_late_fractions_are_not_rounded(read):
    table = read("a,b\n" + "0,1\n1,0\n" * 20_000 + "0.5,0.25\n")
    assert table.losses[-2:].tolist() == [[1, 0], [0.5, 0.25]]


def test_repeated_names_keep_every_probe(read):
    frame = pd.DataFrame(FLOATS, columns=["a", "a", "b"])
    assert_array_equal(from_frame(frame).losses, FLOATS)
    assert_array_equal(read(frame.to_csv(index=False)).losses, FLOATS)


@pytest.mark.parametrize(
    ("losses", "name", "values"),
    [
        (FLOATS, "digit", CLASSES),
        (ERRORS, "digit", CLASSES),
        (ERRORS, "spread", FLOATS[:, 0]),
        (FLOATS, "spam", CLASSES % 2),
        (ERRORS, "y", CLASSES % 2),
        (FLOATS, "mean", FLOATS[::-1].mean(axis=1)),
        (FLOATS, "vit_id", FLOATS[:, 0]),
        (ERRORS, "vit_id", ERRORS[:, 0]),
        (ERRORS, "vit", ["right", "wrong"] * 6),
    ],
)
def test_doubtful_columns_are_refused(convert, losses, name, values):
    with pytest.raises(ValueError, match=f"column '{name}' .*--label-column.*--probe-columns"):
        convert(frame_of(losses).assign(**{name: values}))


def test_options_settle_a_doubtful_column(read):
    text = csv_of(ERRORS, header=False, digit=CLASSES)
    with pytest.raises(ValueError, match="'column1' holds whole numbers"):
        read(text)
    assert_array_equal(read(text, label_column="column1").labels, CLASSES)
    with pytest.raises(ValueError, match="the id 0 more than once"):
        read(text, id_column="column1")
    assert_array_equal(read(csv_of(ERRORS, y=SHUFFLED_IDS), id_column="y").example_ids, SHUFFLED_IDS)
    assert_array_equal(read(text, ignore_columns=["column1"]).losses, ERRORS)
    assert_array_equal(read(text, probe_columns=["column[234]"]).losses, ERRORS)
    assert read(csv_of(ERRORS, id=range(12), y=CLASSES), probe_columns=["*"]).probe_names == ("y", *NAMES)


@both_kinds
@pytest.mark.parametrize("cell", ["", "NA", "nan", "inf", "#DIV/0!", "12%", "tensor(0.5)"])
def test_a_bad_cell_is_refused_with_its_place(read, losses, cell):
    with pytest.raises(ValueError, match=r"row 4 \(counted from 0\) of column 'b'"):
        read(with_line(csv_of(losses), 5, f"0,{cell},1"))


@pytest.mark.parametrize("cells", [[None] * 12, ["n/a"] * 12, [f"tensor({loss})" for loss in FLOATS[:, 0]]])
def test_an_unreadable_probe_is_not_dropped(convert, cells):
    with pytest.raises(ValueError, match=r"row 0 .* of column 'vit'"):
        convert(frame_of(FLOATS, vit=cells))


def test_mixed_cells_in_a_frame():
    with pytest.raises(ValueError, match=r"row 11 .* of column 'vit' holds 'failed'"):
        from_frame(frame_of(FLOATS, vit=[0.5] * 11 + ["failed"]))


@pytest.mark.parametrize("line", ["0.1,oops,0.3", "0.1,,0.3", "0.1,,", "0.1", "NA,NA,NA", "100,200,300"])
def test_a_doubtful_first_row_is_never_skipped(read, line):
    with pytest.raises(ValueError, match=r"row 0|line 1"):
        read(with_line(csv_of(FLOATS, header=False), 0, line))


def test_header_option_settles_a_doubtful_first_row(read):
    text = "0,1\n1,1\n0,0\n1,0\n"
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(text)
    assert read(text, header=True).losses.tolist() == [[1, 1], [0, 0], [1, 0]]
    assert read(text, header=False).losses.tolist() == [[0, 1], [1, 1], [0, 0], [1, 0]]


def test_a_row_of_empty_cells_is_skipped_only_beside_ids(read):
    assert_array_equal(read(with_line(csv_of(FLOATS, id=TEXT_IDS), 4, ",,,")).losses, FLOATS)
    with pytest.raises(ValueError, match=r"row 3 .* only empty cells"):
        read(with_line(csv_of(FLOATS), 4, ",,"))


def test_decimal_option_settles_a_comma_before_three_digits(read):
    text = "a;b\n1,250;2,500\n3,125;1,750\n"
    with pytest.raises(ValueError, match="--decimal"):
        read(text)
    assert read(text, decimal=",").losses.tolist() == [[1.25, 2.5], [3.125, 1.75]]


@pytest.mark.parametrize("encoding", ["mac-roman", "cp1252"])
def test_other_encodings_need_the_option(read, encoding):
    content = csv_of(FLOATS).replace("a", "modèle").encode(encoding)
    with pytest.raises(ValueError, match="--encoding"):
        read(content)
    table = read(content, encoding=encoding)
    assert table.probe_names == ("modèle", "b", "c")
    assert_array_equal(table.losses, FLOATS)


WRITERS = {
    "x.csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "x.tsv.bz2": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "utf16.csv": lambda frame, path: frame.to_csv(path, index=False, encoding="utf-16"),
    "big_endian.txt": lambda frame, path: path.write_bytes(("\ufeff" + frame.to_csv(index=False)).encode("utf-16-be")),
    "x.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "x.jsonl.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "x.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "indented.xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
}


@both_kinds
@pytest.mark.parametrize("name", WRITERS)
def test_other_formats_give_the_clean_result(tmp_path, losses, name):
    WRITERS[name](frame_of(losses, id=TEXT_IDS, label=CLASSES), tmp_path / name)
    table = read_losses(tmp_path / name)
    assert_array_equal(table.losses, losses)
    assert (table.probe_names, list(table.example_ids), list(table.labels)) == (NAMES, TEXT_IDS, list(CLASSES))


@pytest.mark.parametrize("name", ["x.csv.gz", "x.jsonl.gz", "x.jsonl", "x.xlsx"])
def test_other_formats_are_refused_if_cut_short(tmp_path, name):
    WRITERS[name](frame_of(FLOATS), path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match="cut short"):
        read_losses(path)


def test_one_of_several_sheets_must_be_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "x.xlsx") as book:
        frame_of(ERRORS).to_excel(book, sheet_name="train")
        frame_of(FLOATS).to_excel(book, sheet_name="valid")
    with pytest.raises(ValueError, match=r"--key.*'train', 'valid'"):
        read_losses(tmp_path / "x.xlsx")
    assert_array_equal(read_losses(tmp_path / "x.xlsx", key="valid").losses, FLOATS)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("sign", ["%", " %", "\xa0%"])
@pytest.mark.parametrize("mark", ".,")
def test_percentages_are_the_very_fractions(read, header, sign, mark):
    frame = frame_of(FLOATS).map(lambda share: f"{100 * share:.2f}{sign}".replace(".", mark))
    assert_array_equal(read(frame.to_csv(index=False, header=header, sep=";")).losses, FLOATS)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "empty"),
        ("a,b,c\n", {}, "no rows"),
        (csv_of(FLOATS) + "0.5,0.", {}, "line 14 .* 2 cells"),
        (csv_of(FLOATS, id=range(12)) + "Total,6.1,5.2,7.3\n", {}, "summary"),
        (csv_of(FLOATS, label=CLASSES, category=CLASSES), {}, "--label-column"),
        (csv_of(FLOATS), {"id_column": "d"}, "no column 'd': choose from 'a', 'b', 'c'"),
        (csv_of(FLOATS), {"id_column": "a", "probe_columns": ["a"]}, "two roles"),
        (csv_of(FLOATS), {"ignore_columns": ["*"]}, "none of the columns"),
        (csv_of(FLOATS), {"delimiter": "::"}, "one ASCII character"),
        (csv_of(FLOATS), {"encoding": "elvish"}, "no encoding 'elvish'"),
    ],
)
def test_refusals_are_one_line(read, text, options, message):
    with pytest.raises(ValueError, match=message) as refusal:
        read(text, **options)
    assert "\n" not in str(refusal.value)
